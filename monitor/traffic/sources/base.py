"""What every source shares: its batches of columns become checked rows, and a bad cell sets its row aside."""

import logging
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property
from typing import IO, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.settings import ModelSettings
from monitor.errors import MonitorError
from monitor.models.inputs import Input
from monitor.traffic import names, values
from monitor.traffic.duck import connect_duckdb
from monitor.traffic.files.reader import plain
from monitor.traffic.json_objects import JsonObjects, is_text
from monitor.traffic.labels import LabelRule
from monitor.traffic.logged_types import type_name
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
INSPECTED_DAYS = 7  # the newest, in which `check` looks at ids and labels

Kinds = Mapping[str, str]  # the columns to read, each with the kind of an `Input`

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SourceBatch:
    """Some rows as a source holds them. Times are as `read_times` gives them."""

    place: str
    ids: pa.Array
    at: pa.Array
    zoned: pa.Array
    labels: pa.Array
    columns: Mapping[str, pa.Array]  # those that were asked for and are there
    types: Mapping[str, str]  # the `type_name` of each that has one

    def __len__(self) -> int:
        return len(self.ids)

    def filter(self, kept: pa.Array) -> Self:
        own = {name: getattr(self, name).filter(kept) for name in ("ids", "at", "zoned", "labels")}
        return replace(self, **own, columns={name: column.filter(kept) for name, column in self.columns.items()})


