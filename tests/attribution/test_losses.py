"""Each loss against scikit-learn's metric, and the split into expected and excess parts."""

from functools import partial

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from sklearn import metrics

from monitor import LossExplainer
from monitor.errors import InputError
from tests.support.zoo import fitted, patients, traffic

METRICS = {
    "lightgbm": metrics.mean_squared_error,
    "lightgbm binary": metrics.log_loss,
    "lightgbm multiclass": metrics.log_loss,
    "tree binary": metrics.log_loss,
    "forest multiclass": metrics.log_loss,
    "lightgbm poisson": metrics.mean_poisson_deviance,
    "forest poisson": metrics.mean_poisson_deviance,
    "lightgbm gamma": metrics.mean_gamma_deviance,
    "lightgbm tweedie": partial(metrics.mean_tweedie_deviance, power=1.3),
    "lightgbm absolute": metrics.mean_absolute_error,
    "lightgbm quantile": partial(metrics.mean_pinball_loss, alpha=0.9),
}


def explainer_of(name, **options):
    return LossExplainer(fitted(name), traffic(name, 15, seed=1)[0], **options)


@pytest.mark.parametrize("name", METRICS)
def test_the_loss_is_scikit_learns(name):
    rows, labels = traffic(name, 200, seed=2)
    predictions = getattr(fitted(name), "predict_proba", fitted(name).predict)(rows)
    assert explainer_of(name).score(rows, labels).loss.mean() == pytest.approx(METRICS[name](labels, predictions), 1e-6)


@pytest.mark.parametrize("name", METRICS)
def test_the_expected_part_needs_no_label_and_a_missing_label_spoils_only_its_row(name):
    (rows, labels), explainer = traffic(name, 9, seed=2), explainer_of(name)
    full, none = explainer.attribute(rows, labels), explainer.attribute(rows)
    some = explainer.attribute(rows, [None, *map(str, labels[1:])])
    assert_allclose(none.expected, full.expected)
    assert_allclose(some.shap_loss[1:], full.shap_loss[1:])
    for missing in (
        none.shap_loss,
        some.shap_loss[0],
        some.base_values[0],
        some.scores.loss[0],
        some.scores.residual[0],
    ):
        assert np.isnan(missing).all()


@pytest.mark.parametrize("name", [name for name in METRICS if not name.endswith(("absolute", "quantile"))])
def test_the_excess_has_mean_zero_when_labels_follow_the_model(name):
    rows, explainer = traffic(name, 9, seed=2)[0], explainer_of(name)
    prediction = explainer.score(rows).prediction
    if explainer.classes:
        chances = prediction if prediction.shape[1] > 1 else np.hstack([1 - prediction, prediction])
        outcomes = [(np.full(9, k), chance) for k, chance in enumerate(chances.T)]
    else:
        outcomes = [(0.25 * prediction[:, 0], np.full(9, 0.8)), (4 * prediction[:, 0], np.full(9, 0.2))]
    results = [(explainer.attribute(rows, labels), chance[:, None]) for labels, chance in outcomes]
    assert_allclose(sum(chance * (one.shap_loss - one.expected) for one, chance in results), 0, atol=1e-5)
    assert_allclose(sum(chance * one.scores.residual for one, chance in results), 0, atol=1e-9)
    assert np.abs(results[0][0].shap_loss - results[0][0].expected).max() > 0.01


@pytest.mark.parametrize(("name", "quantile"), [("lightgbm absolute", 0.5), ("lightgbm quantile", 0.9)])
def test_a_quantiles_residual_has_mean_zero_when_the_right_share_of_labels_is_below(name, quantile):
    rows, explainer = traffic(name, 10, seed=2)[0], explainer_of(name)
    labels = explainer.score(rows).prediction[:, 0] + np.where(np.arange(10) < 10 * quantile, -1, 50)
    scores = explainer.score(rows, labels)
    assert scores.residual.mean() == pytest.approx(0, abs=1e-12)
    assert scores.residual[-1, 0] > 0
    assert_allclose(scores.residual_scale, scores.residual.std())


