"""Reads one baseline's daily series, for the report."""

from collections.abc import Collection
from datetime import date
from typing import Any

from sqlalchemy import Connection, Executable, func, select

from monitor.store.results.drift_schema import drift_days
from monitor.store.results.schema import days, feature_days, features, slice_days, slices

Records = list[dict[str, Any]]


def _records(connection: Connection, query: Executable) -> Records:
    return [dict(row) for row in connection.execute(query).mappings()]


def totals(connection: Connection, baseline_id: int) -> Records:
    """The days that had rows, in order."""
    c = days.c
    query = select(c.day, c.rows, c.labelled, c.weight, c.loss, c.mismatched, c.in_force)
    return _records(connection, query.where(c.baseline_id == baseline_id, c.rows > 0).order_by(c.day))


def feature_names(connection: Connection, baseline_id: int) -> list[str]:
    """In the order of the features' numbers."""
    query = select(features.c.name).filter_by(baseline_id=baseline_id).order_by(features.c.feature)
    return list(connection.execute(query).scalars())


def feature_sums(connection: Connection, baseline_id: int, chosen: Collection[date]) -> Records:
    """By feature, weighted sums of its daily SHAP loss. The database adds up, since there may be millions."""
    value, weight = feature_days.c.shap_loss, days.c.weight
    query = (
        select(
            feature_days.c.feature,
            func.count().label("days"),
            func.sum(weight).label("weight"),
            func.sum(weight * value).label("total"),
            func.sum(weight * value * value).label("squares"),
        )
        .select_from(days.join(feature_days))
        .where(days.c.baseline_id == baseline_id, days.c.day.in_(chosen), value.is_not(None))
        .group_by(feature_days.c.feature)
    )
    return _records(connection, query)


def feature_series(connection: Connection, baseline_id: int, numbers: Collection[int]) -> Records:
    c = feature_days.c
    query = select(c.day, c.feature, c.shap_loss).select_from(days.join(feature_days))
    return _records(connection, query.where(days.c.baseline_id == baseline_id, c.feature.in_(numbers)))


def slice_series(connection: Connection, baseline_id: int, feature: int) -> Records:
    """One feature's daily rows and SHAP loss by value, in the order of its slices."""
    c = slice_days.c
    own = (slices.c.baseline_id == c.baseline_id) & (slices.c.slice == c.slice)
    query = (
        select(c.day, slices.c.label, c.rows, c.shap_loss)
        .select_from(days.join(slice_days).join(slices, own))
        .where(days.c.baseline_id == baseline_id, slices.c.feature == feature)
        .order_by(c.slice)
    )
    return _records(connection, query)


def drift_tested_days(connection: Connection, baseline_id: int) -> list[date]:
    query = select(drift_days.c.day).filter_by(baseline_id=baseline_id).order_by(drift_days.c.day)
    return list(connection.execute(query).scalars())


def slice_labels(connection: Connection, baseline_id: int, feature: int, numbers: Collection[int]) -> list[str]:
    """The labels of those of the slices that belong to the feature, in order."""
    query = select(slices.c.label).filter_by(baseline_id=baseline_id, feature=feature).order_by(slices.c.slice)
    return list(connection.execute(query.where(slices.c.slice.in_(numbers))).scalars())
