"""Stored days: their sums, their means, and the detector's state after each.

A baseline with a reference of its own, a root, has a row for each day that it covers, and its fingerprints say which
days are done. One that inherits from it has rows only where its version served.
"""

from collections.abc import Collection, Generator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby, pairwise
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, select, update

from monitor.stats.means import feature_means, slice_means, whole_day
from monitor.stats.slice_index import Slicing
from monitor.stats.sums import ByFeature, BySlice, Sums, Total
from monitor.store.bulk import insert_many
from monitor.store.results import schema
from monitor.store.results.baselines import in_family

_PACED_BY = 12  # days with rows
_days, _baselines = schema.days, schema.baselines


@dataclass(frozen=True)
class DayRecord:
    """A row of `days`, without its bulky parts."""

    fingerprint: str
    rows: int
    labelled: int
    in_force: bool
    final: bool
    watched: bool
    unscored: dict[str, Any] | None = None
    refused_fingerprint: str | None = None


@dataclass(frozen=True)
class NewDay:
    """One version's day, ready to be stored."""

    baseline_id: int
    day: date
    fingerprint: str
    in_force: bool
    sums: Sums


def _records() -> Any:
    c = _days.c
    shown = (c.fingerprint, c.rows, c.labelled, c.in_force, c.final, c.watch.is_not(None), c.unscored)
    return select(c.baseline_id, c.day, *shown, c.refused_fingerprint).order_by(c.day)


def _of_model(model: str) -> ColumnElement[bool]:
    current = select(_baselines.c.id).where(_baselines.c.model == model, ~_baselines.c.superseded)
    return _days.c.baseline_id.in_(current)


def _of_family(root_id: int) -> ColumnElement[bool]:
    return _days.c.baseline_id.in_(select(_baselines.c.id).where(in_family(root_id), ~_baselines.c.superseded))


def index(connection: Connection, baseline_id: int) -> dict[date, DayRecord]:
    """All the baseline's days, in order."""
    return {row.day: DayRecord(*row[2:]) for row in connection.execute(_records().filter_by(baseline_id=baseline_id))}


def index_of_model(connection: Connection, model: str, first: date = date.min) -> dict[int, dict[date, DayRecord]]:
    """The days of all the model's current baselines, in one query."""
    found: dict[int, dict[date, DayRecord]] = {}
    for row in connection.execute(_records().where(_of_model(model), _days.c.day >= first)):
        found.setdefault(row.baseline_id, {})[row.day] = DayRecord(*row[2:])
    return found


def family_counts(connection: Connection, root_id: int, first: date, last: date) -> dict[date, tuple[int, int]]:
    """Each day's rows and labelled rows, over all versions that share the baseline."""
    c = _days.c
    query = select(c.day, func.sum(c.rows), func.sum(c.labelled)).where(_of_family(root_id), c.day.between(first, last))
    return {day: (int(rows), int(labelled)) for day, rows, labelled in connection.execute(query.group_by(c.day))}


def clear(connection: Connection, root_id: int, days: Collection[date], but: Collection[int] = ()) -> None:
    """Make room for the days' new results. The baselines in `but` keep theirs."""
    members = select(_baselines.c.id).where(in_family(root_id), _baselines.c.id.not_in(but))
    for table in (_days, schema.shard_sums):
        connection.execute(delete(table).where(table.c.baseline_id.in_(members), table.c.day.in_(days)))


def add(connection: Connection, entries: Sequence[NewDay], slicing: Slicing) -> None:
    """Store days. They count as provisional and untested until the detector has been over them."""
    if not entries:
        return
    ids, days = np.array([each.baseline_id for each in entries]), np.array([each.day for each in entries])
    # All the days as one `Sums`, in whose arrays the second last axis is the day.
    sums = Sums(*(np.stack(arrays, axis=-2) for arrays in zip(*(each.sums.arrays for each in entries), strict=True)))
    total, weight = sums.total.T, whole_day(sums.by_slice[BySlice.WEIGHT], slicing)
    counted = {"rows": Total.ROWS, "labelled": Total.LABELLED, "mismatched": Total.MISMATCHED}
    insert_many(
        connection,
        _days,
        {name: total[place].astype(np.int64) for name, place in counted.items()}
        | {
            "baseline_id": ids,
            "day": days.tolist(),
            "in_force": [each.in_force and each.sums.rows > 0 for each in entries],
            "final": [False] * len(entries),
            "fingerprint": [each.fingerprint for each in entries],
            "weight": weight,
            "loss": total[Total.LOSS] / np.where(weight > 0, weight, np.nan),
            "sums": [each.sums.to_bytes() for each in entries],
        },
    )

    rows, count = sums.by_slice[BySlice.ROWS].astype(np.int64), slicing.explained
    entry, feature = np.nonzero(np.broadcast_to(total[Total.ROWS, :, None] > 0, (len(entries), count)))
    columns = {name: means[entry, feature] for name, means in vars(feature_means(sums, slicing)).items()}
    columns |= {"missing": rows[entry, slicing.missing[feature]], "unseen": rows[entry, slicing.unseen[feature]]}
    keys = {"baseline_id": ids[entry], "day": days[entry].tolist(), "feature": feature}
    insert_many(connection, schema.feature_days, keys | columns)

    used = np.pad(sums.by_feature[ByFeature.SHAP_SQUARED] > 0, ((0, 0), (0, len(slicing.names) - count)))
    (entry, shown), means = np.nonzero((rows > 0) & used[:, slicing.feature_of]), slice_means(sums)
    columns = {
        "rows": rows[entry, shown],
        "shap_loss": means.shap_loss[entry, shown],
        "excess": means.excess[entry, shown],
    }
    keys = {"baseline_id": ids[entry], "day": days[entry].tolist(), "slice": shown}
    insert_many(connection, schema.slice_days, keys | columns)


