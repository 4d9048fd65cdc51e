"""scikit-learn's decision trees, random forests, extra trees and gradient boosting."""

from dataclasses import replace
from typing import Any

import numpy as np

from monitor.arrays import Floats
from monitor.models.cells import Cells
from monitor.models.ensemble import Ensemble, Tree
from monitor.models.model import Model, Objective, Structure, rounded, without_gaps
from monitor.models.readers.estimators import classifier_objective, native_frame, numeric_inputs, refuse_targets

LOSSES: dict[str, Any] = {
    "squared_error": "squared_error",
    "friedman_mse": "squared_error",
    "absolute_error": "absolute_error",
    "poisson": "poisson",
    "quantile": "quantile",
}


def read_forest(native: Any) -> Model:
    """A forest, or one tree. A classifier's trees add up to its probabilities."""
    refuse_targets(native, native.n_outputs_)
    trees = [estimator.tree_ for estimator in getattr(native, "estimators_", [native])]
    values = [tree.value[:, 0] for tree in trees]
    if hasattr(native, "classes_"):
        objective = classifier_objective(native, "identity")
        shown = slice(1, 2) if objective.task == "binary" else slice(None)
        values = [(value / np.maximum(value.sum(axis=1, keepdims=True), 1e-300))[:, shown] for value in values]
    else:
        objective = Objective(native.criterion, "regression", "identity", LOSSES.get(native.criterion))
    inputs, named = numeric_inputs(native)

    def native_output(cells: Cells) -> Any:
        frame = _finite_frame(native, cells)
        return native.predict_proba(frame)[:, shown] if hasattr(native, "classes_") else native.predict(frame)

    outputs = [
        [_tree(tree, value[:, output] / len(trees)) for tree, value in zip(trees, values, strict=True)]
        for output in range(values[0].shape[1])
    ]
    ensemble = Ensemble.of(outputs, np.zeros(len(outputs)), len(inputs))
    structure = Structure(ensemble, lambda cells: rounded(cells.values), np.arange(len(inputs)))
    return Model(native, inputs, objective, native_output, structure, named)


def read_boosting(native: Any) -> Model:
    inputs, named = numeric_inputs(native)
    scale = 2 if native.loss == "exponential" else 1  # AdaBoost's margin is half the logit
    if hasattr(native, "classes_"):
        objective = classifier_objective(native, "logit")
    else:
        quantile = native.alpha if native.loss == "quantile" else None
        objective = Objective(native.loss, "regression", "identity", LOSSES.get(native.loss), quantile)

    def native_output(cells: Cells) -> Any:
        return scale * getattr(native, "decision_function", native.predict)(_finite_frame(native, cells))

    def encode(cells: Cells) -> Floats:
        return rounded(without_gaps(cells.values, inputs, allow_infinite=True))

    structure = None
    if type(native.init_).__module__ in ("builtins", "sklearn.dummy"):  # any other start is a model of its own
        step = scale * native.learning_rate
        outputs = [[_tree(one.tree_, step * one.tree_.value[:, 0, 0]) for one in row] for row in native.estimators_.T]
        bias = scale * native._raw_predict_init(np.zeros((1, len(inputs)), np.float32))[0]
        structure = Structure(Ensemble.of(outputs, bias, len(inputs)), encode, np.arange(len(inputs)))
    return Model(native, inputs, objective, native_output, structure, named)


def _finite_frame(native: Any, cells: Cells) -> Any:
    """The library refuses infinities, and sums the cells in float32 to find them."""
    return native_frame(native, replace(cells, values=cells.values.clip(-1e30, 1e30)))


def _tree(tree: Any, value: Floats) -> Tree:
    left, right, cover = tree.children_left, tree.children_right, tree.weighted_n_node_samples
    impurity = cover * tree.impurity
    gain = impurity - impurity[left] - impurity[right]
    return Tree(left, right, tree.feature, tree.threshold, tree.missing_go_to_left != 0, value, cover, gain)
