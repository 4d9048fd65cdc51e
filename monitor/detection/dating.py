"""Dates the onset and the end of a change in hindsight, as the change point of least weighted squares."""

from dataclasses import dataclass

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.detection.null_model import OUTLIER
from monitor.detection.parameters import Parameters

_MIN_RAMP_DAYS = 10
_RAMP_ADVANTAGE = 2.0  # in χ²: a ramp must fit this much better than a step
_LONG_CALM = 21  # days after which half the evidence will do, or a faint change would never end
_RECOVERY_PER_DAY = 2.5


@dataclass(frozen=True)
class EffectSeries:
    """A change's strength day by day: 0 where it is absent, and 1 at its fitted size."""

    days: Ints
    strength: Floats
    precision: Floats

    @property
    def known(self) -> "EffectSeries":
        kept = self.precision > 0
        return EffectSeries(self.days[kept], self.strength[kept], self.precision[kept])


def onset(series: EffectSeries) -> tuple[int, bool]:
    """The first day of the change, and whether it came gradually."""
    known = series.known
    if not len(known.days):
        return int(series.days[-1]), False
    reach = OUTLIER / np.sqrt(known.precision)
    # One wild day must not pass for the onset.
    strength = np.clip(known.strength, -reach, max(1.0, float(np.median(known.strength[-7:]))) + reach)
    mass, score = (np.cumsum(each[::-1])[::-1] for each in (known.precision, known.precision * strength))
    steps = np.maximum(score, 0) ** 2 / mass
    starts = known.days[known.days <= known.days[-1] - _MIN_RAMP_DAYS]
    ramps = np.maximum(known.days - starts[:, None] + 1, 0)
    fits = np.maximum(ramps @ (known.precision * strength), 0) ** 2 / (ramps**2 @ known.precision)
    if fits.max(initial=0) > steps.max() + _RAMP_ADVANTAGE:
        return int(starts[fits.argmax()]), True
    return int(known.days[steps.argmax()]), False


def calm_since(
    series: EffectSeries, calm_days: int, parameters: Parameters, was_calm: bool = False
) -> tuple[int | None, bool]:
    """The first of the newest days that look healthy, if any do, and whether they prove that the change is gone."""
    known = series.known
    # Each day's log-likelihood ratio of health against the change.
    evidence = np.clip(known.precision * (0.5 - known.strength), -2 * _RECOVERY_PER_DAY, _RECOVERY_PER_DAY)
    totals = np.cumsum(evidence[::-1])[::-1]
    if totals.max(initial=0) < (1e-9 if was_calm else _RECOVERY_PER_DAY):
        return None, False
    first = int(totals.argmax())
    after, weights = known.strength[first:], known.precision[first:]
    # A change that shrank is not one that ended.
    if np.average(after, weights=weights) > max(parameters.left_over, 2 / np.sqrt(weights.sum())):
        return None, False
    needed = parameters.recovery_evidence / (1 if known.days[-1] - known.days[first] < _LONG_CALM else 2)
    return int(known.days[first]), bool(len(after) >= calm_days and totals[first] >= needed)
