"""Finds the days that are due or have changed."""

import math
from collections.abc import Collection
from datetime import date, timedelta

from pydantic import BaseModel

from monitor.config.versions import Versions
from monitor.pipeline.bad_rows import counted_version, screen_baseline
from monitor.pipeline.changes import ChangeFinder
from monitor.pipeline.freeze import freeze
from monitor.pipeline.imitating import follow_days
from monitor.pipeline.rechecking import renew_settings_hashes, retire_outdated_readings
from monitor.pipeline.survey import TrafficSurvey
from monitor.project.monitored import load_monitored
from monitor.project.periods import (
    BaselinePeriod,
    add_listed_children,
    current_periods,
    follow_config,
    require_same_model,
    retired_versions,
)
from monitor.project.project import Project
from monitor.project.sources import open_traffic
from monitor.scoring.fitting import ReferenceLacksLabelsError, ReferenceLacksModelError
from monitor.store.results import baselines, states
from monitor.store.results.baselines import BaselineRecord
from monitor.store.traffic import bad_rows


class Work(BaseModel, frozen=True):
    """One shard of one day, for a baseline and all versions that inherit it."""

    model: str
    baseline_id: int
    day: date
    in_force: bool
    rows: int  # of the whole day
    fingerprint: str
    shard: int = 0
    shards: int = 1
    may_shrink: bool = False
    screened: bool = False  # its bad rows have been counted in this run


class Plan(BaseModel, frozen=True):
    """One model's run."""

    model: str
    through: date | None  # the last day to do; None if there is no traffic yet
    expected_through: date  # traffic that ends earlier has stopped
    newest_traffic_day: date | None = None
    work: list[Work] = []
    unlabelled_references: dict[date, str] = {}  # a sentence for each, by its first day
    unknown_versions: list[str] = []
    failed_days: dict[date, str] = {}  # those with too many bad rows, each with why
    missing_models: list[str] = []  # a sentence for each reference that waits for a model's file

    @property
    def failure(self) -> str | None:
        """Why the run fails, although it does all other days."""
        if not self.failed_days:
            return None
        others = f" {len(self.failed_days) - 1:,} earlier days fail, too." if len(self.failed_days) > 1 else ""
        return self.failed_days[max(self.failed_days)] + others


def plan(
    project: Project,
    name: str,
    until: date | None = None,
    since: date | None = None,
    shard_rows: int | None = None,
    allow_shrink: bool = False,
) -> Plan:
    """Freeze the baselines whose reference is complete, and list the work.

    A source table is searched for changes only in recent days, or from `since`. Days of more than
    `shard_rows` rows are split. `allow_shrink` lets days that have lost most rows or labels replace their results.
    """
    settings, traffic = project.settings.model_named(name), open_traffic(project, name)
    yesterday = project.today(name) - timedelta(days=1)
    with project.database.lock(f"model {name}"):
        renew_settings_hashes(project, name)
        follow_config(project, name)
        periods, span = current_periods(project, name), traffic.span(last=yesterday)
        # A run over old dates must not undo later days.
        done = max((period.record.checked_through or date.min for period in periods), default=date.min)
        asked = max(min(until or yesterday, yesterday), done)
        expected = yesterday if until and until < done and _had_stopped(project, name) else asked
        if settings.versions.listed and not any(period.record.frozen_at for period in periods):
            project.model_hash(name, settings.versions.first)  # a wrong path must not wait for the reference to show
        if span is None:
            return Plan(model=name, through=None, expected_through=expected)
        through = asked if until else max(span[1], done)

        if retire_outdated_readings(project, name, _checked_serving(project, periods)):
            follow_config(project, name)
            periods = current_periods(project, name)
        follow_days(project, name, min(through, span[1]))
        unlabelled, missing = {}, []
        waiting = [period for period in periods if not period.record.frozen_at]
        for period in waiting:
            if _reference_is_over(project, period, min(through, span[1]), through):
                try:
                    freeze(project, period.record)
                except ReferenceLacksLabelsError as error:
                    unlabelled[period.record.reference_start] = str(error)
                except ReferenceLacksModelError as error:
                    missing.append(str(error))
        if waiting:
            follow_days(project, name, min(through, span[1]))
        add_listed_children(project, name)
        periods = current_periods(project, name)
        survey = TrafficSurvey(traffic, min(period.record.reference_start for period in periods))
        finder = ChangeFinder(project, periods, survey, through, since, allow_shrink)
        work: list[Work] = []
        failed: dict[date, str] = {}
        for period in (period for period in periods if period.record.frozen_at and not period.record.parent_id):
            changes = finder.changes(period, any(period.record.id == each.record.id for each in waiting))
            screened, unfit = _screened(project, period, changes.due)
            failed |= unfit
            work += [
                Work(
                    model=name,
                    baseline_id=period.record.id,
                    day=day,
                    in_force=period.serves(day),
                    rows=stamp.rows,
                    fingerprint=stamp.fingerprint,
                    may_shrink=day in changes.may_shrink,
                    screened=day in screened,
                )
                for day, stamp in changes.due.items()
                if day not in unfit
            ]
    return Plan(
        model=name,
        through=through,
        expected_through=expected,
        newest_traffic_day=span[1],
        work=[shard for whole in sorted(work, key=lambda each: each.day) for shard in _split(whole, shard_rows)],
        unlabelled_references=unlabelled,
        unknown_versions=unknown_versions(
            settings.versions, survey, {each.day for each in work} | {min(through, span[1])}
        ),
        failed_days=failed,
        missing_models=missing,
    )


