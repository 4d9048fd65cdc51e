"""Dates the onset and the end of a change in hindsight, and says when it is over."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import ruptures
from ruptures.base import BaseCost

from monitor.arrays import Floats
from monitor.detection.normal import OUTLIER
from monitor.detection.window import DAYS, Window

MIN_RAMP_DAYS = 10
_RAMP_ADVANTAGE = 2.0  # in χ²: a ramp must fit this much better than a step
_RECOVERY_EVIDENCE = 10.0  # log-likelihood ratio of normal against the fault
_LONG_CALM = 28  # days after which half of that will do, or a faint change would never end
_RECOVERY_PER_DAY = 2.5
_LEFT_OVER = 0.1  # of the fault's size; less than this counts as gone


@dataclass(frozen=True)
class Course:
    """A change's strength day by day over the window, positive in its direction."""

    today: int
    strength: Floats
    precision: Floats
    reference_error: float  # a standard error

    @classmethod
    def of(cls, window: Window, weights: Floats) -> "Course":
        """Combine the window's series, in which the change has the sizes `weights`, into one where it has size 1."""
        precision = window.precision @ weights**2
        strength = (window.precision * window.deviation) @ weights / np.maximum(precision, 1e-300)
        certainty = float(np.sum(weights**2 / window.normal.mean_variance))
        return cls(window.today, strength, precision, max(certainty, 1e-100) ** -0.5)

    @property
    def first_day(self) -> int:
        return self.today - DAYS + 1

    def lately(self, days: int) -> float:
        """The mean strength on the last days that have readings."""
        known = np.flatnonzero(self.precision > 0)[-days:]
        return float(np.average(self.strength[known], weights=self.precision[known])) if len(known) else 0.0

    def since(self, day: int) -> "Course":
        kept = np.arange(self.first_day, self.today + 1) >= day
        return Course(self.today, self.strength, self.precision * kept, self.reference_error)


class _CostOfLevels(BaseCost):  # type: ignore[misc]
    """Weighted squared error, where segments at the marked ends are healthy and all others lie higher."""

    model, min_size = "levels", 1

    def __init__(self, starts_healthy: bool) -> None:
        self.starts_healthy = starts_healthy

    def fit(self, signal: Floats) -> Any:
        self.signal = signal
        strength, precision = signal.T
        self.mass, self.score = (np.append(0, np.cumsum(each)) for each in (precision, precision * strength))
        return self

    def error(self, start: int, end: int) -> float:
        """Less the constant sum of squares."""
        if start == 0 if self.starts_healthy else end == len(self.signal):
            return 0.0
        score = max(self.score[end] - self.score[start], 0.0)
        return float(-(score**2) / max(self.mass[end] - self.mass[start], 1e-300))


def _split(strength: Floats, precision: Floats, starts_healthy: bool) -> tuple[int, float]:
    """The index at which the second of two segments begins, and the χ² that the split explains."""
    cost = _CostOfLevels(starts_healthy)
    search = ruptures.Dynp(custom_cost=cost, min_size=1, jump=1).fit(np.column_stack([strength, precision]))
    ends = search.predict(n_bkps=1)
    return int(ends[0]), -float(cost.sum_of_costs(ends))


def onset(course: Course, may_ramp: bool) -> tuple[int, bool]:
    """The first day of the change, and whether it came gradually."""
    known = np.flatnonzero(course.precision > 0)
    if not len(known):
        return course.today, False
    precision = course.precision[known]
    reach = OUTLIER / np.sqrt(precision)
    # One wild day must not pass for the onset.
    strength = np.clip(course.strength[known], -reach, max(1.0, float(np.median(course.strength[known[-7:]]))) + reach)
    # An empty day in front lets the change begin on the very first one.
    index, step_fit = _split(np.append(0, strength), np.append(0, precision), starts_healthy=True)
    step_day = course.first_day + int(known[index - 1])
    starts = np.arange(known[0], DAYS - MIN_RAMP_DAYS)
    if not may_ramp or not len(starts):
        return step_day, False
    ramps = np.maximum(known - starts[:, None] + 1, 0)
    ramp_fits = np.maximum(ramps @ (precision * strength), 0) ** 2 / np.maximum(ramps**2 @ precision, 1e-300)
    if ramp_fits.max() > step_fit + _RAMP_ADVANTAGE:
        return course.first_day + int(starts[ramp_fits.argmax()]), True
    return step_day, False


def recovery(course: Course, calm_days: int) -> int | None:
    """The first healthy day, once enough days since then show that the change is gone. Pass days of the change only."""
    known = np.flatnonzero(course.precision > 0)
    if len(known) <= calm_days:
        return None
    strength, precision = course.strength[known], course.precision[known]
    if course.lately(calm_days) > 0.5 * max(1.0, float(np.median(strength))):
        return None
    # A made-up day of the change in front stands for those that have left the window.
    strength, precision = np.append(1.0, strength), np.append(np.median(precision), precision)
    index, _ = _split(strength, precision, starts_healthy=False)
    if len(strength) - index < calm_days:
        return None
    fault = np.average(strength[:index], weights=precision[:index])
    after, weights = strength[index:], precision[index:]
    evidence = np.clip(weights * fault * (fault / 2 - after), -_RECOVERY_PER_DAY, _RECOVERY_PER_DAY).sum()
    noise = np.sqrt(1 / weights.sum() + course.reference_error**2)
    # A change that shrank is not one that ended.
    gone = np.average(after, weights=weights) <= max(_LEFT_OVER * fault, 2 * noise)
    needed = _RECOVERY_EVIDENCE if len(after) < _LONG_CALM else _RECOVERY_EVIDENCE / 2
    return course.first_day + int(known[index - 1]) if gone and evidence >= needed else None