def test_two_classes_as_multiclass_give_the_binary_result(monkeypatch):
    monkeypatch.setattr("monitor.attribution.trees.kernel.TABLE_BYTES", 0)  # the walk, which is all float64
    frame, labels = patients(400, seed=0)
    model = LGBMClassifier(objective="multiclass", num_class=2, n_estimators=5, verbose=-1).fit(frame, labels["flag"])
    many = LossExplainer(model, frame[:10])
    binary = LossExplainer(lambda rows: model.booster_.predict(rows)[:, 1], frame[:10], task="binary")
    found, expected = (one.explain(frame[-5:], labels["flag"][-5:]) for one in (many, binary))
    assert many.score(frame).margin.shape[1] == 2
    assert_allclose(found.values, expected.values, atol=1e-9)
    assert_allclose(found.base_values, expected.base_values)


@pytest.mark.parametrize(
    "spelled",
    [[False, True], ["0", "1"], ["0.0", "1.0"], ["False", "True"], ["f", "t"], ["FALSE", " TRUE"], [0.0, 1.0]],
)
def test_flags_may_be_spelled_in_any_way(spelled):
    rows, explainer = traffic("lightgbm binary", 2, seed=2)[0], explainer_of("lightgbm binary")
    assert_allclose(explainer.explain(rows, spelled).values, explainer.explain(rows, [0, 1]).values)


def test_classes_may_be_text_from_the_model_or_from_the_caller():
    frame, labels = patients(400, seed=0)
    words = np.array(["churn", "stay", "upgrade"])[labels["class"]]
    model = LGBMClassifier(n_estimators=3, verbose=-1).fit(frame, words)
    expected = LossExplainer(model.booster_, frame[:9]).explain(frame, labels["class"]).values
    assert_allclose(LossExplainer(model, frame[:9]).explain(frame, words).values, expected)
    named = LossExplainer(model.booster_, frame[:9], classes=["churn", "stay", "upgrade"])
    assert_allclose(named.explain(frame, words).values, expected)
    with pytest.raises(InputError, match="orders its classes churn, stay, upgrade"):
        LossExplainer(model, frame[:9], classes=["stay", "churn", "upgrade"])


@pytest.mark.parametrize(
    ("name", "labels", "message"),
    [
        ("xgboost", [1, "n/a"], "'n/a' is not a finite number"),
        ("xgboost", [1, np.inf], "inf is not a finite number"),
        ("xgboost", [1, 1e200], "too large"),
        ("xgboost", [1, None], "Row 1 has no label"),
        ("xgboost", [1, 2, 3], "2 rows"),
        ("lightgbm poisson", [1, -1], "-1 is not 0 or more"),
        ("lightgbm gamma", [1, 0], "0 is not above 0"),
        ("lightgbm binary", [1, 2], "'2' is none of the model's classes"),
        ("lightgbm multiclass", [1, 0.5], "'0.5' is none of the model's classes"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_label_that_the_loss_cannot_take_is_named(name, labels, message):
    with pytest.raises(InputError, match=message):
        explainer_of(name).explain(traffic(name, 2, seed=2)[0], labels)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("xgboost", {"task": "binary"}, "is regression; correct `task`"),
        ("lightgbm multiclass", {"task": "binary"}, "is multiclass"),
        ("xgboost", {"loss": "log_loss"}, "does not fit a regression"),
        ("xgboost", {"loss": "poison"}, "did you mean 'poisson'"),
        ("xgboost", {"loss": "quantile"}, "needs its quantile"),
        ("xgboost", {"loss_parameter": 2}, "has no parameter"),
        ("xgboost huber", {}, "reg:pseudohubererror, whose loss is not supported; set `loss`"),
        ("xgboost", {"groups": {"rooms": "rom_*"}}, "matches no feature"),
        ("xgboost", {"groups": {"a": "age", "b": "*e"}}, "'age' is in the groups 'a' and 'b'"),
        ("xgboost", {"groups": {"age": "dose"}}, "name of a feature outside it"),
    ],
)
def test_options_that_do_not_fit_the_model_are_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        explainer_of(name, **options)
