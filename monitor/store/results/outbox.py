"""Stored messages, and the record of the reports that were written for incidents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

from sqlalchemy import Connection, delete, func, insert, select, update

from monitor.store.bulk import upsert
from monitor.store.results.outbox_schema import incident_reports, outbox
from monitor.store.results.schema import baselines, incidents


@dataclass(frozen=True)
class StoredMessage:
    """A row of `outbox`."""

    id: int
    model: str
    incident_id: int | None
    event: str
    title: str
    body: str
    created_at: datetime
    delivered_to: list[str]
    done_at: datetime | None


@dataclass(frozen=True)
class WrittenReport:
    """A row of `incident_reports`."""

    incident_id: int
    fingerprint: str
    url: str | None


def add(connection: Connection, model: str, incident_id: int | None, event: str, title: str, body: str) -> None:
    content = {"model": model, "incident_id": incident_id, "event": event, "title": title, "body": body}
    connection.execute(insert(outbox).values(**content, created_at=datetime.now(UTC), delivered_to=[]))


def last_messages(connection: Connection, model: str) -> dict[int | None, StoredMessage]:
    """The newest on each incident, and under None the newest on the model's state."""
    newest = select(func.max(outbox.c.id)).filter_by(model=model).group_by(outbox.c.incident_id)
    found = connection.execute(select(outbox).where(outbox.c.id.in_(newest)))
    return {row.incident_id: StoredMessage(*row) for row in found}


def waiting(connection: Connection, model: str) -> list[StoredMessage]:
    """Oldest first."""
    query = select(outbox).filter_by(model=model, done_at=None).order_by(outbox.c.id)
    return [StoredMessage(*row) for row in connection.execute(query)]


def mark_delivered(connection: Connection, message_id: int, digests: Sequence[str]) -> None:
    connection.execute(update(outbox).filter_by(id=message_id).values(delivered_to=digests))


def mark_done(connection: Connection, message_id: int) -> None:
    connection.execute(update(outbox).filter_by(id=message_id).values(done_at=datetime.now(UTC)))


def remove(connection: Connection, message_id: int) -> None:
    connection.execute(delete(outbox).filter_by(id=message_id))


def checked_through(connection: Connection, model: str) -> date | None:
    """The last day that a run has reached."""
    query = select(func.max(baselines.c.checked_through)).filter_by(model=model, superseded=False)
    reached: date | None = connection.scalar(query)
    return reached


def reports(connection: Connection, model: str) -> dict[int, WrittenReport]:
    query = select(incident_reports).join(incidents).where(incidents.c.model == model)
    return {row.incident_id: WrittenReport(*row) for row in connection.execute(query)}


def save_reports(connection: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    upsert(connection, incident_reports, rows)
