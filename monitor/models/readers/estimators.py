"""What all estimators in scikit-learn's style share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from monitor.errors import InputError
from monitor.models.cells import Cells
from monitor.models.inputs import Input, category_text
from monitor.models.model import Link, Objective, texts


def input_names(native: Any) -> tuple[list[str], bool]:
    """The names of the columns, and whether they are the model's own."""
    if hasattr(native, "feature_names_in_"):
        return [str(name) for name in native.feature_names_in_], True
    return [f"x{k}" for k in range(getattr(native, "n_features_in_", 0))], False


def numeric_inputs(native: Any) -> tuple[tuple[Input, ...], bool]:
    names, named = input_names(native)
    return tuple(Input(name, "number") for name in names), named


def refuse_targets(native: Any, count: int) -> None:
    if count > 1:
        name = type(native).__name__
        raise InputError(f"This {name} has several targets, which is not supported; train one model for each.")


def classifier_objective(native: Any, link: Link | None) -> Objective:
    name, classes = type(native).__name__, native.classes_
    refuse_targets(native, len(classes) if np.ndim(classes[0]) else 1)
    if len(classes) < 2:
        raise InputError(f"This {name} knows only one class; train it on rows of every class.")
    return Objective(name, "binary" if len(classes) == 2 else "multiclass", link, "log_loss", classes=texts(classes))


def native_frame(native: Any, cells: Cells, known: Mapping[int, Sequence[Any]]) -> Any:
    """The rows as the estimator got them in training, where `known` has the categories that it saw in their own types.

    An unseen category stays text among text. Among numbers it becomes a number, or else one that none of them is.
    """
    columns: dict[int, Any] = dict(enumerate(cells.values)) if cells.levels else {}
    for k, levels in cells.levels.items():
        if k not in known:
            columns[k] = cells.column(k)
            continue
        own = {category_text(value): value for value in known[k] if not pd.isna(value)}
        missing = next((value for value in known[k] if pd.isna(value)), np.nan)
        if own and not any(isinstance(value, str) for value in own.values()):
            numbers = pd.to_numeric(pd.Series([own.get(level, level) for level in levels], dtype=object), "coerce")
            columns[k] = cells.looked_up(k, numbers.astype(float).fillna(np.finfo(np.float32).min).to_numpy(), np.nan)
        else:
            values = np.array([own.get(level, level) for level in levels], dtype=object)
            columns[k] = pd.Series(cells.looked_up(k, values, missing), dtype=object)
    frame = pd.DataFrame(columns) if cells.levels else pd.DataFrame(cells.values.T)
    if not hasattr(native, "feature_names_in_"):
        return frame.to_numpy()
    return frame.set_axis(native.feature_names_in_, axis=1)
