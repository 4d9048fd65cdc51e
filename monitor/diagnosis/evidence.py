"""All that a diagnosis may look at on one day, with the known faults taken out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.detection.alarm import Alarm
from monitor.detection.input_series import InputSeries
from monitor.detection.parameters import Parameters
from monitor.detection.sample import Sample
from monitor.diagnosis.history import MeasuredDay, RecentDays, ReferenceModel
from monitor.diagnosis.scoring import Scored, VersionUnavailableError
from monitor.incidents.incident import Hypothesis
from monitor.incidents.selection import Condition

_LEAST_DAYS_BEFORE = 4
_MOST_SEGMENTS = 8


@dataclass(frozen=True)
class Evidence:
    """`undo` takes one known fault out of some rows, or gives None if that cannot be done."""

    today: int
    recent: RecentDays
    parameters: Parameters
    undo: Callable[[Hypothesis, "Evidence", Sample], Sample | None]
    spells: Sequence[tuple[int, int]] = ()  # the first day of each fault that has ended, and the first after it
    paged: Sequence[tuple[int, int]] = ()  # the same for every page, open or not
    alarms: Sequence[Alarm] = ()
    known: Sequence[Hypothesis] = ()
    segment: Condition | None = None  # if set, no other rows are seen
    _kept: dict[tuple[int, ...], Sample] = field(default_factory=dict, init=False)
    _placed: dict[int, tuple[Sample, Floats]] = field(default_factory=dict, init=False)
    _scored: dict[int, Scored] = field(default_factory=dict, init=False)

    @property
    def day(self) -> MeasuredDay:
        return self.recent.measured[self.today][0]

    @property
    def reference(self) -> ReferenceModel:
        return self.day.reference

    @property
    def inputs(self) -> InputSeries:
        return self.recent.inputs.series

    def given(self, known: Sequence[Hypothesis]) -> Self:
        return self if list(known) == list(self.known) else replace(self, known=tuple(known))

    def segments(self) -> list[Self]:
        """The same for each of the commoner values of the declared segments."""
        rows, found = self.rows(self.today - 1), []
        for name in set(rows.codebook.columns).difference(self.recent.model_columns):
            values, counts = np.unique(rows[name][np.isfinite(rows[name])], return_counts=True)
            found += [(-n, name, rows.codebook.text(name, value)) for value, n in zip(values, counts, strict=True)]
        return [replace(self, segment=Condition(name, (text,))) for _, name, text in sorted(found)[:_MOST_SEGMENTS]]

    def is_code(self, column: str) -> bool:
        return bool(self.inputs.is_code[self.recent.codebook.position[column]])

    def is_daily(self, column: str) -> bool:
        """Whether the column is the same all day, and so gives one observation a day."""
        return bool(self.inputs.is_daily[self.recent.codebook.position[column]])

    def is_sticky(self, column: str) -> bool:
        """Whether the column keeps a value for hours, as the weather does."""
        return bool(self.inputs.is_sticky[self.recent.codebook.position[column]])

    def is_clumped(self, column: str) -> bool:
        """Whether much of the column's variance lies between days, as the weather's does."""
        return bool(self.inputs.is_clumped[self.recent.codebook.position[column]])

    def rows(self, first: int, last: int | None = None) -> Sample:
        """The newest `compared_days` days of a range."""
        last = self.today if last is None else last
        first = max(first, last - self.parameters.compared_days + 1)
        return self._of_days([day for day in self.recent.samples if first <= day <= last])

    def before(self, onset: int) -> Sample:
        """The healthy days before an onset; the reference's rows, if too few of them are still held.

        Beside a fault that cannot be undone, only days that had it too are comparable.
        """
        lasting = [each.since for each in self.known if not self.can_undo(each) and each.calm is None]
        first = max([day for day in lasting if day <= onset - _LEAST_DAYS_BEFORE], default=0)
        held = [day for day in self.recent.samples if first <= day < onset]
        days = [day for day in held if not any(start <= day < end for start, end in self.spells)]
        if len(days) >= (_LEAST_DAYS_BEFORE if first else 2 * _LEAST_DAYS_BEFORE):
            return self._of_days(days[-self.parameters.compared_days :])
        return self.frozen

    @cached_property
    def frozen(self) -> Sample:
        """The reference's sample, to be scored by the version that serves now."""
        return self.recent.frozen.thinned(2 * self.parameters.scored_rows).with_version(self.day.version)

    def can_undo(self, hypothesis: Hypothesis) -> bool:
        exact = not (hypothesis.repair and hypothesis.repair.partial)
        return exact and self.undo(hypothesis, self.given(()), self.recent.frozen.take(slice(0))) is not None

    def is_judged(self, rows: Sample) -> Flags:
        return ~np.isin(rows.day, self._waiting) if self._waiting else np.ones(len(rows), bool)

    def counts(self, rows: Sample) -> Flags:
        """Which rows have a label that counts."""
        return rows.labelled & self.is_judged(rows)

    def labelled(self, rows: Sample) -> Sample:
        return rows if (counts := self.counts(rows)).all() else rows.take(counts)

    def scored(self, rows: Sample) -> Scored:
        """The labelled ones of some `rows` or `before`, scored once for all who ask."""
        if id(rows) not in self._scored:
            self._scored[id(rows)] = self.score(self.labelled(rows)).plausible(self.absurd_loss)
        return self._scored[id(rows)]

    def placed(self, rows: Sample) -> Floats:
        """`Relations.scores` of some `rows` or `before`, worked out once for all who ask."""
        if id(rows) not in self._placed:
            self._placed[id(rows)] = rows, self.inputs.relations.scores(rows)
        return self._placed[id(rows)][1]

    @property
    def absurd_loss(self) -> float:
        return self.parameters.absurd_loss * self.reference.calibration.loss_cap

    def can_score(self, version: str) -> bool:
        try:
            self.recent.scorer.model_of(version)
        except VersionUnavailableError:
            return False
        return True

    def pinned(self, hypothesis: Hypothesis) -> str:
        """The version by which to tell whether a fault lasts. A later one may have been trained on it."""
        return hypothesis.version if hypothesis.version and self.can_score(hypothesis.version) else self.day.version

    def score(self, rows: Sample) -> Scored:
        return self.recent.scorer.score(rows, self.reference.calibration)

    def version_before(self, onset: int) -> str:
        earlier = [measured for day, measured in self.recent.measured.items() if day < onset]
        if earlier:
            return earlier[-1][0].version
        return next(iter(self.recent.measured.values()))[0].version

    def volume_change(self, onset: int, first: int = 0) -> float:
        """The rows since an onset, or since `first`, over those of the same weekdays in the two weeks before it."""
        sizes = {day.toordinal(): sums.rows for day, sums in self.reference.days.items()}
        sizes |= {day: sum(each.sums.rows for each in measured) for day, measured in self.recent.measured.items()}
        days = [day for day in sizes if day >= max(onset, first)]
        earlier = [[sizes.get(day - 7 * ((day - onset) // 7 + k)) for k in (1, 2)] for day in days]
        usual = sum(np.mean(list(filter(None, pair)) or sizes[day]) for day, pair in zip(days, earlier, strict=True))
        return float(sum(sizes[day] for day in days) / usual)

    @cached_property
    def _waiting(self) -> list[int]:
        return [day for day, measured in self.recent.measured.items() if not all(each.judged for each in measured)]

    def _of_days(self, days: list[int]) -> Sample:
        if (key := tuple(days)) not in self._kept:
            rows = Sample.concat([self.recent.samples[day] for day in days] or [self.recent.frozen.take(slice(0))])
            for hypothesis in self.known:
                if days and days[-1] >= hypothesis.onset:
                    rows = self.undo(hypothesis, self.given(()), rows) or rows
            self._kept[key] = rows.take(rows.meet(self.segment)) if self.segment else rows
        return self._kept[key]
