"""Reads the daily means of each feature."""

from collections.abc import Iterator
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Connection, Double, func, select

from monitor.store.results.schema import baselines, days, feature_days, features


def across_versions(value: ColumnElement[Any]) -> ColumnElement[Any]:
    """The mean over the versions that served on a day, by the weight of their labelled rows."""
    weight = func.sum(days.c.weight).filter(value.is_not(None))
    # Without the type, the division is cast to NUMERIC, which is slow.
    return func.sum(value * days.c.weight) / func.nullif(weight, 0, type_=Double)


def daily_means(
    connection: Connection, model: str, feature: str | None = None, since: date | None = None
) -> Iterator[dict[str, Any]]:
    """Each day's mean SHAP loss and excess by feature. Versions that share a day are averaged by their rows."""
    query = (
        select(
            days.c.day,
            features.c.name.label("feature"),
            func.sum(days.c.rows).label("rows"),
            across_versions(feature_days.c.shap_loss).label("shap_loss"),
            across_versions(feature_days.c.excess).label("excess"),
        )
        .select_from(baselines.join(days).join(feature_days))
        .join(features, (features.c.baseline_id == baselines.c.id) & (features.c.feature == feature_days.c.feature))
        .where(baselines.c.model == model, ~baselines.c.superseded, days.c.in_force)
        .group_by(days.c.day, features.c.name)
        .order_by(days.c.day, func.min(features.c.feature), features.c.name)
    )
    if feature is not None:
        query = query.where(features.c.name == feature)
    if since is not None:
        query = query.where(days.c.day >= since)
    for row in connection.execute(query.execution_options(yield_per=10_000)).mappings():
        yield {**row, "rows": int(row["rows"])}