class SourceTraffic(ABC):
    """The `Traffic` of a model with a `source`. `label_rule` is asked only when rows are read, as it loads a model."""

    def __init__(self, settings: ModelSettings, label_rule: Callable[[], LabelRule]) -> None:
        self.settings, self.calendar = settings, Calendar.of(settings)
        self._rule_of = label_rule
        self._warned_of: set[str] = set()

    @abstractmethod
    def span(self, first: date = date.min, last: date = date.max) -> tuple[date, date] | None: ...

    @abstractmethod
    def stamps(self, first: date, last: date) -> dict[date, DayStamp]: ...

    @abstractmethod
    def other_numbers(self, ids: Sequence[str]) -> pd.DataFrame: ...

    @abstractmethod
    def warnings(self) -> list[str]:
        """What is unwise about the source, though it can be read: a sentence for each fault, with its fix."""

    @abstractmethod
    def _between(self, kinds: Kinds, first: date, last: date, shard: int, shards: int) -> Iterator[SourceBatch]: ...

    @abstractmethod
    def _with_ids(self, kinds: Kinds, ids: Sequence[str]) -> Iterator[SourceBatch]: ...

    @property
    @abstractmethod
    def _place_of_labels(self) -> str: ...

    def _typed_as_numbers(self, columns: Iterable[str]) -> set[str]:
        """Those of the columns whose type lets in nothing but numbers."""
        return set()

    def read(
        self,
        inputs: Sequence[Input],
        first: date,
        last: date,
        shard: int = 0,
        shards: int = 1,
        version: str | None = None,
    ) -> Iterator[Rows]:
        batches = self._framed(self._between(self._kinds(inputs), first, last, shard, shards), inputs, version)
        return in_full_batches(good_rows(batches, is_whole=shards == 1), batch_rows(len(inputs)))

    def bad_rows(
        self, inputs: Sequence[Input], first: date, last: date, version: str | None = None
    ) -> dict[date, BadRows]:
        """Reads only the columns whose type lets in a bad cell."""
        roles = self.settings.columns
        typed = self._typed_as_numbers(filter(None, [roles.prediction, *(each.name for each in inputs)]))
        typed.discard(roles.offset or "")
        doubtful = [each for each in inputs if each.kind == "number" and (roles.features or each.name not in typed)]
        if not (doubtful or roles.features or roles.weight or (roles.prediction and roles.prediction not in typed)):
            return {}
        batches = self._between(self._kinds(doubtful), first, last, 0, 1)
        return bad_rows_by_day(self._framed(batches, doubtful, version, with_labels=False))

    def find(self, inputs: Sequence[Input], ids: Sequence[str]) -> Rows:
        wanted = values.ids(pa.array(ids, pa.string())).to_pylist()
        pieces = list(good_rows(self._framed(self._with_ids(self._kinds(inputs), wanted), inputs, None)))
        return Rows.concat(pieces) if pieces else no_rows(self.settings, inputs)

    def _kinds(self, inputs: Sequence[Input]) -> Kinds:
        roles = self.settings.columns
        logged = {roles.prediction: "number", roles.weight: "number", roles.version: "category", roles.features: ""}
        return {name: kind for name, kind in logged.items() if name} | {each.name: each.kind for each in inputs}

    def _framed(
        self, batches: Iterable[SourceBatch], inputs: Sequence[Input], version: str | None, with_labels: bool = True
    ) -> Iterator[FramedBatch]:
        by_version = self.settings.columns.version if version is not None else None
        for batch in batches:
            if by_version:
                batch = batch.filter(pc.equal(versions(batch.columns[by_version], self.settings), version))
            if len(batch):
                yield self._frame(batch, inputs, with_labels)

    def _frame(self, batch: SourceBatch, inputs: Sequence[Input], with_labels: bool) -> FramedBatch:
        nest, columns, types = self.settings.columns.features, dict(batch.columns), dict(batch.types)
        days, nothing = np.asarray(self.calendar.days(batch.at, batch.zoned)), pa.nulls(len(batch), pa.string())
        declared_text = {name for name, kind in types.items() if kind == "text"}
        framer = Framer(self.settings, batch.ids, lambda n: columns.get(n, nothing), batch.place, declared_text, True)
        if nest:
            members, member_types, texts = self._members(framer, batch.place, nest, columns[nest], inputs)
            columns |= members
            declared_text -= members.keys()
            declared_text |= texts
            types = {name: kind for name, kind in types.items() if name not in members} | member_types
            for name in sorted({each.name for each in inputs} - columns.keys() - self._warned_of):
                message = "%s has no %r in %r in any of %d rows from %s on, so it is missing for them."
                logger.warning(message, batch.place, name, nest, len(batch), days[0])
                self._warned_of.add(name)
        elif absent := [each.name for each in inputs if each.name not in columns]:
            names.require(absent, {}, [], batch.place)
        has_labels = with_labels and batch.labels.null_count < len(batch)
        labels = self._label_rule.usable(batch.labels, self._place_of_labels) if has_labels else nothing
        features = framer.features(inputs)
        return framer.framed(features, framer.log(days, labels, batch.at, batch.zoned), types)

    def _members(
        self, framer: Framer, place: str, name: str, documents: pa.Array, inputs: Sequence[Input]
    ) -> tuple[dict[str, pa.Array], dict[str, str], set[str]]:
        """The inputs that the column of features holds, the types of a struct's, and those that are text."""
        roles = self.settings.columns
        wanted = [each.name for each in inputs if each.name not in (roles.prediction, roles.weight, roles.version)]
        if pa.types.is_struct(documents.type):
            fields, places = documents.flatten(), names.positions(wanted, documents.type.names, place)
            members = {name: plain(fields[k]) for name, k in places.items()}
            typed = types_of(members)
            return members, typed, {name for name, kind in typed.items() if kind == "text"}
        with connect_duckdb() as duck:
            objects = JsonObjects(duck, documents)
        try:
            objects.require_objects()
        except values.BadValue as bad:
            framer.set_aside(name, documents, bad)
        types = objects.add_types_to({})
        keys = list(types)
        found = {name: keys[k] for name, k in names.positions(wanted, keys, place).items()}
        members = dict(zip(found, objects.columns(list(found.values()), types), strict=True))
        return members, {}, {name for name, key in found.items() if is_text(types[key])}

    @cached_property
    def _label_rule(self) -> LabelRule:
        return self._rule_of()


def types_of(columns: Mapping[str, pa.Array]) -> dict[str, str]:
    """The `type_name` of each column that has one. Empty text may be a column of any type."""
    found = {name: type_name(column.type) for name, column in columns.items()}
    empty = {name for name, column in columns.items() if column.null_count == len(column)}
    return {name: kind for name, kind in found.items() if kind and not (kind == "text" and name in empty)}


@contextmanager
def spool(table: str) -> Iterator[IO[bytes]]:
    """A temporary file for a query's rows, so that the user's database holds no snapshot while they are explained."""
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        raise MonitorError(
            f"The rows of {table} cannot be held in {tempfile.gettempdir()} ({error.strerror}); "
            "free some space, or set TMPDIR."
        ) from error


@dataclass
class QueryRanges:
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
