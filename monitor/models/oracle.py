"""Holds our reading of some rows against that of the model's own library, which gets them as the user gave them."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from monitor.arrays import Flags, Floats
from monitor.errors import InputError
from monitor.models.cells import positions_of, read_cells
from monitor.models.column_types import ColumnType, typed_frame
from monitor.models.model import Model

COMPARED_ROWS = 2000
MAX_TRIED_COLUMNS = 200
_NAN = object()


def require_library_reading(model: Model, rows: pd.DataFrame, given: pd.DataFrame) -> None:
    """Refuse, naming the column, if the library predicts otherwise for `given` than we do for `rows`.

    `rows` is checked traffic, and `given` has the same rows, with those columns whose own types are known.
    """
    plain = model.unchanged or model
    if model.frame_output is None or not plain.types or model.needs_no_library:
        return
    cells = read_cells(rows, model.inputs, model.coded).chosen(range(len(plain.inputs)), plain.inputs)
    names = [one.name for one in model.inputs[: len(plain.inputs)]]
    try:
        read = typed_frame(cells, plain.types, range(len(names)))
        with np.errstate(all="ignore"):
            oracle = _Oracle(plain, read, np.reshape(plain.native_output(cells), (len(rows), -1)).astype(float))
    except Exception:  # the user's own code; scoring names the rows that it fails on
        return
    places = positions_of(given.columns, model.inputs[: len(names)])
    columns = {k: _for_library(given.iloc[:, at], plain.types.get(k)) for k, at in enumerate(places) if at is not None}
    if oracle.agrees(columns) or not oracle.is_repeatable():
        return
    retyped = [k for k, column in columns.items() if not _is_same(column, read[k])][:MAX_TRIED_COLUMNS]
    retyped = [k for k in retyped if not oracle.is_mended(k, columns[k])]
    if oracle.differing({k: columns[k] for k in retyped}).any():
        blamed = [k for k in retyped if oracle.differing({k: columns[k]}).any()] or retyped or list(plain.types)
        found = columns.get(blamed[0], read[blamed[0]])
        raise InputError(
            f"The model's library reads {names[blamed[0]]!r} (of type {found.dtype}) otherwise than the monitor can, "
            "so the loss would be wrong; give that column as numbers or as text, with one kind of missing value, and "
            "as the model a function that converts it and calls the model."
        )


def library_agrees(model: Model, given: pd.DataFrame) -> bool:
    """Whether the library takes a frame of the model's inputs, and predicts for it what we do."""
    if model.frame_output is None:
        return False
    ours = np.reshape(model.native_output(read_cells(given, model.inputs, model.coded)), (len(given), -1))
    return _Oracle(model, given.set_axis(range(given.shape[1]), axis=1), ours).agrees({})


def _for_library(column: pd.Series, kind: ColumnType | None) -> pd.Series:
    """A booster takes its categories only in a Categorical, which a log does not keep."""
    column = column.reset_index(drop=True)
    return column.astype("category") if kind and kind.categorical else column


@dataclass(frozen=True)
class _Oracle:
    """The library, asked about rows that have some columns as they were given and the rest as we `read` them."""

    model: Model
    read: pd.DataFrame
    ours: Floats

    def ask(self, columns: Mapping[int, pd.Series]) -> Floats | None:
        """None if the library does not take these rows."""
        assert self.model.frame_output is not None
        frame = pd.DataFrame({k: columns.get(k, own) for k, own in self.read.items()})
        with warnings.catch_warnings(action="ignore"), suppress(Exception):  # a wrong type can fail in any way
            output = np.asarray(self.model.frame_output(frame), dtype=float).reshape(self.ours.shape)
            return output if np.isfinite(output).all() else None
        return None

    def agrees(self, columns: Mapping[int, pd.Series]) -> bool:
        theirs = self.ask(columns)
        return theirs is not None and not _differ(theirs, self.ours).any()

    def differing(self, columns: Mapping[int, pd.Series]) -> Flags:
        theirs = self.ask(columns)
        return _differ(self.ours if theirs is None else theirs, self.ours)

    def is_repeatable(self) -> bool:
        first, second = self.ask({}), self.ask({})
        return first is not None and second is not None and not _differ(first, second).any()

    def is_mended(self, k: int, column: pd.Series) -> bool:
        """Whether the column as given is not what the model was trained on, as when a log has 101 for "101".

        The library then refuses it, ignores it, or takes for unseen the values that we know.
        """
        theirs = self.ask({k: column})
        if theirs is None:
            return True
        if not (differing := _differ(theirs, self.ours)).any():
            return False
        kind = self.model.types.get(k)
        if kind and kind.known:
            known = {_key(value) for value in kind.known}
            if known.isdisjoint(map(_key, column.astype(object)[differing])):
                return True
        present = np.flatnonzero(column.notna())  # missing values cannot tell one type from another
        order = np.arange(len(column))
        order[present] = np.random.default_rng(0).permutation(present)
        shuffled = self.ask({k: column.iloc[order].reset_index(drop=True)})
        return shuffled is not None and column.nunique() > 1 and not _differ(shuffled, theirs).any()


def _is_same(given: pd.Series, read: pd.Series) -> bool:
    """pandas takes None for NaN."""
    return bool(given.equals(read)) and not (given.dtype == object and given.hasnans)


def _key(value: object) -> object:
    """Encoders tell None from NaN, which does not equal itself."""
    return value if value is None or not pd.isna(value) else _NAN


def _differ(first: Floats, second: Floats) -> Flags:
    """Some libraries add up in float32."""
    return np.asarray((np.abs(first - second) > 1e-4 * second.std() + 1e-5 * np.abs(second) + 1e-9).any(axis=1))
