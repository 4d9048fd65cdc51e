"""A frame of any make, checked and reduced to one array."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from monitor.arrays import Floats, Ints
from monitor.config.section import suggestion
from monitor.errors import InputError
from monitor.models.inputs import EXACT_WHOLE, Input, bare_array_advice, category_text


@dataclass(frozen=True)
class Cells:
    """Rows of a model's inputs. NaN is missing, and a category's cell is a position in its `levels`.

    A level is the value itself if that is text, and else its `category_text`.
    """

    values: Floats  # (inputs, rows)
    levels: Mapping[int, tuple[str, ...]]
    # For giving the rows back to a black box as they came: each level as it was given, and each column's type.
    originals: Mapping[int, Sequence[Any]] = field(default_factory=dict)
    dtypes: Sequence[Any] = ()
    gaps: Mapping[int, Any] = field(default_factory=dict)  # what a column of objects has for a missing value

    def __len__(self) -> int:
        return int(self.values.shape[1])

    def take(self, rows: slice | Ints) -> "Cells":
        return replace(self, values=self.values[:, rows])

    def followed_by(self, other: "Cells") -> "Cells":
        """Both sets of rows, on common levels."""
        values = np.concatenate([self.values, other.values], axis=1)
        levels, originals = {}, {}
        for column in self.levels:
            merged = dict(zip(self.levels[column], self.given(column), strict=True))
            for level, original in zip(other.levels[column], other.given(column), strict=True):
                merged.setdefault(level, original)
            places = {level: k for k, level in enumerate(merged)}
            codes = np.array([places[level] for level in other.levels[column]], dtype=float)
            values[column, len(self) :] = other.looked_up(column, codes, np.nan)
            levels[column], originals[column] = tuple(merged), list(merged.values())
        return replace(self, values=values, levels=levels, originals=originals)

    def given(self, column: int) -> Sequence[Any]:
        return self.originals.get(column, self.levels[column])

    def with_levels(self, column: int) -> "Cells":
        """The same rows, with one column as a category."""
        if column in self.levels:
            return self
        values = self.values.copy()
        values[column], levels, given = _categories(pd.Series(self.values[column]))
        originals = {**self.originals, column: given}
        return replace(self, values=values, levels={**self.levels, column: levels}, originals=originals)

    def chosen(self, columns: Iterable[int], inputs: Sequence[Input]) -> "Cells":
        """Some of the columns, as another model's inputs."""
        columns = list(columns)
        values, levels, originals = self.values[columns], {}, {}
        for k, (column, one) in enumerate(zip(columns, inputs, strict=True)):
            if column not in self.levels:
                if one.kind == "category":
                    values[k], levels[k], originals[k] = _categories(pd.Series(values[k]))
            elif one.kind == "number":
                numbers = _numbers(pd.Series(self.given(column), name=one.name, dtype=object))
                values[k] = self.looked_up(column, numbers, np.nan)
            else:
                levels[k], originals[k] = self.levels[column], list(self.given(column))
        gaps = {k: self.gaps[column] for k, column in enumerate(columns) if column in self.gaps}
        return Cells(values, levels, originals, [self.dtypes[column] for column in columns if self.dtypes], gaps)

    def looked_up(self, column: int, results: Any, missing: Any) -> Any:
        """For each row, the result that belongs to its level."""
        table = np.empty(len(results) + 1, dtype=results.dtype)
        table[:-1], table[-1] = results, missing
        return table[np.nan_to_num(self.values[column], nan=-1).astype(np.intp)]


def positions_of(columns: Sequence[object], inputs: Sequence[Input]) -> list[int | None]:
    """Where each input is among a frame's columns. LightGBM writes the spaces of a name as underscores."""
    names = [str(column) for column in columns]
    found = {name.replace(" ", "_"): k for k, name in enumerate(names)} | {name: k for k, name in enumerate(names)}
    return [found.get(one.name) for one in inputs]


