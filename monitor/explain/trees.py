"""What the methods that read a model's trees share."""

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.attribution.explainer import LossExplainer
from monitor.errors import InputError
from monitor.models.ensemble import Ensemble


def has_trees(explainer: LossExplainer) -> bool:
    return explainer.model.structure is not None and isinstance(explainer.model.structure.form, Ensemble)


def trees_of(explainer: LossExplainer, purpose: str) -> tuple[Ensemble, Ints]:
    """The model's trees, and the feature behind each column that they read."""
    structure = explainer.model.structure
    if structure is None or not isinstance(structure.form, Ensemble):
        raise InputError(f"This model has no trees that can be read, so it has no {purpose}; use SHAP values instead.")
    feature_of = {column: place for place, columns in enumerate(explainer.columns.values()) for column in columns}
    return structure.form, np.array([feature_of[one.name] for one in explainer.model.inputs])[structure.sources]


def split_gains(explainer: LossExplainer) -> Floats:
    """By feature, how much its splits lowered the loss in training."""
    ensemble, feature_of = trees_of(explainer, "split gains")
    gains = np.zeros(len(explainer.features))
    for trees in ensemble.outputs:
        np.add.at(gains, feature_of[trees.column], trees.gain)
    if np.isnan(gains).any():
        raise InputError("This model's library keeps no split gains; count SHAP values instead.")
    return np.maximum(gains, 0)
