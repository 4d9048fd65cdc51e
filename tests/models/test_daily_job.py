"""Each kind of model, from its file and logged rows to stored series and pages."""

import json
from contextlib import contextmanager

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import skops.io
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures, StandardScaler

from monitor.operations.ingest import ingest_file
from monitor.operations.listing import list_incidents
from monitor.pipeline.daily import run_model
from monitor.project.monitored import load_monitored
from monitor.project.project import Project
from monitor.store.results.series import daily_means
from monitor.traffic.files.reader import FileOptions
from tests.support import zoo

pytestmark = pytest.mark.filterwarnings(
    "ignore:X does not have valid feature names", "ignore:.*eval_set", "ignore:Stochastic"
)
START = pd.Timestamp("2022-01-10")
WORDS = np.array(["churn", "stay", "upgrade"])
REFERENCE_DAYS, SWAP_DAY = 28, 34


def day(number):
    return (START + pd.Timedelta(days=number)).date()


@contextmanager
def monitored(folder, native, rows, days, reference_days, **settings):
    """Save a model and its logged rows, which have a `label`, and run the daily job over them."""
    path = folder / "model.ubj"
    if native is not None:
        own = getattr(native, "booster_", native)
        own.save_model(path) if hasattr(own, "save_model") else skops.io.dump(native, path)
    roles = {
        role: role
        for role in ("id", "timestamp", "label", "prediction", "weight")
        if role in [*rows, "id", "timestamp"]
    }
    config = {"model": path.name, "columns": roles, "reference": {"start": day(0), "end": day(reference_days - 1)}}
    (folder / "monitor.yaml").write_text(json.dumps({"models": {"m": config | settings}}, default=str))
    hours = np.arange(len(rows)) * days // len(rows) * 24 + 12
    rows.assign(id=np.arange(len(rows)), timestamp=START + pd.to_timedelta(hours, "h")).to_csv(
        folder / "rows.csv", index=False
    )
    with Project.open(folder / "monitor.yaml") as project:
        ingest_file(project, "m", folder / "rows.csv", FileOptions())
        run_model(project, "m")
        yield project


def series(project, number):
    with project.database.read() as connection:
        means = pd.DataFrame(list(daily_means(connection, "m")))
    return means[means.day.astype(str) == str(day(number))].set_index("feature").shap_loss.astype(float)


def pages(project):
    return [incident for incident in list_incidents(project) if incident["severity"] == "page"]


@pytest.mark.parametrize(
    "name",
    [
        "xgboost dart", "xgboost gamma", "xgboost multiclass", "xgboost linear", "lightgbm 255 leaves",
        "lightgbm tweedie", "lightgbm absolute", "histogram quantile", "catboost numbers", "catboost binary",
        "catboost combinations", "tree binary", "forest", "forest multiclass", "extra trees", "boosting binary",
        "logistic", "linear poisson", "pipeline sparse xgboost", "pipeline components", "calibrated",
    ],
)  # fmt: skip
def test_the_stored_series_are_the_weighted_means_of_the_explainers_values(name, tmp_path):
    kind, model = zoo.KINDS[name], zoo.fitted(name)
    rows, labels = (part[::-1] for part in zoo.traffic(name, 120, seed=6))  # the odd rows come last
    task = {"flag": "binary", "class": "multiclass"}.get(kind.label, "regression")
    logged = rows.assign(label=labels, weight=np.arange(120) % 4)
    if task != "multiclass":
        typed = zoo.known_only(rows) if name in ("xgboost dart", "xgboost gamma") else rows
        logged["prediction"] = model.predict_proba(typed)[:, 1] if task == "binary" else model.predict(typed)
    with monitored(tmp_path, model, logged, days=8, reference_days=7, task=task) as project:
        values = load_monitored(project, "m").explainer.explain(rows[-15:], labels[-15:]).values
        stored = series(project, 7)[list(rows)]
    assert_allclose(stored, np.average(values, axis=0, weights=logged.weight[-15:]), rtol=1e-5, atol=1e-6)
    assert stored.abs().max() > 1e-3


def test_digit_codes_and_dates_in_a_csv_file_reach_the_model_as_in_training(tmp_path):
    rows, labels = simple(120, 1, "number")
    opened = START - pd.to_timedelta(np.arange(120) % 50, "D")
    rows = rows.assign(room=(100 + rows.room.cat.codes).astype(str), opened=opened)
    step = FunctionTransformer(lambda d: d.assign(room=d.room == "101", opened=d.opened.dt.dayofweek))
    model = make_pipeline(step, Ridge()).fit(rows, labels)
    (tmp_path / "model.pkl").write_bytes(cloudpickle.dumps(model))
    logged, settings = rows.assign(label=labels), {"model": "model.pkl", "trusted_pickle": True, "task": "regression"}
    with monitored(tmp_path, None, logged, days=8, reference_days=7, **settings) as project:
        monitor, stored = load_monitored(project, "m"), series(project, 7)
        base = monitor.explainer.explain(rows[-15:], labels[-15:]).base_values
    assert monitor.explainer.exact
    assert_allclose(stored.sum() + base.mean(), np.mean((model.predict(rows) - labels)[-15:] ** 2), rtol=1e-5)