def read_cells(frame: pd.DataFrame, inputs: Sequence[Input], coded: Collection[int] = ()) -> Cells:
    """Check a frame against the inputs. A pandas Categorical in a `coded` column stands for its own codes."""
    frame = as_pandas(frame)
    places, every_dtype = _places(frame, inputs), frame.dtypes.tolist()
    values, dtypes = np.empty((len(inputs), len(frame))), [every_dtype[place] for place in places]
    levels, originals, gaps = {}, {}, {}
    plain = [k for k, one in enumerate(inputs) if one.kind != "category" and dtypes[k].kind in "biuf"]
    plain = [k for k in plain if inputs[k].kind == "number" or holds_amounts(frame.iloc[:, places[k]])]
    if len(plain) == frame.shape[1]:
        # Not "raise", for which numpy would copy twice.
        frame.to_numpy(dtype=float, na_value=np.nan).T.take(places, axis=0, out=values, mode="clip")
    elif plain:
        values[plain] = frame.take([places[k] for k in plain], axis=1).to_numpy(dtype=float, na_value=np.nan).T
    for k in sorted(set(range(len(inputs))) - set(plain)):
        column = frame[frame.columns[places[k]]]
        if inputs[k].kind != "number":
            values[k], levels[k], originals[k] = _categories(column)
            if dtypes[k] == np.dtype(object) and (missing := np.isnan(values[k])).any():
                gaps[k] = column.iloc[missing.argmax()]
        elif k in coded and isinstance(column.dtype, pd.CategoricalDtype):
            values[k] = np.where(column.isna(), np.nan, column.cat.codes)
        else:
            values[k] = _numbers(column)
    return Cells(values, levels, originals, dtypes, gaps)


def holds_amounts(column: pd.Series) -> bool:
    """Whether a column has numbers that a float64 keeps. Longer whole numbers may be codes."""
    return column.dtype.kind in "bf" or (column.dtype.kind in "iu" and not (column.abs() > EXACT_WHOLE).any())


def as_pandas(table: Any, what: str = "rows") -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    import narwhals

    frame = narwhals.from_native(table, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame | narwhals.LazyFrame):
        raise InputError(
            f"The {what} must be a pandas DataFrame, a polars one or an Arrow table, not {type(table).__name__}."
        )
    return (frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame).to_pandas()


def _places(frame: pd.DataFrame, inputs: Sequence[Input]) -> list[Any]:
    columns = frame.columns.tolist()
    if columns == [one.name for one in inputs]:
        return list(range(len(columns)))
    positions = positions_of(columns, inputs)
    if None in positions:
        name = inputs[positions.index(None)].name
        advice = bare_array_advice(one.name for one in inputs) or suggestion(name, list(map(str, columns)))
        raise InputError(f"The rows lack the model's feature {name!r}; {advice}")
    if not frame.columns.is_unique and (repeated := frame.columns.duplicated(keep=False)[positions]).any():
        raise InputError(f"The rows have two columns named {inputs[repeated.argmax()].name!r}; keep one.")
    return positions


def _categories(column: pd.Series) -> tuple[Floats, tuple[str, ...], list[Any]]:
    """Each row's level, the levels that occur, and each as it was first given."""
    array = column.array
    if isinstance(array, pd.Categorical) and len(array.categories) <= len(array):  # several times quicker
        codes, every = array.codes, array.categories.tolist()
        used = np.flatnonzero(np.bincount(codes.astype(np.intp) + 1)[1:]).tolist()
    else:
        codes, distinct = pd.factorize(column)
        every, used = distinct.tolist(), list(range(len(distinct)))
    places: dict[str, int] = {}
    given: list[Any] = []
    table = [np.nan] * (len(every) + 1)
    for code in used:
        level = str(every[code]) if isinstance(every[code], str) else category_text(every[code])
        table[code] = places.setdefault(level, len(places))
        if len(given) < len(places):
            given.append(every[code])
    return np.array(table, dtype=float)[codes], tuple(places), given


def _numbers(column: pd.Series) -> Floats:
    cells = column.astype(object)
    numbers: Floats = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    wrong = np.isnan(numbers) & cells.notna().to_numpy()
    if wrong.any():
        raise InputError(
            f"The model reads {column.name!r} as a number, but it holds {cells.iloc[wrong.argmax()]!r}; "
            "give the column as the model got it in training, or list the values behind its codes under `categories`."
        )
    return numbers
