"""A table or view of any database that SQLAlchemy knows, read with plain SELECTs."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sql
from sqlalchemy import ColumnElement, Select, TableClause, quoted_name

from monitor.config.settings import ModelSettings, Source
from monitor.errors import InputError
from monitor.traffic import values
from monitor.traffic.sources import complaints
from monitor.traffic.sources.base import QueryRanges, spool
from monitor.traffic.sources.connections import MissingTableError, SqlDatabase
from monitor.traffic.sources.scanned import EARLIEST, LATEST, Scanned, ScannedTable, days_of, own_name, own_names
from monitor.traffic.times import Calendar

_IDS_A_QUERY = 500
_DAY = timedelta(days=1)
Condition = ColumnElement[bool]


@dataclass(frozen=True)
class _Relation:
    """A table or view, with its columns."""

    name: str  # as the config has it
    clause: TableClause

    @classmethod
    def describe(cls, database: SqlDatabase, name: str) -> Self:
        """`name` is `table` or `schema.table`. A part needs double quotes only if it holds a point."""
        *outer, own = next(csv.reader([name.replace("\0", "")], delimiter="."), None) or [""]
        schema = ".".join(outer) or None
        everything: Select[Any] = sql.select(sql.literal_column("*")).select_from(sql.table(own, schema=schema))
        try:
            [empty, *_] = database.select(everything.where(sql.literal_column("1") == sql.literal_column("0")))
        except MissingTableError as error:
            raise InputError(
                f"There is no table or view {name!r} to read; correct `source`, or the URL in the variable that "
                f"source.url_env names. {str(error).rpartition('; ')[0]}."
            ) from None
        # Quoted always, as a name may be a keyword; but a dialect that folds capitals reports them in lower case.
        quoted = (quoted_name(each, None if database.folds_names else True) for each in empty.schema.names)
        return cls(name, sql.table(own, *map(sql.column, quoted), schema=schema))

    @property
    def place(self) -> str:
        return f"The source table {self.name}"

    @property
    def names(self) -> list[str]:
        return [str(column.name) for column in self.clause.columns]

    def column(self, name: str) -> ColumnElement[Any]:
        return self.clause.columns[own_name(name, self.names, self.place)]


class SqlTable(ScannedTable):
    """A model's table, joined to its table of labels by the database."""

    def __init__(self, database: SqlDatabase, settings: ModelSettings, source: Source) -> None:
        self._database, self._settings, self._source, self._roles = database, settings, source, settings.columns
        self.place, self.place_of_labels = (f"The source table {name}" for name in (source.name, source.labels_name))

    @cached_property
    def _table(self) -> _Relation:
        table, roles = _Relation.describe(self._database, self._source.name), self._roles
        for name in filter(None, (roles.id, roles.timestamp, None if self._source.labels else roles.label)):
            table.column(name)
        return table

    @cached_property
    def _labels(self) -> _Relation | None:
        return _Relation.describe(self._database, self._source.labels) if self._source.labels else None

    @cached_property
    def _time(self) -> ColumnElement[Any]:
        return self._table.column(self._roles.timestamp)

    @cached_property
    def _time_type(self) -> pa.DataType | None:
        """None while no row has a time."""
        if (example := self._example(self._time)) is None:
            return None
        if not pa.types.is_temporal(example.type):  # refuses numbers, and text that does not sort by time
            days_of(example, Calendar.of(self._settings), self.place)
        return example.type

    def span(self, first: date, last: date) -> tuple[date, date] | None:
        if self._time_type is None or first > last:
            return None
        oldest = self._end(first, last, newest=False)
        newest = oldest and self._end(first, last, newest=True)
        return (oldest, newest) if oldest and newest else None

    def between(self, wanted: Collection[str] | None, first: date, last: date) -> Iterator[Scanned]:
        if self._time_type is None:
            return
        steps = QueryRanges(first, last, len(wanted or self._table.names))
        for start, end in steps:
            # The margin that text needs goes round the whole range, or a row would come twice.
            condition = self._within(start, end, start == first, end == last)
            for scanned in self._select(wanted, condition):
                steps.rows += len(scanned)
                yield scanned

    def with_ids(self, wanted: Collection[str] | None, ids: Sequence[str]) -> Iterator[Scanned]:
        key = self._table.column(self._roles.id or "")
        if (example := self._example(key)) is None:
            return
        given: list[Any] = [each for each in dict.fromkeys(ids) if "\0" not in each]
        if values.is_numeric(example.type):
            given = [int(each) for each in given if re.fullmatch(r"-?[0-9]{1,19}", each) and abs(int(each)) < 2**63]
        elif pa.types.is_binary(example.type):
            given = [bytes.fromhex(each) for each in given if re.fullmatch(r"([0-9a-f]{2})+", each)]
        elif self._database.compares_strictly:
            key = sql.cast(key, sql.String)
        for start in range(0, len(given), _IDS_A_QUERY):
            yield from self._select(wanted, key.in_(given[start : start + _IDS_A_QUERY]))

    def warnings(self) -> list[str]:
        found = []
        for relation, name in ((self._table, self._roles.timestamp), (self._labels, self._roles.id)):
            if relation and name:
                column = own_name(name, relation.names, relation.place)
                if self._database.lacks_index(relation.clause.name, relation.clause.schema, column):
                    found.append(complaints.no_index(relation.place, column))
        counted = sql.select(sql.func.count()).select_from(self._table.clause)
        if self._time_type is not None:
            counted = counted.where(self._time.is_(None) | ~self._within(EARLIEST, LATEST))
        timeless = self._cell(counted)
        return [*found, complaints.timeless_rows(self.place, timeless[0].as_py())] if timeless[0].as_py() else found

    def _end(self, first: date, last: date, newest: bool) -> date | None:
        """The oldest or newest day with rows. Text is sorted by its own offset, so the days around it are asked too."""
        calendar, pick = Calendar.of(self._settings), sql.func.max if newest else sql.func.min
        low, high = first, last
        while low <= high:
            found = self._cell(sql.select(pick(self._time)).where(self._within(low, high)))
            if found.null_count:
                return None
            if not pa.types.is_string(found.type):
                is_zoned = getattr(self._time_type, "tz", None)  # MySQL may drop the type of an aggregate
                day: date = days_of(found.cast(self._time_type) if is_zoned else found, calendar, self.place)[0].item()
                return day
            near = min(max(days_of(found, calendar, self.place)[0].item(), low), high)
            start, end = max(near - _DAY, low), min(near + _DAY, high)
            inside = np.array([], "datetime64[D]")
            for batch in self._database.select(sql.select(self._time).where(self._within(start, end)).distinct()):
                inside = np.union1d(inside, days_of(batch.column(0), calendar, self.place))
            if days := [day for day in inside.tolist() if start <= day <= end]:
                return max(days) if newest else min(days)  # type: ignore[no-any-return]
            low, high = (low, start - _DAY) if newest else (end + _DAY, high)
        return None

    def _within(self, first: date, last: date, before: bool = True, after: bool = True) -> Condition:
        """Compares the bare column, so that its index is used. Text may have any offset, and so gets a margin."""
        start, end, kind = first, last + _DAY, self._time_type
        if pa.types.is_string(kind):
            zone = ZoneInfo(self._settings.timezone)
            ahead = datetime.combine(first, time(), zone).utcoffset() or timedelta()
            # Offsets run from 12 hours behind UTC to 14 ahead.
            early, late = (2 if ahead > timedelta(hours=12) else 1), (2 if ahead < timedelta(hours=-10) else 1)
            low, high = start - _DAY * early * before, end + _DAY * late * after
            return (self._time >= low.isoformat()) & (self._time < high.isoformat())
        return (self._time >= self._start_of(start)) & (self._time < self._start_of(end))

    def _start_of(self, day: date) -> ColumnElement[Any]:
        if pa.types.is_date(self._time_type):
            return sql.literal(day, sql.Date)
        start, is_zoned = datetime.combine(day, time()), getattr(self._time_type, "tz", None) is not None
        if is_zoned or self._settings.timestamps_are_utc:
            start = start.replace(tzinfo=ZoneInfo(self._settings.timezone)).astimezone(UTC)
        return sql.literal(start if is_zoned else start.replace(tzinfo=None), sql.DateTime(timezone=is_zoned))

    def _select(self, wanted: Collection[str] | None, condition: Condition) -> Iterator[Scanned]:
        table = self._table
        own = own_names(wanted, table.names, table.place)
        query = sql.select(*(table.clause.columns[name].label(f"c{k}") for k, name in enumerate(own))).where(condition)
        with spool(table.name) as file:
            count = 0
            for batch in filter(len, self._database.select(self._with_labels(query, condition))):
                with pa.ipc.new_stream(file, batch.schema) as writer:  # each its own stream, as types may differ
                    writer.write_batch(batch)
                count += 1
            file.seek(0)
            for _ in range(count):
                [batch] = pa.ipc.open_stream(file)
                columns = dict(zip(own, batch.columns, strict=False))
                if self._labels is None:
                    yield Scanned(self.place, columns)
                else:
                    label, disputed = batch.columns[-2], pc.greater(values.numbers(batch.columns[-1]), 1)
                    yield Scanned(self.place, columns, pc.if_else(disputed, None, label), disputed)

    def _with_labels(self, query: Select[Any], condition: Condition) -> Select[Any]:
        """Adds each row's label, and the number of different ones. A repeated id must not multiply rows."""
        if self._labels is None:
            return query
        (key, label_key), label = self._keys, self._labels.column(self._roles.label or "")
        known = (
            sql.select(
                label_key.label("k"), sql.func.min(label).label("y"), sql.func.count(label.distinct()).label("n")
            )
            .where(label_key.in_(sql.select(key).where(condition).correlate(None)))
            .group_by(label_key)
            .subquery("known")
        )
        return query.add_columns(known.c.y, known.c.n).select_from(
            self._table.clause.outerjoin(known, key == known.c.k)
        )

    @cached_property
    def _keys(self) -> list[ColumnElement[Any]]:
        """The id in the table and in the label table, in types that can be compared."""
        keys = [each.column(self._roles.id or "") for each in (self._table, self._labels or self._table)]
        examples = [self._example(key) for key in keys]
        are_numbers = {values.is_numeric(each.type) for each in examples if each is not None}
        is_unknown = self._database.compares_strictly and any(each is None for each in examples)
        return [sql.cast(key, sql.String) for key in keys] if len(are_numbers) > 1 or is_unknown else keys

    def _example(self, column: ColumnElement[Any]) -> pa.Array | None:
        """One value. Its type is that which the driver gives, which is all that every dialect agrees on."""
        batches = list(filter(len, self._database.select(sql.select(column).where(column.is_not(None)).limit(1))))
        return batches[0].column(0) if batches else None

    def _cell(self, query: Select[Any]) -> pa.Array:
        return list(self._database.select(query))[-1].column(0)
