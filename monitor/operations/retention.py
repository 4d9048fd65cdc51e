"""Removes old ingested rows. Their results stay."""

from datetime import date, timedelta

from monitor.project.periods import BaselinePeriod, current_periods
from monitor.project.project import Project
from monitor.store.results import baselines, days, incidents
from monitor.store.traffic.reader import IngestedTraffic
from monitor.store.traffic.writer import changing, remove_days
from monitor.traffic.times import Calendar


def apply_retention(project: Project, name: str) -> int:
    """Remove the rows that are more than `keep_rows_days` old and no longer needed, and return how many."""
    settings, database = project.settings.model_named(name), project.database
    if settings.keep_rows_days is None or settings.source:
        return 0
    with database.lock(f"model {name}"), changing(database, name, Calendar.of(settings)) as blocks:
        periods = [period for period in current_periods(project, name) if not period.record.parent_id]
        # Counted from the newest day that a run has reached, so that a stalled monitor loses nothing.
        reached = max((period.record.checked_through or date.min for period in periods), default=date.min)
        if reached == date.min:
            return 0
        before = reached - timedelta(days=max(settings.keep_rows_days - 1, settings.labels_final_after_days))
        records = baselines.of_model(blocks.connection, name)
        still_open = incidents.find(blocks.connection, name, only_open=True)
        needed = [
            *((reference.start, reference.end) for reference in settings.versions.references.values()),
            *((record.reference_start, record.reference_end) for record in records),
            *((incident["started_on"], date.max) for incident in still_open),
        ]
        stamps = IngestedTraffic(database, name, settings).stamps(date.min, before)
        done = {period.record.id: days.index(blocks.connection, period.record.id) for period in periods}

        def is_done(period: BaselinePeriod, day: date) -> bool:
            if (found := done[period.record.id].get(day)) is None:
                # Where a column chooses the version, only the first one stores the days on which it had no rows.
                is_later = settings.versions.lines_share_days and period.record.version != settings.versions.first
                return is_later and day <= (period.record.checked_through or date.min)
            return not found.unscored and found.fingerprint.split()[0] == stamps[day].fingerprint

        def may_go(day: date) -> bool:
            is_needed = any(first <= day <= last for first, last in needed)
            return day in stamps and not is_needed and all(is_done(each, day) for each in periods if each.covers(day))

        return remove_days(blocks, before, may_go)
