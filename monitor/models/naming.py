"""Tells a model what it does not know of its own inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from monitor.config.section import suggestion
from monitor.errors import InputError
from monitor.models.cells import Cells, holds_amounts, positions_of, read_cells
from monitor.models.column_types import ColumnType, typed_frame
from monitor.models.inputs import Input
from monitor.models.model import Model
from monitor.models.readers.choice import read


def with_names(model: Model, names: Sequence[str]) -> Model:
    """The model with these names for its inputs, in its own order."""
    if len(set(names)) < len(names):
        raise InputError("The features name a column twice; list each once.")
    if not model.inputs:
        return read(model.native, features=names)
    if len(names) != len(model.inputs):
        raise InputError(f"The model reads {len(model.inputs)} columns, but {len(names)} are named; list just those.")
    if model.named and set(names) == {one.name for one in model.inputs}:
        return model  # it reads columns by name, in its own order
    inputs = tuple(replace(one, name=name) for one, name in zip(model.inputs, names, strict=True))
    return model.changed(lambda each: replace(each, inputs=inputs, named=True))


def with_categories(model: Model, categories: Mapping[str, Sequence[object]]) -> Model:
    """The model, taking categories in columns where it was trained on their codes."""
    inputs, names = list(model.inputs), [one.name for one in model.inputs]
    known = {}
    for name, values in categories.items():
        if name not in names:
            raise InputError(f"`categories` has {name!r}, which the model does not read; {suggestion(name, names)}")
        column = names.index(name)
        if inputs[column].kind == "category":
            raise InputError(f"The model knows the categories of {name!r}; remove it from `categories`.")
        inputs[column] = Input.of_categories(name, values)
        known[column] = ColumnType.of(inputs[column].categories)
        if len(known[column].texts) < len(values):
            raise InputError(
                f"`categories` lists a value of {name!r} twice; list each once, in the order of the codes."
            )

    def coded(cells: Cells) -> Cells:
        values = cells.values.copy()
        for column, kind in known.items():
            values[column] = kind.codes(cells, column)
        levels = {column: levels for column, levels in cells.levels.items() if column not in known}
        dtypes = [np.dtype(int) if column in known else dtype for column, dtype in enumerate(cells.dtypes)]
        return replace(cells, values=values, levels=levels, dtypes=dtypes)

    # The library has no say on names that it never saw.
    return model.behind(coded, tuple(inputs)).changed(lambda each: replace(each, frame_output=None))


def fitted_to(model: Model, rows: pd.DataFrame, logged_types: Mapping[str, ColumnType] | None = None) -> Model:
    """The model, with all that it does not say learned from some rows.

    With `logged_types` the rows are checked traffic, and those are the types that its columns had in the log, if any.
    """
    if not model.named and (not model.inputs or None in positions_of(rows.columns, model.inputs)):
        model = with_names(model, [str(name) for name in rows.columns])
    if model.learn:
        given, untyped = rows, False
        if logged_types is not None:
            typed = in_logged_types(rows, logged_types)
            given = pd.concat([typed, rows.drop(columns=typed.columns)], axis=1)
            untyped = any(one.name not in typed for one in model.inputs)
        model = model.learned(read_cells(given, model.inputs, model.coded), untyped)
    inputs = list(model.inputs)
    for k, place in enumerate(positions_of(rows.columns, inputs)):
        if inputs[k].kind == "unknown" and place is not None:
            inputs[k] = replace(inputs[k], kind="number" if holds_amounts(rows.iloc[:, place]) else "category")
    return replace(model, inputs=tuple(inputs))


def in_logged_types(rows: pd.DataFrame, types: Mapping[str, ColumnType]) -> pd.DataFrame:
    """Those columns of checked traffic whose types are known, as they were logged."""
    kinds = {name: types[name] for name in rows.columns if name in types and _can_restore(types[name], rows[name])}
    if not kinds:
        return rows[[]]
    cells = read_cells(rows[list(kinds)], [Input(name, "unknown") for name in kinds])
    frame: pd.DataFrame = typed_frame(cells, dict(enumerate(kinds.values())), list(kinds))
    return frame.set_axis(rows.index)


def _can_restore(kind: ColumnType, column: pd.Series) -> bool:
    if not is_numeric_dtype(column):
        return True
    # Beside gaps, whole numbers may have reached the model as floats or not.
    has_gaps = kind.values == "int" and isinstance(kind.dtype, np.dtype) and column.hasnans
    return kind.values in ("float", "int", "bool") and not has_gaps
