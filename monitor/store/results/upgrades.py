"""The last day of each model that release 0.1.0 judged. Its detector was another, and its verdicts stand."""

from datetime import date

from sqlalchemy import Connection, select

from monitor.store.results.detector_schema import upgraded_models


def judged_before_upgrade(connection: Connection, model: str) -> date | None:
    day: date | None = connection.scalar(select(upgraded_models.c.judged_through).filter_by(model=model))
    return day
