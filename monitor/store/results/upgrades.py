"""The verdicts that an upgrade has left standing."""

from datetime import date

from sqlalchemy import Connection, select

from monitor.store.results.detector_schema import upgraded_models


def judged_before_upgrade(connection: Connection, model: str) -> date | None:
    """The last day that was judged without leaving a state. The days up to it are recalled, but never tested."""
    day: date | None = connection.scalar(select(upgraded_models.c.judged_through).filter_by(model=model))
    return day
