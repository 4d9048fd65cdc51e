"""A user's own Postgres table as `Traffic`, read in place."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from psycopg2.sql import SQL, Composable
from sqlalchemy import Connection

from monitor.config.settings import ModelSettings, Source
from monitor.errors import MonitorError
from monitor.models.inputs import Input
from monitor.traffic import values
from monitor.traffic.labels import LabelRule
from monitor.traffic.postgres.binary_copy import copy_out
from monitor.traffic.postgres.queries import Queries
from monitor.traffic.postgres.tables import NUMBER_TYPES
from monitor.traffic.rows import DayStamp, Rows
from monitor.traffic.times import Calendar
from monitor.traffic.to_frame import Framer, batch_rows, in_full_batches, no_rows, versions

CELLS_A_QUERY = 20_000_000
MAX_DAYS_A_QUERY = 366


@dataclass
class SourceTraffic:
    snapshot: Callable[[], AbstractContextManager[Connection]]  # opens a read-only transaction
    settings: ModelSettings
    source: Source
    label_rule: Callable[[], LabelRule]  # asked only when rows are read, since it loads the model

    @cached_property
    def queries(self) -> Queries:
        with self.cursor() as cursor:
            return Queries.describe(cursor, self.settings, self.source)

    @cached_property
    def labels_lack_index(self) -> bool:
        queries = self.queries
        with self.cursor() as cursor:
            return queries.labels is not None and not queries.labels.is_indexed_by(cursor, queries.keys[1])

    @contextmanager
    def cursor(self, nested_loops: bool = True) -> Iterator[Any]:
        with self.snapshot() as connection:
            cursor: Any = connection.connection.cursor()
            with cursor:
                # Compiling a query over a thousand columns takes longer than running it.
                cursor.execute("SET LOCAL jit = off; SET LOCAL enable_nestloop = %s", [nested_loops])
                yield cursor

    def span(self, first: date = date.min, last: date = date.max) -> tuple[date, date] | None:
        query = self.queries.span(first, last)
        with self.cursor() as cursor:
            cursor.execute(query)
            ends = cursor.fetchone()
        return None if ends[0] is None else tuple(self._days(pa.array(ends)).tolist())

    def stamps(self, first: date, last: date) -> dict[date, DayStamp]:
        queries, stamps = self.queries, {}
        # With the names in it, the mark also changes when a column is renamed, and the next read names it.
        columns = [field.name for field in queries.table.fields]
        steps = _Steps(first, last, len(columns))
        for start, end in steps:
            with self.cursor(not self.labels_lack_index) as cursor:
                cursor.execute(queries.stamps(start, end))
                for number, rows, total in sorted(cursor.fetchall()):
                    mark = hashlib.sha256(repr((columns, rows, int(total))).encode()).hexdigest()[:32]
                    stamps[start + timedelta(days=number - 1)] = DayStamp(rows, mark)
                    steps.rows += rows
        return stamps

    def read(
        self,
        inputs: Sequence[Input],
        first: date,
        last: date,
        shard: int = 0,
        shards: int = 1,
        version: str | None = None,
    ) -> Iterator[Rows]:
        def pieces() -> Iterator[Rows]:
            steps = _Steps(first, last, len(inputs))
            for start, end in steps:
                condition = self.queries.between(start, end)
                if shards > 1:
                    condition += SQL(" AND ") + self.queries.in_shard(shard, shards)
                for count, rows in self._select(inputs, condition, version):
                    steps.rows += count
                    yield rows

        return in_full_batches(pieces(), batch_rows(len(inputs)))

    def find(self, inputs: Sequence[Input], ids: Sequence[str]) -> Rows:
        wanted = values.ids(pa.array(ids, pa.string())).to_pylist()
        condition = self.queries.with_ids(wanted) + SQL(" AND ") + self.queries.on_any_day()
        pieces = [rows for _, rows in self._select(inputs, condition, None)]
        return Rows.concat(pieces) if pieces else no_rows(self.settings, inputs)

    def _select(
        self, inputs: Sequence[Input], condition: Composable, version: str | None
    ) -> Iterator[tuple[int, Rows]]:
        """Each batch, with its size before the rows of other versions were left out."""
        queries, roles = self.queries, self.settings.columns
        logged = {roles.prediction: "number", roles.weight: "number", roles.version: "category"}
        kinds = {name: kind for name, kind in logged.items() if name} | {each.name: each.kind for each in inputs}
        selected = [queries.id.as_text, SQL("{}::timestamp").format(queries.timestamp.sql)]
        types = [pa.string(), pa.timestamp("us")]
        for name, field in queries.table.find(kinds).items():
            is_number = field.type in NUMBER_TYPES and kinds[name] != "category"
            selected.append(field.as_number if is_number else field.as_text)
            types.append(pa.float64() if is_number else pa.string())
        for batch in self._copy(queries.rows(selected, condition), [*types, pa.string()]):
            count = len(batch)
            if version is not None and roles.version:
                served = versions(batch.column(2 + list(kinds).index(roles.version)), self.settings)
                batch = batch.filter(pc.equal(served, version))
            ids, times, *others, labels = batch.columns
            columns = dict(zip(kinds, others, strict=True)) | {roles.label: labels}
            framer = Framer(self.settings, values.ids(ids).fill_null(""), columns.get, queries.table.place)
            labels = framer.read(roles.label, self._label_rule.usable, (queries.labels or queries.table).place)
            yield count, Rows(framer.features(inputs), framer.log(self._days(times), labels))

    @cached_property
    def _label_rule(self) -> LabelRule:
        return self.label_rule()

    def _copy(self, query: Composable, types: Sequence[pa.DataType]) -> Iterator[pa.RecordBatch]:
        """Goes through a temporary file, so that the user's database holds no snapshot while rows are explained."""
        try:
            with tempfile.TemporaryFile() as file:
                with self.cursor(not self.labels_lack_index) as cursor:
                    copy_out(cursor, query, types, file)
                file.seek(0)
                for batch in pa.ipc.open_stream(file):
                    size = batch_rows(len(types))
                    yield from (batch.slice(start, size) for start in range(0, len(batch), size))
        except OSError as error:
            raise MonitorError(
                f"The rows of {self.source.table} cannot be held in {tempfile.gettempdir()} ({error.strerror}); "
                "free some space, or set TMPDIR."
            ) from error

    def _days(self, times: pa.Array) -> np.ndarray:
        zoned = pa.scalar({"timestamptz": True, "timestamp": False}.get(self.queries.timestamp.type), pa.bool_())
        return np.asarray(Calendar.of(self.settings).days(times, pa.repeat(zoned, len(times))))


@dataclass
class _Steps:
    """Cuts a range of days into queries of bounded size. Whoever iterates adds each step's rows to `rows`."""

    first: date
    last: date
    columns: int
    rows: int = 0

    def __iter__(self) -> Iterator[tuple[date, date]]:
        start, days, busiest = self.first, 1, 1.0
        while start <= self.last:
            end = start + timedelta(days=min(days - 1, (self.last - start).days))
            self.rows = 0
            yield start, end
            if end == self.last:
                return
            busiest = max(busiest, self.rows / days * (self.columns + 3))
            start, days = end + timedelta(days=1), max(1, min(int(CELLS_A_QUERY / busiest), 4 * days, MAX_DAYS_A_QUERY))
