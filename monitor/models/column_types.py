"""Gives columns back in the types that a model was trained on."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from monitor.arrays import Floats
from monitor.models.cells import Cells
from monitor.models.inputs import category_text

Values = Literal["float", "int", "bool", "text", "datetime", "date"]
_INFERRED: dict[str, Values] = {
    "floating": "float", "mixed-integer-float": "float", "integer": "int", "boolean": "bool",
    "datetime": "datetime", "datetime64": "datetime", "date": "date",
}  # fmt: skip
_FLAGS = {"true": 1, "t": 1, "false": 0, "f": 0}
_UNSEEN_NUMBER = float(np.finfo(np.float32).min)


@dataclass(frozen=True)
class ColumnType:
    """The type of a pandas column, and its categories where they are known."""

    values: Values
    known: tuple[Any, ...] = ()  # in their own types and order; a missing one says how that is spelled
    categorical: bool = False
    ordered: bool = False
    closed: bool = False  # the library refuses an unseen category, so it becomes a missing one
    dtype: Any = None  # numpy's, where the width of a number matters; `object` keeps whole numbers whole beside gaps
    zone: datetime.tzinfo | None = None  # of a datetime; without one it is the time on the clock

    @classmethod
    def of(cls, known: Iterable[Any], **more: Any) -> "ColumnType":
        """The type of a column that holds these categories."""
        values = tuple(pd.Index(known).tolist() if getattr(known, "dtype", object) != np.dtype(object) else known)
        values = tuple(np.nan if value is pd.NA else value for value in values)  # which cannot be compared
        present = [value for value in values if not pd.isna(value)]
        zone = getattr(present[0], "tzinfo", None) if present else None
        return cls(_INFERRED.get(infer_dtype(present), "text"), values, zone=zone, **more)

    @classmethod
    def as_given(cls, cells: Cells, column: int) -> "ColumnType":
        dtype = cells.dtypes[column] if cells.dtypes else None
        if column not in cells.levels:
            kind = dtype.kind if isinstance(dtype, np.dtype) else "f"
            return cls("bool" if kind == "b" else "int", dtype=dtype) if kind in "biu" else cls("float")
        if isinstance(dtype, pd.CategoricalDtype):
            return cls.of(dtype.categories, categorical=True, ordered=dtype.ordered)
        return cls.of(cells.given(column))

    @cached_property
    def texts(self) -> dict[str, Any]:
        """The known categories by their `category_text`."""
        return {category_text(value): value for value in self.known if not pd.isna(value)}

    def column(self, cells: Cells, column: int) -> Any:
        is_number = self.values in ("float", "int", "bool")
        if is_number and not self.categorical and column not in cells.levels:
            return self._narrowed(cells.values[column])
        cells = cells.with_levels(column)
        own = self.converted(cells.levels[column], cells.spellings(column))
        if self.categorical:
            categories = pd.Index(list(self.texts.values()))
            if not self.closed:
                categories = pd.Index([*categories, *own[~own.isin(categories)].unique()])
            codes = cells.looked_up(column, categories.get_indexer(own), -1)
            return pd.Categorical.from_codes(codes, categories, self.ordered)
        if is_number:
            return self._narrowed(cells.looked_up(column, own.to_numpy(dtype=float), np.nan))
        if self.values == "datetime":
            return pd.Series(own.take(cells.looked_up(column, np.arange(len(own)), -1), fill_value=pd.NaT))
        missing = next((value for value in self.known if pd.isna(value)), np.nan)
        return pd.Series(cells.looked_up(column, own.to_numpy(dtype=object), missing), dtype=object)

    def converted(self, levels: Sequence[str], spellings: Sequence[str]) -> pd.Index:
        """Some categories in this type. Raises a ValueError if they have no such form."""
        if self.values == "text":
            return pd.Index([self.texts.get(*pair) for pair in zip(levels, spellings, strict=True)], dtype=object)
        if self.values in ("datetime", "date"):
            text = pd.Index(levels, dtype=object)
            if self.zone:
                return pd.to_datetime(text, format="ISO8601", utc=True).tz_convert(self.zone)
            clock = text.str.replace(r"(?<=:\d\d)(\.\d+)?\s*(Z|[-+][\d:]+)$", r"\1", regex=True) if len(text) else text
            moments = pd.to_datetime(clock, format="ISO8601")
            return moments if self.values == "datetime" else pd.Index(moments.date, dtype=object)
        numbers = pd.Series([_FLAGS.get(level.lower(), level) for level in levels], dtype=object)
        # An unseen word among numbered categories becomes a number that none of them is.
        numbers = pd.to_numeric(numbers, "coerce" if self.known else "raise").astype(float).fillna(_UNSEEN_NUMBER)
        return pd.Index(self._narrowed(numbers.to_numpy()))

    def _narrowed(self, numbers: Floats) -> Any:
        if self.values == "float":
            return numbers if self.dtype is None else numbers.astype(self.dtype)
        with np.errstate(invalid="ignore"):
            whole = numbers.astype(
                bool if self.values == "bool" else np.int64 if self.dtype in (None, object) else self.dtype
            )
        fits = whole == numbers
        if fits.all():
            return whole
        return np.where(fits, whole.astype(object), numbers) if self.dtype is object else numbers


Types = Mapping[int, ColumnType]


def typed_frame(cells: Cells, types: Types, names: Sequence[Any] | None) -> Any:
    """The rows as a model got them in training: a DataFrame, or without `names` an array."""
    kinds = {k: types.get(k) or ColumnType.as_given(cells, k) for k in {*types, *cells.levels}}
    plain = ColumnType("float")
    if all(kind == plain for kind in kinds.values()) and not cells.levels:
        return cells.values.T.copy() if names is None else pd.DataFrame(cells.values.T, columns=names, copy=True)
    frame = pd.DataFrame({k: kinds[k].column(cells, k) if k in kinds else own for k, own in enumerate(cells.values)})
    return frame.to_numpy() if names is None else frame.set_axis(names, axis=1)
