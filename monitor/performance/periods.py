"""Days' sums into the performance of each period, for all rows or by segment."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from monitor.arrays import Floats
from monitor.config.settings import ModelSettings, suggestion
from monitor.errors import InputError
from monitor.performance import metrics
from monitor.performance.breaks import InputBreak
from monitor.performance.estimates import PerformanceEstimator, recency
from monitor.performance.segments import ALL_ROWS, SegmentValue
from monitor.performance.sums import NO_ROWS, GroupSums, PerformanceSums, Tally
from monitor.stats.means import ratio

Every = Literal["day", "week", "month"]


@dataclass(frozen=True)
class PerformanceDay:
    """A day of a model, over all its versions."""

    day: date
    rows: int
    labelled: int
    final: bool  # no more labels are expected
    sums: PerformanceSums | None  # None if its rows were gone before they could be measured

    @property
    def settled(self) -> bool:
        """Whether its labels are in. Those that come early are seldom a fair sample."""
        return self.labelled > 0 and (self.final or self.labelled == self.rows)

    def teaches(self, settings: ModelSettings, breaks: Sequence[InputBreak]) -> bool:
        """Whether estimates may learn from it."""
        return self.settled and not settings.is_excluded(self.day) and not any(each.covers(self.day) for each in breaks)


@dataclass(frozen=True)
class PeriodPerformance:
    """An entry of `performance --json`. What is unknown or undefined is None."""

    start: date
    segment: str | None  # the value; None for all rows
    rows: int
    labelled: int
    metrics: dict[str, float | None]
    estimated: dict[str, float | None]  # uses no label of the period
    intervals: dict[str, tuple[float, float] | None]  # 95%, of `metrics`
    includes_harm: bool  # whether `estimated` includes the harm of a break


class PerformanceHistory:
    """A model's days, cut into periods. Days before `since` serve only to calibrate estimates.

    Where `every` is None, the days from `since` on are one period.
    """

    def __init__(
        self,
        days: Sequence[PerformanceDay],
        settings: ModelSettings,
        breaks: Sequence[InputBreak],
        every: Every | None = "day",
        since: date | None = None,
    ) -> None:
        if every is not None and every not in get_args(Every):
            raise InputError(f"{every!r} is no period; {suggestion(str(every), list(get_args(Every)))}")
        self._settings, self._breaks = settings, breaks
        first = start_of(since, every) if since else min((each.day for each in days), default=date.min)
        self._periods: dict[date, list[PerformanceDay]] = defaultdict(list)
        for each in days:
            if since is None or each.day >= first:
                self._periods[start_of(each.day, every) if every else first].append(each)
        known = [each.sums for each in days if each.sums]
        self._outputs = known[0].outputs if known else int(settings.task != "regression")
        self._loss_name = known[-1].loss_name if known else ""
        teaching = [each for each in days if each.sums and each.teaches(settings, breaks)]
        # One empty day at the end, which precedes no period, spares the case of no history.
        self._history = [*(each.sums.coarse() for each in teaching if each.sums), PerformanceSums()]
        ordinals = [*(each.day.toordinal() for each in teaching), date.max.toordinal()]
        self._recent = recency(np.array([start.toordinal() for start in self._periods], dtype=int), np.array(ordinals))

    def by(self, segment: str | None = None) -> list[PeriodPerformance]:
        """The performance of all rows, or of each value of a segment, in the order of time."""
        if segment is not None and segment not in self._settings.segments:
            known = list(self._settings.segments)
            advice = suggestion(segment, known) if known else "list it under `segments`."
            raise InputError(f"{segment!r} is no segment of this model; {advice}")
        if not self._periods:
            return []
        if segment is None:
            return list(self._entries(ALL_ROWS, self._all_rows))
        present = {key for days in self._periods.values() for each in days if each.sums for key in each.sums.groups}
        keys = sorted(key for key in present if key[0] == segment)
        found = [entry for key in keys for entry in self._entries(key, self._merged(key)) if entry.rows]
        told = {entry.start for entry in found}
        found += [self._unknown(start) for start in self._periods if start not in told]
        return sorted(found, key=lambda entry: entry.start)

    def _merged(self, key: SegmentValue) -> list[GroupSums]:
        parts = [
            [each.sums.groups[key] for each in days if each.sums and key in each.sums.groups]
            for days in self._periods.values()
        ]
        return [GroupSums.merged(own, self._outputs) if own else NO_ROWS for own in parts]

    @cached_property
    def _all_rows(self) -> list[GroupSums]:
        return self._merged(ALL_ROWS)

    @cached_property
    def _estimator(self) -> PerformanceEstimator:
        return self._fit(ALL_ROWS)

    def _fit(self, key: SegmentValue, of_all_rows: PerformanceEstimator | None = None) -> PerformanceEstimator:
        history = [day.groups.get(key, NO_ROWS) for day in self._history]
        return PerformanceEstimator.fit(history, self._recent, self._outputs, self._loss_name, of_all_rows)

    @cached_property
    def _harm(self) -> Floats:
        """What each break adds to each period's mean loss, beyond what the estimate sees itself: (breaks, periods)."""
        harm = np.zeros((len(self._breaks), len(self._periods)))
        for index, days in enumerate(self._periods.values() if self._breaks else ()):
            rows = sum(each.rows for each in days)
            harm[:, index] = [one.harm * sum(d.rows for d in days if one.covers(d.day)) / rows for one in self._breaks]
        if not harm.any():
            return harm
        # A missing input makes a classifier less sure, which already raises its estimated loss. A trace
        # of the harm always stays, since it marks the period.
        own = self._estimator.estimate(self._all_rows, np.zeros(len(self._periods)))["loss"]
        seen = np.nan_to_num(own - self._estimator.recent_loss)
        unseen: Floats = harm * np.nan_to_num(1 - ratio(seen, harm.sum(axis=0))).clip(1e-9, 1)
        return unseen

    def _harm_to(self, key: SegmentValue) -> Floats:
        harm = np.zeros(len(self._periods))
        for one, own in zip(self._breaks, self._harm, strict=True):
            if key[0] not in one.values:
                harm += own
            elif key[1] in one.values[key[0]]:
                struck = sum(_weights(self._merged((key[0], value))) for value in one.values[key[0]])
                harm += own * np.nan_to_num(ratio(_weights(self._all_rows), struck))
        return harm

    def _entries(self, key: SegmentValue, groups: list[GroupSums]) -> Iterator[PeriodPerformance]:
        estimator, harm = self._estimator if key == ALL_ROWS else self._fit(key, self._estimator), self._harm_to(key)
        with np.errstate(over="ignore", invalid="ignore"):  # an absurd label leaves no interval
            found = metrics.measured(groups, self._outputs)
        guessed = estimator.estimate(groups, harm)
        table = np.array([[*found[name], guessed[name]] for name in self._names]).transpose(2, 0, 1)
        for (start, days), group, numbers, harmed in zip(self._periods.items(), groups, table, harm > 0, strict=True):
            counted = {"rows": int(group.totals[Tally.ROWS]), "labelled": int(group.totals[Tally.LABELLED])}
            if not all(each.sums and (key == ALL_ROWS or key[0] in each.sums.segments) for each in days):
                yield self._unknown(start) if key == ALL_ROWS else self._unknown(start, key[1], **counted)
                continue
            named = list(zip(self._names, numbers.tolist(), strict=True))
            yield PeriodPerformance(
                start,
                None if key == ALL_ROWS else key[1],
                **counted,
                metrics={name: _number(each[0]) for name, each in named},
                estimated={name: _number(each[3]) for name, each in named},
                intervals={name: (lo, hi) if math.isfinite(lo + hi) else None for name, (_, lo, hi, _) in named},
                includes_harm=bool(harmed),
            )

    def _unknown(self, start: date, value: str | None = None, **counted: int) -> PeriodPerformance:
        days = self._periods[start]
        rows, labelled = counted.values() or (sum(each.rows for each in days), sum(each.labelled for each in days))
        names = self._names
        return PeriodPerformance(
            start, value, rows, labelled, dict.fromkeys(names), dict.fromkeys(names), dict.fromkeys(names), False
        )

    @property
    def _names(self) -> tuple[str, ...]:
        return metrics.OF_CLASSIFICATION if self._outputs else metrics.OF_REGRESSION


def start_of(day: date, every: Every | None) -> date:
    """Weeks begin on Monday."""
    if every == "week":
        return day - timedelta(days=day.weekday())
    return day.replace(day=1) if every == "month" else day


def _weights(groups: Sequence[GroupSums]) -> Floats:
    return np.array([group.totals[Tally.WEIGHT] for group in groups])


def _number(value: float) -> float | None:
    return value if math.isfinite(value) else None
