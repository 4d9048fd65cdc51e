"""Models that are made of others, against brute force on each part and the rescale rule's own definition."""

import category_encoders
import numpy as np
import pandas as pd
import pytest
import skops.io
from feature_engine.encoding import MeanEncoder, RareLabelEncoder
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, QuantileTransformer, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier

from monitor import LossExplainer
from tests.support import oracle
from tests.support.zoo import complete, patients

pytestmark = pytest.mark.filterwarnings("ignore")
FRAME, LABELS = patients(500, seed=0)
NUMBERS = complete(FRAME).rename(columns={"dose": "daily dose"})
TEXT = NUMBERS.assign(room=FRAME.room.astype(str))
SMALL = {"n_estimators": 6, "num_leaves": 6, "learning_rate": 0.4, "verbose": -1, "n_jobs": 1}


def trees():
    return LGBMRegressor(**SMALL)


def classifier():
    return LGBMClassifier(**SMALL)


def boosted():
    return XGBClassifier(n_estimators=6, max_depth=3, n_jobs=1)


def logged(regressor):
    return TransformedTargetRegressor(regressor, func=np.log1p, inverse_func=np.expm1)


def calibrated(inner, method="sigmoid", **options):
    return CalibratedClassifierCV(inner, method=method, cv=2, **options)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def encoded(model):
    return make_pipeline(category_encoders.TargetEncoder(cols=["room"]), model)


def own(step, model=None):
    return make_pipeline(FunctionTransformer(step), model or trees())


def loss_of(model, rows, labels):
    if not hasattr(model, "classes_"):
        return (model.predict(rows) - labels) ** 2
    return -np.log(np.maximum(model.predict_proba(rows)[np.arange(len(rows)), labels], np.finfo(float).eps))


def explained(model, frame, labels):
    """Checks what holds for every model, and gives the values of the last row against the first twelve."""
    model.fit(frame, labels)
    explainer = LossExplainer(model, frame[:12])
    result, attribution = explainer.explain(frame[-80:], labels[-80:]), explainer.attribute(frame[-80:], labels[-80:])
    assert explainer.exact
    assert explainer.model.reading == 2
    assert_allclose(result.values.sum(1) + result.base_values, loss_of(model, frame[-80:], labels[-80:]), 1e-4, 1e-5)
    assert_allclose(attribution.shap_loss, result.values, rtol=1e-4, atol=2e-5)
    assert_allclose(attribution.shap.sum(1) + explainer.background_margin.mean(0), attribution.scores.margin, atol=1e-4)
    return result


def pairs(margin_of, frame):
    values, own, others = oracle.pair_values(margin_of, frame[-1:], frame[:12], [[column] for column in frame])
    return values[..., 0], own[0], others[:, 0]


def secant(function, own, others):
    apart = np.abs(own - others) > 1e-9
    with np.errstate(all="ignore"):
        quotient = (function(own + 0 * others) - function(others)) / (own - others)
    return np.where(apart, quotient, (function(others + 1e-6) - function(others - 1e-6)) / 2e-6)


SUMS = {
    "voting": lambda: ensemble.VotingRegressor([("a", trees()), ("b", "drop"), ("c", Ridge())], weights=[3, 9, 1]),
    "bagging": lambda: ensemble.BaggingRegressor(
        DecisionTreeRegressor(max_depth=4), 4, max_features=3, bootstrap_features=True, random_state=0
    ),
    "stacking": lambda: ensemble.StackingRegressor([("a", trees()), ("b", scaled(Ridge()))], cv=2, passthrough=True),
    "scaled target": lambda: TransformedTargetRegressor(trees(), transformer=StandardScaler()),
    "nested": lambda: scaled(ensemble.VotingRegressor([("a", SUMS["bagging"]()), ("b", SUMS["stacking"]())])),
}
STEPS = {
    "category_encoders": lambda: encoded(trees()),
    "binary digits": lambda: make_pipeline(category_encoders.BinaryEncoder(cols=["room"]), StandardScaler(), Ridge()),
    "feature-engine": lambda: make_pipeline(RareLabelEncoder(0.17, 2), MeanEncoder(), trees()),
    "own": lambda: own(lambda d: d.assign(room=d.room.str.len(), old=d.age > 1, clock_never=d.clock > 1e5)),
    "own categories": lambda: own(lambda d: d.assign(room=d.room.str.upper().astype("category"))),
    "inside voting": lambda: ensemble.VotingRegressor([("a", encoded(trees())), ("b", encoded(Ridge()))]),
    "around voting": lambda: encoded(SUMS["voting"]()),
}


