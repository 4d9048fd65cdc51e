"""Turns the rows of a day, or of one of its shards, into stored sums."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

from sqlalchemy import Connection

from monitor.errors import InputError, MonitorError
from monitor.pipeline.planning import Plan, Work
from monitor.progress import Progress, silently
from monitor.project.monitored import Monitored, load_monitored
from monitor.project.project import Project
from monitor.stats.sums import Sums
from monitor.store.results import baselines, days


def attribute(project: Project, work: Sequence[Work], progress: Progress = silently) -> None:
    """Do the work. Each item commits by itself, and doing one twice does no harm."""
    monitored: Monitored | None = None
    loaded_id = None
    # One baseline at a time, because each holds the kernel's tables.
    for item in progress(sorted(work, key=lambda each: each.baseline_id), "Explaining days"):
        if monitored is None or loaded_id != item.baseline_id:
            monitored, loaded_id = load_monitored(project, item.model, baseline_id=item.baseline_id), item.baseline_id
        try:
            sums = monitored.sums(monitored.read(item.day, item.day, item.shard, item.shards), item.rows)
        except InputError as error:
            raise InputError(f"On {item.day}: {error}") from error
        if item.shards == 1:
            _commit(monitored, item, sums)
        else:
            with _writing(monitored) as connection:
                days.save_shard(connection, item.baseline_id, item.day, item.fingerprint, item.shard, item.shards, sums)


def merge(project: Project, plan: Plan) -> None:
    """Add up the shards of each split day, and commit it."""
    for item in plan.work:
        if item.shards == 1 or item.shard > 0:
            continue
        with project.database.read() as connection:
            parts = days.load_shards(connection, item.baseline_id, item.day, item.fingerprint, item.shards)
        if len(parts) == item.shards:
            monitored = load_monitored(project, item.model, baseline_id=item.baseline_id)
            _commit(monitored, item, reduce(operator.add, parts))


def require_done(project: Project, plan: Plan) -> None:
    """Judging days with one of them missing or out of date could page wrongly."""
    with project.database.read() as connection:
        stored = {each: days.index(connection, each) for each in {item.baseline_id for item in plan.work}}
    for item in plan.work:
        found = stored[item.baseline_id].get(item.day)
        if found is None or found.fingerprint != item.fingerprint:
            raise MonitorError(f"Day {item.day} of model {plan.model!r} was not finished; run it again.")


def _commit(monitored: Monitored, item: Work, sums: Sums) -> None:
    slicing = monitored.baseline.slicing
    with _writing(monitored) as connection:
        days.save(connection, item.baseline_id, item.day, item.fingerprint, item.in_force, sums, slicing)


@contextmanager
def _writing(monitored: Monitored) -> Iterator[Connection]:
    database, record = monitored.project.database, monitored.record
    with database.lock(f"model {monitored.name}"), database.write() as connection:
        if record and baselines.by_id(connection, record.id).frozen_at != record.frozen_at:
            raise MonitorError(f"Another run has just made the baseline of {monitored.name!r} anew; run it again.")
        yield connection
