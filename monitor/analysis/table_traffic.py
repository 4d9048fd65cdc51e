"""A pandas, polars or Arrow table as `Traffic`. Its cells are checked as those of an ingested file are."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from monitor.arrays import Ints
from monitor.errors import InputError
from monitor.models.column_types import ColumnType
from monitor.models.inputs import Input
from monitor.scoring.deployment import as_logged
from monitor.traffic import names, values
from monitor.traffic.files.reader import FileOptions, limit_columns, plain
from monitor.traffic.files.validation import Expected, FileChecker
from monitor.traffic.rows import BadRows, DayStamp, Rows
from monitor.traffic.to_frame import Framer, batch_rows

_PLACE = "The table"


class MemoryTable:
    """A `TableFile` of a data frame. A named pandas index counts as a column."""

    separator: str | None = None

    def __init__(self, rows: Any) -> None:
        if isinstance(rows, pd.DataFrame):
            indexed = [name for name in rows.index.names if name is not None and name not in rows.columns]
            rows = (rows.reset_index(indexed) if indexed else rows).rename(columns=str)
        try:
            frame = nw.from_native(rows)
        except TypeError:
            raise InputError(f"The rows are a {type(rows).__name__}; give a pandas, polars or Arrow table.") from None
        except nw.exceptions.DuplicateError:
            raise InputError("The table has two columns of one name; rename one.") from None
        self._frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
        self.names: list[str] = list(self._frame.columns)
        limit_columns(Path(_PLACE), len(self.names))
        if not len(self._frame):
            raise InputError("The table has no rows; give the reference days and the days to test.")

    def __len__(self) -> int:
        return len(self._frame)

    def batches(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        yield [self._column(self.names[position]) for position in columns]

    def place_of(self, row: int) -> str:
        return f"row {row} (counted from 0)"

    def given(self, name: str, rows: Ints) -> pd.Series:
        """Some cells of a column, in its own type."""
        return self._frame.get_column(name)[rows].to_pandas().reset_index(drop=True)

    def own_type(self, name: str) -> ColumnType | None:
        """A column's type where Arrow's does not give it back: categories in their order, a nullable type, objects."""
        column = self._frame.get_column(name)
        if column.dtype in (nw.Categorical, nw.Enum):
            dtype = column.to_pandas().dtype
            return ColumnType.of(dtype.categories, categorical=True, ordered=dtype.ordered)
        native = column.to_native()
        if not isinstance(native, pd.Series) or native.dtype.kind in "mM":
            return None
        if native.dtype.kind in "biuf":
            return None if isinstance(native.dtype, np.dtype) else ColumnType.of_numbers(native.dtype)
        if isinstance(native.dtype, pd.StringDtype):
            return ColumnType("text", dtype=native.dtype)
        with suppress(TypeError):  # lists and other values without a hash
            if (kind := ColumnType.of(native.astype(object).unique())).values == "text":
                return kind if len(kind.texts) == len(kind.present) else None
        return None

    def _column(self, name: str) -> pa.Array:
        column = self._frame.get_column(name)
        try:
            cells = column.to_arrow()
        except pa.ArrowException:  # a pandas column of mixed objects, which is read as a CSV file's would be
            texts = column.to_native().astype(object).map(str, na_action="ignore")
            cells = pa.array(texts.astype(object), from_pandas=True)
        return plain(cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells)


class TableTraffic:
    """The table's rows, in the order of their days. Their `log` also has `row`, their position in the table."""

    def __init__(self, table: MemoryTable, expected: Expected, date_format: str | None = None) -> None:
        self._table, self._settings = table, expected.settings
        checker = FileChecker(Path(_PLACE), table, expected, FileOptions(date_format=date_format))
        if checker.labels_only or not checker.has_labels:
            wanted = [self._settings.columns.label, *(each.name for inputs in expected.inputs for each in inputs)]
            names.require(wanted, names.positions(wanted, table.names, _PLACE), table.names, _PLACE)
        batches = list(checker.batches())
        log, id_column = pa.concat_tables(batch.log for batch in batches), self._settings.columns.id
        days = log["day"].to_numpy()
        kept, self.warnings = _without_copies(log, id_column) if id_column else (np.arange(len(log)), [])
        order = kept[np.argsort(days[kept], kind="stable")]
        self._log, self._days = log.take(order), days[order]
        self._parts = [batch.cells for batch in batches if batch.cells is not None]
        self._order = order
        self._framed = lru_cache(2)(self._frame)

    def as_given(self, rows: Rows) -> pd.DataFrame:
        """The features of some rows, as the table has them."""
        positions = rows.log["row"].to_numpy()
        own = {name: self._table.given(column, positions) for name, column in self._own_names(rows.features).items()}
        return pd.DataFrame(dict(as_logged(rows).items()) | own)

    def _own_names(self, features: Iterable[str]) -> dict[str, str]:
        """The table's name for each feature, unless a column of features may hold it."""
        found = {} if self._settings.columns.features else names.positions(features, self._table.names, _PLACE)
        return {name: self._table.names[position] for name, position in found.items()}

    def span(self, first: date = date.min, last: date = date.max) -> tuple[date, date] | None:
        start, stop = self._range(first, last)
        return (self._days[start].item(), self._days[stop - 1].item()) if stop > start else None

    def stamps(self, first: date, last: date) -> dict[date, DayStamp]:
        days, counts = np.unique(self._days[slice(*self._range(first, last))], return_counts=True)
        return {day: DayStamp(rows, "") for day, rows in zip(days.tolist(), counts.tolist(), strict=True)}

    def read(
        self,
        inputs: Sequence[Input],
        first: date,
        last: date,
        shard: int = 0,
        shards: int = 1,
        version: str | None = None,
    ) -> Iterator[Rows]:
        rows, (start, stop) = self._framed(tuple(inputs)), self._range(first, last)
        chosen: Ints = np.arange(
            start + (stop - start) * shard // shards, start + (stop - start) * (shard + 1) // shards
        )
        if version is not None:
            chosen = chosen[(rows.log["version"].iloc[chosen] == version).to_numpy(dtype=bool)]
        step = batch_rows(len(inputs))
        return (rows.take(chosen[place : place + step]) for place in range(0, len(chosen), step))

    def bad_rows(
        self, inputs: Sequence[Input], first: date, last: date, version: str | None = None
    ) -> dict[date, BadRows]:
        """None: a table with a bad cell is refused."""
        return {}

    def find(self, inputs: Sequence[Input], ids: Sequence[str]) -> Rows:
        rows = self._framed(tuple(inputs))
        return rows.take(rows.log["id"].isin(ids).to_numpy())

    def other_numbers(self, ids: Sequence[str]) -> pd.DataFrame:
        numbers = pd.concat([part.number_frame([""] * len(part)) for part in self._parts]).iloc[self._order]
        numbers = numbers.set_axis(self._log["id"].to_pylist())
        return numbers[numbers.index.isin(ids) & ~numbers.index.duplicated()]

    def _range(self, first: date, last: date) -> tuple[int, int]:
        start = self._days.searchsorted(np.datetime64(first))
        return int(start), int(max(start, self._days.searchsorted(np.datetime64(last), side="right")))

    def _frame(self, inputs: tuple[Input, ...]) -> Rows:
        needed, stored = [each.name for each in inputs], self._parts[0].names
        names.require(needed, names.positions(needed, stored, _PLACE), stored, _PLACE)
        roles = self._settings.columns
        wanted = [*needed, *filter(None, (roles.prediction, roles.weight, roles.version))]
        places = [names.positions(wanted, part.names, _PLACE) for part in self._parts]

        def column(name: str) -> pa.Array:
            pieces = [part.column(found[name]) for part, found in zip(self._parts, places, strict=True)]
            if len({piece.type for piece in pieces}) > 1:  # long whole numbers are text in the parts that have any
                pieces = [values.texts(piece) for piece in pieces]
            return pa.concat_arrays(pieces).take(self._order)

        first, declared = self._parts[0], {name for part in self._parts for name in part.declared_text}
        framer = Framer(self._settings, self._log["id"].combine_chunks(), column, _PLACE, declared)
        labels, times = self._log["label"].combine_chunks(), (self._log["at"], self._log["zoned"])
        log = framer.log(self._days, labels, *times).assign(row=self._order)
        rows = framer.framed(framer.features(inputs), log, first.types).rows
        own = {name: kind for name, its in self._own_names(needed).items() if (kind := self._table.own_type(its))}
        return replace(rows, logged_types={**rows.logged_types, **own})


def _without_copies(log: pa.Table, id_column: str) -> tuple[Ints, list[str]]:
    """The rows that count, and what to say of repeated ids. Only a mere copy of a row is left out."""
    keys = log.select(["id", "day", "digest", "label"]).to_pandas()
    unlabelled = keys["label"].isna()
    has_label_elsewhere = (~unlabelled).groupby([keys["id"], keys["digest"]]).transform("any")
    is_copy = keys.duplicated(keep="last") | (unlabelled & has_label_elsewhere)
    repeats = keys[~is_copy].duplicated(["id", "day"])
    warnings = []
    if is_copy.any():
        warnings.append(
            f"{is_copy.sum():,} rows are copies of others, with their id in {id_column!r}, their time and values, "
            "and were counted once."
        )
    if repeats.any():
        warnings.append(
            f"{repeats.sum():,} rows share their id in {id_column!r} with another row of their day, such as "
            f"{keys['id'][repeats.idxmax()]!r}, and all count. If they correct earlier rows, drop those."
        )
    return np.flatnonzero(~is_copy), warnings
