"""A user's own Postgres table as `Traffic`, read in place."""

import dataclasses
import hashlib
import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from psycopg2.sql import SQL, Composable
from sqlalchemy import Connection

from monitor.config.settings import ModelSettings, Source
from monitor.errors import MonitorError
from monitor.models.inputs import Input
from monitor.traffic import names, values
from monitor.traffic.duck import connect_duckdb
from monitor.traffic.json_objects import JsonObjects, is_text
from monitor.traffic.labels import LabelRule
from monitor.traffic.postgres.binary_copy import copy_out
from monitor.traffic.postgres.queries import Queries
from monitor.traffic.postgres.tables import NUMBER_TYPES, TEXT_TYPES, TYPE_NAMES, Field
from monitor.traffic.rows import BadRows, DayStamp, Rows
from monitor.traffic.times import Calendar
from monitor.traffic.to_frame import (
    FramedBatch,
    Framer,
    bad_rows_by_day,
    batch_rows,
    good_rows,
    in_full_batches,
    no_rows,
    versions,
)

CELLS_A_QUERY = 20_000_000
MAX_DAYS_A_QUERY = 366

logger = logging.getLogger(__name__)


@dataclass
class SourceTraffic:
    """The `Traffic` of a model with a `source`."""

    snapshot: Callable[[], AbstractContextManager[Connection]]  # opens a read-only transaction
    settings: ModelSettings
    source: Source
    label_rule: Callable[[], LabelRule]  # asked only when rows are read, since it loads the model
    _warned_of: set[str] = dataclasses.field(default_factory=set, init=False)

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
        steps = _QueryRanges(first, last, len(columns))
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
        batches = good_rows(self._batches(inputs, first, last, version, shard, shards), is_whole=shards == 1)
        return in_full_batches(batches, batch_rows(len(inputs)))

    def bad_rows(
        self, inputs: Sequence[Input], first: date, last: date, version: str | None = None
    ) -> dict[date, BadRows]:
        """Reads only the columns whose type lets in a bad cell; of most tables, none."""
        roles = self.settings.columns
        fields = self.queries.table.find(
            filter(None, [roles.prediction, *(each.name for each in inputs)]), self._nested
        )
        typed = {name for name, field in fields.items() if field.type in NUMBER_TYPES and name != roles.offset}
        doubtful = [each for each in inputs if each.kind == "number" and (self._nested or each.name not in typed)]
        if not (doubtful or self._nested or roles.weight or (roles.prediction and roles.prediction not in typed)):
            return {}
        return bad_rows_by_day(self._batches(doubtful, first, last, version, with_labels=False))

    def find(self, inputs: Sequence[Input], ids: Sequence[str]) -> Rows:
        wanted = values.ids(pa.array(ids, pa.string())).to_pylist()
        condition = self.queries.with_ids(wanted) + SQL(" AND ") + self.queries.on_any_day()
        pieces = list(good_rows(batch for _, batch in self._select(inputs, condition, None)))
        return Rows.concat(pieces) if pieces else no_rows(self.settings, inputs)

    def other_numbers(self, ids: Sequence[str]) -> pd.DataFrame:
        fields = [each for each in self.queries.table.fields if each not in (self.queries.id, self.queries.label)]
        rows = self.find([Input(field.name, "number") for field in fields if field.type in NUMBER_TYPES], ids)
        return rows.features.set_axis(rows.log["id"].tolist())[~rows.log["id"].duplicated().to_numpy()]

    @property
    def _nested(self) -> bool:
        return self.settings.columns.features is not None

    def _batches(
        self,
        inputs: Sequence[Input],
        first: date,
        last: date,
        version: str | None,
        shard: int = 0,
        shards: int = 1,
        with_labels: bool = True,
    ) -> Iterator[FramedBatch]:
        steps = _QueryRanges(first, last, len(inputs))
        for start, end in steps:
            condition = self.queries.between(start, end)
            if shards > 1:
                condition += SQL(" AND ") + self.queries.in_shard(shard, shards)
            for count, batch in self._select(inputs, condition, version, with_labels):
                steps.rows += count
                yield batch

    def _select(
        self, inputs: Sequence[Input], condition: Composable, version: str | None, with_labels: bool = True
    ) -> Iterator[tuple[int, FramedBatch]]:
        """Each batch, with its size before the rows of other versions were left out."""
        queries, roles = self.queries, self.settings.columns
        logged = {roles.prediction: "number", roles.weight: "number", roles.version: "category"}
        kinds = {name: kind for name, kind in logged.items() if name} | {each.name: each.kind for each in inputs}
        fields = queries.table.find(filter(None, [*logged, roles.features]))
        fields |= queries.table.find([each.name for each in inputs], optional=self._nested)
        selected = [queries.id_text, SQL("{}::timestamp").format(queries.timestamp.sql)]
        types = [pa.string(), pa.timestamp("us")]
        for name, field in fields.items():
            may_be_code = field.type == "int8" and kinds.get(name) == "unknown"  # with more digits than a float holds
            is_number = field.type in NUMBER_TYPES and kinds.get(name) != "category" and not may_be_code
            selected.append(
                field.as_json if name == roles.features else field.as_number if is_number else field.as_text
            )
            types.append(pa.float64() if is_number and name != roles.features else pa.string())
        for batch in self._copy(queries.rows(selected, condition), [*types, pa.string()], len(kinds)):
            count = len(batch)
            if version is not None and roles.version:
                served = versions(batch.column(2 + list(fields).index(roles.version)), self.settings)
                batch = batch.filter(pc.equal(served, version))
            if len(batch):
                yield count, self._framed(batch, fields, inputs, with_labels)
            else:
                yield count, FramedBatch(no_rows(self.settings, inputs), [])

    def _framed(
        self, batch: pa.RecordBatch, fields: dict[str, Field], inputs: Sequence[Input], with_labels: bool
    ) -> FramedBatch:
        queries, roles = self.queries, self.settings.columns
        ids, times, *others, labels = batch.columns
        columns = dict(zip(fields, others, strict=True))
        declared_text = {name for name, field in fields.items() if field.type in TEXT_TYPES}
        types = {name: TYPE_NAMES[field.type] for name, field in fields.items() if field.type in TYPE_NAMES}
        ids, nothing = values.ids(ids).fill_null(""), pa.nulls(len(ids), pa.string())
        framer = Framer(
            self.settings, ids, lambda name: columns.get(name, nothing), queries.table.place, declared_text, True
        )
        if roles.features:
            members, texts = self._members(framer, roles.features, columns[roles.features], inputs)
            columns |= members
            declared_text -= members.keys()
            declared_text |= texts
            types = {name: kind for name, kind in types.items() if name not in members}
            for name in sorted({each.name for each in inputs} - columns.keys() - self._warned_of):
                message = "%s has no %r in %r in any of %d rows from %s on, so it is missing for them."
                logger.warning(message, queries.table.place, name, roles.features, len(ids), self._days(times)[0])
                self._warned_of.add(name)
        labels = self._label_rule.usable(labels, (queries.labels or queries.table).place) if with_labels else nothing
        features = framer.features(inputs)
        return framer.framed(features, framer.log(self._days(times), labels, times, self._zoned(times)), types)

    def _members(
        self, framer: Framer, name: str, documents: pa.Array, inputs: Sequence[Input]
    ) -> tuple[dict[str, pa.Array], set[str]]:
        """The inputs that the column of features holds, and those of them that are JSON strings."""
        with connect_duckdb() as duck:
            objects = JsonObjects(duck, documents)
        try:
            objects.require_objects()
        except values.BadValue as bad:
            framer.set_aside(name, documents, bad)
        roles, types = self.settings.columns, objects.add_types_to({})
        wanted = [each.name for each in inputs if each.name not in (roles.prediction, roles.weight, roles.version)]
        keys = list(types)
        found = {name: keys[k] for name, k in names.positions(wanted, keys, self.queries.table.place).items()}
        members = dict(zip(found, objects.columns(list(found.values()), types), strict=True))
        return members, {name for name, key in found.items() if is_text(types[key])}

    @cached_property
    def _label_rule(self) -> LabelRule:
        return self.label_rule()

    def _copy(self, query: Composable, types: Sequence[pa.DataType], width: int) -> Iterator[pa.RecordBatch]:
        """Goes through a temporary file, so that the user's database holds no snapshot while rows are explained."""
        try:
            with tempfile.TemporaryFile() as file:
                with self.cursor(not self.labels_lack_index) as cursor:
                    copy_out(cursor, query, types, file)
                file.seek(0)
                for batch in pa.ipc.open_stream(file):
                    size = batch_rows(width + 3)
                    yield from (batch.slice(start, size) for start in range(0, len(batch), size))
        except OSError as error:
            raise MonitorError(
                f"The rows of {self.source.table} cannot be held in {tempfile.gettempdir()} ({error.strerror}); "
                "free some space, or set TMPDIR."
            ) from error

    def _days(self, times: pa.Array) -> np.ndarray:
        return np.asarray(Calendar.of(self.settings).days(times, self._zoned(times)))

    def _zoned(self, times: pa.Array) -> pa.Array:
        zoned = pa.scalar({"timestamptz": True, "timestamp": False}.get(self.queries.timestamp.type), pa.bool_())
        return pa.repeat(zoned, len(times))


@dataclass
class _QueryRanges:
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
