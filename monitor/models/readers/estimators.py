"""What all estimators in scikit-learn's style share."""

from typing import Any

import numpy as np

from monitor.errors import InputError
from monitor.models.cells import Cells
from monitor.models.column_types import Types, typed_frame
from monitor.models.inputs import Input
from monitor.models.model import Link, Objective, texts


def input_names(native: Any) -> tuple[list[str], bool]:
    """The names of the columns, and whether they are the model's own."""
    if hasattr(native, "feature_names_in_"):
        names = [str(name) for name in native.feature_names_in_]
        return names, names != [f"Column_{k}" for k in range(len(names))]  # LightGBM makes these up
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


def native_frame(native: Any, cells: Cells, types: Types | None = None) -> Any:
    """The rows as the estimator got them in training."""
    return typed_frame(cells, types or {}, getattr(native, "feature_names_in_", None))
