"""What the sending of messages remembers of each model from run to run."""

from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime

from sqlalchemy import Connection, select

from monitor.store.bulk import upsert
from monitor.store.results.outbox import in_utc
from monitor.store.results.outbox_schema import paging_states, seen_pages
from monitor.store.results.schema import incidents


@dataclass(frozen=True)
class PagingState:
    """A row of `paging_states`."""

    urls: int = 0
    missing_urls: int = 0
    tested_through: date | None = None
    was_ok: bool = False
    behind_since: datetime | None = None


def state_of(connection: Connection, model: str) -> PagingState:
    row = connection.execute(select(paging_states).filter_by(model=model)).first()
    if row is None:
        return PagingState()
    behind_since = row.behind_since and in_utc(row.behind_since)
    return PagingState(row.urls, row.missing_urls, row.tested_through, row.was_ok, behind_since)


def save(connection: Connection, model: str, state: PagingState) -> None:
    upsert(connection, paging_states, [{"model": model, **asdict(state)}])


def seen(connection: Connection, model: str) -> dict[int, date | None]:
    """The pages that an earlier run has seen, with the day on which they were resolved then."""
    query = select(seen_pages.c.incident_id, seen_pages.c.resolved_on).join(incidents).where(incidents.c.model == model)
    return {row.incident_id: row.resolved_on for row in connection.execute(query)}


def mark_seen(connection: Connection, incident_id: int, resolved_on: date | None, is_missed: bool) -> None:
    missed = {"missed_at": datetime.now(UTC)} if is_missed else {}
    upsert(connection, seen_pages, [{"incident_id": incident_id, "resolved_on": resolved_on, **missed}])
