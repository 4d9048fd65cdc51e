"""A model's stored days, as the detector takes them."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import cached_property

from monitor.diagnosis.history import MeasuredDay, ReferenceModel
from monitor.project.monitored import Monitored, load_monitored
from monitor.project.periods import BaselinePeriod
from monitor.project.project import Project
from monitor.stats.sums import Sums
from monitor.store.results import days, samples
from monitor.store.results.days import DayRecord
from monitor.traffic.rows import Rows
from monitor.watching.detector_input import DaySampler, reference_model
from monitor.watching.repairing import Watched

_CHUNK_DAYS = 30
_SAMPLES_KEPT = 160  # of a replay's newest days with rows; the rest would only be removed again


class StoredFamily:
    """The days of one baseline and of the versions that inherit it. Its bulky parts are loaded on first use."""

    def __init__(
        self,
        project: Project,
        members: Sequence[BaselinePeriod],
        index: dict[int, dict[date, DayRecord]],
        through: date,
    ) -> None:
        self._project, self.root, self.members = project, members[0], {each.record.id: each for each in members}
        self.index = {key: index.get(key, {}) for key in self.members}
        self.stored, settings = self.index[self.root.record.id], self.root.settings
        self.rows, labelled = dict.fromkeys(self.stored, 0), dict.fromkeys(self.stored, 0)
        for own in self.index.values():
            for day in own.keys() & self.stored.keys():
                self.rows[day] += own[day].rows
                labelled[day] += own[day].labelled
        self.final = {day: settings.is_final(day, through, labelled[day] == rows) for day, rows in self.rows.items()}
        self.tested = [
            day
            for day, rows in self.rows.items()
            if rows and day > self.root.record.reference_end and self.root.serves(day) and not settings.is_excluded(day)
        ]
        self._judged = {day for day in self.tested if self.final[day] and labelled[day]}
        self.versions = {each.record.version for each in members}
        self.new_samples: dict[date, Rows] = {}

    def flags(self, baseline_id: int, day: date) -> dict[str, bool]:
        """What a stored day's row should say of it."""
        in_force = self.members[baseline_id].in_force(day) and self.index[baseline_id][day].rows > 0
        return {"in_force": in_force, "final": self.final.get(day, False)}

    def first_stale(self, policy_hash: str) -> date | None:
        """The first day that is new, has changed, or has become final."""
        if policy_hash != self.root.record.policy_hash:
            return min(self.stored, default=None)
        changed = (
            day
            for key, own in self.index.items()
            for day, found in own.items()
            if self.flags(key, day) != {"in_force": found.in_force, "final": found.final}
        )
        return min([*changed, *(day for day, found in self.stored.items() if not found.watched)], default=None)

    @cached_property
    def scorer(self) -> Monitored:
        return load_monitored(self._project, self.root.record.model, baseline_id=self.root.record.id)

    @cached_property
    def reference(self) -> ReferenceModel:
        record = self.root.record
        found = self._sums(record.reference_start, record.reference_end)
        totals = {day: sum(own.values(), self.scorer.zeros()) for day, own in found.items()}
        return reference_model(self.scorer, totals, self._read)

    @property
    def watched(self) -> Watched:
        tested = [day for day in self.tested if self.stored[day].watched]
        return Watched(self.scorer, lambda: self.reference, tested, [day for day in tested if day in self._judged])

    def measured(self, wanted: Sequence[date]) -> Iterator[tuple[date, MeasuredDay]]:
        for start in range(0, len(wanted), _CHUNK_DAYS):
            chunk = wanted[start : start + _CHUNK_DAYS]
            loaded = self._sums(chunk[0], chunk[-1])
            yield from ((day, MeasuredDay(self.reference, loaded[day], self.final[day])) for day in chunk)

    def _sums(self, first: date, last: date) -> dict[date, dict[str, Sums]]:
        with self._project.database.read() as connection:
            found = days.load_family_sums(connection, self.root.record.id, first, last)
        return {day: {self.members[key].record.version: own[key] for key in own} for day, own in found.items()}

    @cached_property
    def _sampler(self) -> DaySampler:
        # A day that lost most of its rows keeps its old sums, so its present rows would not match them.
        trusted = [day for day in self.tested if not self.stored[day].refused_fingerprint]
        return DaySampler(self.scorer, {day: self.rows[day] for day in trusted})

    def _read(self, day: date) -> Rows:
        if self.rows[day] <= self._sampler.size:
            return self._sampler.read(day)
        names = list(self.scorer.baseline.sample.features.columns)
        with self._project.database.read() as connection:
            if stored := samples.load(connection, self.root.record.id, day, names):
                return stored
        if (rows := self._sampler.read(day)) and day in self.tested[-_SAMPLES_KEPT:]:
            self.new_samples[day] = rows
        return rows


def stored_families(
    project: Project, periods: Sequence[BaselinePeriod], through: date = date.min
) -> list[StoredFamily]:
    """One model's frozen baselines, each with those that inherit it."""
    members: dict[int, list[BaselinePeriod]] = {}
    for period in (each for each in periods if each.record.frozen_at):
        members.setdefault(period.record.root_id, []).append(period)
    if not members:
        return []
    with project.database.read() as connection:
        index = days.index_of_model(connection, periods[0].record.model)
    return [StoredFamily(project, own, index, through) for own in members.values()]
