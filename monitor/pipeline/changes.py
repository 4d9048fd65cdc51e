"""Compares a baseline's stored days with the traffic as it is now."""

import logging
from dataclasses import dataclass, field
from datetime import date, timedelta

from monitor.pipeline.freeze import freeze, reference_differs
from monitor.project.periods import BaselinePeriod
from monitor.project.project import Project
from monitor.store.results import days
from monitor.store.results.days import DayRecord
from monitor.traffic.rows import DayStamp, Traffic

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Changes:
    due: dict[date, DayStamp] = field(default_factory=dict)  # new or changed
    gone: list[date] = field(default_factory=list)
    purged: bool = False  # retention has taken the rows of some stored days


def changed_days(
    project: Project, traffic: Traffic, period: BaselinePeriod, through: date, since: date | None, just_frozen: bool
) -> dict[date, DayStamp]:
    """The days to compute. If the reference itself was corrected, the baseline is made anew and all of them are."""
    record, changes = period.record, _compare(project, traffic, period, through, since)
    if not just_frozen and any(day <= record.reference_end for day in [*changes.due, *changes.gone]):
        if changes.purged:
            message = "The reference of %r has changed, but its baseline stays, since retention has removed some days."
            logger.warning(message, record.model)
        elif reference_differs(project, record):
            logger.info("The reference of %r has changed, so its baseline is made anew.", record.model)
            freeze(project, record)
            changes = _compare(project, traffic, period, through, since)
    if changes.gone:
        with project.database.write() as connection:
            days.remove(connection, record.id, changes.gone)
    return changes.due


def _compare(project: Project, traffic: Traffic, period: BaselinePeriod, through: date, since: date | None) -> _Changes:
    with project.database.read() as connection:
        stored = days.index(connection, period.record.id)
    # Days before a source's oldest row are kept: the user's own retention must not erase results.
    oldest = period.record.reference_start
    if period.settings.source:
        oldest, _ = traffic.span(oldest) or (date.max, date.max)
    first, last = max(oldest, min(_recheck_from(period, stored), since or date.max)), min(through, period.last)
    if first > last:
        return _Changes()
    stamps = {day: stamp for day, stamp in traffic.stamps(first, last).items() if period.covers(day)}
    gone = [day for day in stored if first <= day <= last and day not in stamps]
    purged = oldest > min(stored, default=oldest) or any(day in stored for day in stamps if stamps[day].removed)
    if period.settings.source and oldest in stored and oldest in stamps and stamps[oldest].rows < stored[oldest].rows:
        del stamps[oldest]  # nor shrink the day that it has half erased
        purged = True
    due = {
        day: stamp
        for day, stamp in stamps.items()
        if not stamp.removed and (day not in stored or stored[day].fingerprint != stamp.fingerprint)
    }
    return _Changes(due, gone, purged)


def _recheck_from(period: BaselinePeriod, stored: dict[date, DayRecord]) -> date:
    """A source's days must be read to be compared, so old ones are not."""
    settings, checked = period.settings, period.record.checked_through
    if not (settings.source and checked and stored):
        return date.min
    reached = min(checked, max(stored)) if period.in_force(checked) else checked
    return reached - timedelta(days=settings.labels_final_after_days + settings.source.recheck_days)
