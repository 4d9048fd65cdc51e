"""Stored days: their sums, their means, and the detector's state after each."""

from collections.abc import Collection, Generator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from monitor.stats.means import feature_means, slice_means, whole_day
from monitor.stats.slice_index import Slicing
from monitor.stats.sums import ByFeature, BySlice, Sums, Total
from monitor.store.bulk import insert_many, upsert
from monitor.store.results import schema

_days = schema.days


@dataclass(frozen=True)
class DayRecord:
    """A row of `days`, without its bulky parts."""

    fingerprint: str
    rows: int
    labelled: int
    in_force: bool
    final: bool
    watched: bool


def index(connection: Connection, baseline_id: int) -> dict[date, DayRecord]:
    """All the baseline's days, in order."""
    c = _days.c
    query = select(c.day, c.fingerprint, c.rows, c.labelled, c.in_force, c.final, c.watch.is_not(None))
    found = connection.execute(query.where(c.baseline_id == baseline_id).order_by(c.day))
    return {row.day: DayRecord(*row[1:]) for row in found}


def save(
    connection: Connection, baseline_id: int, day: date, fingerprint: str, in_force: bool, sums: Sums, slicing: Slicing
) -> None:
    """Replace a day. It counts as provisional and unwatched until the detector has been over it."""
    key = {"baseline_id": baseline_id, "day": day}
    for table in (_days, schema.shard_sums):
        connection.execute(delete(table).filter_by(**key))
    weight = float(whole_day(sums.by_slice[BySlice.WEIGHT], slicing))
    connection.execute(
        insert(_days),
        key
        | {
            "in_force": in_force and sums.rows > 0,
            "final": False,
            "fingerprint": fingerprint,
            "rows": sums.rows,
            "labelled": sums.labelled,
            "weight": weight,
            "loss": float(sums.total[Total.LOSS]) / weight if weight else None,
            "mismatched": int(sums.total[Total.MISMATCHED]),
            "sums": sums.to_bytes(),
        },
    )
    if not sums.rows:
        return

    def keyed(count: int) -> dict[str, Any]:
        return {name: [value] * count for name, value in key.items()}

    rows, count = sums.by_slice[BySlice.ROWS].astype(np.int64), slicing.explained
    counts = {
        "feature": np.arange(count),
        "missing": rows[slicing.missing[:count]],
        "unseen": rows[slicing.unseen[:count]],
    }
    insert_many(connection, schema.feature_days, keyed(count) | counts | vars(feature_means(sums, slicing)))
    used = np.pad(sums.by_feature[ByFeature.SHAP_SQUARED] > 0, (0, len(slicing.names) - count))
    shown, means = np.flatnonzero((rows > 0) & used[slicing.feature_of]), slice_means(sums)
    values = {"slice": shown, "rows": rows[shown], "shap_loss": means.shap_loss[shown], "excess": means.excess[shown]}
    insert_many(connection, schema.slice_days, keyed(len(shown)) | values)


def remove(connection: Connection, baseline_id: int, days: Collection[date]) -> None:
    """Forget days whose rows are gone, and all that the detector concluded from them."""
    connection.execute(delete(_days).where(_days.c.baseline_id == baseline_id, _days.c.day.in_(days)))
    # From the day before, so that something is left to redo even if the newest day went.
    before = select(func.max(_days.c.day)).where(_days.c.baseline_id == baseline_id, _days.c.day < min(days))
    since = connection.scalar(before) or min(days)
    connection.execute(update(_days).where(_days.c.baseline_id == baseline_id, _days.c.day >= since).values(watch=None))


def load_sums(connection: Connection, baseline_id: int, first: date, last: date) -> dict[date, Sums]:
    query = select(_days.c.day, _days.c.sums).where(_days.c.baseline_id == baseline_id, _days.c.rows > 0)
    found = connection.execute(query.where(_days.c.day.between(first, last)).order_by(_days.c.day))
    return {day: Sums.from_bytes(bytes(stored)) for day, stored in found}


def save_shard(
    connection: Connection, baseline_id: int, day: date, fingerprint: str, shard: int, shards: int, sums: Sums
) -> None:
    key = {"baseline_id": baseline_id, "day": day, "shard": shard, "shards": shards}
    upsert(connection, schema.shard_sums, [key | {"fingerprint": fingerprint, "sums": sums.to_bytes()}])


def load_shards(connection: Connection, baseline_id: int, day: date, fingerprint: str, shards: int) -> list[Sums]:
    table = schema.shard_sums
    query = select(table.c.sums).filter_by(baseline_id=baseline_id, day=day, fingerprint=fingerprint, shards=shards)
    return [Sums.from_bytes(bytes(stored)) for stored in connection.scalars(query.order_by(table.c.shard))]


def watch_state(connection: Connection, baseline_id: int, day: date) -> Any:
    return connection.scalar(select(_days.c.watch).filter_by(baseline_id=baseline_id, day=day))


def change(connection: Connection, baseline_id: int, changes: Mapping[date, Mapping[str, Any]]) -> None:
    """Set the same columns on several days."""
    if changes:
        statement = update(_days).where(_days.c.baseline_id == baseline_id, _days.c.day == bindparam("on"))
        connection.execute(statement, [{"on": day, **columns} for day, columns in changes.items()])


def set_statistics(connection: Connection, baseline_id: int, statistics: Mapping[date, Sequence[float]]) -> None:
    """Rewrites the days' rows in bulk, which is far quicker than an update for each feature."""
    table = schema.feature_days
    for day, values in statistics.items():
        removed = delete(table).filter_by(baseline_id=baseline_id, day=day).returning(*table.columns)
        rows = sorted(connection.execute(removed), key=lambda row: row.feature)
        columns = dict(zip(table.columns.keys(), map(list, zip(*rows, strict=True)), strict=True))
        insert_many(connection, table, columns | {"statistic": list(values)[: len(rows)]})


def newest_states(connection: Connection, baseline_id: int) -> Generator[tuple[date, bool, bool], None, None]:
    """(day, final, judged) for the days that the detector has been through, newest first."""
    c = _days.c
    query = select(c.day, c.final, c.watch).where(c.baseline_id == baseline_id, c.in_force).order_by(c.day.desc())
    with connection.execute(query.execution_options(yield_per=50)) as found:
        yield from ((day, final, watch["judged"]) for day, final, watch in found if watch)


def newest_day(connection: Connection, baseline_id: int) -> date | None:
    newest: date | None = connection.scalar(
        select(func.max(_days.c.day)).filter_by(baseline_id=baseline_id, in_force=True)
    )
    return newest
