"""Compares a model's stored days with its traffic as it is now."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

from monitor.errors import InputError
from monitor.pipeline.freeze import freeze, reference_differs
from monitor.pipeline.survey import Counts, TrafficSurvey
from monitor.project.monitored import load_monitored
from monitor.project.periods import BaselinePeriod, require_same_model
from monitor.project.project import Project
from monitor.scoring.daily_sums import problem_of
from monitor.store.results import baselines, days
from monitor.store.results.baselines import BaselineRecord
from monitor.store.results.days import DayRecord
from monitor.traffic.rows import DayStamp

SHRUNK_BELOW = 0.5  # of a day's stored rows, or of its stored labels
OUTDATED = "outdated"  # the fingerprint that a migration gives to days that must be computed again
_NO_ROWS = DayStamp(0, "no rows")

logger = logging.getLogger(__name__)


@dataclass
class DayChanges:
    """How one baseline's days differ from the traffic."""

    due: dict[date, DayStamp] = field(default_factory=dict)  # new or changed
    gone: list[date] = field(default_factory=list)
    may_shrink: set[date] = field(default_factory=set)  # due, and known to have lost rows or labels
    refusals: dict[date, str | None] = field(default_factory=dict)  # new values of `refused_fingerprint`
    irreplaceable: bool = False  # some stored days could not be computed again


def has_shrunk(before: Counts, now: Counts) -> bool:
    return any(new < SHRUNK_BELOW * old for old, new in zip(before, now, strict=True))


