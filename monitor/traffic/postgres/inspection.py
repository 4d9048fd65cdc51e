"""What is unwise about a source table, though it can be read."""

from datetime import timedelta

from psycopg2.sql import SQL

from monitor.traffic.postgres.source import SourceTraffic

RECENT_DAYS = 7


def source_warnings(traffic: SourceTraffic) -> list[str]:
    """A sentence for each fault, with its fix. Ids and labels are looked at in the newest week only."""
    queries, span, found = traffic.queries, traffic.span(), []
    table, timestamp, labels_lack_index = queries.table, queries.timestamp, traffic.labels_lack_index
    with traffic.cursor(not labels_lack_index) as cursor:

        def count(query: str, *parts: object) -> int:
            cursor.execute(SQL(query).format(*parts))
            return int(cursor.fetchone()[0])

        if not table.is_indexed_by(cursor, timestamp.sql):
            found.append(
                f"{table.place} has no index on {timestamp.name!r}, so each day's read scans all of it; create one."
            )
        if queries.labels and queries.id and labels_lack_index:
            found.append(
                f"{queries.labels.place} has no index on {queries.id.name!r} that the join can use, so each day's "
                "read scans all of it; create one, and give the id the same type in both tables."
            )
        if timeless := count("SELECT count(*) FROM {} WHERE {} IS NULL", table.sql, timestamp.sql):
            found.append(f"{table.place} has {timeless:,} rows without a timestamp, which no day counts; fill it in.")
        if span is None:
            return found
        recent = queries.between(span[1] - timedelta(days=RECENT_DAYS - 1), span[1])
        repeated = "SELECT count(*) - count(DISTINCT {}) FROM {} WHERE {}"
        if queries.id and (extra := count(repeated, queries.id.sql, table.sql, recent)):
            found.append(
                f"{table.place} has {extra:,} recent rows whose id is repeated or null, and each of them counts; "
                "if they are copies, name a view without them."
            )
        if queries.labels:
            key, label_key = queries.keys
            disputed = count(
                "SELECT count(*) FROM (SELECT FROM {0} WHERE {1} IN (SELECT {2} FROM {3} WHERE {4})"
                " GROUP BY {1} HAVING min({5}) <> max({5})) AS disputed",
                *(queries.labels.sql, label_key, key, table.sql, recent, queries.label.as_text),
            )
            if disputed:
                found.append(
                    f"{queries.labels.place} has differing labels for {disputed:,} recent ids, which count as "
                    "unlabelled; name a view that keeps the newest label of each id."
                )
    return found
