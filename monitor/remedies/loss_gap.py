"""Splits the difference between two models' losses on a row among its features.

These are SHAP loss values with the served prediction as the reference: the difference in each feature's SHAP value,
times the slope of the loss between the two predictions. To subtract two models' own SHAP loss values would mislead,
since a model that overrates a feature also has a higher base value, and so seems to gain from that feature.
"""

import numpy as np
import pandas as pd

from monitor.arrays import Floats
from monitor.attribution.explainer import LossExplainer
from monitor.attribution.losses.base import Loss
from monitor.traffic.rows import Rows

_NODES = (np.arange(12) + 0.5) / 12  # along a straight path
_STEP = 1e-5


def by_feature(candidate: LossExplainer, served: LossExplainer, rows: Rows) -> pd.Series:
    """Each feature's weighted sum over labelled rows. Both models must have one background."""
    new, old = (each.attribute(rows.features) for each in (candidate, served))
    loss, shap, margin = served.loss, new.shap, new.scores.margin
    if (type(candidate.loss), candidate.objective.link) != (type(loss), served.objective.link):
        shap, margin = _on_other_scale(shap, margin, candidate.loss, loss), loss.margin(new.scores.prediction)
    target, start = served.targets(rows.log["label"], len(rows)), old.scores.margin
    slope = -np.mean([loss.residual(start + node * (margin - start), target) for node in _NODES], axis=0)
    slope *= rows.log["weight"].to_numpy()[:, None]
    ours, theirs = (
        pd.Series(np.einsum("rfo,ro->f", values, slope), list(each.features))
        for each, values in ((candidate, shap), (served, old.shap))
    )
    return ours.sub(theirs, fill_value=0)


def _on_other_scale(shap: Floats, margin: Floats, own: Loss, other: Loss) -> Floats:
    """SHAP values of one link's margin as those of another's, by the mean slopes from the base to each row."""
    moved, found = shap.sum(axis=1), np.zeros_like(shap)
    for output, unit in enumerate(np.eye(margin.shape[1])):
        slopes = np.zeros_like(margin)
        for at in (margin - node * moved for node in _NODES):
            step = _STEP * np.maximum(np.abs(at[:, [output]]), 1e-3)
            high, low = (other.margin(own.prediction(at + sign * step * unit)) for sign in (1, -1))
            slopes += (high - low) / (2 * step * len(_NODES))
        found += shap[:, :, [output]] * slopes[:, None]
    return found