@pytest.mark.parametrize("name", SUMS | STEPS)
def test_sums_of_models_and_steps_that_keep_columns_apart_match_brute_force(name):
    model, frame, labels = (SUMS | STEPS)[name](), TEXT if name in STEPS else NUMBERS, LABELS["number"]
    result = explained(model, frame, labels)
    wanted = oracle.loss_values(
        model.predict, oracle.squared_error, frame[-1:], labels[-1], frame[:12], [[column] for column in frame]
    )
    assert result.method == "exact"
    assert_allclose(result.values[-1], wanted[0], atol=1e-7)


@pytest.mark.parametrize(
    "model",
    [
        logged(trees()),
        TransformedTargetRegressor(trees(), func=np.log10, inverse_func=lambda values: 10**values),
        TransformedTargetRegressor(trees(), func=np.sqrt, inverse_func=np.square),
        TransformedTargetRegressor(trees(), transformer=QuantileTransformer(n_quantiles=20)),
        logged(SUMS["voting"]()),
    ],
)
def test_a_transformed_target_changes_only_the_slope(model):
    labels = LABELS["amount"]
    result = explained(model, NUMBERS, labels)
    values, own, others = pairs(model.regressor_.predict, NUMBERS)
    slopes = secant(lambda m: (model.transformer_.inverse_transform(m[:, None])[:, 0] - labels[-1]) ** 2, own, others)
    assert_allclose(result.values[-1], slopes @ values / 12, atol=2e-6)


@pytest.mark.parametrize("folds", [True, False])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("inner", [boosted, lambda: scaled(LinearSVC())])
def test_each_calibrated_fold_has_its_own_slope(inner, method, folds):
    model, labels = calibrated(inner(), method, ensemble=folds), LABELS["flag"]
    result = explained(model, NUMBERS, labels)
    shares = model.predict_proba(pd.concat([NUMBERS[-1:], NUMBERS[:12]]))[:, labels[-1]].astype(float)
    outer = secant(lambda p: -np.log(np.maximum(p, np.finfo(float).eps)), shares[0], shares[1:]) * (2 * labels[-1] - 1)
    wanted = []
    for fold in model.calibrated_classifiers_:
        scores = getattr(fold.estimator, "decision_function", None)
        values, own, others = pairs(
            scores or (lambda d, fold=fold: fold.estimator.predict(d, output_margin=True)), NUMBERS
        )
        link = (lambda m: m) if scores else expit
        wanted.append(outer * secant(lambda m, f=fold, g=link: f.calibrators[0].predict(g(m)), own, others) @ values)
    assert_allclose(result.values[-1], np.mean(wanted, axis=0) / 12, atol=2e-5)


def voters():
    return [("a", classifier()), ("b", scaled(LogisticRegression())), ("c", DecisionTreeClassifier(max_depth=3))]


@pytest.mark.parametrize("label", ["flag", "class"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: calibrated(classifier()),
        lambda: calibrated(boosted(), "isotonic"),
        lambda: calibrated(ensemble.RandomForestClassifier(3, max_depth=3, random_state=0), "temperature"),
        lambda: calibrated(scaled(LogisticRegression()), "temperature"),
        lambda: ensemble.VotingClassifier(voters(), voting="soft"),
        lambda: ensemble.StackingClassifier([*voters(), ("d", scaled(LinearSVC()))], cv=2),
        lambda: ensemble.BaggingClassifier(n_estimators=4, random_state=0),
        lambda: calibrated(ensemble.StackingClassifier(voters(), LogisticRegression(), cv=2)),
        lambda: calibrated(ensemble.BaggingClassifier(scaled(LinearSVC()), 2, random_state=0)),
        lambda: scaled(MLPClassifier((5, 4), max_iter=30, random_state=0)),
    ],
)
def test_any_wrapped_classifier_adds_up_and_gives_nothing_to_an_idle_feature(make, label):
    assert not explained(make(), NUMBERS.assign(idle=1.0), LABELS[label]).values[:, -1].any()


