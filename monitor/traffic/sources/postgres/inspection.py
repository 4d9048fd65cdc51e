"""What is unwise about a source table, though it can be read."""

from datetime import date, timedelta
from typing import Any

from psycopg2.sql import SQL

from monitor.traffic.sources import complaints
from monitor.traffic.sources.base import INSPECTED_DAYS
from monitor.traffic.sources.postgres.queries import Queries


def table_warnings(cursor: Any, queries: Queries, newest: date | None, labels_lack_index: bool) -> list[str]:
    """A sentence for each fault, with its fix. Ids and labels are looked at in the newest days only."""
    table, timestamp, found = queries.table, queries.timestamp, []

    def count(query: str, *parts: object) -> int:
        cursor.execute(SQL(query).format(*parts))
        return int(cursor.fetchone()[0])

    if not table.is_indexed_by(cursor, timestamp.sql):
        found.append(complaints.no_index(table.place, timestamp.name))
    if queries.labels and queries.id and labels_lack_index:
        found.append(
            f"{queries.labels.place} has no index on {queries.id.name!r} that the join can use, so each day's "
            "read scans all of it; create one, and give the id the same type in both tables."
        )
    if timeless := count("SELECT count(*) FROM {} WHERE {} IS NULL", table.sql, timestamp.sql):
        found.append(complaints.timeless_rows(table.place, timeless))
    if newest is None:
        return found
    recent = queries.between(newest - timedelta(days=INSPECTED_DAYS - 1), newest)
    repeated = "SELECT count(*) - count(DISTINCT {}) FROM {} WHERE {}"
    if queries.id and (extra := count(repeated, queries.id.sql, table.sql, recent)):
        found.append(complaints.repeated_ids(table.place, extra))
    if queries.labels:
        key, label_key = queries.keys
        disputed = count(
            "SELECT count(*) FROM (SELECT FROM {0} WHERE {1} IN (SELECT {2} FROM {3} WHERE {4})"
            " GROUP BY {1} HAVING min({5}) <> max({5})) AS disputed",
            *(queries.labels.sql, label_key, key, table.sql, recent, queries.label_text),
        )
        if disputed:
            found.append(complaints.disputed_labels(queries.labels.place, disputed))
    return found
