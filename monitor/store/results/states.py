"""How each model's last run ended."""

from collections.abc import Collection
from datetime import date
from typing import Any

from sqlalchemy import Connection, case, func, select, update

from monitor.store.bulk import upsert
from monitor.store.results import schema


def record(connection: Connection, name: str, **columns: Any) -> None:
    """Store a model's state. Columns that are not given keep their values."""
    upsert(connection, schema.models, [{"name": name, **columns}])


def by_model(connection: Connection, only: str | None = None) -> dict[str, dict[str, Any]]:
    query = select(schema.models) if only is None else select(schema.models).filter_by(name=only)
    return {row["name"]: dict(row) for row in connection.execute(query).mappings()}


def mark_all_but(connection: Connection, configured: Collection[str], today: date) -> None:
    """Record that the other models have left the config."""
    c = schema.models.c
    connection.execute(
        update(schema.models).where(c.name.not_in(configured), c.left_on.is_(None)).values(left_on=today)
    )


def label_coverage(connection: Connection, model: str) -> list[dict[str, Any]]:
    """Rows and label coverage of the newest day and of all provisional ones, oldest first."""
    c = schema.days.c
    provisional = func.max(case((c.final, 0), else_=1))
    query = (
        select(c.day, func.sum(c.rows), func.sum(c.labelled), provisional)
        .join(schema.baselines)
        .where(schema.baselines.c.model == model, ~schema.baselines.c.superseded, c.in_force)
        .group_by(c.day)
        .order_by(c.day)
    )
    found = connection.execute(query).all()
    return [
        {"day": day, "rows": int(rows), "label_coverage": int(labelled) / int(rows), "provisional": bool(is_open)}
        for day, rows, labelled, is_open in found
        if is_open or day == found[-1].day
    ]


def incomplete_days(connection: Connection, model: str) -> list[Any]:
    """(day, unscored, refused_fingerprint) of the days that have either, in order."""
    c, baseline = schema.days.c, schema.baselines.c
    query = select(c.day, c.unscored, c.refused_fingerprint).join(schema.baselines).order_by(c.day)
    query = query.where(baseline.model == model, ~baseline.superseded)
    return list(connection.execute(query.where(c.unscored.is_not(None) | c.refused_fingerprint.is_not(None))))
