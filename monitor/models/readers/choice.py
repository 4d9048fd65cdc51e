"""Picks the reader for a fitted object. A user's subclass may predict in its own way, so it is a black box."""

from collections.abc import Callable, Sequence
from typing import Any

from monitor.errors import InputError
from monitor.models.files import reader_of
from monitor.models.model import Model
from monitor.models.readers import black_box, forests, histogram, linear, members, network, pipelines
from monitor.models.readers.wrappers import RECIPES

READERS: dict[str, Callable[[Any], Model]] = {
    "DecisionTree": forests.read_forest,
    "ExtraTree": forests.read_forest,
    "ExtraTrees": forests.read_forest,
    "RandomForest": forests.read_forest,
    "GradientBoosting": forests.read_boosting,
    "HistGradientBoosting": histogram.read,
    "MLP": network.read,
}
# Wrappers that predict with the estimator in one of their attributes.
WRAPPERS = {
    "FixedThresholdClassifier": "estimator_",
    "FrozenEstimator": "estimator",
    "GridSearchCV": "best_estimator_",
    "HalvingGridSearchCV": "best_estimator_",
    "HalvingRandomSearchCV": "best_estimator_",
    "RandomizedSearchCV": "best_estimator_",
    "TunedThresholdClassifierCV": "estimator_",
}


def read(native: Any, scores: bool = False, features: Sequence[str] | None = None) -> Model:
    """With `scores`, the structure gives a classifier's decision_function, for a wrapper that asks for it.

    `features` names the columns of a model that does not say how many it reads.
    """
    if isinstance(native, Model):
        return native
    module, name = type(native).__module__, type(native).__name__
    library, kind = module.partition(".")[0], name.removesuffix("Regressor").removesuffix("Classifier")
    if library in ("sklearn", "imblearn") and name == "Pipeline":
        return pipelines.read(native, read, scores, features)
    if library in ("sklearn", "xgboost", "lightgbm") and not _is_fitted(native):
        raise InputError(f"This {name} is not fitted; fit it first.")
    if library in ("xgboost", "lightgbm", "catboost"):
        model: Model = reader_of(library).read(native)
        return model
    if library == "onnxruntime":
        return reader_of("onnx").read(native)  # type: ignore[no-any-return]
    if library == "sklearn":
        if hasattr(native, WRAPPERS.get(name, "")):
            return read(getattr(native, WRAPPERS[name]), scores, features)
        if kind in RECIPES:
            return members.read(native, kind, read, scores, features)
        if kind in READERS:
            return READERS[kind](native)
        if linear.is_linear(native, scores):
            return linear.read(native)
    return black_box.read(native, read, features)


def _is_fitted(native: Any) -> bool:
    # Asked directly, since scikit-learn 1.6's own check fails on the tags of XGBoost before 2.1.4.
    if hasattr(native, "__sklearn_is_fitted__"):
        return bool(native.__sklearn_is_fitted__())
    return not hasattr(native, "get_params") or any(name.endswith("_") for name in vars(native))
