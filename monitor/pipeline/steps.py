"""The daily job cut into steps that a scheduler runs in separate processes. All that passes between them is JSON."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from monitor.errors import InputError, MonitorError
from monitor.pipeline import attribute, detect, planning
from monitor.pipeline.batches import pack
from monitor.pipeline.daily import run_drift
from monitor.pipeline.impact import update_impacts
from monitor.pipeline.performance import update_performance
from monitor.pipeline.planning import Plan, Work
from monitor.pipeline.status import failure_recorded, record_departures, record_state
from monitor.project.project import Project
from monitor.store.results import states

Json = dict[str, Any]


class UnfinishedError(MonitorError):
    """An earlier step has failed for good."""


HOPELESS = (InputError, UnfinishedError)  # trying again cannot help


def model_names(only: str | None) -> list[str]:
    with Project.open() as project:
        record_departures(project)
        if only:
            project.settings.model_named(only)
        return [only] if only else list(project.settings.models)


def plan_model(name: str, until: date | None, since: date | None, shard_rows: int) -> Json:
    with Project.open() as project, failure_recorded(project, name):
        return planning.plan(project, name, until, since, shard_rows).model_dump(mode="json")


def batch_work(plans: Sequence[Json], shard_rows: int, most: int) -> list[list[Json]]:
    work = [Plan.model_validate(plan).work for plan in plans]
    return [[item.model_dump(mode="json") for item in batch] for batch in pack(work, shard_rows, most)]


def describe_batch(batch: Sequence[Json]) -> str:
    first, last = Work.model_validate(batch[0]), Work.model_validate(batch[-1])
    if first.day != last.day:
        return f"{first.model} {first.day} to {last.day}"
    shard = f" shard {first.shard + 1} of {first.shards}" if len(batch) == 1 and first.shards > 1 else ""
    return f"{first.model} {first.day}{shard}"


def attribute_batch(batch: Sequence[Json]) -> None:
    work = [Work.model_validate(item) for item in batch]
    with Project.open() as project, failure_recorded(project, work[0].model):
        attribute.attribute(project, work)


def merge_shards(plan: Json) -> None:
    planned = Plan.model_validate(plan)
    with Project.open() as project:
        with failure_recorded(project, planned.model):
            attribute.merge(project, planned)
        # Not recorded here, where it would hide the cause that the failed step has recorded.
        try:
            attribute.require_done(project, planning.settled(project, planned))
        except MonitorError as error:
            if error.__cause__:  # the database failed
                raise
            raise UnfinishedError(str(error)) from None


def detect_changes(plan: Json) -> None:
    planned = Plan.model_validate(plan)
    name = planned.model
    with Project.open() as project, project.database.lock(f"model {name}"), failure_recorded(project, name):
        planned = planning.settled(project, planned)
        detect.detect(project, planned)
        update_impacts(project, name)
        update_performance(project, name)
    if planned.failure:  # `detect` has recorded this failure in the model's state
        raise InputError(planned.failure)


def run_drift_tests(plan: Json) -> None:
    planned = Plan.model_validate(plan)
    with Project.open() as project:
        run_drift(project, planned.model, planned.through)


def look_at_unfinished_day(name: str) -> str:
    from monitor.pipeline.today import look_at_today

    with Project.open() as project:
        return look_at_today(project, name)


def record_unfinished(names: Sequence[str], finished: Sequence[str]) -> None:
    """A step that is killed records nothing, and its model would go on looking healthy."""
    with Project.open() as project, project.database.write() as connection:
        recorded = states.by_model(connection)
        for name in set(names) - set(finished):
            if recorded.get(name, {}).get("state") != "failed":
                detail = "A task of the scheduled run was killed or timed out; see its log."
                record_state(connection, project, name, "failed", detail)


def conclude(names: Sequence[str], judged: Sequence[str], tested: Sequence[str]) -> None:
    """Raise unless every model got through both detection and the drift tests."""
    if not names:
        raise UnfinishedError("The config or the database could not be read; see the log of the first task.")
    record_unfinished(names, [name for name in judged if name in tested])
    if failed := [name for name in names if name not in tested]:
        raise UnfinishedError(f"These models did not finish: {', '.join(failed)}. See the logs of their tasks.")
