"""A user's own Postgres table as `Traffic`. The server hashes and shards the rows, and sends them in binary."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import date, timedelta
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa
from psycopg2.sql import SQL, Composable
from sqlalchemy import Connection

from monitor.config.settings import ModelSettings, Source
from monitor.models.inputs import Input
from monitor.traffic import values
from monitor.traffic.labels import LabelRule
from monitor.traffic.rows import DayStamp
from monitor.traffic.sources.base import Kinds, QueryRanges, SourceBatch, SourceTraffic, spool
from monitor.traffic.sources.postgres.binary_copy import copy_out
from monitor.traffic.sources.postgres.inspection import table_warnings
from monitor.traffic.sources.postgres.queries import Queries
from monitor.traffic.sources.postgres.tables import NUMBER_TYPES, TYPE_NAMES
from monitor.traffic.to_frame import batch_rows


class PostgresTraffic(SourceTraffic):
    """`snapshot` opens a read-only transaction."""

    def __init__(
        self,
        snapshot: Callable[[], AbstractContextManager[Connection]],
        settings: ModelSettings,
        source: Source,
        label_rule: Callable[[], LabelRule],
    ) -> None:
        super().__init__(settings, label_rule)
        self._snapshot, self._source = snapshot, source

    @cached_property
    def _queries(self) -> Queries:
        with self._cursor() as cursor:
            return Queries.describe(cursor, self.settings, self._source)

    @cached_property
    def _labels_lack_index(self) -> bool:
        queries = self._queries
        with self._cursor() as cursor:
            return queries.labels is not None and not queries.labels.is_indexed_by(cursor, queries.keys[1])

    @property
    def _place_of_labels(self) -> str:
        return (self._queries.labels or self._queries.table).place

    @contextmanager
    def _cursor(self, nested_loops: bool = True) -> Iterator[Any]:
        with self._snapshot() as connection:
            cursor: Any = connection.connection.cursor()
            with cursor:
                # Compiling a query over a thousand columns takes longer than running it.
                cursor.execute("SET LOCAL jit = off; SET LOCAL enable_nestloop = %s", [nested_loops])
                yield cursor

    def span(self, first: date = date.min, last: date = date.max) -> tuple[date, date] | None:
        query = self._queries.span(first, last)
        with self._cursor() as cursor:
            cursor.execute(query)
            ends = cursor.fetchone()
        return None if ends[0] is None else tuple(self.calendar.days(pa.array(ends), self._zoned(2)).to_pylist())

    def stamps(self, first: date, last: date) -> dict[date, DayStamp]:
        queries, stamps = self._queries, {}
        # With the names in it, the mark also changes when a column is renamed, and the next read names it.
        columns = [field.name for field in queries.table.fields]
        steps = QueryRanges(first, last, len(columns))
        for start, end in steps:
            with self._cursor(not self._labels_lack_index) as cursor:
                cursor.execute(queries.stamps(start, end))
                for number, rows, total in sorted(cursor.fetchall()):
                    mark = hashlib.sha256(repr((columns, rows, int(total))).encode()).hexdigest()[:32]
                    stamps[start + timedelta(days=number - 1)] = DayStamp(rows, mark)
                    steps.rows += rows
        return stamps

    def other_numbers(self, ids: Sequence[str]) -> pd.DataFrame:
        fields = [each for each in self._queries.table.fields if each not in (self._queries.id, self._queries.label)]
        rows = self.find([Input(field.name, "number") for field in fields if field.type in NUMBER_TYPES], ids)
        return rows.features.set_axis(rows.log["id"].tolist())[~rows.log["id"].duplicated().to_numpy()]

    def warnings(self) -> list[str]:
        queries, span, labels_lack_index = self._queries, self.span(), self._labels_lack_index
        with self._cursor(not labels_lack_index) as cursor:
            return table_warnings(cursor, queries, span[1] if span else None, labels_lack_index)

    def _typed_as_numbers(self, columns: Iterable[str]) -> set[str]:
        fields = self._queries.table.find(columns, optional=bool(self.settings.columns.features))
        return {name for name, field in fields.items() if field.type in NUMBER_TYPES}

    def _between(self, kinds: Kinds, first: date, last: date, shard: int, shards: int) -> Iterator[SourceBatch]:
        steps = QueryRanges(first, last, len(kinds))
        for start, end in steps:
            condition = self._queries.between(start, end)
            if shards > 1:
                condition += SQL(" AND ") + self._queries.in_shard(shard, shards)
            for batch in self._select(kinds, condition):
                steps.rows += len(batch)
                yield batch

    def _with_ids(self, kinds: Kinds, ids: Sequence[str]) -> Iterator[SourceBatch]:
        return self._select(kinds, self._queries.with_ids(ids) + SQL(" AND ") + self._queries.on_any_day())

    def _select(self, kinds: Kinds, condition: Composable) -> Iterator[SourceBatch]:
        queries, roles = self._queries, self.settings.columns
        fields = queries.table.find(filter(None, [roles.prediction, roles.weight, roles.version, roles.features]))
        fields |= queries.table.find(kinds, optional=bool(roles.features))
        selected = [queries.id_text, SQL("{}::timestamp").format(queries.timestamp.sql)]
        types = [pa.string(), pa.timestamp("us")]
        for name, field in fields.items():
            may_be_code = field.type == "int8" and kinds[name] == "unknown"  # with more digits than a float holds
            is_number = field.type in NUMBER_TYPES and kinds[name] != "category" and not may_be_code
            selected.append(
                field.as_json if name == roles.features else field.as_number if is_number else field.as_text
            )
            types.append(pa.float64() if is_number and name != roles.features else pa.string())
        logged = {name: TYPE_NAMES[field.type] for name, field in fields.items() if field.type in TYPE_NAMES}
        for batch in self._copy(queries.rows(selected, condition), [*types, pa.string()]):
            ids, times, *others, labels = batch.columns
            ids, columns = values.ids(ids).fill_null(""), dict(zip(fields, others, strict=True))
            yield SourceBatch(queries.table.place, ids, times, self._zoned(len(batch)), labels, columns, logged)

    def _copy(self, query: Composable, types: Sequence[pa.DataType]) -> Iterator[pa.RecordBatch]:
        with spool(self._source.name) as file:
            with self._cursor(not self._labels_lack_index) as cursor:
                copy_out(cursor, query, types, file)
            file.seek(0)
            for batch in pa.ipc.open_stream(file):
                size = batch_rows(len(types))
                yield from (batch.slice(start, size) for start in range(0, len(batch), size))

    def _zoned(self, rows: int) -> pa.Array:
        zoned = {"timestamptz": True, "timestamp": False}.get(self._queries.timestamp.type)
        return pa.repeat(pa.scalar(zoned, pa.bool_()), rows)
