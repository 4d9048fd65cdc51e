"""Finds the days that are due or have changed."""

import math
from datetime import date, timedelta

from pydantic import BaseModel

from monitor.config.settings import ModelSettings
from monitor.pipeline.changes import changed_days
from monitor.pipeline.freeze import ReferenceLacksLabelsError, freeze
from monitor.project.periods import BaselinePeriod, current_periods, follow_config
from monitor.project.project import Project
from monitor.project.sources import open_traffic
from monitor.store.results import states
from monitor.traffic.rows import Traffic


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
    unlabelled_references: dict[date, str] = {}  # a sentence for each, by its first day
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
        periods, span = current_periods(project, name), traffic.span(last=yesterday)
        # A run over old dates must not undo later days.
        done = max((period.record.checked_through or date.min for period in periods), default=date.min)
        asked = max(min(until or yesterday, yesterday), done)
        expected = yesterday if until and until < done and _had_stopped(project, name) else asked
        if span is None:
            return Plan(model=name, through=None, expected_through=expected)
        through = asked if until else max(span[1], done)

        unlabelled, waiting = {}, {period.record.id for period in periods if not period.record.frozen_at}
        for period in periods:
            if not period.record.frozen_at and _reference_is_over(project, period, min(through, span[1]), through):
                try:
                    freeze(project, period.record)
                except ReferenceLacksLabelsError as error:
                    unlabelled[period.record.reference_start] = str(error)
        work = [
            Work(
                model=name,
                baseline_id=period.record.id,
                day=day,
                in_force=period.in_force(day),
                rows=stamp.rows,
                fingerprint=stamp.fingerprint,
            )
            for period in current_periods(project, name)
            if period.record.frozen_at
            for day, stamp in changed_days(
                project, traffic, period, through, since, period.record.id in waiting
            ).items()
        ]
    return Plan(
        model=name,
        through=through,
        expected_through=expected,
        newest_traffic_day=span[1],
        work=[shard for whole in sorted(work, key=lambda each: each.day) for shard in _split(whole, shard_rows)],
        unlabelled_references=unlabelled,
        unknown_versions=unknown_versions(settings, traffic, {each.day for each in work} | {min(through, span[1])}),
    )


def is_final(project: Project, name: str, day: date, through: date, fully_labelled: bool) -> bool:
    """Whether a day's labels can no longer be expected to change.

    Time is that of the run, so that a replay waits as the daily runs did. The calendar counts only for a day
    that has all its labels.
    """
    settled = day + timedelta(days=project.settings.model_named(name).labels_final_after_days)
    return settled <= through or (fully_labelled and settled < project.today(name))


def _had_stopped(project: Project, name: str) -> bool:
    with project.database.read() as connection:
        return states.by_model(connection).get(name, {}).get("state") == "no_traffic"


def _reference_is_over(project: Project, period: BaselinePeriod, newest_day: date, through: date) -> bool:
    end = period.record.reference_end
    return end <= newest_day and is_final(project, period.record.model, end, through, fully_labelled=False)


def _split(whole: Work, shard_rows: int | None) -> list[Work]:
    shards = math.ceil(whole.rows / shard_rows) if shard_rows else 1
    return [whole.model_copy(update={"shard": shard, "shards": shards}) for shard in range(shards)]


def unknown_versions(settings: ModelSettings, traffic: Traffic, checked: set[date]) -> list[str]:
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
