"""A baseline and its days' sums, worked out in memory. `analyze`, `backtest` and `check` start from it."""

import math
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import cached_property

import numpy as np

from monitor.progress import Progress, in_lots, silently
from monitor.scoring.daily_sums import DaySums, runs_of_days, sum_days
from monitor.scoring.deployment import Deployment
from monitor.scoring.fitting import fit_baseline, founding_version
from monitor.scoring.scorer import Scorer
from monitor.stats.sums import Sums
from monitor.traffic.rows import Rows
from monitor.traffic.sampling import draw

_CELLS_A_DAY = 1_000_000


class ScoredDays:
    """The days of `version` and of the versions that share its baseline; by default, of the config's first.

    A day with more than `rows_per_day` rows is sampled, and a wide model gets fewer.
    """

    def __init__(
        self,
        deployment: Deployment,
        version: str | None = None,
        rows_per_day: int | None = None,
        progress: Progress = silently,
    ) -> None:
        self.settings = settings = deployment.settings
        versions = settings.versions
        if version:
            versions.source_of(version)  # refuses one that the config does not know
        line = versions.line_of(version or versions.first) or versions.first
        self.reference = versions.references[line]
        if deployment.surrogates and (span := deployment.traffic.span()):
            deployment.surrogates.follow(span[1])
        owner = founding_version(deployment, line, self.reference)
        baseline = fit_baseline(deployment, owner, self.reference)
        self.scorer = Scorer(deployment, owner, baseline)
        self.rows_per_day = rows_per_day and min(rows_per_day, max(_CELLS_A_DAY // len(baseline.inputs), 500))
        self.was_sampled = False
        self._progress = progress
        self._sizes: dict[date, int] = {}

    def days(self, first: date, last: date, with_excluded: bool = False) -> list[date]:
        """The days that have rows."""
        stamps = self.scorer.traffic.stamps(first, last) if first <= last else {}
        kept = [day for day, stamp in stamps.items() if not stamp.removed]
        self._sizes |= {day: stamps[day].rows for day in kept}
        return sorted(day for day in kept if with_excluded or not self.settings.is_excluded(day))

    def days_served(self, until: date) -> list[date]:
        """The days after the reference on which this baseline may have been in force, without excluded ones."""
        found = self.days(self.reference.end + timedelta(days=1), until)
        return [day for day in found if self.settings.versions.line_may_serve(self.scorer.version, day)]

    def rows(self, day: date) -> Rows:
        """The day's rows, or its sample, in a seeded order of which any first part is a fair sample."""
        size = self._sizes.get(day, 0)
        wanted = self.rows_per_day or max(size, 1)
        self.was_sampled |= size > wanted
        drawn = draw(self.scorer.read_family(day, day, 0, max(1, math.floor(size / wanted))), wanted)
        return (
            drawn or draw(self.scorer.read_family(day, day), wanted) or self.scorer.baseline.sample.take(np.arange(0))
        )

    def sums(self, days: Sequence[date], description: str = "Explaining days") -> Iterator[tuple[date, DaySums]]:
        """Each of the days, which `days` has listed, with its sums by version. Small days are done together."""
        runs = list(runs_of_days(self.scorer, {day: self._sizes[day] for day in days}))
        for run in in_lots(runs, description, self._progress):
            if self.rows_per_day and max(run.values()) > self.rows_per_day:
                samples = {day: self.rows(day) for day in run}
                yield from sum_days(
                    self.scorer, {day: len(rows) for day, rows in samples.items()}, samples.values()
                ).items()
            else:
                yield from sum_days(self.scorer, run, self.scorer.read_family(min(run), max(run))).items()

    def sums_of(self, day: date, rows: Rows) -> DaySums:
        """The sums of a day's rows that the caller has altered."""
        return sum_days(self.scorer, {day: len(rows)}, [rows])[day]

    def total(self, found: DaySums) -> Sums:
        """A day's sums over all versions."""
        return sum(found.sums.values(), self.scorer.zeros())

    @cached_property
    def reference_sums(self) -> dict[date, Sums]:
        """The sums over all versions of each reference day that is not excluded."""
        days = self.days(self.reference.start, self.reference.end)
        return {day: self.total(found) for day, found in self.sums(days, "Explaining the reference")}
