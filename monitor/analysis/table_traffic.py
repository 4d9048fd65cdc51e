"""A pandas, polars or Arrow table as `Traffic`. Its cells are checked as those of an ingested file are."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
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
from monitor.traffic import names
from monitor.traffic.files.held import HeldTraffic
from monitor.traffic.files.reader import FileOptions, limit_columns, plain
from monitor.traffic.files.validation import Expected, FileChecker
from monitor.traffic.rows import Rows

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


class TableTraffic(HeldTraffic):
    """A table's rows, with the types that its columns have."""

    def __init__(
        self, table: MemoryTable, expected: Expected, date_format: str | None = None, needs_labels: bool = True
    ) -> None:
        self._table = table
        checker = FileChecker(Path(_PLACE), table, expected, FileOptions(date_format=date_format))
        label = expected.settings.columns.label
        if label and (checker.labels_only or (needs_labels and not checker.has_labels)):
            wanted = [label, *(each.name for inputs in expected.inputs for each in inputs)]
            names.require(wanted, names.positions(wanted, table.names, _PLACE), table.names, _PLACE)
        super().__init__(list(checker.batches()), expected.settings, _PLACE)

    def as_given(self, rows: Rows) -> pd.DataFrame:
        """The features of some rows, as the table has them."""
        positions = rows.log["row"].to_numpy()
        own = {name: self._table.given(column, positions) for name, column in self._own_names(rows.features).items()}
        return pd.DataFrame(dict(as_logged(rows).items()) | own)

    def _own_names(self, features: Iterable[str]) -> dict[str, str]:
        """The table's name for each feature, unless a column of features may hold it."""
        found = {} if self._settings.columns.features else names.positions(features, self._table.names, _PLACE)
        return {name: self._table.names[position] for name, position in found.items()}

    def _frame(self, inputs: tuple[Input, ...]) -> Rows:
        rows = super()._frame(inputs)
        own = {
            name: kind for name, its in self._own_names(rows.features).items() if (kind := self._table.own_type(its))
        }
        return replace(rows, logged_types={**rows.logged_types, **own})
