"""Anything with predict_proba or predict, and plain functions of a DataFrame."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from monitor.errors import InputError
from monitor.models.cells import Cells
from monitor.models.column_types import Types, as_trained, typed_frame
from monitor.models.inputs import Input
from monitor.models.model import REVISED, Model, Objective
from monitor.models.readers.estimators import classifier_objective, input_names
from monitor.models.readers.recorded import original_names, recorded_types, with_digit_codes
from monitor.models.type_probing import learn_types


def objective_of(native: Any) -> Objective:
    name = getattr(native, "__name__", type(native).__name__)
    if hasattr(native, "classes_"):
        if not hasattr(native, "predict_proba"):
            remedy = (
                "wrap it in CalibratedClassifierCV" if hasattr(native, "decision_function") else "use one that does"
            )
            remedy = "train it with voting='soft'" if name == "VotingClassifier" else remedy
            raise InputError(f"This {name} gives no probabilities, so it has no log loss; {remedy}.")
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


def read(native: Any, read_part: Callable[[Any], Model], features: Sequence[str] | None = None) -> Model:
    """`features` is for a model that does not say how many columns it reads."""
    names, named = input_names(native) if features is None else (list(features), True)
    names = original_names(native, names) if features is None else names
    recorded = recorded_types(native, names, read_part)
    return with_inputs(native, with_digit_codes([Input(name, "unknown") for name in names], recorded), named, recorded)


def with_inputs(native: Any, inputs: tuple[Input, ...], named: bool, recorded: Types) -> Model:
    """A black box that learns from some rows in which types it wants all inputs but its numbers."""
    predict = predictor_of(native)
    names = [one.name for one in inputs] if named else None

    def output(cells: Cells, types: Types) -> Any:
        return predict(typed_frame(cells, types, names))

    def learn(rows: Cells, from_log: bool) -> Model:
        columns = [k for k, one in enumerate(inputs) if one.kind != "number"]
        learned = learn_types(output, rows, columns, recorded, from_log)
        typed = replace(model, native_output=lambda cells: output(cells, learned.types), types=learned.types)
        return replace(typed, reading=REVISED) if learned.mended else typed

    model = Model(native, inputs, objective_of(native), lambda cells: output(cells, {}), None, named)
    model = replace(model, frame_output=lambda frame: predict(as_trained(frame, names)))
    return replace(model, learn=learn) if any(one.kind != "number" for one in inputs) else model