def test_a_stack_through_a_link_weighs_each_member_by_its_own_slope():
    model = ensemble.StackingRegressor([("a", logged(trees())), ("b", Ridge())], PoissonRegressor(), cv=2)
    labels = LABELS["amount"]
    result = explained(model, NUMBERS, labels)
    sums = np.log(model.predict(pd.concat([NUMBERS[-1:], NUMBERS[:12]])))
    outer, weights = secant(lambda m: (np.exp(m) - labels[-1]) ** 2, sums[0], sums[1:]), model.final_estimator_.coef_
    values, own, others = pairs(model.estimators_[0].regressor_.predict, NUMBERS)
    wanted = weights[0] * (outer * secant(np.expm1, own, others)) @ values
    wanted += weights[1] * outer @ pairs(model.estimators_[1].predict, NUMBERS)[0]
    assert "rescale rule" in result.method
    assert_allclose(result.values[-1], wanted / 12, atol=1e-6)


@pytest.mark.parametrize(("activation", "function"), [("relu", lambda v: v.clip(0)), ("tanh", np.tanh)])
@pytest.mark.parametrize("kind", [MLPRegressor, MLPClassifier])
def test_a_network_follows_deep_shaps_rescale_rule(kind, activation, function):
    """Contributions go forward here, where the product's multipliers go backward."""
    model, frame = (
        kind(hidden_layer_sizes=(6, 5), activation=activation, max_iter=20, random_state=0),
        NUMBERS.assign(clock=NUMBERS.clock / 40),
    )
    labels, loss = (
        (LABELS["number"], oracle.squared_error) if kind is MLPRegressor else (LABELS["flag"], oracle.logistic_loss)
    )
    result, wanted = explained(model, frame, labels), []
    for other in frame[:12].to_numpy():
        own = frame.to_numpy()[-1]
        shares = np.diag(own - other)
        for layer, (weights, bias) in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
            if layer:
                shares, own, other = shares * secant(function, own, other), function(own), function(other)
            shares, own, other = shares @ weights, own @ weights + bias, other @ weights + bias
        wanted.append(shares[:, 0] * (loss(own, labels[-1]) - loss(other, labels[-1])) / (own - other))
    assert result.method.startswith("Deep SHAP")
    assert_allclose(result.values[-1], np.mean(wanted, axis=0), atol=1e-7)


@pytest.mark.parametrize(
    "model",
    [
        own(lambda d: d.assign(ratio=d.age * d.flag)),
        own(lambda d: d.assign(age=d.age.fillna(d.flag))),
        own(lambda d: d.assign(age=d.age.where(d.age < 50, d.flag))),
        own(lambda d: d - d.mean()),
        ensemble.StackingRegressor([("a", trees()), ("b", Ridge())], trees(), cv=2),
        ensemble.VotingRegressor([("a", trees()), ("b", KNeighborsRegressor())]),
    ],
)
def test_what_mixes_columns_or_rows_stays_a_black_box(model):
    explainer = LossExplainer(model.fit(NUMBERS, LABELS["number"]), NUMBERS[:12])
    assert not explainer.exact
    assert explainer.model.reading == 1
    assert_allclose(explainer.score(NUMBERS).prediction[:, 0], model.predict(NUMBERS))


def test_xgboost_inside_a_wrapper_reads_the_gaps_of_a_sparse_matrix_as_missing():
    sparse = make_column_transformer((OneHotEncoder(), ["room"]), remainder="passthrough", sparse_threshold=1)
    explained(make_pipeline(sparse, calibrated(boosted())), TEXT, LABELS["flag"])


@pytest.mark.parametrize(
    ("model", "label"),
    [(SUMS["nested"](), "amount"), (logged(SUMS["voting"]()), "amount"), (calibrated(boosted(), "isotonic"), "flag")],
)
def test_a_wrappers_skops_file_needs_no_trust(model, label, tmp_path):
    wanted = explained(model, NUMBERS, LABELS[label]).values
    skops.io.dump(model, tmp_path / "model")
    assert_allclose(
        LossExplainer(tmp_path / "model", NUMBERS[:12]).explain(NUMBERS[-80:], LABELS[label][-80:]).values, wanted
    )


def test_a_wrapper_that_is_misread_falls_back_to_its_own_predictions(caplog):
    model = calibrated(LGBMClassifier(**SMALL)).fit(NUMBERS, LABELS["flag"])
    model.predict_proba = lambda rows, plain=model.predict_proba: plain(rows)[:, ::-1]
    explainer = LossExplainer(model, NUMBERS[:12])
    assert "so it is a black box" in caplog.text
    assert_allclose(explainer.score(NUMBERS).margin[:, 0], logit(model.predict_proba(NUMBERS)[:, 1]))
