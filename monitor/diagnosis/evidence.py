"""All that a diagnosis may look at on one day, with the known faults taken out."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.detection.alarm import Alarm
from monitor.detection.parameters import Parameters
from monitor.detection.sample import Sample
from monitor.diagnosis.history import MeasuredDay, RecentDays, ReferenceModel
from monitor.diagnosis.scoring import Scored, VersionUnavailableError
from monitor.incidents.incident import Hypothesis
from monitor.incidents.repair import Repair
from monitor.incidents.selection import Condition
from monitor.repairs.mending import mended, quantiles
from monitor.repairs.past import Past

_LEAST_DAYS_BEFORE = 8
_CONTEXT_COLUMNS = 60
_SEGMENT_ROWS = 150  # for a segment to have a past of its own
_DAILY, _CLUMPED = 0.8, 0.1  # of a day's rows count as one observation
_SHARED = 1.3  # rows to an observation
_SEASONAL = 4.0  # batches
_MOST_KEPT = 300

T = TypeVar("T")


@dataclass(frozen=True)
class Evidence:
    """`known` are the faults whose days are held, also those that have ended, in the order in which to undo them."""

    today: int
    recent: RecentDays
    undo: Callable[[Hypothesis, "Evidence", Sample], Sample]
    paged: Sequence[tuple[int, int]] = ()  # the first day of every page, and the first after it
    alarms: Sequence[Alarm] = ()
    known: Sequence[Hypothesis] = ()
    aside: Sequence[Hypothesis] = ()  # also known, but left in the rows
    last_day: int = 0  # that this run will test, if that is known
    _kept: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @property
    def parameters(self) -> Parameters:
        return self.recent.parameters

    @property
    def day(self) -> MeasuredDay:
        return self.recent.measured[self.today][0]

    @property
    def reference(self) -> ReferenceModel:
        return self.day.reference

    @property
    def lasting(self) -> list[Hypothesis]:
        """The known faults that have not stopped showing."""
        return [each for each in self.known if each.is_fault and each.calm is None]

    def given(self, known: Sequence[Hypothesis]) -> Self:
        """With other faults taken out of the rows."""
        if list(known) == list(self.known):
            return self
        aside = tuple(each for each in (*self.known, *self.aside) if not any(each is own for own in known))
        return replace(self, known=tuple(known), aside=aside)

    def age(self, day: int) -> int:
        """In batches."""
        return (self.today - day) // self.parameters.pace

    def is_code(self, column: str) -> bool:
        return bool(self.recent.traits.is_code[self.recent.codebook.position[column]])

    def is_daily(self, column: str) -> bool:
        """Whether the column is the same all day."""
        return bool(self.recent.traits.sameness[self.recent.codebook.position[column]] >= _DAILY)

    def is_clumped(self, column: str) -> bool:
        """Whether a day's rows say little more of the column's level than a few would, as of the weather's."""
        effect = self.recent.traits.level_effect[self.recent.codebook.position[column]]
        return bool(effect > max(_CLUMPED * self.recent.traits.rows_a_day, 3))

    def is_aggregate(self, column: str) -> bool:
        """Whether the column is a number that the rows of a group share for a while, such as a ward's backlog."""
        traits, position = self.recent.traits, self.recent.codebook.position[column]
        shared = traits.tie_effect[position] > _SHARED and not self.recent.codebook.is_category[position]
        return bool(shared and not self.is_clumped(column))

    def is_seasonal(self, column: str) -> bool:
        """Whether the column keeps one value for weeks, as a month does."""
        traits = self.recent.traits
        return bool(traits.tie_effect[self.recent.codebook.position[column]] > _SEASONAL * traits.rows_a_day)

    def rows(self, first: int, last: int | None = None) -> Sample:
        """The newest `compared_days` days of a range."""
        last = self.today if last is None else last
        first = max(first, last - self.parameters.compared_days + 1)
        return self._of_days([day for day in self.recent.samples if first <= day <= last])

    def before(self, onset: int) -> Sample:
        """The days before an onset, without those of faults that have ended; the reference, if too few are held."""
        ended = [each for each in self.known if each.is_fault and each.calm and not each.is_exact]
        days = [day for day in self.recent.samples if day < onset and not any(each.covers(day) for each in ended)]
        if len(days) < _LEAST_DAYS_BEFORE:
            return self.frozen
        return self._of_days(days[-self.parameters.compared_days // self.parameters.pace :])

    def comparable(self, first: int, onset: int) -> tuple[Scored, Scored]:
        """The labelled rows from `first` on, and those before an onset, such that no known break sets them apart.

        Rows with guessed values are left out. Where that would be most of them, those columns are guessed in all.
        """

        def both() -> tuple[Scored, Scored]:
            sides = [self.labelled(rows) for rows in (self.rows(first), self.before(onset))]
            if len(sides[0]) and sides[0].guessed.mean() > 0.5:
                sides = [self._blanked(rows.thinned(self.parameters.scored_rows), first) for rows in sides]
            else:
                sides = [rows.take(~rows.guessed) if rows.guessed.any() else rows for rows in sides]
            after, before = (self.score(rows).plausible(self.absurd_loss) for rows in sides)
            return after, before

        return self.once(("comparable", first, onset), both)

    @cached_property
    def frozen(self) -> Sample:
        """The reference's sample, to be scored by the version that serves now."""
        return self.recent.frozen.thinned(2 * self.parameters.scored_rows).with_version(self.day.version)

    def past(self, columns: tuple[str, ...], onset: int, within: Condition | None = None) -> Past:
        """Some columns as they were logged in the weeks before an onset; once those are gone, in the reference."""
        breaks = [each for each in (*self.known, *self.aside) if each.is_break]
        first, recent = onset - self.parameters.compared_days, self.recent
        spoiled = [each for each in breaks if set(each.columns) & set(columns)]
        days = [day for day in recent.samples if first <= day < onset and not any(e.covers(day) for e in spoiled)]
        days = days if first > self.today - self.parameters.row_days and len(days) >= _LEAST_DAYS_BEFORE else []
        broken = {name for each in breaks if (each.calm or np.inf) > first for name in each.columns}
        broken |= self._suspects
        context = [*recent.segment_columns, *recent.model_columns[:_CONTEXT_COLUMNS]]
        context = [name for name in context if name not in columns and name not in broken]

        def past() -> Past:
            sides = [Sample.concat([recent.samples[day] for day in days]) if days else recent.frozen, recent.frozen]
            sides = [rows.thinned(2 * self.parameters.scored_rows) for rows in sides]
            if within and sides[0].meet(within).sum() >= _SEGMENT_ROWS:
                sides = [rows.take(rows.meet(within)) for rows in sides]
            older = sides[1].take(sides[1].day < min(days, default=0))
            return Past(columns, sides[0], older, context, self.is_code(columns[0]))

        return self._remembered((columns, tuple(days), tuple(context), within), past)

    def repaired(self, fault: Hypothesis, rows: Sample, copies: int = 1) -> tuple[Sample, Flags]:
        """The rows with a break's repair made, and those that it struck. Each of their `copies` gets other guesses."""
        assert fault.repair
        where = self.on_days_of(fault, rows) & (rows.meet(fault.rows.within) if fault.rows.within else True)
        if not where.any():
            return rows, where
        columns = fault.repair.read
        at = quantiles(rows.take(slice(len(rows) // copies)), rows.codebook.position[columns[0]], copies)
        found, struck = mended(fault.repair, self.past(columns, fault.onset, fault.rows.within), rows, where, at)
        return replace(found, guessed=found.guessed | (struck & (not fault.is_exact))), struck

    def on_days_of(self, fault: Hypothesis, rows: Sample) -> Flags:
        during: Flags = (rows.day >= fault.onset) & (rows.day < (fault.calm or np.inf)) & ~np.isin(rows.day, fault.gaps)
        return during

    @cached_property
    def days(self) -> dict[int, Sample]:
        """Each day's sample, with the known breaks of its inputs repaired."""
        breaks = [each for each in self.known if each.is_break and each.repair]
        return {day: self._repaired_day(day, breaks) for day in self.recent.samples} if breaks else self.recent.samples

    def is_judged(self, rows: Sample) -> Flags:
        return ~np.isin(rows.day, self._waiting) if self._waiting else np.ones(len(rows), bool)

    def counts(self, rows: Sample) -> Flags:
        """Which rows have a label that counts."""
        return rows.labelled & self.is_judged(rows)

    def labelled(self, rows: Sample) -> Sample:
        return rows if (counts := self.counts(rows)).all() else rows.take(counts)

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

    def score_at(self, scored: Scored, margin: Floats) -> Scored:
        return self.recent.scorer.at(scored.rows, margin, scored.target, self.reference.calibration)

    def version_before(self, onset: int) -> str:
        earlier = [measured for day, measured in self.recent.measured.items() if day < onset]
        if earlier:
            return earlier[-1][0].version
        return next(iter(self.recent.measured.values()))[0].version

    def loss_change(self, onset: int) -> float:
        """The logarithm of the loss since an onset over that of the weeks before; 0 while no labels show it."""
        fits, first = self.fits, onset - self.parameters.compared_days
        after, before = (
            [fits[day][0] for day in fits if day >= onset],
            [fits[day][0] for day in fits if first <= day < onset],
        )
        return float(np.mean(after) - np.mean(before or np.log(self.reference.mean_loss))) if after else 0.0

    @cached_property
    def fits(self) -> dict[int, tuple[float, float]]:
        """The logarithm of each judged day's mean loss, and its mean residual, from the reference on."""
        own = {day: each[0] for day, each in self.recent.measured.items() if each[0].reference is self.reference}
        return dict(sorted((self.reference.fits | {day: each.fit for day, each in own.items() if each.judged}).items()))

    def volume_change(self, onset: int, first: int = 0, last: int | None = None) -> tuple[float, float]:
        """The rows since an onset, or since `first`, over those of the same weekdays before it.

        Also the standard error of that ratio's logarithm.
        """
        sizes, week = self.recent.sizes, 7 if self.parameters.pace == 1 else 1
        earlier = [day for day in sizes if day < onset][-self.parameters.compared_days // self.parameters.pace :]
        days = [day for day in sizes if max(onset, first) <= day <= (last or day)]
        if not earlier or not days:
            return 1.0, 0.0
        usual = {
            weekday: np.median([sizes[day] for day in earlier if day % week == weekday] or [sizes[d] for d in earlier])
            for weekday in range(week)
        }
        spread = np.sqrt(np.mean([np.log(sizes[day] / usual[day % week]) ** 2 for day in earlier]))
        change = sum(sizes[day] for day in days) / sum(usual[day % week] for day in days)
        return float(change), float(spread * np.sqrt(1 / len(days) + 0.1))

    @cached_property
    def _waiting(self) -> list[int]:
        return [day for day, measured in self.recent.measured.items() if not all(each.judged for each in measured)]

    @cached_property
    def _suspects(self) -> set[str]:
        """Columns whose own values have alarmed, and which so say nothing of the others."""
        return {each.columns[0] for each in self.alarms if each.signal.is_marginal and each.strength >= 1}

    def _repaired_day(self, day: int, breaks: Sequence[Hypothesis]) -> Sample:
        rows, own = self.recent.samples[day], [each for each in breaks if each.covers(day)]
        if not own:
            return rows
        quiet = self.once("quiet", lambda: replace(self, alarms=()))

        def past_of(fault: Hypothesis) -> Past:
            assert fault.repair
            columns = fault.repair.read
            return quiet.once(id(fault), lambda: quiet.past(columns, fault.onset, fault.rows.within))

        def repaired() -> Sample:
            found = rows
            for each in own:
                found = quiet.repaired(each, found)[0]
            return found

        return self._remembered((day, *((e.repair, e.kind, e.rows.within, past_of(e)) for e in own)), repaired)

    def _of_days(self, days: list[int]) -> Sample:
        def joined() -> Sample:
            rows = Sample.concat([self.days[day] for day in days] or [self.recent.frozen.take(slice(0))])
            for each in self.known:
                if days and not each.is_break and each.is_fault and days[-1] >= each.onset:
                    rows = self.undo(each, self, rows)
            return rows

        return self.once(tuple(days), joined)

    def _blanked(self, rows: Sample, first: int) -> Sample:
        lost = [each for each in self.known if each.is_break and not each.is_exact and (each.calm or np.inf) > first]
        for name, onset in {name: each.onset for each in lost for name in each.columns}.items():
            past = self.past((name,), onset)
            rows = rows.with_values({name: past.donors[:1].sum()}, everywhere := np.ones(len(rows), bool))
            rows = mended(Repair("impute", (name,)), past, rows, everywhere, np.full(len(rows), 0.5))[0]
        return rows

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """What several diagnoses ask for today."""
        if key not in self._kept:
            self._kept[key] = work()
        found: T = self._kept[key]
        return found

    def _remembered(self, key: Hashable, work: Callable[[], T]) -> T:
        """From day to day, for as long as it is asked for."""
        kept = self.recent.kept
        found: T = kept.pop(key) if key in kept else work()
        kept[key] = found
        if len(kept) > _MOST_KEPT:
            del kept[next(iter(kept))]
        return found
