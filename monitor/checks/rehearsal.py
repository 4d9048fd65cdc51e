"""A baseline and its days, worked out in memory from the traffic. Nothing is stored."""

import math
from collections.abc import Callable
from datetime import date, timedelta
from functools import cached_property
from typing import Any

import numpy as np

from monitor.config.settings import Version
from monitor.incidents.reference import FIRST_WEEK, reference_warnings
from monitor.incidents.watch import Watch
from monitor.pipeline.freeze import build_baseline
from monitor.pipeline.replay import WITNESS_ROWS, new_watch
from monitor.progress import Progress, silently
from monitor.project.monitored import Monitored
from monitor.project.project import Project
from monitor.stats.sums import Sums
from monitor.traffic.rows import Rows
from monitor.traffic.sampling import draw

_CELLS_A_DAY = 1_000_000


class Rehearsal:
    """A day with more than `rows_per_day` rows is sampled; wide models get fewer."""

    def __init__(
        self, project: Project, name: str, version: Version, rows_per_day: int, progress: Progress = silently
    ) -> None:
        baseline = build_baseline(project, name, version.name, version.reference)
        self.monitored = Monitored(project, name, version.name, baseline)
        self.reference = version.reference
        self.rows_per_day = min(rows_per_day, max(_CELLS_A_DAY // len(baseline.inputs), 500))
        self.was_sampled = False
        self._progress = progress
        self._sizes: dict[date, int] = {}

    def days(self, first: date, last: date) -> list[date]:
        """The days that have rows and are not excluded."""
        stamps = self.monitored.traffic.stamps(first, last) if first <= last else {}
        kept = [day for day, stamp in stamps.items() if not (stamp.removed or self.monitored.settings.is_excluded(day))]
        self._sizes |= {day: stamps[day].rows for day in kept}
        return sorted(kept)

    def days_served(self, until: date = date.max) -> list[date]:
        """The days after the reference on which this version may have served and whose labels are due."""
        monitored, settings = self.monitored, self.monitored.settings
        due = monitored.project.today(monitored.name) - timedelta(days=1 + settings.labels_final_after_days)
        found = self.days(self.reference.end + timedelta(days=1), min(until, due))
        return [day for day in found if settings.columns.version or settings.version_on(day) == monitored.version]

    def rows(self, day: date) -> Rows:
        shards = max(1, math.floor(self._sizes.get(day, 0) / self.rows_per_day))
        drawn = draw(self.monitored.read(day, day, 0, shards), self.rows_per_day)
        self.was_sampled |= self._sizes.get(day, 0) > self.rows_per_day
        return drawn or self.monitored.sample(day, day, self.rows_per_day)

    def sums(self, rows: Rows) -> Sums:
        return self.monitored.sums([rows], len(rows))

    @cached_property
    def reference_sums(self) -> dict[date, Sums]:
        days = self.days(self.reference.start, self.reference.end)
        return {day: self.sums(self.rows(day)) for day in self._progress(days, "Explaining the reference")}

    def watch(self, rows_of: Callable[[date], Rows] | None = None, state: Any = ()) -> Watch:
        """A detector that knows the reference. `rows_of` stands in for `rows`."""

        def witnessed(day: date) -> Rows:
            rows = (rows_of or self.rows)(day)
            return rows.take(np.arange(min(len(rows), WITNESS_ROWS)))

        return new_watch(self.monitored, self.reference_sums, witnessed, state)

    def reference_warnings(self) -> list[str]:
        week = self.days_served(self.reference.end + timedelta(days=2 * FIRST_WEEK))
        after = [sums for sums in (self.sums(self.rows(day)) for day in week) if sums.labelled]
        return reference_warnings(self.watch().scene, after[:FIRST_WEEK])
