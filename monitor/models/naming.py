"""Tells a model what it does not know of its own inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from monitor.config.settings import suggestion
from monitor.errors import InputError
from monitor.models.cells import Cells, positions_of, read_cells
from monitor.models.inputs import Input
from monitor.models.model import Model, texts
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
        return model  # its own order holds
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
        inputs[column] = Input(name, "category", texts(values))
        known[column] = {text: code for code, text in enumerate(inputs[column].categories)}
        if len(known[column]) < len(values):
            raise InputError(
                f"`categories` lists a value of {name!r} twice; list each once, in the order of the codes."
            )

    def coded(cells: Cells) -> Cells:
        values = cells.values.copy()
        for column, codes in known.items():
            values[column] = cells.codes(column, codes)
        levels = {column: levels for column, levels in cells.levels.items() if column not in known}
        dtypes = [np.dtype(int) if column in known else dtype for column, dtype in enumerate(cells.dtypes)]
        return replace(cells, values=values, levels=levels, dtypes=dtypes)

    return model.behind(coded, tuple(inputs))


def fitted_to(model: Model, rows: pd.DataFrame, from_log: bool = False) -> Model:
    """The model, with all that it does not say learned from some rows.

    `from_log` says that the rows' types are those of checked traffic, and need not be those of training.
    """
    if not model.named and (not model.inputs or None in positions_of(rows.columns, model.inputs)):
        model = with_names(model, [str(name) for name in rows.columns])
    if model.learn:
        model = model.learned(read_cells(rows, model.inputs, model.coded), from_log)
    inputs, dtypes = list(model.inputs), list(rows.dtypes)
    for k, place in enumerate(positions_of(rows.columns, inputs)):
        if inputs[k].kind == "unknown" and place is not None:
            inputs[k] = replace(inputs[k], kind="number" if is_numeric_dtype(dtypes[place]) else "category")
    return replace(model, inputs=tuple(inputs))
