"""Builds checked `Rows` from the columns of stored traffic."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from monitor.arrays import Floats
from monitor.config.settings import ModelSettings
from monitor.errors import InputError
from monitor.models.inputs import Input, category_text
from monitor.traffic import values
from monitor.traffic.logged_types import type_named
from monitor.traffic.rows import BadRows, Rows

MAX_BATCH_ROWS = 65_536
MAX_BATCH_CELLS = 2**21
MAX_WEIGHT = 1e30  # its square times a loss's must be a number
T = TypeVar("T")


def batch_rows(columns: int) -> int:
    return max(256, min(MAX_BATCH_ROWS, MAX_BATCH_CELLS // max(columns, 1)))


@dataclass(frozen=True)
class FramedBatch:
    """A batch's good rows, and the day and the fault of each row that was set aside."""

    rows: Rows
    faults: list[tuple[date, str]]


class Framer:
    """Builds the frames of one batch. `column` gives a column by name, or None if the rows have none of that name.

    A cell that cannot be read is an error, unless the framer is `lenient`: then its row is noted in `faults`.
    """

    def __init__(
        self,
        settings: ModelSettings,
        ids: pa.Array,
        column: Callable[[str], pa.Array | None],
        place: str,
        declared_text: Container[str] = (),
        lenient: bool = False,
    ) -> None:
        self._settings, self._ids, self._column, self._place = settings, ids, column, place
        self._declared_text, self._lenient = declared_text, lenient
        self.faults: dict[int, str] = {}  # by row: its column, value and what is wrong

    def read(self, name: str, convert: Callable[..., T], *arguments: Any) -> T:
        column = self._column(name)
        while True:
            try:
                return convert(column, *arguments)
            except values.BadValue as bad:
                self.set_aside(name, column, bad)
                column = _with_ones(column, bad.alike)

    def set_aside(self, name: str, column: pa.Array, bad: values.BadValue) -> None:
        rows = np.flatnonzero(bad.alike)
        for row, row_id, value in zip(
            rows.tolist(), *(a.take(rows).to_pylist() for a in (self._ids, column)), strict=True
        ):
            fault = values.BadValue(row, value, bad.complaint)
            self.faults.setdefault(row, f"{self._place}, at id {row_id!r}, column {name!r}: {fault}.")
            if not self._lenient:
                raise InputError(self.faults[row]) from None

    def framed(self, features: pd.DataFrame, log: pd.DataFrame, type_names: Mapping[str, str]) -> "FramedBatch":
        rows = Rows(features, log, {name: type_named(type_names[name]) for name in features if name in type_names})
        bad = sorted(self.faults)
        faults = [(day.date(), self.faults[row]) for row, day in zip(bad, log["day"].iloc[bad], strict=True)]
        return FramedBatch(rows.without(bad), faults)

    def features(self, inputs: Sequence[Input], ready: Sequence[str] = (), matrix: Floats | None = None) -> Any:
        """`matrix` holds the columns named in `ready`, which need no reading."""
        index, done = pd.RangeIndex(len(self._ids)), set(ready)
        rest = {wanted.name: self._feature(wanted) for wanted in inputs if wanted.name not in done}
        numbers = pd.DataFrame(matrix, index, list(ready), copy=False) if ready else None
        if numbers is not None and not rest:
            return numbers
        others = pd.DataFrame(rest, index)
        return others if numbers is None else pd.concat([numbers, others], axis=1)[[wanted.name for wanted in inputs]]

    def _feature(self, wanted: Input) -> Floats | pd.Categorical:
        if wanted.name == self._settings.columns.offset:
            return self.read(wanted.name, offsets)
        return self.read(wanted.name, values.feature, wanted, wanted.name in self._declared_text)

    def log(self, days: np.ndarray, labels: pa.Array, at: pa.Array, zoned: pa.Array) -> pd.DataFrame:
        columns, rows = self._settings.columns, len(self._ids)
        prediction, weight, version = np.full(rows, np.nan), np.ones(rows), pa.nulls(rows, pa.string())
        if columns.prediction and self._column(columns.prediction) is not None:
            prediction = self.read(columns.prediction, predictions, self._settings)
        if columns.weight and self._column(columns.weight) is not None:
            weight = self.read(columns.weight, weights)
        if columns.version and self._column(columns.version) is not None:
            version = self.read(columns.version, versions, self._settings)
        return pd.DataFrame(
            {
                "id": self._ids.to_pandas(),
                "day": days.astype("datetime64[s]"),
                "label": labels.to_pandas(),
                "prediction": prediction,
                "weight": weight,
                "version": version.to_pandas(),
                "at": np.asarray(at, "datetime64[us]"),
                "zoned": np.asarray(zoned.fill_null(False)),
            }
        )


