"""Works out the state in which a finished run leaves a model. It is `ok` only if a fault today would page."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

from sqlalchemy import Connection, Row

from monitor.config.settings import ModelSettings
from monitor.pipeline.planning import Plan
from monitor.pipeline.status import State, limits_of, record_state
from monitor.project.periods import BaselinePeriod, retired_versions
from monitor.project.project import Project
from monitor.project.surrogates import stored_surrogates
from monitor.store.results import days

Trouble = tuple[State, str]

_WEEK = 7
TRICKLE_DAYS, TRICKLE_ROWS = 3, 15  # with fewer rows in so many days with traffic, hardly any fault stands out
LONGEST_FIRST_WARM_UP = 120  # days
LONGEST_BLIND_SPELL = 28  # days, once the first reference is over and final
_BLIND_BATCHES = 4  # or as many batches, where those take longer
_FEW_UNSCORED_ROWS, _FEW_UNSCORED_SHARE = 20, 0.01  # unscored rows below both limits only warn


@dataclass
class _LabelProgress:
    """How far one baseline, with those that inherit it, has been tested with labels, if it has any."""

    judged: date | None = None  # the newest such day
    overdue_since: date | None = None  # the first of the final days after it
    weightless: bool = False  # the newest of those has labels, but no weight


@dataclass
class _RecentDays:
    """What the newest stored days say."""

    rows: list[tuple[date, int]] = field(default_factory=list)  # of the newest few that were served, newest first
    unscored: list[str] = field(default_factory=list)  # why some rows of the newest day were not scored
    progress: dict[int, _LabelProgress] = field(default_factory=dict)  # by root baseline


def record_health(connection: Connection, project: Project, plan: Plan, periods: list[BaselinePeriod]) -> None:
    settings, retired = periods[0].settings, retired_versions(connection, periods)
    live = {period.record.root_id for period in periods if period.record.version not in retired}
    roots = [period for period in periods if period.record.id in live]
    recent = _recent_days(connection, plan.model, periods)
    newest_day = recent.rows[0][0] if recent.rows else None
    judged_through = max((each.judged for each in recent.progress.values() if each.judged), default=None)
    overdue = min(_overdue(roots, recent), key=lambda each: each.overdue_since or date.max, default=None)
    overdue = overdue if settings.columns.label else None
    overdue_since = overdue.overdue_since if overdue and not overdue.weightless else None

    troubles: list[Trouble] = [("failed", plan.failure)] if plan.failure else []
    gap = days.usual_gap(connection, plan.model)
    troubles += _no_traffic(connection, plan, periods, newest_day, gap)
    today = plan.through and min(plan.through, plan.newest_traffic_day or plan.through)
    if today:
        troubles += [("unwatched", cause) for cause in _blind_spots(settings, plan, recent, today)]
    if overdue and overdue.weightless:
        sentence = f"All labelled rows have a weight of 0 since {overdue.overdue_since}, so their loss is not tested."
        troubles.append(("unwatched", sentence))
    troubles += [("waiting_for_labels", sentence) for sentence in plan.unlabelled_references.values()]
    if overdue_since:
        sentence = f"Labels are overdue since {overdue_since}, so the loss of those days is not tested."
        troubles.append(("waiting_for_labels", sentence))
    elif today and not (plan.unlabelled_references or plan.missing_models or overdue or recent.unscored):
        troubles += _not_yet_watched(roots, periods[0], recent, today, judged_through, gap)
    sentences = [sentence for _, sentence in troubles] or [f"Tested through {judged_through}."]
    surrogates = stored_surrogates(project, plan.model)
    fidelity = surrogates.fidelity if surrogates and surrogates.are_fitted else None
    imitation = {"fidelity": fidelity and fidelity.share, "fidelity_days": fidelity and fidelity.days}
    record_state(
        connection,
        project,
        plan.model,
        troubles[0][0] if troubles else "ok",
        " ".join([*sentences, *limits_of(settings, imitation)]),
        **imitation,
        newest_day=newest_day,
        newest_traffic_day=plan.newest_traffic_day,
        judged_through=judged_through if settings.columns.label else None,
        overdue_since=min(filter(None, [overdue_since, *plan.unlabelled_references]), default=None),
    )


def _recent_days(connection: Connection, model: str, periods: Sequence[BaselinePeriod]) -> _RecentDays:
    """Reads back to the newest judged day of each baseline that serves."""
    root_of, recent = {period.record.id: period.record.root_id for period in periods}, _RecentDays()
    side_by_side = periods[0].settings.versions.by_column
    with closing(days.newest_first(connection, model)) as newest_first:
        for day, stored in newest_first:
            served = [row for row in stored if row.in_force]
            unscored = [each for row in stored for each in (row.unscored or {}).values()]
            tests = [row.watch for row in stored if row.watch]
            if (served or unscored) and len(recent.rows) < TRICKLE_DAYS:
                waiting = sum(each["rows"] for each in unscored)
                rows = sum(row.rows for row in served) + waiting
                if not recent.rows and waiting >= min(_FEW_UNSCORED_ROWS, _FEW_UNSCORED_SHARE * rows):
                    recent.unscored = [each["reason"] for each in unscored]
                recent.rows.append((day, rows))
            for root_id in {root_of[row.baseline_id] for row in served} if tests else ():
                own = [row for row in served if root_of[row.baseline_id] == root_id]
                is_final = any(row.final for row in stored)
                judged = any(test.get("judged") for test in tests)
                progress = recent.progress.setdefault(root_id, _LabelProgress())
                if periods[0].settings.columns.label:
                    _advance(progress, day, own, is_final, judged)
                else:
                    progress.judged = progress.judged or day
            found = [each.judged for each in recent.progress.values()]
            if len(recent.rows) == TRICKLE_DAYS and any(found):
                has_seen_all = all(found) and (recent.rows[0][0] - day).days >= _WEEK
                if has_seen_all or not side_by_side:
                    break
    return recent


def _advance(progress: _LabelProgress, day: date, own: Sequence[Row[Any]], is_final: bool, judged: bool) -> None:
    if progress.judged:
        return
    weighed = any(row.weight for row in own)
    if judged and weighed:
        progress.judged = day
    elif is_final:
        if not progress.overdue_since:
            progress.weightless = not weighed and any(row.labelled for row in own)
        progress.overdue_since = day


def _overdue(roots: Sequence[BaselinePeriod], recent: _RecentDays) -> Iterator[_LabelProgress]:
    """The baselines whose labels are overdue. A later judged day ends that, but not one of a canary beside it."""
    side_by_side = roots[0].settings.versions.lines_share_days
    progress = [(root.record.version, recent.progress.get(root.record.id, _LabelProgress())) for root in roots]
    for version, own in progress:
        rivals = [each for name, each in progress if name == version] if side_by_side else recent.progress.values()
        if own.overdue_since and own.overdue_since > max(each.judged or date.min for each in rivals):
            yield own


def _blind_spots(settings: ModelSettings, plan: Plan, recent: _RecentDays, today: date) -> Iterator[str]:
    """Why a fault in the traffic that comes could not page."""
    yield from plan.missing_models
    if recent.unscored:
        yield f"Some rows of {recent.rows[0][0]} could not be scored. {recent.unscored[0]}"
    if today <= settings.reference.end:
        return
    if settings.is_excluded(today):
        end = max(span.end for span in settings.exclude if today in span)
        yield f"`exclude` keeps the days through {end} untested."
    elif len(recent.rows) == TRICKLE_DAYS:
        rows = sum(count for _, count in recent.rows)
        if rows < TRICKLE_ROWS:
            yield f"The last {TRICKLE_DAYS} days with traffic have {rows:,} rows in all, too few for a fault to show."


def _no_traffic(
    connection: Connection, plan: Plan, periods: list[BaselinePeriod], newest_day: date | None, gap: int
) -> Iterator[Trouble]:
    if plan.newest_traffic_day is None:
        yield "no_traffic", "There is no finished day of traffic yet."
        return
    # While a baseline warms up, days with traffic are not stored. A stored day may since have lost its rows.
    all_stored = newest_day and all(period.record.frozen_at for period in periods)
    newest = min(newest_day, plan.newest_traffic_day) if newest_day and all_stored else plan.newest_traffic_day
    # Months differ in length, and a batch may wait for a working day.
    if (plan.expected_through - newest).days < gap + gap // _WEEK:
        return
    silent = [newest + timedelta(days=k) for k in range(1, min((plan.expected_through - newest).days, _WEEK) + 1)]
    if not _usually_silent(connection, periods[0], silent):
        yield "no_traffic", f"There has been no traffic since {newest}."


def _usually_silent(connection: Connection, period: BaselinePeriod, silent: list[date]) -> bool:
    """Whether the reference mostly has no rows on these weekdays, as with a service that rests at weekends."""
    reference = period.reference.days()
    if not period.record.frozen_at or len(reference) < 2 * _WEEK or len(silent) == _WEEK:
        return False
    counts = days.family_counts(connection, period.record.id, reference[0], reference[-1])
    busy = {day for day, (rows, _) in counts.items() if rows}
    alike = [[day in busy for day in reference if day.weekday() == quiet.weekday()] for quiet in silent]
    return all(sum(had_rows) < len(had_rows) / 2 for had_rows in alike)


def _not_yet_watched(
    roots: Sequence[BaselinePeriod],
    first: BaselinePeriod,
    recent: _RecentDays,
    today: date,
    judged: date | None,
    gap: int,
) -> Iterator[Trouble]:
    settings, versions = first.settings, first.settings.versions
    line = {root.record.id: versions.line_of(root.record.version) for root in roots}
    tested = {line[key] for key, progress in recent.progress.items() if progress.judged and key in line}
    for record in (root.record for root in roots if line[root.record.id] not in tested and not root.record.first_day):
        serves = (
            record.reference_start <= today if versions.by_column else versions.line_may_serve(record.version, today)
        )
        if not serves and (judged or record.id != first.record.id):
            continue
        whose = f"version {record.version}'s" if len(versions.listed) > 1 else "the"
        if recent.rows and recent.rows[0][0] > record.reference_end and record.frozen_at:
            yield "waiting_for_labels", f"No day after {whose} reference has final labels yet."
            continue
        sentence = f"Testing begins when {whose} reference, which ends on {record.reference_end}, is over and final."
        blind_since = max(judged or date.min, first.record.reference_end)
        if (today - blind_since).days > max(
            LONGEST_BLIND_SPELL, _BLIND_BATCHES * gap
        ) + settings.labels_final_after_days:
            yield "unwatched", f"No day has been tested since {blind_since}. {sentence}"
        elif (record.reference_end - min(today, record.reference_start)).days > LONGEST_FIRST_WARM_UP:
            yield "unwatched", f"The warm-up lasts over {LONGEST_FIRST_WARM_UP} days. {sentence}"
        else:
            yield "warming_up", sentence
