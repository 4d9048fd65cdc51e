"""Boosted trees by scikit-learn, kept as one plain array so that scoring and storing need no library."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.models.ensemble import Ensemble, Tree

_FIELDS = ("left", "right", "feature_idx", "num_threshold", "missing_go_to_left", "value", "count", "gain")
_LEFT, _RIGHT, _VALUE, _IS_ROOT = 0, 1, _FIELDS.index("value"), len(_FIELDS)


@dataclass(frozen=True)
class Size:
    """How much is fitted. Shallow trees keep the SHAP kernel's tables small."""

    trees: int
    leaves: int
    depth: int
    rate: float


BASE, CORRECTION, PROBE = Size(160, 24, 6, 0.18), Size(40, 12, 5, 0.3), Size(10, 12, 5, 0.5)


def boost(encoded: Floats, target: Floats, size: Size, own: Flags | None = None) -> Floats:
    """The nodes of trees that fit `target`, a line each. `encoded` is (columns, rows).

    With `own`, the trees may tell those rows from the others, and are then cut down to what they say of those. So a
    version with few rows borrows from earlier ones wherever it agrees with them.
    """
    from sklearn.ensemble import HistGradientBoostingRegressor

    columns = np.where(np.isnan(encoded).all(axis=1, keepdims=True), 0, encoded)
    centre, scale = float(target.mean()), float(target.std()) or 1.0  # the library adds up in float32
    fitted = HistGradientBoostingRegressor(
        learning_rate=size.rate,
        max_iter=size.trees,
        max_leaf_nodes=size.leaves,
        max_depth=size.depth,
        min_samples_leaf=5,
        early_stopping=False,
        random_state=0,
    ).fit((columns if own is None else np.vstack([columns, own])).T, (target - centre) / scale)
    trees = [_nodes(predictor.nodes, len(encoded)) for [predictor] in fitted._predictors]
    trees[0][:, _VALUE] += centre / scale
    nodes: Floats = np.concatenate(trees)
    nodes[:, _VALUE] *= scale
    return nodes


def explained_share(encoded: Floats, target: Floats, size: Size) -> float:
    """Of the target's mean square on a third of the rows, what trees explain that are fitted to the others."""
    held = np.arange(len(target)) % 3 == 0
    trees = ensemble_of([boost(encoded[:, ~held], target[~held], size)], len(encoded))
    left = target[held] - trees.margin(encoded[:, held])[:, 0]
    return 1 - float(np.mean(left**2) / max(np.mean(target[held] ** 2), 1e-300))


def _nodes(found: np.ndarray, flag: int) -> Floats:
    """A split on the column `flag` gives way to its right child. Children come after their parents."""
    nodes = np.column_stack([*(found[name].astype(float) for name in _FIELDS), np.zeros(len(found))])
    nodes[found["is_leaf"] != 0, _LEFT] = -1
    for node in np.flatnonzero((found["is_leaf"] == 0) & (found["feature_idx"] == flag))[::-1]:
        nodes[node] = nodes[int(nodes[node, _RIGHT])]
    nodes[0, _IS_ROOT] = 1
    return nodes


def ensemble_of(parts: Sequence[Floats], columns: int) -> Ensemble:
    """The sum of what `boost` gave."""
    nodes = np.concatenate(parts)
    trees = []
    for own in np.split(nodes, np.flatnonzero(nodes[:, _IS_ROOT])[1:]):
        left, right, column, threshold, missing_left, value, cover, gain, _ = own.T
        trees.append(
            Tree(
                left.astype(int),
                right.astype(int),
                column.astype(int),
                threshold,
                missing_left != 0,
                value,
                cover,
                gain,
            )
        )
    return Ensemble.of([trees], [0.0], columns)
