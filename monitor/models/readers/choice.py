"""Picks the reader for a fitted object. A user's subclass may predict in its own way, so it is a black box."""

from collections.abc import Callable
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from monitor.errors import InputError
from monitor.models.files import reader_of
from monitor.models.model import Model
from monitor.models.readers import black_box, forests, histogram, linear, pipelines

READERS: dict[str, Callable[[Any], Model]] = {
    "DecisionTree": forests.read_forest,
    "ExtraTree": forests.read_forest,
    "ExtraTrees": forests.read_forest,
    "RandomForest": forests.read_forest,
    "GradientBoosting": forests.read_boosting,
    "HistGradientBoosting": histogram.read,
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


def read(native: Any) -> Model:
    if isinstance(native, Model):
        return native
    module, name = type(native).__module__, type(native).__name__
    library = module.partition(".")[0]
    if library in ("sklearn", "imblearn") and name == "Pipeline":
        return pipelines.read(native, read)
    if library in ("sklearn", "xgboost", "lightgbm") and isinstance(native, BaseEstimator):
        try:
            check_is_fitted(native)
        except NotFittedError:
            raise InputError(f"This {name} is not fitted; fit it first.") from None
    if library in ("xgboost", "lightgbm", "catboost"):
        model: Model = reader_of(library).read(native)
        return model
    if library != "sklearn":
        return black_box.read(native)
    if hasattr(native, WRAPPERS.get(name, "")):
        return read(getattr(native, WRAPPERS[name]))
    is_linear = module.startswith("sklearn.linear_model.") or name in ("LinearSVR", "LinearDiscriminantAnalysis")
    if is_linear and hasattr(native, "coef_"):
        return linear.read(native)
    return READERS.get(name.removesuffix("Regressor").removesuffix("Classifier"), black_box.read)(native)
