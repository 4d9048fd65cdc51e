"""Anything with predict_proba or predict, and plain functions of a DataFrame."""

from collections.abc import Sequence
from typing import Any

from monitor.errors import InputError
from monitor.models.cells import Cells
from monitor.models.inputs import Input
from monitor.models.model import Model, Objective
from monitor.models.readers.estimators import classifier_objective, input_names


def objective_of(native: Any) -> Objective:
    name = getattr(native, "__name__", type(native).__name__)
    if hasattr(native, "classes_"):
        if not hasattr(native, "predict_proba"):
            raise InputError(
                f"This {name} gives no probabilities, so it has no log loss; wrap it in CalibratedClassifierCV."
            )
        return classifier_objective(native, None)
    if hasattr(native, "predict_proba"):
        return Objective(name, None, None, "log_loss")
    return Objective(name, "regression" if hasattr(native, "n_features_in_") else None, None, None)


def predictor_of(native: Any) -> Any:
    predict = getattr(native, "predict_proba", None) or getattr(native, "predict", native)
    if not callable(predict) or isinstance(native, type):
        name = getattr(native, "__name__", type(native).__name__)
        raise InputError(
            f"A {name} is not a fitted model; give an object with predict or predict_proba, or a function."
        )
    return predict


def read(native: Any, features: Sequence[str] | None = None) -> Model:
    predict = predictor_of(native)
    names, named = input_names(native) if features is None else (list(features), True)
    takes_array = bool(names) and not named

    def native_output(cells: Cells) -> Any:
        frame = cells.frame(names)
        return predict(frame.to_numpy() if takes_array else frame)

    return Model(
        native, tuple(Input(name, "unknown") for name in names), objective_of(native), native_output, None, named
    )
