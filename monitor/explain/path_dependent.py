"""Path-dependent Tree SHAP (Lundberg et al. 2019): an absent feature takes both branches, as training rows did."""

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.attribution.trees.paths import paths_of
from monitor.errors import InputError
from monitor.explain.case import Case
from monitor.explain.credit import Credit
from monitor.explain.trees import trees_of
from monitor.models.compiled import compiled
from monitor.models.descent import decide
from monitor.models.trees import Trees


def path_shap(case: Case) -> Credit:
    """The values that XGBoost and LightGBM give as contributions. They need no background, and explain no loss."""
    if case.labels is not None:
        raise InputError("Path-dependent SHAP explains only the prediction; use SHAP loss values for the loss.")
    ensemble, feature_of = trees_of(case.explainer, "path-dependent SHAP values")
    trees = ensemble.outputs[case.output_index]
    if np.isnan(trees.cover).any():
        raise InputError("This model does not say how its training rows were split; use plain SHAP values instead.")
    paths = paths_of(trees, feature_of)
    points, weights = np.polynomial.legendre.leggauss(int(paths.width.max()) // 2 + 1)
    encoded = case.explainer.encode(case.explainer.cells(case.rows))[0]
    values = np.zeros(len(case.columns))
    for row in encoded.T:
        column = np.ascontiguousarray(row[:, None])
        _add_values(trees, paths.parent, feature_of[trees.column], column, (points + 1) / 2, weights / 2, values)
    values /= len(case.rows)
    return Credit(**case.credit_fields("Path-dependent SHAP", case.output - values.sum(), values))


@compiled
def _add_values(
    trees: Trees, parent: Ints, feature: Ints, row: Floats, points: Floats, weights: Floats, values: Floats
) -> None:
    """A leaf's game is a product over features, so its Shapley values are integrals of a polynomial over [0, 1]."""
    present, absent = np.ones(len(values)), np.full(len(values), -1.0)  # the chance to pass the feature's splits
    on_path, goes_left = np.empty(len(values), np.int64), np.empty(1, np.uint8)
    for leaf in range(len(parent)):
        if trees.right[leaf] >= 0:
            continue
        count, node = 0, leaf
        while parent[node] >= 0:
            above = parent[node]
            own = feature[above]
            if absent[own] < 0:
                on_path[count], present[own], absent[own] = own, 1.0, 1.0
                count += 1
            decide(trees, above, row, goes_left)
            present[own] *= (goes_left[0] == 1) == (node == above + 1)
            both = trees.cover[above + 1] + trees.cover[trees.right[above]]
            absent[own] *= trees.cover[node] / both if both > 0 else 0.5
            node = above
        for k in range(len(points)):
            product = trees.value[leaf] * weights[k]
            for own in on_path[:count]:
                product *= absent[own] + points[k] * (present[own] - absent[own])
            if product != 0:
                for own in on_path[:count]:
                    gain = present[own] - absent[own]
                    values[own] += product * gain / (absent[own] + points[k] * gain)
        for own in on_path[:count]:
            absent[own] = -1.0
