"""Gives columns back in the types that a model was trained on."""

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from monitor.arrays import Floats
from monitor.models.cells import Cells
from monitor.models.inputs import EXACT_WHOLE, category_text, category_texts, other_spellings

Values = Literal["float", "int", "bool", "text", "datetime", "date", "timedelta"]
_INFERRED: dict[str, Values] = {
    "floating": "float", "mixed-integer-float": "float", "integer": "int", "boolean": "bool",
    "datetime": "datetime", "datetime64": "datetime", "date": "date", "timedelta": "timedelta",
}  # fmt: skip
_OF_KIND: dict[str, Values] = {"b": "bool", "i": "int", "u": "int", "f": "float"}
_FLAGS = {"true": 1, "t": 1, "false": 0, "f": 0}
_UNSEEN_NUMBER = float(np.finfo(np.float32).min)


@dataclass(frozen=True)
class ColumnType:
    """The type of a pandas column, and its categories where they are known.

    Objects of any other type, such as intervals, count as text, and are found among the `known` by their text.
    """

    values: Values
    known: tuple[Any, ...] = ()  # in their own types and order; a missing one says how that is spelled
    categorical: bool = False
    ordered: bool = False
    closed: bool = False  # the library refuses an unseen category, so it becomes a missing one
    dtype: Any = None  # a narrow or a nullable one; `object` keeps whole numbers and flags as they are beside gaps
    zone: datetime.tzinfo | str | None = None  # of a datetime; without one it is the time on the clock
    pointed: bool = False  # text that was made of floats: "6.0"
    trimmed: bool = False  # the log may have lost the spaces around text, and an empty text, as CSV does
    missing: Any = np.nan  # what stands for a missing text, unless the `known` say

    @classmethod
    def of(cls, known: Iterable[Any], **more: Any) -> "ColumnType":
        """The type of a column that holds these categories."""
        values = tuple(pd.Index(known).tolist() if getattr(known, "dtype", object) != np.dtype(object) else known)
        values = tuple(np.nan if value is pd.NA else value for value in values)  # which cannot be compared
        present = [value for value in values if not pd.isna(value)]
        zone = getattr(present[0], "tzinfo", None) if present else None
        return cls(_INFERRED.get(infer_dtype(present), "text"), values, zone=zone, **more)

    @classmethod
    def of_numbers(cls, dtype: Any) -> "ColumnType":
        """The type of a column of numbers or flags with this dtype."""
        values = _OF_KIND.get(getattr(dtype, "kind", ""))
        return cls(values, dtype=dtype) if values and dtype != np.dtype(float) else cls("float")

    @classmethod
    def as_given(cls, cells: Cells, column: int) -> "ColumnType":
        dtype = cells.dtypes[column] if cells.dtypes else None
        if column not in cells.levels:
            return cls.of_numbers(dtype)
        if isinstance(dtype, pd.CategoricalDtype):
            return cls.of(dtype.categories, categorical=True, ordered=dtype.ordered)
        kind = cls.of(cells.given(column), missing=cells.gaps.get(column, np.nan))
        # Text needs no record, and one would make other spellings pass for these.
        kind = replace(kind, known=tuple(value for value in kind.known if not isinstance(value, str)))
        if isinstance(dtype, pd.api.extensions.ExtensionDtype) and dtype.kind not in "mM":
            return replace(kind, dtype=dtype)
        return replace(kind, dtype=object) if kind.values in ("int", "bool") else kind

    @cached_property
    def present(self) -> list[Any]:
        """The known categories, without a missing one."""
        return [value for value in self.known if not pd.isna(value)]

    @cached_property
    def texts(self) -> dict[str, Any]:
        """The known categories by their `category_texts`."""
        return dict(zip(category_texts(self.present), self.present, strict=True))

    def column(self, cells: Cells, column: int) -> Any:
        is_number = self.values in ("float", "int", "bool")
        if is_number and not (self.categorical or column in cells.levels or self._aliases):
            return self._narrowed(cells.values[column])
        cells = cells.with_levels(column)
        own = self.converted(cells.levels[column])
        if self.categorical:
            categories = self._categories
            if not self.closed:
                categories = pd.Index([*categories, *own[~own.isin(categories)].unique()])
            codes = cells.looked_up(column, categories.get_indexer(own), -1)
            if self.closed and self.dtype is not None:
                categories = categories.astype(self.dtype)
            return pd.Categorical.from_codes(codes, categories, self.ordered)
        if is_number and not _has_long_numbers(own):
            return self._narrowed(cells.looked_up(column, own.to_numpy(dtype=float), np.nan))
        if self.values in ("datetime", "timedelta"):
            return pd.Series(own.take(cells.looked_up(column, np.arange(len(own)), -1), fill_value=pd.NaT))
        missing = next((value for value in self.known if pd.isna(value)), self._trimmed.get("", self.missing))
        objects = pd.Series(cells.looked_up(column, own.to_numpy(dtype=object), missing), dtype=object)
        if isinstance(self.dtype, pd.api.extensions.ExtensionDtype):
            with suppress(TypeError, ValueError):  # an unseen value may have no such form
                return objects.astype(self.dtype)
        return objects.infer_objects() if is_number and objects.notna().all() else objects

    def codes(self, cells: Cells, column: int) -> Floats:
        """Each row's position among the known categories; NaN for one that is missing or unseen."""
        levels = cells.levels[column]
        places = np.array([self._places.get(level, -1) for level in levels], dtype=int)
        if len(others := np.flatnonzero(places < 0)):  # converting is slow, and most are spelled as the model has them
            places[others] = self._categories.get_indexer(self.converted([levels[k] for k in others]))
        codes: Floats = cells.looked_up(column, np.where(places < 0, np.nan, places), np.nan)
        return codes

    def converted(self, levels: Sequence[str]) -> pd.Index:
        """Some categories in this type. Raises a ValueError if they have no such form."""
        if self.values == "text":
            levels = [re.sub(r"^(-?\d+)$", r"\1.0", level) for level in levels] if self.pointed else levels
            return pd.Index([self._known_as(level) for level in levels], dtype=object, tupleize_cols=False)
        if self.values in ("datetime", "date", "timedelta"):
            return self._times(pd.Index(levels, dtype=object))
        numbers = pd.Index([self._number(self._known_as(level)) for level in levels], dtype=object)
        if self.values == "int" and _has_long_numbers(numbers):
            return numbers
        return pd.Index(
            replace(self, dtype=object if self.dtype is object else None)._narrowed(numbers.to_numpy(float))
        )

    @cached_property
    def _categories(self) -> pd.Index:
        return pd.Index(list(self.texts.values()), tupleize_cols=False)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {text: place for place, text in enumerate(self.texts)}

    @cached_property
    def _aliases(self) -> dict[str, str]:
        return other_spellings(list(self.texts))

    @cached_property
    def _trimmed(self) -> dict[str, Any]:
        return {text.strip(): value for text, value in self.texts.items()} if self.trimmed else {}

    def _known_as(self, level: str) -> Any:
        """The known category that a level stands for, or else the level."""
        if level in self.texts:
            return self.texts[level]
        text = category_text(level)
        return self.texts.get(self._aliases.get(text.lower(), text), self._trimmed.get(level, level))

    def _number(self, value: Any) -> Any:
        """Python's own parsing, which unlike pandas's keeps every digit."""
        if not isinstance(value, str):
            return value
        text = _FLAGS.get(value.lower(), category_text(value))
        for parse in (int, float):
            with suppress(ValueError):
                return parse(text)
        if not self.known:
            raise ValueError(f"{value!r} is no number")
        return _UNSEEN_NUMBER  # an unseen word among numbered categories becomes a number that none of them is

    def _times(self, text: pd.Index) -> pd.Index:
        if self.values == "timedelta":
            return pd.to_timedelta(text)
        if self.zone:
            return pd.to_datetime(text, format="ISO8601", utc=True).tz_convert(self.zone)
        clock = text.str.replace(r"(?<=:\d\d)(\.\d+)?\s*(Z|[-+][\d:]+)$", r"\1", regex=True) if len(text) else text
        moments = pd.to_datetime(clock, format="ISO8601")
        return moments if self.values == "datetime" else pd.Index(moments.date, dtype=object)

    def _narrowed(self, numbers: Floats) -> Any:
        if isinstance(self.dtype, pd.api.extensions.ExtensionDtype):
            with suppress(TypeError, ValueError):  # a value that does not fit stays a float
                return pd.Series(numbers).astype(self.dtype).array
            return numbers
        with np.errstate(invalid="ignore", over="ignore"):
            if self.values == "float":
                return numbers if self.dtype is None else numbers.astype(self.dtype)
            whole = numbers.astype(
                bool if self.values == "bool" else np.int64 if self.dtype in (None, object) else self.dtype
            )
        fits = whole == numbers
        if fits.all():
            return whole
        return np.where(fits, whole.astype(object), numbers) if self.dtype is object else numbers


Types = Mapping[int, ColumnType]


def _has_long_numbers(numbers: pd.Index) -> bool:
    return numbers.dtype == object and any(
        isinstance(number, int | np.integer) and abs(int(number)) > EXACT_WHOLE for number in numbers
    )


def typed_frame(cells: Cells, types: Types, names: Sequence[Any] | None) -> Any:
    """The rows as a model got them in training: a DataFrame, or without `names` an array."""
    kinds = {k: types.get(k) or ColumnType.as_given(cells, k) for k in {*types, *cells.levels}}
    plain = ColumnType("float")
    if all(kind == plain for kind in kinds.values()) and not cells.levels:
        return cells.values.T.copy() if names is None else pd.DataFrame(cells.values.T, columns=names, copy=True)
    frame = pd.DataFrame({k: kinds[k].column(cells, k) if k in kinds else own for k, own in enumerate(cells.values)})
    return as_trained(frame, names)


def as_trained(frame: pd.DataFrame, names: Sequence[Any] | None) -> Any:
    """The frame under a model's own names, or as an array for a model that has none."""
    return frame.to_numpy() if names is None else frame.set_axis(names, axis=1)
