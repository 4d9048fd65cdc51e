"""Small models, and Shapley values by their definition."""

from functools import cache
from itertools import combinations, product
from math import factorial

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor

from monitor import LossExplainer


def messy_rows(size, seed=0):
    """Numbers with gaps, a flag and a category with gaps, and a label in which they interact."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "size": rng.normal(size=size),
            "age": rng.integers(18, 90, size).astype(float),
            "flag": rng.integers(2, size=size),
            "kind": pd.Categorical(rng.choice(["a", "b", "c", None], size, p=[0.4, 0.3, 0.2, 0.1])),
            "noise": rng.normal(size=size),
        }
    )
    labels = 2 * rows["size"] + 3 * rows["flag"] * (rows["kind"] == "b") + rows["age"] / 30 + rng.normal(0, 0.3, size)
    rows.loc[rng.random(size) < 0.1, "age"] = np.nan
    return rows, labels.to_numpy()


@cache
def messy_model(task="regression"):
    """An explainer with 12 background rows, the model, and the training rows and labels."""
    rows, labels = messy_rows(1500)
    if task != "regression":
        labels = np.array(["low", "mid", "high"])[np.digitize(labels, [2] if task == "binary" else [1, 3])]
    kind = LGBMRegressor if task == "regression" else LGBMClassifier
    model = kind(n_estimators=20, num_leaves=12, learning_rate=0.3, n_jobs=1, verbose=-1).fit(rows, labels)
    return LossExplainer(model, rows.head(12)), model, rows, labels


def worths(function, row, background):
    """For every coalition, as a tuple of flags, the function on each background row with the row's values put in."""
    masks = list(product([False, True], repeat=background.shape[1]))
    pool = pd.concat([background, row], ignore_index=True)
    mixed = {
        name: pool[name].array.take(np.where(np.array(masks)[:, [k]], len(background), range(len(background))).ravel())
        for k, name in enumerate(background)
    }
    outputs = function(pd.DataFrame(mixed))
    return dict(zip(masks, outputs.reshape(len(masks), len(background), *outputs.shape[1:]), strict=True))


def _with(mask, *players):
    return tuple(inside or place in players for place, inside in enumerate(mask))


def shapley(worth):
    """(players, background rows, …)."""
    count = len(next(iter(worth)))
    return np.array(
        [
            sum(
                factorial(sum(m)) * factorial(count - sum(m) - 1) / factorial(count) * (worth[_with(m, i)] - worth[m])
                for m in worth
                if not m[i]
            )
            for i in range(count)
        ]
    )


def shapley_interactions(worth):
    """(players, players, background rows, …), with the rest of each Shapley value on the diagonal."""
    values = shapley(worth)
    count = len(values)
    matrix = np.zeros((count, *values.shape))
    for (i, j), m in product(combinations(range(count), 2), worth):
        if not m[i] and not m[j]:
            joint = worth[_with(m, i, j)] - worth[_with(m, i)] - worth[_with(m, j)] + worth[m]
            matrix[[i, j], [j, i]] += (
                factorial(sum(m)) * factorial(count - sum(m) - 2) / factorial(count - 1) * joint / 2
            )
    matrix[range(count), range(count)] = values - matrix.sum(axis=1)
    return matrix


def numbers(credit):
    return np.array(list(credit.values.values()))
