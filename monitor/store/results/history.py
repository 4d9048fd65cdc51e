"""What the report reads of the stored days."""

from collections.abc import Iterator
from datetime import date

from sqlalchemy import Connection, func, select

from monitor.stats.sums import Sums
from monitor.store.results.drift_schema import drift_days
from monitor.store.results.schema import baselines, days


def served_sums(connection: Connection, baseline_id: int) -> Iterator[tuple[date, Sums]]:
    """The days on which the baseline's version served, in order."""
    query = select(days.c.day, days.c.sums).where(days.c.baseline_id == baseline_id, days.c.in_force)
    for day, stored in connection.execute(query.order_by(days.c.day)):
        yield day, Sums.from_bytes(bytes(stored))


def newest_drift_day(connection: Connection, model: str, first: date, last: date) -> date | None:
    """The newest day of the range that has drift scores."""
    query = (
        select(func.max(drift_days.c.day))
        .join(baselines, baselines.c.id == drift_days.c.baseline_id)
        .where(baselines.c.model == model, ~baselines.c.superseded, drift_days.c.day.between(first, last))
    )
    newest: date | None = connection.execute(query).scalar()
    return newest