def _with_ones(column: pa.Array, chosen: pa.Array) -> pa.Array:
    """1 is a value that every kind of column takes."""
    return pc.if_else(chosen, pa.scalar("1").cast(column.type), column)


def predictions(given: pa.Array, settings: ModelSettings) -> Any:
    """A classifier may have logged the name of a class, which is not compared."""
    try:
        return values.numbers(given)
    except values.BadValue:
        if settings.task == "regression":
            raise
        return np.full(len(given), np.nan)


def versions(given: pa.Array, settings: ModelSettings) -> pa.Array:
    """Spelled as the config has them: a logged 2 is the version "2.0"."""
    text = values.texts(given)
    known = list(dict.fromkeys([settings.versions.first, *settings.versions.listed]))
    return pc.coalesce(pa.array(known).take(pc.index_in(text, pa.array(map(category_text, known)))), text)


def weights(given: pa.Array) -> Any:
    amounts = values.numbers(given)
    values.refuse(
        (amounts < 0) | (amounts > MAX_WEIGHT), given, f"is no weight; give a number from 0 to {MAX_WEIGHT:g}"
    )
    return np.where(np.isnan(amounts), 1.0, amounts)


def offsets(given: pa.Array) -> Floats:
    amounts = values.numbers(given)
    values.refuse(~np.isfinite(amounts), given, "is no offset; give a finite number")
    return amounts


def no_rows(settings: ModelSettings, inputs: Sequence[Input]) -> Rows:
    nothing = pa.array([], pa.string())
    framer = Framer(settings, nothing, lambda _: nothing, "")
    times = pa.array([], pa.timestamp("us")), pa.array([], pa.bool_())
    return Rows(framer.features(inputs), framer.log(np.array([], "datetime64[D]"), nothing, *times))


def good_rows(batches: Iterable[FramedBatch], is_whole: bool = True) -> Iterator[Rows]:
    """The rows that could be read. If a whole range has only bad ones, that must not pass for no traffic."""
    fault, found = None, False
    for batch in batches:
        fault, found = fault or next(iter(batch.faults), None), found or len(batch.rows) > 0
        yield batch.rows
    if fault and is_whole and not found:
        raise InputError(fault[1])


def bad_rows_by_day(batches: Iterable[FramedBatch]) -> dict[date, BadRows]:
    good, bad, examples = Counter[date](), Counter[date](), dict[date, str]()
    for batch in batches:
        good.update({day.date(): count for day, count in batch.rows.log["day"].value_counts().items()})
        for day, fault in batch.faults:
            bad[day] += 1
            examples.setdefault(day, fault)
    return {day: BadRows(bad[day], bad[day] + good[day], examples[day]) for day in sorted(bad)}


def in_full_batches(pieces: Iterable[Rows], size: int) -> Iterator[Rows]:
    """Joins small pieces, since each batch has a fixed cost for whoever reads it."""
    waiting: list[Rows] = []
    count = 0
    for piece in filter(len, pieces):
        if waiting and count + len(piece) > size:
            yield Rows.concat(waiting)
            waiting, count = [], 0
        waiting.append(piece)
        count += len(piece)
    if waiting:
        yield Rows.concat(waiting)
