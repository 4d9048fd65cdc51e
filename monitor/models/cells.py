"""A frame of any make, checked and reduced to one array."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from monitor.arrays import Floats, Ints
from monitor.config.settings import suggestion
from monitor.errors import InputError
from monitor.models.inputs import Input, category_text


@dataclass(frozen=True)
class Cells:
    """Rows of a model's inputs. NaN is missing, and a category's cell is a position in its `levels`."""

    values: Floats  # (inputs, rows)
    levels: Mapping[int, tuple[str, ...]]

    def __len__(self) -> int:
        return int(self.values.shape[1])

    def take(self, rows: slice | Ints) -> "Cells":
        return Cells(self.values[:, rows], self.levels)

    def looked_up(self, column: int, results: Any, missing: Any) -> Any:
        """For each row, the result that belongs to its level."""
        table = np.empty(len(results) + 1, dtype=results.dtype)
        table[:-1], table[-1] = results, missing
        return table[np.nan_to_num(self.values[column], nan=-1).astype(np.intp)]

    def codes(self, column: int, known: Mapping[str, int]) -> Floats:
        """Each row's code among the known categories; NaN for one that is missing or unseen."""
        codes: Floats = self.looked_up(
            column, np.array([known.get(level, np.nan) for level in self.levels[column]], dtype=float), np.nan
        )
        return codes


def positions_of(columns: Sequence[object], inputs: Sequence[Input]) -> list[int | None]:
    """Where each input is among a frame's columns. LightGBM writes the spaces of a name as underscores."""
    names = [str(column) for column in columns]
    found = {name.replace(" ", "_"): k for k, name in enumerate(names)} | {name: k for k, name in enumerate(names)}
    return [found.get(one.name) for one in inputs]


def read_cells(frame: pd.DataFrame, inputs: Sequence[Input], coded: Collection[int] = ()) -> Cells:
    """Check a frame against the inputs. A pandas Categorical in a `coded` column stands for its own codes."""
    frame = _chosen(frame, inputs)
    values = np.empty((len(inputs), len(frame)))
    dtypes = list(frame.dtypes)
    numeric = {dtype: is_numeric_dtype(dtype) for dtype in set(dtypes)}
    plain = [k for k, one in enumerate(inputs) if one.kind != "category" and numeric[dtypes[k]]]
    if len(plain) == len(inputs):
        values[:] = frame.to_numpy(dtype=float, na_value=np.nan).T
    elif plain:
        values[plain] = frame.iloc[:, plain].to_numpy(dtype=float, na_value=np.nan).T
    levels = {}
    for k in sorted(set(range(len(inputs))) - set(plain)):
        column = frame.iloc[:, k]
        if inputs[k].kind != "number":
            values[k], levels[k] = _categories(column)
        elif k in coded and isinstance(column.dtype, pd.CategoricalDtype):
            values[k] = np.where(column.isna(), np.nan, column.cat.codes)
        else:
            values[k] = _numbers(column)
    return Cells(values, levels)


def _chosen(frame: pd.DataFrame, inputs: Sequence[Input]) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"The rows must be a pandas DataFrame, not {type(frame).__name__}.")
    columns = frame.columns.tolist()
    if columns == [one.name for one in inputs]:
        return frame
    positions = positions_of(columns, inputs)
    if None in positions:
        name = inputs[positions.index(None)].name
        raise InputError(f"The rows lack the model's feature {name!r}; {suggestion(name, list(map(str, columns)))}")
    repeated = frame.columns.duplicated(keep=False)[positions]
    if repeated.any():
        raise InputError(f"The rows have two columns named {inputs[repeated.argmax()].name!r}; keep one.")
    return frame.iloc[:, positions]


def _categories(column: pd.Series) -> tuple[Floats, tuple[str, ...]]:
    codes, distinct = pd.factorize(column)
    places: dict[str, int] = {}
    merged = [places.setdefault(category_text(value), len(places)) for value in distinct.tolist()]
    return np.array([*merged, np.nan])[codes], tuple(places)


def _numbers(column: pd.Series) -> Floats:
    cells = column.astype(object)
    numbers: Floats = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    wrong = np.isnan(numbers) & cells.notna().to_numpy()
    if wrong.any():
        raise InputError(
            f"The model reads {column.name!r} as a number, but it holds {cells.iloc[wrong.argmax()]!r}; "
            "give the column as the model got it in training."
        )
    return numbers
