"""Writes a loss's slopes as a short sum of products: slope(x, r) = Σ coefficient[k](x) · weight[k](r)."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr, solve_triangular

from monitor.arrays import Floats
from monitor.attribution.losses.base import Loss

MAX_TERMS = 32
TOLERANCE = 1e-6  # of any slope, as a share of that row's largest


@dataclass(frozen=True)
class Terms:
    """A row's slopes to a few anchors in the background give its slopes to all the rest, by interpolation.

    The first weight is constant, so the first term alone gives plain SHAP values.
    """

    anchors: Floats  # (terms, 1)
    weights: Floats  # (background, terms)

    def coefficients(self, loss: Loss, margin: Floats, target: Floats) -> Floats:
        """(1, terms, rows)."""
        slopes = loss.slopes(margin, self.anchors, target)
        slopes[:, 1:] -= slopes[:, :1]
        return slopes


def separate(loss: Loss, background: Floats, low: float, high: float) -> Terms | None:
    """Terms that hold for all rows with margins from `low` to `high`; None if too many are needed."""
    if not loss.smooth:
        return None
    first = int(np.argsort(background[:, 0])[len(background) // 2])
    inside = np.linspace(background.min(), background.max(), 64)
    reach = np.linspace(max(low, inside[0] - 50), min(high, inside[-1] + 50), 64)
    margin = np.concatenate([inside, reach])[:, None]
    # These losses are linear in the label, so two labels stand for all.
    targets = [loss.prediction(margin), np.zeros_like(margin)]
    probes = np.concatenate([loss.slopes(margin, background, target)[0].T for target in targets])
    probes /= np.maximum(np.abs(probes).max(axis=1, keepdims=True), 1e-6 if loss.name == "log_loss" else 1e-300)
    probes -= probes[:, [first]]
    basis, triangle, pivots = qr(probes, mode="economic", pivoting=True)
    rest = probes[:, pivots]
    for count in range(min(MAX_TERMS, len(triangle) + 1)):
        if np.abs(rest).max() <= (TOLERANCE if count > 1 else 1e-12):
            weights = np.ones((len(background), count + 1))
            if count:
                weights[pivots, 1:] = solve_triangular(triangle[:count, :count], triangle[:count]).T
            return Terms(background[[first, *pivots[:count]]], weights)
        rest -= np.outer(basis[:, count], triangle[count])
    return None
