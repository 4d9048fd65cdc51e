"""Stored drift scores."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from sqlalchemy import Connection, delete, insert, select

from monitor.store.results.drift_schema import drift_days, drift_scores
from monitor.store.results.schema import baselines


def fingerprints(connection: Connection, baseline_id: int, since: date) -> dict[date, str]:
    query = select(drift_days.c.day, drift_days.c.fingerprint).filter_by(baseline_id=baseline_id)
    return {row.day: row.fingerprint for row in connection.execute(query.where(drift_days.c.day >= since))}


def save(
    connection: Connection, baseline_id: int, day: date, fingerprint: str, scores: Sequence[Mapping[str, Any]]
) -> None:
    """Replace a day's scores."""
    key = {"baseline_id": baseline_id, "day": day}
    connection.execute(delete(drift_days).filter_by(**key))
    connection.execute(insert(drift_days), {**key, "fingerprint": fingerprint})
    connection.execute(insert(drift_scores), [{**key, **score} for score in scores])


def scores_of(connection: Connection, model: str, first: date, last: date) -> list[dict[str, Any]]:
    """By day, and within a day the most drifted first."""
    c = drift_scores.c
    query = (
        select(c.day, baselines.c.version, c.subject, c.name, c.method, c.score, c.threshold, c.drifted)
        .join(baselines, baselines.c.id == c.baseline_id)
        .where(baselines.c.model == model, ~baselines.c.superseded, c.day.between(first, last))
        .order_by(c.day, (c.score / c.threshold).desc().nulls_last(), c.subject, c.name)
    )
    return [dict(row) for row in connection.execute(query).mappings()]
