"""Writes a loss's slopes as a short sum of products: slope(x, r) = Σ coefficient[k](x) · weight[k](r)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.arrays import Floats
from monitor.attribution.slopes import Slopes

MAX_TERMS = 32
TOLERANCE = 1e-6  # of any slope, as a share of that row's largest


@dataclass(frozen=True)
class Terms:
    """A row's slopes to a few anchors in the background give its slopes to all the rest, by interpolation.

    The first weight is constant, so the first term alone gives plain SHAP values.
    """

    anchors: Floats  # (terms, 1)
    weights: Floats  # (background, terms)

    def coefficients(self, slopes: Slopes, sums: Floats, targets: Sequence[Floats], plain: bool) -> Floats:
        """(channels, 1, terms, rows)."""
        found = slopes.between(sums, self.anchors, targets, plain)
        found[:, :, 1:] -= found[:, :, :1]
        return found


def separate(slopes: Slopes, background: Floats, low: float, high: float) -> Terms | None:
    """Terms that hold for all rows with sums from `low` to `high`; None if too many are needed."""
    if not slopes.smooth:
        return None
    first = int(np.argsort(background[:, 0])[len(background) // 2])
    inside = np.linspace(background.min(), background.max(), 64)
    reach = np.linspace(max(low, inside[0] - 50), min(high, inside[-1] + 50), 64)
    near = np.linspace(max(low, inside[0] - 8), min(high, inside[-1] + 8), 64 * bool(slopes.head))
    sums = np.concatenate([inside, reach, near])[:, None]
    # These losses are linear in the label, so two labels stand for all.
    with np.errstate(all="ignore"):
        targets = [slopes.loss.prediction(slopes.margin(sums)), np.zeros_like(sums)]
        probes = np.concatenate(slopes.between(sums, background, targets, plain=True)[:, 0], axis=1).T
    if not np.isfinite(probes).all():
        return None
    floor = 1e-6 if slopes.loss.name == "log_loss" else 1e-300
    probes /= np.maximum(np.abs(probes).max(axis=1, keepdims=True), floor)
    probes -= probes[:, [first]]
    # Gram-Schmidt with pivoting: each step takes for an anchor the column that the others explain worst.
    pivots: list[int] = []
    triangle = np.zeros((MAX_TERMS, len(background)))
    for count in range(MAX_TERMS):
        if np.abs(probes).max() <= (TOLERANCE if count > 1 else 1e-12):
            weights = np.ones((len(background), count + 1))
            weights[:, 1:] = np.linalg.solve(triangle[:count, pivots], triangle[:count]).T
            return Terms(background[[first, *pivots]], weights)
        pivots.append(int(np.einsum("pb,pb->b", probes, probes).argmax()))
        direction = probes[:, pivots[-1]] / np.linalg.norm(probes[:, pivots[-1]])
        triangle[count] = direction @ probes
        probes -= np.outer(direction, triangle[count])
    return None
