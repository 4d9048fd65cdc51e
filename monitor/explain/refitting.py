"""Shapley regression values (Lipovetsky and Conklin 2001): the estimator is fitted again on subsets of the features."""

import math
from collections.abc import Callable
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from monitor.arrays import Floats
from monitor.errors import InputError
from monitor.explain.credit import Credit
from monitor.explain.removal import chosen_output

EXACT_FEATURES = 10
MAX_FEATURES = 100
ORDERS = 16  # each is also walked in reverse

Worth = Callable[[frozenset[int]], float]


def shapley_regression(
    estimator: Any,
    rows: pd.DataFrame,
    labels: Any,
    *,
    row: pd.DataFrame | None = None,
    of_class: object = None,
    held_out: tuple[pd.DataFrame, Any] | None = None,
    seed: int = 0,
) -> Credit:
    """Each feature's share of the score, on `held_out` or else on `rows`; with `row`, of that row's prediction.

    The score is R², or for a classifier the share of the log loss explained. Exact up to `EXACT_FEATURES` features.
    """
    from sklearn.base import clone, is_classifier
    from sklearn.dummy import DummyClassifier, DummyRegressor
    from sklearn.metrics import d2_log_loss_score, r2_score

    if not isinstance(rows, pd.DataFrame) or not 0 < rows.shape[1] <= MAX_FEATURES or rows.columns.has_duplicates:
        raise InputError(f"Give the rows as a DataFrame of 1 to {MAX_FEATURES} features, each with its own name.")
    if row is not None and (not isinstance(row, pd.DataFrame) or len(row) != 1 or held_out is not None):
        raise InputError("Give `row` as a DataFrame of one row, and without `held_out`.")
    if row is None and of_class is not None:
        raise InputError("A class can be chosen only for the prediction of a `row`; leave it out.")
    classifies = is_classifier(estimator)
    if classifies and not hasattr(estimator, "predict_proba"):
        raise InputError(f"This {type(estimator).__name__} gives no probabilities; wrap it in CalibratedClassifierCV.")
    scored, truth = (row, None) if row is not None else held_out or (rows, labels)
    if lacking := [name for name in rows if name not in scored]:
        raise InputError(f"The rows to score lack the feature {lacking[0]!r}.")
    scored, count = scored[rows.columns], rows.shape[1]
    constants = [rows[name].mode(dropna=bool(rows[name].count())).iloc[0] for name in rows]

    def only(frame: pd.DataFrame, subset: frozenset[int]) -> pd.DataFrame:
        # A constant tells a model nothing, and unlike a dropped column it suits a pipeline that names its columns.
        kept = frame.copy()
        for k in set(range(count)) - subset:
            kept.isetitem(k, pd.Series(constants[k], index=frame.index, dtype=rows.dtypes.iloc[k]))
        return kept

    def fitted(subset: frozenset[int]) -> Any:
        model = clone(estimator) if subset else DummyClassifier() if classifies else DummyRegressor()
        unseeded = [key for key, value in model.get_params().items() if key.endswith("random_state") and value is None]
        return model.set_params(**dict.fromkeys(unseeded, seed)).fit(only(rows, subset), labels)

    of = "share of the log loss explained" if classifies else "R²"
    if row is not None:
        whole = fitted(frozenset(range(count)))
        of = chosen_output(whole, scored, of_class)[0]
        if classifies and of_class is None:
            of_class = whole.classes_[whole.predict_proba(scored).argmax()]

    @cache
    def worth(subset: frozenset[int]) -> float:
        model, given = fitted(subset), only(scored, subset)
        if row is not None:
            return float(chosen_output(model, given, of_class)[1](given)[0])
        if classifies:
            return float(d2_log_loss_score(truth, model.predict_proba(given), labels=model.classes_))
        return float(r2_score(truth, model.predict(given)))

    values, errors = (_exact(worth, count), None) if count <= EXACT_FEATURES else _sampled(worth, count, seed)
    names = [str(name) for name in rows]
    return Credit(
        method=f"Shapley regression values ({'every subset' if errors is None else f'{2 * ORDERS} orders'})",
        of=of,
        base=worth(frozenset()),
        output=worth(frozenset(range(count))),
        values=dict(zip(names, values.tolist(), strict=True)),
        standard_errors=None if errors is None else dict(zip(names, errors.tolist(), strict=True)),
    )


def _exact(worth: Worth, count: int) -> Floats:
    values = np.zeros(count)
    for size in range(count):
        for subset in map(frozenset, combinations(range(count), size)):
            for k in set(range(count)) - subset:
                values[k] += (worth(subset | {k}) - worth(subset)) / (count * math.comb(count - 1, size))
    return values


def _sampled(worth: Worth, count: int, seed: int) -> tuple[Floats, Floats]:
    rng, gains = np.random.default_rng(seed), np.zeros((ORDERS, count))
    for pair in gains:
        order = rng.permutation(count).tolist()
        for walk in (order, order[::-1]):
            pair[walk] += np.diff([worth(frozenset(walk[:size])) for size in range(count + 1)]) / 2
    return gains.mean(axis=0), gains.std(axis=0, ddof=1) / math.sqrt(ORDERS)
