"""Days' sums into the performance of each period, for all rows or by segment."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from monitor.config.section import suggestion
from monitor.config.settings import ModelSettings
from monitor.errors import InputError
from monitor.performance import metrics
from monitor.performance.estimates import PerformanceEstimator, recency
from monitor.performance.segments import ALL_ROWS, SegmentValue
from monitor.performance.sums import NO_ROWS, GroupSums, PerformanceSums, Tally

Every = Literal["day", "week", "month"]


@dataclass(frozen=True)
class PerformanceDay:
    """A day of a model, over all its versions."""

    day: date
    rows: int
    labelled: int
    final: bool  # no more labels are expected
    sums: PerformanceSums | None  # None if its rows were gone before they could be measured
    broken: bool = False  # a fault of the inputs has paged for it
    repaired: bool = False  # its estimates were made from repaired rows

    @property
    def settled(self) -> bool:
        """Whether its labels are in. Those that come early are seldom a fair sample."""
        return self.labelled > 0 and (self.final or self.labelled == self.rows)

    def teaches(self, settings: ModelSettings) -> bool:
        """Whether estimates may learn from it."""
        return self.settled and not (settings.is_excluded(self.day) or self.broken or self.repaired)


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
        every: Every | None = "day",
        since: date | None = None,
    ) -> None:
        if every is not None and every not in get_args(Every):
            raise InputError(f"{every!r} is no period; {suggestion(str(every), list(get_args(Every)))}")
        self._settings = settings
        first = start_of(since, every) if since else min((each.day for each in days), default=date.min)
        self._periods: dict[date, list[PerformanceDay]] = defaultdict(list)
        for each in days:
            if since is None or each.day >= first:
                self._periods[start_of(each.day, every) if every else first].append(each)
        known = [each.sums for each in days if each.sums]
        self._outputs = known[0].outputs if known else int(settings.task != "regression")
        self._is_quantile = (known[0].loss_name if known else settings.loss) == "quantile"
        teaching = [each for each in days if each.sums and each.teaches(settings)]
        # An empty day is added after all periods, so that the arrays exist even where there is no history.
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
        return PerformanceEstimator.fit(history, self._recent, self._outputs, of_all_rows)

    def _entries(self, key: SegmentValue, groups: list[GroupSums]) -> Iterator[PeriodPerformance]:
        estimator = self._estimator if key == ALL_ROWS else self._fit(key, self._estimator)
        with np.errstate(over="ignore", invalid="ignore"):  # an absurd label leaves no interval
            found = metrics.measured(groups, self._outputs)
        guessed = estimator.estimate(groups)
        table = np.array([[*found[name], guessed[name]] for name in self._names]).transpose(2, 0, 1)
        for (start, days), group, numbers in zip(self._periods.items(), groups, table, strict=True):
            counted = {"rows": int(group.totals[Tally.ROWS]), "labelled": int(group.totals[Tally.LABELLED])}
            if not all(each.sums and (key == ALL_ROWS or key[0] in each.sums.segments) for each in days):
                yield self._unknown(start) if key == ALL_ROWS else self._unknown(start, key[1], **counted)
                continue
            # Without the right repairs, the model would be believed where it is wrong and does not know it.
            is_believed = all(each.broken == each.repaired for each in days)
            named = list(zip(self._names, numbers.tolist(), strict=True))
            yield PeriodPerformance(
                start,
                None if key == ALL_ROWS else key[1],
                **counted,
                metrics={name: _number(each[0]) for name, each in named},
                estimated={name: _number(each[3]) if is_believed else None for name, each in named},
                intervals={name: (lo, hi) if math.isfinite(lo + hi) else None for name, (_, lo, hi, _) in named},
                includes_harm=is_believed and bool(group.totals[Tally.REPAIRED]),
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
        if self._outputs:
            return metrics.OF_CLASSIFICATION
        return metrics.OF_QUANTILE if self._is_quantile else metrics.OF_REGRESSION


def start_of(day: date, every: Every | None) -> date:
    """Weeks begin on Monday."""
    if every == "week":
        return day - timedelta(days=day.weekday())
    return day.replace(day=1) if every == "month" else day


def _number(value: float) -> float | None:
    return value if math.isfinite(value) else None