def remove(connection: Connection, root_id: int, days: Collection[date]) -> None:
    """Forget days whose rows are gone, and all that the detector concluded from them."""
    clear(connection, root_id, days)
    # The day before is marked untested too, so that a replay starts even if the removed day was the newest.
    before = select(func.max(_days.c.day)).where(_of_family(root_id), _days.c.day < min(days))
    since = connection.scalar(before) or min(days)
    connection.execute(update(_days).where(_of_family(root_id), _days.c.day >= since).values(watch=None))


def load_family_sums(connection: Connection, root_id: int, first: date, last: date) -> dict[date, dict[int, Sums]]:
    """The sums by day and baseline, of all versions that share the baseline and had rows."""
    c = _days.c
    query = select(c.day, c.baseline_id, c.sums).where(_of_family(root_id), c.rows > 0, c.day.between(first, last))
    found: dict[date, dict[int, Sums]] = {}
    for day, baseline_id, stored in connection.execute(query.order_by(c.day, c.baseline_id)):
        found.setdefault(day, {})[baseline_id] = Sums.from_bytes(bytes(stored))
    return found


def load_sums(connection: Connection, baseline_id: int, first: date, last: date) -> dict[date, Sums]:
    query = select(_days.c.day, _days.c.sums).where(_days.c.baseline_id == baseline_id, _days.c.rows > 0)
    found = connection.execute(query.where(_days.c.day.between(first, last)).order_by(_days.c.day))
    return {day: Sums.from_bytes(bytes(stored)) for day, stored in found}


def watch_state(connection: Connection, baseline_id: int, day: date) -> Any:
    return connection.scalar(select(_days.c.watch).filter_by(baseline_id=baseline_id, day=day))


def change(connection: Connection, baseline_id: int, changes: Mapping[date, Mapping[str, Any]]) -> None:
    """Set the same columns on several days."""
    if changes:
        statement = update(_days).where(_days.c.baseline_id == baseline_id, _days.c.day == bindparam("on"))
        connection.execute(statement, [{"on": day, **columns} for day, columns in changes.items()])


def set_statistics(connection: Connection, baseline_id: int, statistics: Mapping[date, Sequence[float]]) -> None:
    """Store each feature's test statistic, by rewriting the days' rows, which is far quicker than updates."""
    table = schema.feature_days
    for day, values in statistics.items():
        removed = delete(table).filter_by(baseline_id=baseline_id, day=day).returning(*table.columns)
        rows = sorted(connection.execute(removed), key=lambda row: row.feature)
        columns = dict(zip(table.columns.keys(), map(list, zip(*rows, strict=True)), strict=True))
        insert_many(connection, table, columns | {"statistic": list(values)[: len(rows)]})


def newest_first(connection: Connection, model: str) -> Generator[tuple[date, list[Any]], None, None]:
    """Each day of the model with its rows under the current baselines, without their sums."""
    c = _days.c
    shown = (c.baseline_id, c.day, c.in_force, c.final, c.rows, c.labelled, c.weight, c.unscored, c.watch)
    query = select(*shown).where(_of_model(model)).order_by(c.day.desc())
    with connection.execute(query.execution_options(yield_per=50)) as found:
        yield from ((day, list(rows)) for day, rows in groupby(found, lambda row: row.day))


def usual_gap(connection: Connection, model: str) -> int:
    """The days from one batch of traffic to the next, of late: 1 for traffic that comes on most days."""
    c = _days.c
    query = select(c.day).distinct().where(_of_model(model), c.rows > 0).order_by(c.day.desc()).limit(_PACED_BY)
    gaps = sorted((later - earlier).days for later, earlier in pairwise(connection.scalars(query)))
    return gaps[(len(gaps) - 1) // 2] if gaps else 1


def newest_days(connection: Connection, model: str, until: date = date.max) -> dict[int, date]:
    """The newest day that each current baseline served."""
    c = _days.c
    query = select(c.baseline_id, func.max(c.day)).where(_of_model(model), c.in_force, c.day <= until)
    return {row[0]: row[1] for row in connection.execute(query.group_by(c.baseline_id))}


def newest_day(connection: Connection, baseline_id: int) -> date | None:
    newest: date | None = connection.scalar(
        select(func.max(_days.c.day)).filter_by(baseline_id=baseline_id, in_force=True)
    )
    return newest
