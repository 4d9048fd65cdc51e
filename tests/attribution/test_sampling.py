"""Black boxes."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.svm import LinearSVC

from monitor import LossExplainer
from monitor.errors import InputError
from tests.support.zoo import fitted, traffic


@pytest.fixture(scope="module")
def wide():
    """A model of 14 features, some of them flags, whose exact values are known."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2000, 14))).add_prefix("x").assign(x12=lambda f: (f.x12 > 1) * 1, x13=0.0)
    labels = np.digitize(frame.sum(axis=1) + 2 * frame.x0 * frame.x1 * frame.x2, [-2, 2])
    return LGBMClassifier(n_estimators=6, verbose=-1, n_jobs=1).fit(frame, labels), frame, labels


def test_sampled_values_add_up_and_miss_the_exact_ones_by_their_standard_errors(wide):
    model, frame, labels = wide
    exact = LossExplainer(model, frame[:8]).explain(frame[-25:], labels[-25:])
    sampled = LossExplainer(model.predict_proba, frame[:8]).explain(frame[-25:], labels[-25:])
    noisy = sampled.standard_errors > 1e-9
    misses = (sampled.values - exact.values)[noisy] / sampled.standard_errors[noisy]
    assert_allclose(sampled.values.sum(1) + sampled.base_values, exact.values.sum(1) + exact.base_values)
    assert noisy.mean() > 0.5
    assert 0.7 < np.sqrt(np.mean(misses**2)) < 1.4
    assert np.linalg.norm(sampled.values - exact.values) < 0.05 * np.linalg.norm(exact.values)
    assert not sampled.values[:, 13].any()


def test_the_seed_alone_decides_a_rows_sample(wide):
    model, frame, labels = wide

    def last_row(rows, seed):
        return (
            LossExplainer(model.predict_proba, frame[:4], seed=seed).explain(frame[-rows:], labels[-rows:]).values[-1]
        )

    assert_allclose(last_row(1, seed=0), last_row(5, seed=0), atol=1e-14)
    assert np.abs(last_row(1, seed=0) - last_row(1, seed=1)).max() > 1e-6


def test_ten_players_are_exact_even_if_they_have_more_columns(wide):
    model, frame, labels = wide
    groups = {"rest": ["x9", "x1?"]}
    exact = LossExplainer(model, frame[:3], groups=groups).explain(frame[-2:], labels[-2:])
    found = LossExplainer(model.predict_proba, frame[:3], groups=groups).explain(frame[-2:], labels[-2:])
    assert len(found.features) == 10
    assert found.standard_errors is None
    assert_allclose(found.values, exact.values, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lightgbm", {}),
        ("lightgbm binary", {"task": "binary"}),
        ("lightgbm poisson", {"loss": "poisson"}),
        ("lightgbm quantile", {"loss": "quantile", "loss_parameter": 0.9}),
    ],
)
def test_a_model_behind_a_function_gets_the_values_that_it_gets_in_the_open(name, options):
    (rows, labels), background = traffic(name, 4, seed=2), traffic(name, 6, seed=1)[0]
    found = LossExplainer(fitted(name).booster_.predict, background, **options).attribute(rows, labels)
    expected = LossExplainer(fitted(name), background).attribute(rows, labels)
    for part in ("shap", "shap_loss", "expected", "base_values"):
        assert_allclose(getattr(found, part), getattr(expected, part), atol=1e-6)


def test_a_function_gets_its_columns_in_the_types_that_they_came_in():
    frame = pd.DataFrame(
        {"n": [1, 2], "flag": [True, False], "word": ["6.0", None], "size": pd.Categorical([20, 10], [30, 20, 10])}
    )

    def function(rows):
        assert [rows.n.dtype, rows.flag.dtype, rows["size"].dtype] == [frame.n.dtype, bool, frame["size"].dtype]
        return rows.n + 10 * ~rows.flag + 100 * (rows.word == "6.0") + 1000 * rows["size"].cat.codes.astype(int)

    assert_array_equal(
        LossExplainer(function, frame[1:]).attribute(frame[:1]).shap.round(9).ravel(), [-1, -10, 100, -1000]
    )


@pytest.mark.parametrize(
    ("function", "task", "message"),
    [
        (lambda rows: rows.missing, None, "fails on these rows .AttributeError"),
        (lambda rows: 1.0, None, "must score each row"),
        (lambda rows: rows.x * np.nan, None, "NaN or infinity"),
        (lambda rows: rows.x, "binary", "not probabilities"),
        (lambda rows: rows.x / 9, "multiclass", "each class's probability"),
        (lambda rows: np.ones((len(rows), 2)), "regression", "2 numbers a row"),
        ({"x": 1}, None, "not a fitted model"),
        (LinearSVC().fit([[0], [1]], [0, 1]), None, "gives no probabilities"),
    ],
)
def test_a_black_box_that_cannot_be_explained_is_told_why(function, task, message):
    with pytest.raises(InputError, match=message):
        LossExplainer(function, pd.DataFrame({"x": [1.0, 2.0, 3.0]}), task=task)
