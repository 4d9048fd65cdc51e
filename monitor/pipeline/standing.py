"""Works out the state in which a finished run leaves a model."""

from collections.abc import Iterator
from contextlib import closing
from datetime import date, timedelta

from sqlalchemy import Connection

from monitor.pipeline.planning import Plan
from monitor.pipeline.project import Project
from monitor.pipeline.reigns import Reign, retired_versions
from monitor.pipeline.status import State, record_state
from monitor.store import days

_WEEK = 7


def record_standing(connection: Connection, project: Project, plan: Plan, reigns: list[Reign]) -> None:
    newest_day = max(filter(None, (days.newest_day(connection, reign.record.id) for reign in reigns)), default=None)
    progress = [_label_progress(connection, reign) for reign in reigns]
    judged_through = max((judged for judged, _ in progress if judged), default=None)
    overdue_since = min(_overdue(connection, reigns, progress), default=None)
    troubles: list[tuple[State, str]] = [*_no_traffic(connection, plan, reigns, newest_day)]
    troubles += [("waiting_for_labels", sentence) for sentence in plan.unlabelled_references.values()]
    if overdue_since:
        sentence = f"Labels are overdue since {overdue_since}, so no page can be raised for those days."
        troubles.append(("waiting_for_labels", sentence))
    elif plan.through and not plan.unlabelled_references:
        troubles += _not_yet_watched(
            reigns, min(plan.through, plan.newest_traffic_day or plan.through), progress, newest_day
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


def _label_progress(connection: Connection, reign: Reign) -> tuple[date | None, date | None]:
    """The newest day that was judged, and the first of the final days after it."""
    overdue_since = None
    with closing(days.newest_states(connection, reign.record.id)) as newest_first:
        for day, final, judged in newest_first:
            if judged:
                return day, overdue_since
            if final:
                overdue_since = day
    return None, overdue_since


def _overdue(
    connection: Connection, reigns: list[Reign], progress: list[tuple[date | None, date | None]]
) -> Iterator[date]:
    """A later judged day ends the wait, unless it is that of a version that serves side by side."""
    retired = retired_versions(connection, reigns)
    for reign, (_, since) in zip(reigns, progress, strict=True):
        version = reign.record.version
        on_its_own = reign.settings.columns.version and version not in retired
        judged = [
            day
            for other, (day, _) in zip(reigns, progress, strict=True)
            if day and (other.record.version == version or not on_its_own)
        ]
        if since and since > max(judged, default=date.min):
            yield since


def _no_traffic(
    connection: Connection, plan: Plan, reigns: list[Reign], newest_day: date | None
) -> Iterator[tuple[State, str]]:
    if plan.newest_traffic_day is None:
        yield "no_traffic", "There is no finished day of traffic yet."
        return
    # While a baseline warms up, days with traffic are not stored.
    all_stored = newest_day and all(reign.record.frozen_at for reign in reigns)
    newest = newest_day if newest_day and all_stored else plan.newest_traffic_day
    silent = [newest + timedelta(days=k) for k in range(1, min((plan.expected_through - newest).days, _WEEK) + 1)]
    if silent and not _usually_silent(connection, reigns, silent):
        yield "no_traffic", f"There has been no traffic since {newest}."


def _usually_silent(connection: Connection, reigns: list[Reign], silent: list[date]) -> bool:
    """A service that rests at weekends has not stopped."""
    reign = reigns[0]
    reference = reign.reference.days()
    if not reign.record.frozen_at or len(reference) < 2 * _WEEK or len(silent) == _WEEK:
        return False
    busy = {day for day, found in days.index(connection, reign.record.id).items() if found.rows}
    alike = [[day in busy for day in reference if day.weekday() == quiet.weekday()] for quiet in silent]
    return all(sum(had_rows) < len(had_rows) / 2 for had_rows in alike)


def _not_yet_watched(
    reigns: list[Reign], today: date, progress: list[tuple[date | None, date | None]], newest_day: date | None
) -> Iterator[tuple[State, str]]:
    settings = reigns[0].settings
    judged_versions = {reign.record.version for reign, (judged, _) in zip(reigns, progress, strict=True) if judged}
    for reign in reigns:
        record = reign.record
        serves = (
            record.reference_start <= today
            if settings.columns.version
            else settings.version_on(today) == record.version
        )
        is_next = not judged_versions and reign is reigns[0]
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