def _screened(project: Project, period: BaselinePeriod, due: Collection[date]) -> tuple[set[date], dict[date, str]]:
    """Counts again the bad rows of those due days that had some. Returns those days, and which of them fail."""
    record = period.record
    with project.database.read() as connection:
        suspects = bad_rows.stored(connection, record.model, counted_version(project, record)).keys() & due
    if not suspects:
        return set(), {}
    return suspects, screen_baseline(load_monitored(project, record.model, baseline_id=record.id), suspects, again=True)


def settled(project: Project, planned: Plan) -> Plan:
    """The plan once its days have been explained: those that proved to have too many bad rows are no longer work."""
    failed: dict[tuple[int, date], str] = {}
    with project.database.read() as connection:
        for baseline_id in {item.baseline_id for item in planned.work}:
            version = counted_version(project, baselines.by_id(connection, baseline_id))
            found = bad_rows.stored(connection, planned.model, version)
            failed |= {(baseline_id, day): bad.sentence(day) for day, bad in found.items() if bad.fail_the_day}
    work = [item for item in planned.work if (item.baseline_id, item.day) not in failed]
    why = {item.day: failed[key] for item in planned.work if (key := (item.baseline_id, item.day)) in failed}
    return planned.model_copy(update={"work": work, "failed_days": planned.failed_days | why})


def _checked_serving(project: Project, periods: list[BaselinePeriod]) -> list[BaselineRecord]:
    """The frozen baselines that still serve. The files of those of listed versions must be unchanged.

    Any other version's file is checked when its model is next needed.
    """
    if not periods[0].settings.versions.listed:
        return [each.record for each in periods if each.record.frozen_at and not each.record.parent_id]
    with project.database.read() as connection:
        retired = retired_versions(connection, periods)
    serving = [each.record for each in periods if each.record.frozen_at and each.record.version not in retired]
    for record in serving:
        require_same_model(project, record)
    return serving


def _had_stopped(project: Project, name: str) -> bool:
    with project.database.read() as connection:
        return states.by_model(connection).get(name, {}).get("state") == "no_traffic"


def _reference_is_over(project: Project, period: BaselinePeriod, newest_day: date, through: date) -> bool:
    end = period.record.reference_end
    return end <= newest_day and period.settings.is_final(end, through, fully_labelled=False)


def _split(whole: Work, shard_rows: int | None) -> list[Work]:
    shards = math.ceil(whole.rows / shard_rows) if shard_rows else 1
    return [whole.model_copy(update={"shard": shard, "shards": shards}) for shard in range(shards)]


def unknown_versions(versions: Versions, survey: TrafficSurvey, checked: set[date]) -> list[str]:
    """The versions that served on these days and that the config lacks."""
    if not versions.picked_for(versions.first):
        return []
    return sorted({each for served in survey.counts(checked).values() for each in served} - versions.listed.keys())
