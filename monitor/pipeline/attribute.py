"""Turns the rows of days, or of one shard of a day, into stored sums."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from itertools import groupby

from sqlalchemy import Connection

from monitor.errors import InputError, MonitorError
from monitor.pipeline.bad_rows import screen_baseline
from monitor.pipeline.changes import has_shrunk
from monitor.pipeline.planning import Plan, Work
from monitor.progress import Progress, in_lots, silently
from monitor.project.monitored import Monitored, load_monitored
from monitor.project.project import Project
from monitor.scoring.daily_sums import DaySums, runs_of_days, sum_days
from monitor.store.results import baselines, days, performance, shards
from monitor.store.results.baselines import BaselineRecord
from monitor.store.results.days import NewDay
from monitor.store.results.shards import SplitDay


def attribute(project: Project, work: Sequence[Work], progress: Progress = silently) -> None:
    """Explain and store the days. Small ones commit together, with all their versions; a repeat does no harm."""
    # One baseline at a time, because each holds the kernel's tables.
    for baseline_id, group in groupby(sorted(work, key=lambda each: each.baseline_id), lambda each: each.baseline_id):
        items = list(group)
        monitored = load_monitored(project, items[0].model, baseline_id=baseline_id)
        whole = {item.day: item for item in items if item.shards == 1}
        runs = runs_of_days(monitored, {day: item.rows for day, item in whole.items()})
        lots = [*([whole[day] for day in run] for run in runs), *([item] for item in items if item.shards > 1)]
        for lot in in_lots(lots, "Explaining days", progress):
            _do(monitored, lot)


def merge(project: Project, plan: Plan) -> None:
    """Add up the shards of each split day, and commit it."""
    for item in plan.work:
        if item.shards == 1 or item.shard > 0:
            continue
        with project.database.read() as connection:
            whole = shards.merged(connection, item.baseline_id, SplitDay(item.day, item.fingerprint, item.shards))
        if whole:
            _commit(load_monitored(project, item.model, baseline_id=item.baseline_id), [item], {item.day: whole})


def require_done(project: Project, plan: Plan) -> None:
    """Raise unless all planned days are stored, as testing without one of them could page wrongly."""
    with project.database.read() as connection:
        stored = days.index_of_model(connection, plan.model, min((item.day for item in plan.work), default=date.max))
    for item in plan.work:
        found = stored.get(item.baseline_id, {}).get(item.day)
        if found is None or found.fingerprint != item.fingerprint:
            raise MonitorError(f"Day {item.day} of model {plan.model!r} was not finished; run it again.")


def _do(monitored: Monitored, lot: Sequence[Work]) -> None:
    first = lot[0]
    try:
        batches = monitored.read_family(first.day, lot[-1].day, first.shard, first.shards)
        measured = sum_days(monitored, {item.day: item.rows for item in lot}, batches, with_performance=True)
    except InputError as error:
        if len(lot) == 1:
            if not first.screened and screen_baseline(monitored, [first.day]):
                return
            raise InputError(f"On {first.day}: {error}") from error
        # Halving finds the day at fault, and keeps those before it.
        _do(monitored, lot[: len(lot) // 2])
        _do(monitored, lot[len(lot) // 2 :])
        return
    if first.shards == 1:
        _commit(monitored, lot, measured)
        return
    with _writing(monitored, measured) as (connection, family):
        split = SplitDay(first.day, first.fingerprint, first.shards)
        shards.save(connection, family, split, first.shard, _with_root(monitored, measured[first.day]))


def _commit(monitored: Monitored, lot: Sequence[Work], measured: Mapping[date, DaySums]) -> None:
    root_id = lot[0].baseline_id
    short = [item.day for item in lot if not item.screened and measured[item.day].rows != item.rows]
    failed = screen_baseline(monitored, short)
    lot = [item for item in lot if item.day not in failed]
    if not (measured := {item.day: measured[item.day] for item in lot}):
        return
    with _writing(monitored, measured) as (connection, family):
        _require_no_shrinking(connection, lot, measured)
        days.clear(connection, root_id, [item.day for item in lot if not measured[item.day].unscored])
        entries = []
        for item in lot:
            # A version whose file has gone since keeps what was measured while it was there.
            kept = [family[version].id for version in measured[item.day].unscored if version in family]
            if measured[item.day].unscored:
                days.clear(connection, root_id, [item.day], but=kept)
            has_root = root_id in kept and item.day in days.index(connection, root_id)
            own = _entries(monitored, item, measured[item.day], family)
            entries += [entry for entry in own if not (has_root and entry.baseline_id == root_id)]
        days.add(connection, entries, monitored.baseline.slicing)
        incomplete = {
            item.day: {
                "unscored": unscored,
                "fingerprint": item.fingerprint,
                "refused_fingerprint": None,
                "watch": None,
            }
            for item in lot
            if (unscored := measured[item.day].unscored)
        }
        days.change(connection, root_id, incomplete)
        for version in {version for found in measured.values() for version in found.sums}:
            by_day = {
                day: found.performance[version] for day, found in measured.items() if version in found.performance
            }
            performance.save(connection, family[version].id, by_day)


def _entries(monitored: Monitored, item: Work, found: DaySums, family: Mapping[str, BaselineRecord]) -> list[NewDay]:
    """A day's rows for `days`."""
    return [
        NewDay(family[version].id, item.day, item.fingerprint, item.in_force, sums)
        for version, sums in _with_root(monitored, found).sums.items()
    ]


def _with_root(monitored: Monitored, found: DaySums) -> DaySums:
    """The root gets a row even if its own version did not serve."""
    return replace(found, sums={monitored.version: monitored.zeros()} | found.sums)


def _require_no_shrinking(connection: Connection, lot: Sequence[Work], measured: Mapping[date, DaySums]) -> None:
    """Refuse days that have shrunk. Planning keeps them out, but a reload may begin after it."""
    stored = days.family_counts(connection, lot[0].baseline_id, lot[0].day, lot[-1].day)
    for item in (item for item in lot if item.day in stored and not item.may_shrink):
        found = measured[item.day]
        counts = sum(sums.rows for sums in found.sums.values()), sum(sums.labelled for sums in found.sums.values())
        if not found.unscored and has_shrunk(stored[item.day], counts):
            raise MonitorError(
                f"Day {item.day} of model {item.model!r} lost rows or labels during the run; run it again."
            )


@contextmanager
def _writing(
    monitored: Monitored, measured: Mapping[date, DaySums]
) -> Iterator[tuple[Connection, dict[str, BaselineRecord]]]:
    """A transaction, and the baseline of each version. One that is seen for the first time inherits the root's."""
    project, root = monitored.project, monitored.record
    assert root is not None
    with project.database.lock(f"model {monitored.name}"), project.database.write() as connection:
        family = {record.version: record for record in baselines.family(connection, root.id)}
        if family[root.version].frozen_at != root.frozen_at:
            raise MonitorError(f"Another run has just made the baseline of {monitored.name!r} anew; run it again.")
        for version in (version for found in measured.values() for version in found.sums if version not in family):
            family[version] = baselines.inherit(connection, root.id, version, project.model_hash(root.model, version))
        yield connection, family
