"""The SQL that reads a model's source tables. Names and values are quoted by psycopg2, never pasted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Self
from zoneinfo import ZoneInfo

from psycopg2.sql import SQL, Composable, Identifier, Literal

from monitor.config.settings import ModelSettings, Source
from monitor.errors import InputError
from monitor.traffic.sources.postgres.tables import TIME_TYPES, WHOLE_TYPES, Field, UserTable

_COMMA = SQL(", ")
_EARLIEST, _LATEST = date(1900, 1, 2), date(2199, 12, 30)
_NATIVE_IDS = dict.fromkeys(WHOLE_TYPES, r"-?[0-9]{1,18}") | {"uuid": r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"}

# A label table may repeat an id. That must not multiply rows, and labels that disagree count as none.
# The FULL JOIN adds no rows here. It rules out a nested loop, which a poor estimate of a new day would choose.
_WITH_LABELS = """
    SELECT {names}, label FROM (SELECT {columns}, {key} AS row_key FROM {table} WHERE {condition}) AS scored
    FULL JOIN (
        SELECT {label_key} AS label_key, CASE WHEN min({label}) = max({label}) THEN min({label}) END AS label
        FROM {labels} WHERE {label_key} IN (SELECT {key} FROM {table} WHERE {condition}) GROUP BY 1
    ) AS known ON row_key = label_key
"""
# A record's hash is linear in its fields, so without the second hash two rows could trade labels unnoticed.
_STAMPS = """
    SELECT c0, count(*), sum(hashint8extended(hash_record_extended(ROW({names}, label), 1), 1))
    FROM ({rows}) AS source GROUP BY 1
"""


@dataclass(frozen=True)
class Queries:
    """Builds the queries for one model's source table and label table."""

    settings: ModelSettings
    table: UserTable
    labels: UserTable | None
    id: Field | None
    timestamp: Field
    label: Field | None

    @classmethod
    def describe(cls, cursor: Any, settings: ModelSettings, source: Source) -> Self:
        roles, table = settings.columns, UserTable.describe(cursor, source.name)
        labels = UserTable.describe(cursor, source.labels) if source.labels else None
        ids = [roles.id] if roles.id else []
        *row_id, timestamp = table.find([*ids, roles.timestamp]).values()
        if timestamp.type not in TIME_TYPES:
            raise InputError(
                f"{table.place} has its timestamp {timestamp.name!r} as {timestamp.type}; "
                "name a view that casts it to timestamptz, timestamp or date."
            )
        label = (labels or table).find([*ids, roles.label])[roles.label] if roles.label else None
        return cls(settings, table, labels, row_id[0] if row_id else None, timestamp, label)

    @property
    def id_text(self) -> Composable:
        """Without an id column, a hash of all but the label, which may be filled in later."""
        if self.id:
            return self.id.as_text
        fields = _COMMA.join(field.hashable for field in self.table.fields if field != self.label)
        return SQL("to_hex(hashint8extended(hash_record_extended(ROW({}), 1), 1))").format(fields)

    @property
    def label_text(self) -> Composable:
        return self.label.as_text if self.label else SQL("NULL::text")

    @property
    def keys(self) -> tuple[Composable, Composable]:
        """The id in the table and in the label table, in types that can be compared."""
        assert self.id and self.settings.columns.id  # the config refuses a label table without them
        [other] = (self.labels or self.table).find([self.settings.columns.id]).values()
        if other.type == self.id.type or {other.type, self.id.type} <= WHOLE_TYPES:
            return self.id.sql, other.sql
        return self.id.as_text, other.as_text

    def rows(self, columns: Sequence[Composable], condition: Composable) -> Composable:
        """The columns, named c0, c1 and so on, and last the label as text."""
        aliases = _aliases(len(columns))
        parts = {
            "columns": _COMMA.join(SQL("{} AS {}").format(*pair) for pair in zip(columns, aliases, strict=True)),
            "label": self.label_text,
            "table": self.table.sql,
            "condition": condition,
        }
        if self.labels is None:
            return SQL("SELECT {columns}, {label} AS label FROM {table} WHERE {condition}").format(**parts)
        key, label_key = self.keys
        joined = {"names": _COMMA.join(aliases), "key": key, "label_key": label_key, "labels": self.labels.sql}
        return SQL(_WITH_LABELS).format(**parts, **joined)

    def stamps(self, first: date, last: date) -> Composable:
        """For each day with rows: its number counted from 1, its rows, and a sum of their hashes."""
        starts = _COMMA.join(self._start_of(first + timedelta(days=k)) for k in range((last - first).days + 1))
        day = SQL("width_bucket({}, ARRAY[{}])").format(self.timestamp.sql, starts)
        columns = [day, *(field.hashable for field in self.table.fields)]
        rows = self.rows(columns, self.between(first, last))
        return SQL(_STAMPS).format(names=_COMMA.join(_aliases(len(columns))[1:]), rows=rows)

    def span(self, first: date, last: date) -> Composable:
        query = SQL("SELECT min({0})::timestamp, max({0})::timestamp FROM {1} WHERE {2}")
        return query.format(self.timestamp.sql, self.table.sql, self.between(first, last))

    def between(self, first: date, last: date) -> Composable:
        """Compares the bare column, so that its index is used."""
        start, end = self._start_of(max(first, _EARLIEST)), self._start_of(min(last, _LATEST) + timedelta(days=1))
        return SQL("{0} >= {1} AND {0} < {2}").format(self.timestamp.sql, start, end)

    def on_any_day(self) -> Composable:
        return self.between(_EARLIEST, _LATEST)

    def in_shard(self, shard: int, shards: int) -> Composable:
        query = SQL("mod(hashtextextended(coalesce({}::text, ''), 1) & 2147483647, {}) = {}")
        return query.format(self.id.sql if self.id else self.id_text, Literal(shards), Literal(shard))

    def with_ids(self, ids: Sequence[str]) -> Composable:
        id_type = self.id.type if self.id else "text"
        pattern = _NATIVE_IDS.get(id_type)
        possible = [row_id for row_id in ids if re.fullmatch(pattern or "[^\0]*", row_id)]
        kind = "int8" if id_type in WHOLE_TYPES else "uuid" if pattern else "text"
        column = self.id.sql if self.id and pattern else self.id_text
        return SQL("{} = ANY({}::{}[])").format(column, Literal(possible), SQL(kind))

    def _start_of(self, day: date) -> Composable:
        """Worked out here, since Postgres takes some zones' names, such as CET, for fixed offsets."""
        start, kind = datetime.combine(day, time()), self.timestamp.type
        if kind == "timestamptz" or (kind == "timestamp" and self.settings.timestamps_are_utc):
            start = start.replace(tzinfo=ZoneInfo(self.settings.timezone)).astimezone(UTC)
        return SQL("{}::{}").format(Literal(start.isoformat()), SQL(kind))


def _aliases(count: int) -> list[Composable]:
    return [Identifier(f"c{position}") for position in range(count)]
