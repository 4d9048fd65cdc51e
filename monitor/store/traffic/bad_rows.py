"""Stores how many rows each day had that could not be read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from typing import TYPE_CHECKING

from sqlalchemy import Connection, delete, select

from monitor.store.bulk import upsert
from monitor.store.results.schema import models
from monitor.store.traffic.schema import traffic_bad_rows

if TYPE_CHECKING:
    from monitor.traffic.rows import BadRows

RECENT_DAYS = 7


@dataclass(frozen=True)
class RecentBadRows:
    """The rows set aside in a model's newest week of traffic."""

    rows: int
    share: float  # of the rows of the days that have any
    failed_days: int
    example: str


def save(
    connection: Connection, model: str, version: str | None, days: Collection[date], found: Mapping[date, "BadRows"]
) -> None:
    """Replace what is stored for `days`."""
    table, key = traffic_bad_rows, {"model": model, "version": version or ""}
    stored = connection.scalars(select(table.c.day).filter_by(**key))
    if mended := [day for day in stored if day in days and day not in found]:
        connection.execute(delete(table).filter_by(**key).where(table.c.day.in_(mended)))
    rows = [
        {**key, "day": day, "rows": bad.rows, "day_rows": bad.day_rows}
        | {"failed": bad.fail_the_day, "example": bad.example}
        for day, bad in found.items()
    ]
    upsert(connection, table, rows)


def stored(connection: Connection, model: str, version: str | None) -> dict[date, "BadRows"]:
    from monitor.traffic.rows import BadRows  # which imports pandas, as the exporter must not

    rows = connection.execute(select(traffic_bad_rows).filter_by(model=model, version=version or ""))
    return {row.day: BadRows(row.rows, row.day_rows, row.example) for row in rows}


def recent(connection: Connection) -> dict[str, RecentBadRows]:
    """By model. One without such rows is left out."""
    table = traffic_bad_rows
    query = select(table, models.c.newest_traffic_day).outerjoin(models, models.c.name == table.c.model)
    found = {}
    for model, group in groupby(connection.execute(query.order_by(table.c.model, table.c.day)), lambda row: row.model):
        days = list(group)
        newest = max(days[-1].day, days[-1].newest_traffic_day or date.min)
        if week := [each for each in days if (newest - each.day).days < RECENT_DAYS]:
            rows, failed = sum(each.rows for each in week), {each.day for each in week if each.failed}
            share = rows / sum(each.day_rows for each in week)
            found[model] = RecentBadRows(rows, share, len(failed), week[-1].example)
    return found
