"""Works out the state in which a finished run leaves a model."""

from collections.abc import Iterator
from contextlib import closing
from datetime import date, timedelta

from sqlalchemy import Connection

from monitor.pipeline.planning import Plan
from monitor.pipeline.status import State, record_state
from monitor.project.periods import BaselinePeriod, retired_versions
from monitor.project.project import Project
from monitor.store.results import days

_WEEK = 7


def record_health(connection: Connection, project: Project, plan: Plan, periods: list[BaselinePeriod]) -> None:
    newest_day = max(filter(None, (days.newest_day(connection, period.record.id) for period in periods)), default=None)
    progress = [_label_progress(connection, period) for period in periods]
    judged_through = max((judged for judged, _ in progress if judged), default=None)
    overdue_since = min(_overdue(connection, periods, progress), default=None)
    troubles: list[tuple[State, str]] = [*_no_traffic(connection, plan, periods, newest_day)]
    troubles += [("waiting_for_labels", sentence) for sentence in plan.unlabelled_references.values()]
    if overdue_since:
        sentence = f"Labels are overdue since {overdue_since}, so no page can be raised for those days."
        troubles.append(("waiting_for_labels", sentence))
    elif plan.through and not plan.unlabelled_references:
        troubles += _not_yet_watched(
            periods, min(plan.through, plan.newest_traffic_day or plan.through), progress, newest_day
        )
    record_state(
        connection,
        project,
        plan.model,
        troubles[0][0] if troubles else "ok",
        " ".join(sentence for _, sentence in troubles) or f"Tested through {judged_through}.",
        newest_day=newest_day,
        newest_traffic_day=plan.newest_traffic_day,
        judged_through=judged_through,
        overdue_since=min(filter(None, [overdue_since, *plan.unlabelled_references]), default=None),
    )


def _label_progress(connection: Connection, period: BaselinePeriod) -> tuple[date | None, date | None]:
    """The newest day that was judged, and the first of the final days after it."""
    overdue_since = None
    with closing(days.newest_states(connection, period.record.id)) as newest_first:
        for day, final, judged in newest_first:
            if judged:
                return day, overdue_since
            if final:
                overdue_since = day
    return None, overdue_since


def _overdue(
    connection: Connection, periods: list[BaselinePeriod], progress: list[tuple[date | None, date | None]]
) -> Iterator[date]:
    """A later judged day ends the wait, unless it is that of a version that serves side by side."""
    retired = retired_versions(connection, periods)
    for period, (_, since) in zip(periods, progress, strict=True):
        version = period.record.version
        on_its_own = period.settings.columns.version and version not in retired
        judged = [
            day
            for other, (day, _) in zip(periods, progress, strict=True)
            if day and (other.record.version == version or not on_its_own)
        ]
        if since and since > max(judged, default=date.min):
            yield since


def _no_traffic(
    connection: Connection, plan: Plan, periods: list[BaselinePeriod], newest_day: date | None
) -> Iterator[tuple[State, str]]:
    if plan.newest_traffic_day is None:
        yield "no_traffic", "There is no finished day of traffic yet."
        return
    # While a baseline warms up, days with traffic are not stored.
    all_stored = newest_day and all(period.record.frozen_at for period in periods)
    newest = newest_day if newest_day and all_stored else plan.newest_traffic_day
    silent = [newest + timedelta(days=k) for k in range(1, min((plan.expected_through - newest).days, _WEEK) + 1)]
    if silent and not _usually_silent(connection, periods, silent):
        yield "no_traffic", f"There has been no traffic since {newest}."


def _usually_silent(connection: Connection, periods: list[BaselinePeriod], silent: list[date]) -> bool:
    """A service that rests at weekends has not stopped."""
    period = periods[0]
    reference = period.reference.days()
    if not period.record.frozen_at or len(reference) < 2 * _WEEK or len(silent) == _WEEK:
        return False
    busy = {day for day, found in days.index(connection, period.record.id).items() if found.rows}
    alike = [[day in busy for day in reference if day.weekday() == quiet.weekday()] for quiet in silent]
    return all(sum(had_rows) < len(had_rows) / 2 for had_rows in alike)


def _not_yet_watched(
    periods: list[BaselinePeriod], today: date, progress: list[tuple[date | None, date | None]], newest_day: date | None
) -> Iterator[tuple[State, str]]:
    settings = periods[0].settings
    judged_versions = {period.record.version for period, (judged, _) in zip(periods, progress, strict=True) if judged}
    for period in periods:
        record = period.record
        serves = (
            record.reference_start <= today
            if settings.columns.version
            else settings.version_on(today) == record.version
        )
        is_next = not judged_versions and period is periods[0]
        if record.version in judged_versions or record.first_day or not (is_next or serves):
            continue
        whose = f"version {record.version}'s" if settings.versions else "the"
        if newest_day and newest_day > record.reference_end and record.frozen_at:
            yield "waiting_for_labels", f"No day after {whose} reference has final labels yet."
        else:
            yield (
                "warming_up",
                f"Testing begins when {whose} reference, which ends on {record.reference_end}, is over and final.",
            )
