"""One small model of every supported kind, each with its library's own margins."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping
from scipy.special import expit, logit
from sklearn import ensemble, linear_model, preprocessing, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier, XGBRegressor

from tests.support import oracle

ROOMS = ["a", "b", "NA", "d", "e", "f"]
NUMBERS = ["age", "dose", "clock", "flag"]


def patients(rows, seed):
    """Features with the usual traps: gaps, exact zeros, epoch seconds, text categories. And a label of each kind."""
    rng = np.random.default_rng(seed)
    room, ward = rng.integers(0, 6, rows), rng.integers(0, 3, rows)
    age, dose = rng.normal(size=rows), rng.normal(size=rows) * (rng.random(rows) < 0.7)
    tick, flag = rng.integers(0, 40, rows), rng.integers(0, 2, rows)
    signal = 0.6 * age * (1 + flag) + np.sin(2 * dose) + (tick > 17) * 0.5 + (room % 3 - 1) * (1 + (ward == 1)) * 0.6
    frame = pd.DataFrame(
        {
            "age": np.where(rng.random(rows) < 0.1, np.nan, age),
            "room": pd.Categorical.from_codes(room, ROOMS),
            "dose": dose,
            "clock": 1.7e9 + tick,
            "ward": pd.Categorical.from_codes(ward, [10, 20, 30]),
            "flag": flag,
        }
    )
    noisy = signal + rng.normal(0, 0.5, rows)
    labels = {
        "number": noisy,
        "flag": (rng.random(rows) < expit(1.5 * signal)).astype(int),
        "class": np.digitize(noisy, [-0.5, 0.8]),
        "count": rng.poisson(np.exp(0.5 * signal)),
        "amount": rng.gamma(3, np.exp(0.4 * signal) / 3),
    }
    return frame, labels


def as_is(frame):
    return frame


def with_gaps(frame):
    return frame[NUMBERS].assign(clock=frame.clock - 1.7e9)


def complete(frame):
    return with_gaps(frame).fillna(0.0)


def as_text(frame):
    return frame.assign(
        room=frame.room.astype(object).fillna("nan"), ward=frame.ward.astype(float).fillna(0).astype(int)
    )


def raw(frame):
    return frame.assign(room=frame.room.astype(object), ward=frame.ward.astype(float), clock=frame.clock - 1.7e9)


def known_only(frame):
    """XGBoost refuses a category that it has not seen, so a service must turn it into a missing one."""
    return frame.assign(room=frame.room.cat.set_categories(ROOMS))


def predicted(model, frame):
    return model.predict(frame)


def log_predicted(model, frame):
    return np.log(model.predict(frame))


def decision(model, frame):
    return model.decision_function(frame)


def probability(model, frame):
    shares = model.predict_proba(frame)
    return shares[:, 1] if shares.shape[1] == 2 else shares


def logit_of(model, frame):
    return logit(model.predict_proba(frame)[:, 1])


def xgboost_margin(model, frame):
    return model.predict(
        known_only(frame) if isinstance(frame.get("room", frame).dtypes, pd.CategoricalDtype) else frame,
        output_margin=True,
    )


def lightgbm_margin(model, frame):
    return model.predict(frame, raw_score=True)


def catboost_margin(model, frame):
    return model.predict(frame, prediction_type="RawFormulaVal")


@dataclass(frozen=True)
class Kind:
    make: Callable
    label: str = "number"
    loss: Callable = oracle.squared_error
    margin: Callable = predicted
    prepare: Callable = as_is
    exact: bool = True
    stops_early: Callable | None = None  # the validation rows -> arguments of fit
    options: dict = field(default_factory=dict)


def xgb(kind=XGBRegressor, label="number", loss=oracle.squared_error, prepare=as_is, extra=None, **given):
    settings = {"n_estimators": 8, "max_depth": 4, "enable_categorical": True, "n_jobs": 1} | given
    return Kind(lambda: kind(**settings), label, loss, xgboost_margin, prepare, **extra or {})


def lgb(kind=LGBMRegressor, label="number", loss=oracle.squared_error, margin=lightgbm_margin, extra=None, **given):
    settings = {"n_estimators": 8, "learning_rate": 0.3, "verbose": -1, "n_jobs": 1} | given
    return Kind(lambda: kind(**settings), label, loss, margin, **extra or {})


def cat(kind=CatBoostRegressor, label="number", loss=oracle.squared_error, prepare=as_text, **given):
    settings = {"iterations": 10, "depth": 4, "learning_rate": 0.3, "verbose": 0, "allow_writing_files": False}
    if prepare is as_text:
        settings |= {"cat_features": ["room", "ward"], "max_ctr_complexity": 1, "one_hot_max_size": 3}
    return Kind(lambda: kind(thread_count=1, **settings | given), label, loss, catboost_margin, prepare)


def hgb(kind=ensemble.HistGradientBoostingRegressor, *rest, **given):
    return Kind(lambda: kind(**{"max_iter": 8, "learning_rate": 0.3, "random_state": 0} | given), *rest)


def plain(kind, label="number", loss=oracle.squared_error, margin=predicted, prepare=complete, exact=True, **given):
    return Kind(lambda: kind(**given), label, loss, margin, prepare, exact)


def columns(sparse=False):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    parts = [
        ("text", preprocessing.OneHotEncoder(handle_unknown="ignore"), ["room", "ward"]),
        ("numbers", numbers, ["age", "dose"]),
        ("bins", preprocessing.SplineTransformer(n_knots=3), ["clock"]),
    ]
    return ColumnTransformer(parts, remainder="passthrough", sparse_threshold=float(sparse))


def ordinals():
    encoder = preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    return ColumnTransformer([("text", encoder, ["room"]), ("kept", "passthrough", ["age", "dose"])])


def targets():
    return ColumnTransformer([("text", preprocessing.TargetEncoder(), ["room"])], remainder="passthrough")


def piped(*makers, label="number", loss=oracle.squared_error, margin=predicted, exact=True):
    return Kind(lambda: make_pipeline(*(make() for make in makers)), label, loss, margin, raw, exact)


BINARY, MULTICLASS = ("flag", oracle.logistic_loss), ("class", oracle.softmax_loss)
POISSON, GAMMA = ("count", oracle.deviance(1)), ("amount", oracle.deviance(2))
TWEEDIE = ("count", oracle.deviance(1.3))
ABSOLUTE, QUANTILE = ("number", oracle.pinball(0.5, 2)), ("number", oracle.pinball(0.9))
HGB_CLASSIFIER, HGB = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor
FEW = {"n_estimators": 5, "random_state": 0}
SHARES = (oracle.probability_loss, probability, with_gaps)

KINDS = {
    "xgboost": xgb(),
    "xgboost binary": xgb(XGBClassifier, *BINARY),
    "xgboost multiclass": xgb(XGBClassifier, *MULTICLASS),
    "xgboost poisson": xgb(XGBRegressor, *POISSON, objective="count:poisson"),
    "xgboost gamma": xgb(XGBRegressor, *GAMMA, objective="reg:gamma"),
    "xgboost tweedie": xgb(XGBRegressor, *TWEEDIE, objective="reg:tweedie", tweedie_variance_power=1.3),
    "xgboost absolute": xgb(XGBRegressor, *ABSOLUTE, objective="reg:absoluteerror"),
    "xgboost quantile": xgb(XGBRegressor, *QUANTILE, objective="reg:quantileerror", quantile_alpha=0.9),
    "xgboost dart": xgb(booster="dart", rate_drop=0.4),
    "xgboost forest": xgb(num_parallel_tree=3, subsample=0.6),
    "xgboost pruned": xgb(prepare=with_gaps, tree_method="exact", gamma=5, enable_categorical=False),
    "xgboost zero missing": xgb(prepare=with_gaps, missing=0.0),
    "xgboost linear": xgb(prepare=with_gaps, booster="gblinear", max_depth=None),
    "xgboost stopped": xgb(
        n_estimators=40, learning_rate=0.9, early_stopping_rounds=3,
        extra={"stops_early": lambda rows, labels: {"eval_set": [(rows, labels)], "verbose": False}},
    ),
    "xgboost huber": xgb(objective="reg:pseudohubererror", extra={"options": {"loss": "squared_error"}}),
    "lightgbm": lgb(),
    "lightgbm binary": lgb(LGBMClassifier, *BINARY),
    "lightgbm sigmoid": lgb(LGBMClassifier, *BINARY, logit_of, sigmoid=0.6),
    "lightgbm multiclass": lgb(LGBMClassifier, *MULTICLASS),
    "lightgbm poisson": lgb(LGBMRegressor, *POISSON, objective="poisson"),
    "lightgbm poisson squared": lgb(
        label="count", loss=lambda margin, label: (np.exp(margin[0]) - label) ** 2, objective="poisson",
        extra={"options": {"loss": "squared_error"}},
    ),
    "lightgbm gamma": lgb(LGBMRegressor, *GAMMA, objective="gamma"),
    "lightgbm tweedie": lgb(LGBMRegressor, *TWEEDIE, objective="tweedie", tweedie_variance_power=1.3),
    "lightgbm absolute": lgb(LGBMRegressor, *ABSOLUTE, objective="l1"),
    "lightgbm quantile": lgb(LGBMRegressor, *QUANTILE, objective="quantile", alpha=0.9),
    "lightgbm 255 leaves": lgb(num_leaves=255, min_child_samples=1),
    "lightgbm dart": lgb(boosting_type="dart", drop_rate=0.5, skip_drop=0),
    "lightgbm forest": lgb(margin=predicted, boosting_type="rf", subsample=0.6, subsample_freq=1),
    "lightgbm zero missing": lgb(zero_as_missing=True),
    "lightgbm no missing": lgb(use_missing=False),
    "lightgbm linear leaves": lgb(linear_tree=True, extra={"exact": False, "prepare": with_gaps}),
    "lightgbm stopped": lgb(
        n_estimators=40, learning_rate=0.9,
        extra={"stops_early": lambda *data: {"eval_set": [data], "callbacks": [early_stopping(3, verbose=False)]}},
    ),
    "histogram": hgb(),
    "histogram binary": hgb(HGB_CLASSIFIER, *BINARY, decision),
    "histogram multiclass": hgb(HGB_CLASSIFIER, *MULTICLASS, decision),
    "histogram poisson": hgb(HGB, *POISSON, log_predicted, loss="poisson"),
    "histogram gamma": hgb(HGB, *GAMMA, log_predicted, loss="gamma"),
    "histogram quantile": hgb(HGB, *QUANTILE, loss="quantile", quantile=0.9),
    "histogram stopped": hgb(max_iter=40, learning_rate=0.9, early_stopping=True, n_iter_no_change=2),
    "catboost numbers": cat(prepare=with_gaps, nan_mode="Max"),
    "catboost categories": cat(),
    "catboost combinations": cat(max_ctr_complexity=4, one_hot_max_size=2, iterations=30),
    "catboost combinations binary": cat(CatBoostClassifier, *BINARY, max_ctr_complexity=4, iterations=40, depth=5),
    "catboost combinations multiclass": cat(
        CatBoostClassifier, *MULTICLASS, max_ctr_complexity=4, one_hot_max_size=2, iterations=30,
        simple_ctr=["Buckets", "BinarizedTargetMeanValue"], combinations_ctr=["Buckets", "Counter", "Borders"],
    ),
    "catboost binary": cat(CatBoostClassifier, *BINARY),
    "catboost multiclass": cat(CatBoostClassifier, *MULTICLASS),
    "catboost lossguide": cat(CatBoostClassifier, *MULTICLASS, grow_policy="Lossguide"),
    "catboost tweedie": cat(CatBoostRegressor, *TWEEDIE, loss_function="Tweedie:variance_power=1.3"),
    "catboost quantile": cat(CatBoostRegressor, *QUANTILE, loss_function="Quantile:alpha=0.9"),
    "tree": plain(tree.DecisionTreeRegressor, prepare=with_gaps, random_state=0),
    "tree binary": plain(tree.DecisionTreeClassifier, "flag", *SHARES, random_state=0),
    "forest": plain(ensemble.RandomForestRegressor, prepare=lambda frame: frame[NUMBERS], **FEW),
    "forest binary": plain(ensemble.RandomForestClassifier, "flag", *SHARES, **FEW),
    "forest multiclass": plain(ensemble.RandomForestClassifier, "class", *SHARES, class_weight="balanced", **FEW),
    "forest poisson": plain(
        ensemble.RandomForestRegressor, "count", oracle.deviance(1, float), criterion="poisson", max_depth=4, **FEW
    ),
    "extra trees": plain(ensemble.ExtraTreesRegressor, prepare=with_gaps, **FEW),
    "boosting": plain(ensemble.GradientBoostingRegressor, **FEW),
    "boosting binary": plain(ensemble.GradientBoostingClassifier, *BINARY, decision, **FEW),
    "boosting multiclass": plain(ensemble.GradientBoostingClassifier, *MULTICLASS, decision, **FEW),
    "boosting exponential": Kind(
        lambda: ensemble.GradientBoostingClassifier(loss="exponential", **FEW), *BINARY, logit_of, complete
    ),
    "ridge": plain(linear_model.Ridge),
    "logistic": plain(linear_model.LogisticRegression, *BINARY, decision),
    "logistic multiclass": plain(linear_model.LogisticRegression, *MULTICLASS, decision, max_iter=500),
    "linear poisson": plain(linear_model.PoissonRegressor, *POISSON, log_predicted),
    "linear tweedie": plain(linear_model.TweedieRegressor, *TWEEDIE, log_predicted, power=1.3),
    "linear quantile": plain(linear_model.QuantileRegressor, *QUANTILE, quantile=0.9, alpha=0),
    "search": Kind(lambda: GridSearchCV(linear_model.Ridge(), {"alpha": [1, 9]}, cv=2), prepare=complete),
    "pipeline logistic": piped(columns, linear_model.LogisticRegression, label="flag", loss=BINARY[1], margin=decision),
    "pipeline forest": piped(
        columns, lambda: SelectKBest(f_regression, k=9), lambda: ensemble.RandomForestRegressor(**FEW)
    ),
    "pipeline sparse xgboost": piped(lambda: columns(sparse=True), xgb(enable_categorical=False).make),
    "pipeline sparse lightgbm": piped(lambda: columns(sparse=True), lgb().make),
    "pipeline ordinal": piped(ordinals, hgb(categorical_features=[0]).make),
    "pipeline targets": piped(lambda: targets().set_output(transform="pandas"), lgb().make),
    "pipeline components": piped(columns, lambda: PCA(4), linear_model.Ridge, exact=False),
    "neighbours": plain(KNeighborsRegressor, exact=False),
    "calibrated": Kind(
        lambda: CalibratedClassifierCV(linear_model.RidgeClassifier(), ensemble=False), *BINARY, logit_of, complete
    ),
}  # fmt: skip


@cache
def fitted(name):
    kind, (frame, labels) = KINDS[name], patients(900, seed=0)
    frame, labels = kind.prepare(frame), labels[kind.label]
    arguments = kind.stops_early(frame[700:], labels[700:]) if kind.stops_early else {}
    return kind.make().fit(frame[:700], labels[:700], **arguments)


def traffic(name, rows, seed):
    """New rows. The first has values missing where training had none, and the second an unseen category."""
    frame, labels = patients(rows, seed)
    frame["room"] = frame.room.cat.add_categories("new")
    frame.loc[0, ["age", "dose", "room"]] = np.nan
    frame.loc[1, ["room", "dose"]] = "new", 0.0
    return KINDS[name].prepare(frame), labels[KINDS[name].label]
