"""scikit-learn's multi-layer perceptrons."""

from dataclasses import replace
from typing import Any

import numpy as np

from monitor.models.cells import Cells
from monitor.models.forms import Composition, Linear
from monitor.models.model import REVISED, Model, Structure, without_gaps
from monitor.models.readers.black_box import objective_of, predictor_of
from monitor.models.readers.estimators import native_frame, numeric_inputs, refuse_targets
from monitor.models.stages import EXP, EXPIT, LOG_SOFTMAX, Affine, Curve, Stage

ACTIVATIONS: dict[str, tuple[Stage, ...]] = {
    "identity": (),
    "relu": (Curve(lambda values: np.maximum(values, 0), lambda values: (values > 0) * 1.0, smooth=False),),
    "tanh": (Curve(np.tanh, lambda values: 1 - np.tanh(values) ** 2),),
    "logistic": (EXPIT,),
    "exp": (EXP,),
    "softmax": (LOG_SOFTMAX, EXP),
}


def read(native: Any) -> Model:
    refuse_targets(native, 1 if native.out_activation_ == "softmax" else native.n_outputs_)
    inputs, named = numeric_inputs(native)
    first, *layers = (Affine.of(w.T, b) for w, b in zip(native.coefs_, native.intercepts_, strict=True))
    form = Composition.of(Linear(first.weights, first.bias), len(inputs))
    for layer in layers:
        form = form.then(*ACTIVATIONS[native.activation], layer)
    form = replace(form.then(*ACTIVATIONS[native.out_activation_]), has_network=bool(form.head))

    def native_output(cells: Cells) -> Any:
        without_gaps(cells.values, inputs)
        return predictor_of(native)(native_frame(native, cells))

    structure = Structure(form, lambda cells: without_gaps(cells.values, inputs), np.arange(len(inputs)))
    return Model(native, inputs, objective_of(native), native_output, structure, named, reading=REVISED)
