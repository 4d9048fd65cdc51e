"""Stored messages, and the record of the reports that were written for incidents."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from typing import Any, NamedTuple
from uuid import uuid4

from sqlalchemy import Connection, Row, bindparam, delete, func, insert, or_, select, update

from monitor.store.bulk import upsert
from monitor.store.results.outbox_schema import incident_reports, outbox
from monitor.store.results.schema import baselines, incidents

CLOSING = ("resolved", "replaced")  # the events that end a thread; `replaced` is for paging services alone


@dataclass(frozen=True)
class Attempts:
    """The failures of one message at one recipient."""

    count: int
    unanswered: int  # how many of them may have arrived all the same
    last_at: datetime
    cause: str


@dataclass
class StoredMessage:
    """A row of `outbox`. Recipients go by their digests."""

    id: int
    model: str
    incident_id: int | None
    event: str
    title: str
    body: str
    created_at: datetime
    delivered_to: list[str]
    done_at: datetime | None
    thread: str
    attempts: dict[str, Attempts]
    covers: list[int] | None = None

    @property
    def may_have_arrived(self) -> bool:
        return bool(self.delivered_to) or any(each.unanswered for each in self.attempts.values())

    def note_delivery(self, recipient: str) -> None:
        self.delivered_to.append(recipient)
        self.attempts.pop(recipient, None)

    def note_failure(self, recipient: str, cause: str, unanswered: bool) -> None:
        before = self.attempts.get(recipient)
        count, so_far = (before.count, before.unanswered) if before else (0, 0)
        self.attempts[recipient] = Attempts(count + 1, so_far + unanswered, datetime.now(UTC), cause)


class StuckMessage(NamedTuple):
    """A waiting message that no mute holds back."""

    model: str
    incident_id: int | None
    is_undelivered_page: bool  # no recipient has accepted it, and nobody has acknowledged its incident
    causes: list[str]


@dataclass(frozen=True)
class WrittenReport:
    """A row of `incident_reports`."""

    incident_id: int
    fingerprint: str
    url: str | None


def new_thread() -> str:
    return f"shaploss-{uuid4().hex}"


def in_utc(moment: datetime) -> datetime:
    """SQLite hands back UTC without a zone."""
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def _stored(row: Row[Any]) -> StoredMessage:
    attempts = {
        recipient: Attempts(**each | {"last_at": datetime.fromisoformat(each["last_at"])})
        for recipient, each in row.attempts.items()
    }
    return replace(StoredMessage(**row._asdict()), attempts=attempts)


def add(
    connection: Connection,
    model: str,
    incident_id: int | None,
    event: str,
    title: str,
    body: str,
    thread: str = "",
    covers: Sequence[int] = (),
) -> StoredMessage:
    """Without `thread`, the message opens a new one."""
    content: dict[str, Any] = {"model": model, "incident_id": incident_id, "event": event, "title": title, "body": body}
    content |= {"covers": list(covers) or None}
    new = {"created_at": datetime.now(UTC), "delivered_to": [], "attempts": {}, "thread": thread or new_thread()}
    return _stored(connection.execute(insert(outbox).returning(outbox), content | new).one())


def last_messages(connection: Connection, model: str) -> dict[int | None, StoredMessage]:
    """The newest on each incident, and under None the newest on the model's state."""
    newest = select(func.max(outbox.c.id)).filter_by(model=model).group_by(outbox.c.incident_id)
    return {row.incident_id: _stored(row) for row in connection.execute(select(outbox).where(outbox.c.id.in_(newest)))}


def last_on_incidents(connection: Connection, numbers: Collection[int]) -> dict[int, StoredMessage]:
    newest = select(func.max(outbox.c.id)).where(outbox.c.incident_id.in_(list(numbers))).group_by(outbox.c.incident_id)
    return {row.incident_id: _stored(row) for row in connection.execute(select(outbox).where(outbox.c.id.in_(newest)))}


def newest_openings(connection: Connection, model: str) -> dict[int | None, int]:
    """The id of the message that opened the newest thread, by incident."""
    query = select(outbox.c.incident_id, func.max(outbox.c.id)).filter_by(model=model).group_by(outbox.c.incident_id)
    return {row[0]: row[1] for row in connection.execute(query.where(outbox.c.event.not_in(CLOSING)))}


def ends(connection: Connection, model: str) -> dict[str, datetime]:
    """When each thread that is over was closed."""
    query = select(outbox.c.thread, outbox.c.created_at).filter_by(model=model).where(outbox.c.event.in_(CLOSING))
    return {thread: in_utc(created_at) for thread, created_at in connection.execute(query)}


def waiting(connection: Connection, model: str) -> list[StoredMessage]:
    """Oldest first."""
    query = select(outbox).filter_by(model=model, done_at=None).order_by(outbox.c.id)
    return [_stored(row) for row in connection.execute(query)]


_STUCK = (
    select(outbox.c.model, outbox.c.incident_id, outbox.c.event, outbox.c.delivered_to, outbox.c.attempts)
    .add_columns(incidents.c.acknowledged_by)
    .select_from(outbox.outerjoin(incidents, incidents.c.id == outbox.c.incident_id))
    .where(outbox.c.done_at.is_(None))
    .where(
        or_(outbox.c.event.in_(CLOSING), incidents.c.muted_until.is_(None), incidents.c.muted_until <= bindparam("now"))
    )
    .order_by(outbox.c.id)
)


def stuck(connection: Connection, now: datetime, model: str | None = None) -> list[StuckMessage]:
    query = _STUCK if model is None else _STUCK.where(outbox.c.model == model)
    return [
        StuckMessage(
            row.model,
            row.incident_id,
            row.event == "page" and not (row.delivered_to or row.acknowledged_by),
            [each["cause"] for each in row.attempts.values()],
        )
        for row in connection.execute(query, {"now": now})
    ]


def save(connection: Connection, message: StoredMessage, done: bool = False) -> None:
    """Store how far its delivery has come."""
    attempts = {key: vars(each) | {"last_at": each.last_at.isoformat()} for key, each in message.attempts.items()}
    progress = {"delivered_to": message.delivered_to, "attempts": attempts}
    connection.execute(
        update(outbox).filter_by(id=message.id), progress | {"done_at": datetime.now(UTC) if done else None}
    )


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
