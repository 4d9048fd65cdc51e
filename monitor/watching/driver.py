"""Takes a model's days through the detector, for the night, `analyze` and `backtest` alike."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date
from itertools import groupby
from typing import Generic, Protocol, TypeVar

from monitor.detection.residual_scan import DAYS
from monitor.diagnosis.detector import Detector
from monitor.diagnosis.history import MeasuredDay, ReferenceModel
from monitor.incidents.incident import Incident
from monitor.progress import Progress, silently
from monitor.scoring.scorer import Scorer
from monitor.watching.detector_input import models_of, parameters_of


class BaselineDays(Protocol):
    """The days of one baseline and of the versions that inherit it, wherever they are kept."""

    @property
    def scorer(self) -> Scorer: ...

    @property
    def reference(self) -> ReferenceModel: ...

    @property
    def versions(self) -> Collection[str]:
        """Those known to be its own. The newest baseline answers for any other."""

    @property
    def tested(self) -> Sequence[date]:
        """The days after its reference that have rows and are not excluded, in order."""

    def measured(self, days: Sequence[date]) -> Iterator[tuple[date, MeasuredDay]]: ...


Days = TypeVar("Days", bound=BaselineDays)


class Driver(Generic[Days]):
    """A detector that tests the days from `first` on, after it has recalled those before. It runs once.

    `incidents` are what the detector held on the eve of `first`. `pages` and `earliest` are as for `Detector`.
    """

    def __init__(
        self,
        baselines: Sequence[Days],
        first: date = date.min,
        incidents: Iterable[Incident] = (),
        pages: Iterable[Incident] = (),
        earliest: date | None = None,
    ) -> None:
        self._baselines, self.first = baselines, first
        ends = [(each, each.tested[-1]) for each in baselines if each.tested]
        # A retired baseline must not set the pace, nor be loaded to be asked. The days from `first` may have no rows.
        since = min(first, max((end for _, end in ends), default=first))
        serving = [each for each, end in ends if end >= since] or [baselines[-1]]
        self.pace = max(each.reference.pace for each in serving)
        self.parameters = parameters_of(serving[0].scorer.settings)
        owners = {version: each for each in baselines for version in each.versions}
        models = models_of(lambda version: owners.get(version, baselines[-1]).scorer)
        self.detector = Detector(models, self.parameters, incidents, pages, earliest)

    def days(
        self, last: date = date.max, since: date = date.max, progress: Progress = silently
    ) -> Iterator[tuple[date, list[tuple[Days, MeasuredDay]]]]:
        """Yields each day up to `last` once the detector has tested it, and recalled ones from `since` on."""
        first, since = self.first, min(since, self.first)
        start = min(since, date.fromordinal(max(first.toordinal() - DAYS * self.pace, 1)))
        wanted = [(each, [day for day in each.tested if start <= day <= last]) for each in self._baselines]
        self.detector.last_day = max((days[-1].toordinal() for _, days in wanted if days), default=0)
        merged = heapq.merge(*(_with_baseline(*each) for each in wanted), key=lambda each: each[0])
        steps = progress(sorted({day for _, days in wanted for day in days}), "Testing days")
        for _, (day, group) in zip(steps, groupby(merged, lambda each: each[0]), strict=True):
            found = [(baseline, own) for _, baseline, own in group]
            measured = [own for _, own in found]
            if day < first:
                self.detector.recall(day, measured, with_rows=(first - day).days < self.parameters.row_days * self.pace)
            else:
                self.detector.step(day, measured)
            if day >= since:
                yield day, found

    def run(self, last: date = date.max, progress: Progress = silently) -> Detector:
        """The detector after the days up to `last`."""
        for _ in self.days(last, progress=progress):
            pass
        return self.detector

    def recalled(self) -> Detector:
        """The detector on the eve of `first`."""
        return self.run(date.fromordinal(max(self.first.toordinal() - 1, 1)))


def _with_baseline(baseline: Days, days: Sequence[date]) -> Iterator[tuple[date, Days, MeasuredDay]]:
    return ((day, baseline, measured) for day, measured in baseline.measured(days))