def simple(rows, seed, label):
    frame, labels = zoo.patients(rows, seed)
    frame = frame[["age", "room", "dose", "flag"]].fillna({"age": 0})
    return frame, WORDS[labels[label]] if label == "class" else labels[label]


def encoded(last):
    return make_pipeline(make_column_transformer((OneHotEncoder(), ["room"]), remainder=StandardScaler()), last)


SMALL = {"n_estimators": 25, "learning_rate": 0.2, "num_leaves": 8, "verbose": -1, "n_jobs": 1}
WATCHED = {
    "multiclass": (LGBMClassifier(**SMALL), "class", {"task": "multiclass", "classes": list(WORDS)}),
    "poisson": (LGBMRegressor(objective="poisson", **SMALL), "count", {"task": "regression"}),
    "gamma": (LGBMRegressor(objective="gamma", **SMALL), "amount", {"task": "regression"}),
    "quantile": (LGBMRegressor(objective="quantile", alpha=0.8, **SMALL), "number", {"task": "regression"}),
    "black box": (
        encoded(make_pipeline(PolynomialFeatures(), Ridge())), "number",
        {"task": "regression", "explained_rows_per_day": 60},
    ),
    "forest": (encoded(RandomForestClassifier(10, min_samples_leaf=40, random_state=0)), "flag", {"task": "binary"}),
    "class weights": (LGBMClassifier(class_weight={0: 1, 1: 8}, **SMALL), "flag", {"task": "binary"}),
}  # fmt: skip


@pytest.mark.parametrize("name", WATCHED)
def test_a_swap_pages_once_and_nothing_before_it_does(name, tmp_path):
    model, label, settings = WATCHED[name]
    model.fit(*simple(8000, 0, label))
    rows, labels = simple(44 * 300, 1, label)
    room = rows.room.astype(str)
    logged = rows.assign(label=labels, room=room.where(rows.index < SWAP_DAY * 300, room.replace({"a": "f", "f": "a"})))
    with monitored(tmp_path, model, logged, 44, REFERENCE_DAYS, **settings) as project:
        (page,) = pages(project)
    assert (page["kind"], page["features"][0], sorted(page["values"])) == ("swap", "room", ["a", "f"])
    assert str(page["started_on"]) == str(day(SWAP_DAY))


@pytest.mark.parametrize(
    "model",
    [LGBMClassifier(class_weight="balanced", **SMALL), encoded(LogisticRegression(class_weight="balanced"))],
    ids=["trees", "linear"],
)
def test_class_weights_do_not_page_even_when_other_customers_come(model, tmp_path):
    def rare(rows, seed):
        frame, _ = simple(rows, seed, "flag")
        risk = 1 / (1 + np.exp(2.8 - frame.age - frame.flag - 0.8 * (frame.room == "a")))
        return frame, (np.random.default_rng(seed + 100).random(rows) < risk).astype(int)

    model.fit(*rare(20_000, 0))
    rows, labels = rare(90_000, 1)
    later = np.flatnonzero((rows.index > 18_000) & ((rows.age > 0.3) | (rows.flag == 1)))[:18_000]
    logged = rows.assign(label=labels).iloc[[*range(18_000), *later]]
    with monitored(tmp_path, model, logged, 60, REFERENCE_DAYS, task="binary") as project:
        assert not pages(project)
    assert model.predict_proba(rows)[:, 1].mean() > 2 * labels.mean()


def test_a_function_named_in_the_config_is_watched(tmp_path):
    (tmp_path / "tariff_rules.py").write_text("def price(rows):\n    return 3 * (rows.room == 'a') + rows.age\n")
    rows, noise = simple(44 * 100, 1, "number")[0], np.random.default_rng(0).normal(size=4400)
    logged = rows.assign(label=3 * (rows.room == "a") + rows.age + noise)
    logged["age"] *= np.where(rows.index < SWAP_DAY * 100, 1, 12)
    settings = {"model": "tariff_rules:price", "features": ["room", "age", "dose"], "task": "regression"}
    with monitored(tmp_path, None, logged, 44, REFERENCE_DAYS, **settings) as project:
        (page,) = pages(project)
        assert series(project, 43)["dose"] == 0
    assert page["features"][0] == "age"
