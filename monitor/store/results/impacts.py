"""What each page has cost on each of its days, so that a night counts only the days that are new or have changed."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import date

from sqlalchemy import Connection, delete, select

from monitor.incidents.impact import Impact
from monitor.store.bulk import upsert
from monitor.store.results.schema import impact_days, incidents


@dataclass(frozen=True)
class CountedDay:
    """A row of `impact_days`."""

    rows_digest: str
    fit_digest: str
    impact: Impact


def of_model(connection: Connection, model: str) -> dict[int, dict[date, CountedDay]]:
    """By incident."""
    found = defaultdict[int, dict[date, CountedDay]](dict)
    for row in connection.execute(select(impact_days).join(incidents).where(incidents.c.model == model)):
        found[row.incident_id][row.day] = CountedDay(row.rows_digest, row.fit_digest, Impact(**row.impact))
    return found


def replace(
    connection: Connection, incident_id: int, before: Mapping[date, CountedDay], now: Mapping[date, CountedDay]
) -> None:
    if gone := before.keys() - now.keys():
        connection.execute(delete(impact_days).filter_by(incident_id=incident_id).where(impact_days.c.day.in_(gone)))
    new = [
        {"incident_id": incident_id, "day": day, **asdict(own)} for day, own in now.items() if own != before.get(day)
    ]
    upsert(connection, impact_days, new)
