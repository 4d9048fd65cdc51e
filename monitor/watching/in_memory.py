"""A baseline's days for the driver, without a database."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Self

from monitor.config.section import Span
from monitor.diagnosis.history import MeasuredDay, ReferenceModel
from monitor.scoring.scorer import Scorer
from monitor.stats.sums import Sums
from monitor.watching.detector_input import DaySampler, reference_model
from monitor.watching.repairing import Watched


@dataclass(frozen=True)
class DaysInMemory:
    """`sums_of` gives a day's sums by version, and `is_final` whether its labels count."""

    scorer: Scorer
    reference: ReferenceModel
    tested: Sequence[date]
    sums_of: Callable[[date], Mapping[str, Sums]]
    is_final: Callable[[date], bool]
    versions: Collection[str] = ()

    @classmethod
    def of(cls, scorer: Scorer, reference: Span, sums: Mapping[date, Mapping[str, Sums]]) -> Self:
        """From the sums of all days since the reference's first, as a night sees them after the newest."""
        settings, through = scorer.settings, max(sums)
        totals = {day: sum(own.values(), scorer.zeros()) for day, own in sums.items() if own}
        tested = {day: own.rows for day, own in totals.items() if day > reference.end and not settings.is_excluded(day)}
        healthy = {day: own for day, own in totals.items() if day in reference}
        return cls(
            scorer,
            reference_model(scorer, healthy, DaySampler(scorer, tested).read),
            list(tested),
            sums.__getitem__,
            lambda day: settings.is_final(day, through, totals[day].labelled == totals[day].rows),
        )

    @property
    def watched(self) -> Watched:
        labelled = (day for day in self.tested if any(each.labelled for each in self.sums_of(day).values()))
        return Watched(self.scorer, lambda: self.reference, self.tested, list(filter(self.is_final, labelled)))

    def measured(self, days: Sequence[date]) -> Iterator[tuple[date, MeasuredDay]]:
        return ((day, MeasuredDay(self.reference, self.sums_of(day), self.is_final(day))) for day in days)
