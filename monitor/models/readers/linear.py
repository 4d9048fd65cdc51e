"""scikit-learn's linear and generalised linear models."""

from typing import Any

import numpy as np

from monitor.models.cells import Cells
from monitor.models.forms import Linear
from monitor.models.model import Model, Objective, Structure, without_gaps
from monitor.models.readers.estimators import classifier_objective, native_frame, numeric_inputs, refuse_targets
from monitor.models.stages import EXP, EXPIT, LOG_SOFTMAX, forward

POWERS: dict[float, Any] = {0: "squared_error", 1: "poisson", 2: "gamma"}


def is_linear(native: Any, scores: bool) -> bool:
    """Whether its output is a linear sum through a known link. A classifier's scores always are."""
    name, module = type(native).__name__, type(native).__module__
    known = module.startswith("sklearn.linear_model.") or name in (
        "LinearSVC",
        "LinearSVR",
        "LinearDiscriminantAnalysis",
    )
    return known and hasattr(native, "coef_") and (scores or not hasattr(native, "classes_") or _is_logistic(native))


def read(native: Any) -> Model:
    (inputs, named), linear = numeric_inputs(native), _form(native)
    if hasattr(native, "classes_"):
        objective = classifier_objective(native, "logit")
    else:
        refuse_targets(native, linear.width)
        objective = _regression_objective(native)

    def native_output(cells: Cells) -> Any:
        without_gaps(cells.values, inputs)
        margin = getattr(native, "decision_function", None) or getattr(native, "_linear_predictor", native.predict)
        return margin(native_frame(native, cells))

    structure = Structure(linear, lambda cells: without_gaps(cells.values, inputs), np.arange(len(inputs)))
    return Model(native, inputs, objective, native_output, structure, named)


def _form(native: Any) -> Linear:
    weights = np.atleast_2d(native.coef_.toarray() if hasattr(native.coef_, "toarray") else native.coef_).astype(float)
    return Linear(weights, np.broadcast_to(np.ravel(native.intercept_), len(weights)).astype(float))


def _is_logistic(native: Any) -> bool:
    """Some classifiers make their probabilities in another way, such as one class against the rest."""
    if not hasattr(native, "predict_proba"):
        return False
    linear = _form(native)
    wanted = np.linspace(-1, 1, 2 * len(linear.bias)).reshape(2, -1) * 0.7 + 0.2
    probes = np.linalg.lstsq(linear.weights, (wanted - linear.bias).T, rcond=1e-6)[0]
    margin, given = linear.margin(probes), native.predict_proba(native_frame(native, Cells(probes, {})))
    if margin.shape[1] == 1:
        return bool(np.allclose(given[:, 1:], EXPIT.forward(margin), atol=1e-4))
    return bool(np.allclose(given, forward((LOG_SOFTMAX, EXP), margin.T).T, atol=1e-4))


def _regression_objective(native: Any) -> Objective:
    name = type(native).__name__
    if name == "QuantileRegressor":
        return Objective(name, "regression", "identity", "quantile", native.quantile)
    power = {"PoissonRegressor": 1, "GammaRegressor": 2}.get(name, getattr(native, "power", 0))
    link = getattr(native, "link", "auto")
    is_log = power > 0 if link == "auto" else link == "log"
    loss = POWERS.get(power, "tweedie" if power > 1 else None)
    return Objective(name, "regression", "log" if is_log else "identity", loss, power if loss == "tweedie" else None)
