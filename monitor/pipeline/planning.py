"""Finds the days that are due or have changed."""

import math
from datetime import date, timedelta

from pydantic import BaseModel

from monitor.config.settings import ModelSettings
from monitor.pipeline.freezing import ReferenceLacksLabelsError, freeze
from monitor.pipeline.project import Project
from monitor.pipeline.reigns import Reign, current_reigns, follow_config
from monitor.pipeline.sources import open_traffic
from monitor.store import days
from monitor.traffic.rows import DayStamp, Traffic


class Work(BaseModel, frozen=True):
    """One shard of one day."""

    model: str
    baseline_id: int
    day: date
    in_force: bool
    rows: int  # of the whole day
    fingerprint: str
    shard: int = 0
    shards: int = 1


class Plan(BaseModel, frozen=True):
    """One model's run."""

    model: str
    through: date | None  # the last day to do; None if there is no traffic yet
    expected_through: date  # traffic that ends earlier has stopped
    newest_traffic_day: date | None = None
    work: list[Work] = []
    unlabelled_references: list[str] = []  # a sentence each
    unknown_versions: list[str] = []


def plan(
    project: Project, name: str, until: date | None = None, since: date | None = None, shard_rows: int | None = None
) -> Plan:
    """Freeze the baselines whose reference is complete, and list the work.

    A source table is searched for changes only in recent days, or from `since`. Days of more than
    `shard_rows` rows are split.
    """
    settings, traffic = project.settings.model_named(name), open_traffic(project, name)
    yesterday = project.today(name) - timedelta(days=1)
    with project.database.lock(f"model {name}"):
        follow_config(project, name)
        reigns, span = current_reigns(project, name), traffic.span()
        # A run over old dates must not undo later days.
        done = max((reign.record.checked_through or date.min for reign in reigns), default=date.min)
        expected = max(min(until or yesterday, yesterday), done)
        if span is None:
            return Plan(model=name, through=None, expected_through=expected)
        through = expected if until else max(min(span[1], yesterday), done)

        unlabelled = []
        for reign in reigns:
            if not reign.record.frozen_at and _reference_is_over(project, reign, min(through, span[1]), through):
                try:
                    freeze(project, reign.record)
                except ReferenceLacksLabelsError as error:
                    unlabelled.append(str(error))
        work = [
            Work(
                model=name,
                baseline_id=reign.record.id,
                day=day,
                in_force=reign.in_force(day),
                rows=stamp.rows,
                fingerprint=stamp.fingerprint,
            )
            for reign in current_reigns(project, name)
            if reign.record.frozen_at
            for day, stamp in _changed_days(project, traffic, reign, span[0], through, since).items()
        ]
    return Plan(
        model=name,
        through=through,
        expected_through=expected,
        newest_traffic_day=min(span[1], yesterday),
        work=[shard for whole in sorted(work, key=lambda each: each.day) for shard in _split(whole, shard_rows)],
        unlabelled_references=unlabelled,
        unknown_versions=_unknown_versions(settings, traffic, {each.day for each in work} | {min(through, span[1])}),
    )


def is_final(project: Project, name: str, day: date, through: date, fully_labelled: bool) -> bool:
    """Whether a day's labels can no longer be expected to change.

    Time is that of the run, so that a replay waits as the daily runs did. The calendar counts only for a day
    that has all its labels.
    """
    settled = day + timedelta(days=project.settings.model_named(name).labels_final_after_days)
    return settled <= through or (fully_labelled and settled < project.today(name))


def _reference_is_over(project: Project, reign: Reign, newest_day: date, through: date) -> bool:
    end = reign.record.reference_end
    return end <= newest_day and is_final(project, reign.record.model, end, through, fully_labelled=False)


def _changed_days(
    project: Project, traffic: Traffic, reign: Reign, oldest: date, through: date, since: date | None
) -> dict[date, DayStamp]:
    record, settings = reign.record, reign.settings
    with project.database.read() as connection:
        stored = days.index(connection, record.id)
    first, last = max(record.reference_start, oldest), min(through, reign.last)
    if settings.source and record.checked_through and stored:
        serving_now = reign.in_force(record.checked_through)
        reached = min(record.checked_through, max(stored)) if serving_now else record.checked_through
        recent = reached - timedelta(days=settings.labels_final_after_days + settings.source.recheck_days)
        first = max(first, min(recent, since or date.max))
    if first > last:
        return {}
    stamps = {day: stamp for day, stamp in traffic.stamps(first, last).items() if reign.covers(day)}
    # Days before the oldest row are kept: the user's own retention must not erase results.
    if gone := [day for day in stored if first <= day <= last and day not in stamps]:
        with project.database.write() as connection:
            days.remove(connection, record.id, gone)
    if settings.source and oldest in stored and oldest in stamps and stamps[oldest].rows < stored[oldest].rows:
        del stamps[oldest]  # nor shrink the day that it has half erased
    return {
        day: stamp
        for day, stamp in stamps.items()
        if not stamp.removed and (day not in stored or stored[day].fingerprint != stamp.fingerprint)
    }


def _split(whole: Work, shard_rows: int | None) -> list[Work]:
    shards = math.ceil(whole.rows / shard_rows) if shard_rows else 1
    return [whole.model_copy(update={"shard": shard, "shards": shards}) for shard in range(shards)]


def _unknown_versions(settings: ModelSettings, traffic: Traffic, checked: set[date]) -> list[str]:
    """Rows of a version that the config lacks would otherwise go unwatched in silence."""
    if not settings.columns.version:
        return []
    seen = {
        version
        for day in checked
        for batch in traffic.read((), day, day)
        for version in set(batch.log["version"].fillna(""))
    }
    return sorted(seen - {version.name for version in settings.all_versions})