class ChangeFinder:
    """Finds the days to compute, up to `through`. A source is searched in recent days only, or from `since`."""

    def __init__(
        self,
        project: Project,
        periods: Sequence[BaselinePeriod],
        survey: TrafficSurvey,
        through: date,
        since: date | None,
        allow_shrink: bool,
    ) -> None:
        self._project, self._survey, self._settings = project, survey, periods[0].settings
        self._through, self._since, self._allow_shrink = through, since or date.max, allow_shrink
        self._children: dict[int, list[BaselineRecord]] = {}
        for record in (period.record for period in periods if period.record.parent_id):
            self._children.setdefault(record.root_id, []).append(record)
        with project.database.read() as connection:
            self._stored = days.index_of_model(connection, periods[0].record.model)
        self._known = {(day, found.fingerprint) for own in self._stored.values() for day, found in own.items()}
        self._versions = self._settings.versions

    def changes(self, period: BaselinePeriod, just_frozen: bool) -> DayChanges:
        """The changes of a root baseline. If its reference was corrected, it is made anew and all days are due."""
        record = period.record
        changes = self._compare(period, self._stored.get(record.id, {}))
        if not just_frozen and any(day <= record.reference_end for day in [*changes.due, *changes.gone]):
            changes = self._follow_reference(period, changes)
        if changes.gone or changes.refusals:
            with self._project.database.write() as connection:
                refusals = {day: {"refused_fingerprint": mark} for day, mark in changes.refusals.items()}
                days.change(connection, record.id, refusals)
                if changes.gone:
                    days.remove(connection, record.id, changes.gone)
        return changes

    def _follow_reference(self, period: BaselinePeriod, changes: DayChanges) -> DayChanges:
        project, record = self._project, period.record
        if changes.irreplaceable or not self._has_all_models(record):
            message = (
                "The reference of %r has changed, but its baseline stays, since some days could not be done again."
            )
            logger.warning(message, record.model)
        elif reference_differs(project, record):
            logger.info("The reference of %r has changed, so its baseline is made anew.", record.model)
            freeze(project, record)
            return self._compare(replace(period, record=replace(record, checked_through=None)), {})
        return changes

    def _has_all_models(self, root: BaselineRecord) -> bool:
        try:
            for record in [root, *self._children.get(root.id, [])]:
                if record.version not in self._versions.listed:  # planning has checked the listed ones
                    require_same_model(self._project, record)
        except InputError:
            return False
        return True

    def _compare(self, period: BaselinePeriod, stored: Mapping[date, DayRecord]) -> DayChanges:
        record, is_source = period.record, self._settings.source is not None
        # Days before a source's oldest row are kept: the user's own retention must not erase results.
        oldest = max(record.reference_start, self._survey.oldest if is_source else date.min)
        refused = [day for day, found in stored.items() if found.refused_fingerprint]
        again = self._scorable_at_last(record, stored)
        again |= {day for day, found in stored.items() if found.fingerprint == OUTDATED and day > oldest}
        first = max(oldest, min(self._recheck_from(period, stored), self._since, *refused, *again))
        last = min(self._through, period.last)
        changes = DayChanges(refusals=dict.fromkeys(refused), irreplaceable=oldest > min(stored, default=oldest))
        stamps = self._survey.stamps(first, last) if first <= last else {}
        stamps = {day: self._marked(record, day, stamp) for day, stamp in stamps.items() if period.covers(day)}
        changes.irreplaceable |= any(stamp.removed and day in stored for day, stamp in stamps.items())
        again |= self._days_of_new_children(record, stamps)
        changed = {
            day: stamp
            for day, stamp in stamps.items()
            if not stamp.removed and (day in again or day not in stored or stored[day].fingerprint != stamp.fingerprint)
        }
        if is_source and oldest in changed and oldest in stored and oldest == self._survey.oldest:
            half_trimmed = stamps[oldest].rows < self._stored_counts(oldest)[0]
            if half_trimmed and not self._allow_shrink:
                del changed[oldest]
                changes.irreplaceable = True
        for day in (day for day in stored if first <= day <= last and day not in stamps):
            if period.covers(day):
                changed[day] = _NO_ROWS
            else:
                changes.gone.append(day)  # the config has given it to another version
        self._sort_out(self._with_own_rows(period, stored, changed), stored, changes)
        return changes

    def _sort_out(
        self, changed: Mapping[date, DayStamp], stored: Mapping[date, DayRecord], changes: DayChanges
    ) -> None:
        """Enter each changed day as due, gone or refused. One with far fewer rows or labels keeps its results."""
        counts = self._survey.counts(day for day, stamp in changed.items() if day in stored and stamp.rows)
        for day, stamp in changed.items():
            if day in stored:
                before, now = self._stored_counts(day), _added(counts.get(day, {}).values())
                if has_shrunk(before, now) and not (self._allow_shrink or self._were_moved(before, now)):
                    changes.refusals[day], changes.irreplaceable = stamp.fingerprint, True
                    continue
                if has_shrunk(before, now) or self._versions.lines_share_days:
                    changes.may_shrink.add(day)
            if stamp.rows:
                changes.due[day] = stamp
            else:
                changes.gone.append(day)

    def _were_moved(self, before: Counts, now: Counts) -> bool:
        """Whether ingested rows have left the day, which only a load with other times does, and no labels are lost."""
        return not self._settings.source and now[1] * before[0] >= SHRUNK_BELOW * before[1] * now[0]

    def _stored_counts(self, day: date) -> Counts:
        found = [own[day] for own in self._stored.values() if day in own]
        served = [each for each in found if each.in_force] or found
        # A version column splits the day's rows among the baselines. With dates, each that stores the day has them all.
        counts = [(each.rows, each.labelled) for each in served]
        return _added(counts) if self._versions.by_column else max(counts, default=(0, 0))

    def _with_own_rows(
        self, period: BaselinePeriod, stored: Mapping[date, DayRecord], changed: dict[date, DayStamp]
    ) -> dict[date, DayStamp]:
        """Leaves out days on which a listed version had no rows, so that a retired one costs nothing.

        The first version records every day, which tells a day that was seen from one that is new.
        """
        record = period.record
        if not self._versions.lines_share_days or record.version == self._versions.first:
            return changed
        checked = record.checked_through or date.min
        unseen = [
            day
            for day, stamp in changed.items()
            if day not in stored and (day > checked or (day, stamp.fingerprint) not in self._known)
        ]
        own = set(self._versions.listed_in(record.version))
        served = {day for day, versions in self._survey.counts(unseen).items() if own & versions.keys()}
        if served and min(served) <= checked:  # step back, or a killed run would leave these days unseen
            with self._project.database.write() as connection:
                baselines.change(connection, record.id, checked_through=min(served) - timedelta(days=1))
        return {day: stamp for day, stamp in changed.items() if day in stored or day in served}

    def _scorable_at_last(self, root: BaselineRecord, stored: Mapping[date, DayRecord]) -> set[date]:
        """The days with rows of a version whose model could not be used, and now can."""
        waiting = {day: found.unscored for day, found in stored.items() if found.unscored}
        if not waiting:
            return set()
        scorer = load_monitored(self._project, root.model, baseline_id=root.id)
        ready = {each for each in set().union(*waiting.values()) if not problem_of(scorer.for_version(each))}
        return {day for day, versions in waiting.items() if ready & versions.keys()}

    def _days_of_new_children(self, root: BaselineRecord, days: Iterable[date]) -> set[date]:
        """The days served by a version that has only now been listed to inherit this baseline."""
        new = {child.version for child in self._children.get(root.id, []) if not child.checked_through}
        if not new or not root.checked_through or not self._versions.picked_for(root.version):
            return set()
        return {day for day, versions in self._survey.counts(days).items() if new & versions.keys()}

    def _marked(self, root: BaselineRecord, day: date, stamp: DayStamp) -> DayStamp:
        """The stamp, with the name of the child that dates give the day to, so that a change of them makes it due."""
        if self._versions.by_column:
            return stamp
        version = self._versions.on_day(day)
        is_child = version != root.version and self._versions.line_of(version) == root.version
        return replace(stamp, fingerprint=f"{stamp.fingerprint} {version}") if is_child else stamp

    def _recheck_from(self, period: BaselinePeriod, stored: Mapping[date, DayRecord]) -> date:
        """The first day to compare. A source's days must be read for that, so old ones are left out."""
        settings, checked = self._settings, period.record.checked_through
        has_new_child = any(not child.checked_through for child in self._children.get(period.record.id, []))
        if has_new_child or not (settings.source and checked and stored):
            return date.min
        is_live = period.covers(checked) and (
            period.record.version == self._versions.first or not self._versions.lines_share_days
        )
        reached = min(checked, max(stored)) if is_live else checked
        return reached - timedelta(days=settings.labels_final_after_days + settings.source.recheck_days)


def _added(counts: Iterable[Counts]) -> Counts:
    rows, labelled = zip((0, 0), *counts, strict=True)
    return sum(rows), sum(labelled)
