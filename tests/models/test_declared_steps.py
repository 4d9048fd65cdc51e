"""Steps that a service took outside the model's file: declared, they give its loss; undeclared, they are named."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostRegressor, Pool
from numpy.testing import assert_allclose
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

from monitor import LossExplainer
from monitor.baseline.logged_predictions import check_reference
from monitor.config.settings import ModelSettings
from monitor.errors import InputError
from monitor.models.loading import load_model
from monitor.traffic.rows import Rows
from tests.support import oracle

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 3)).clip(0), columns=["a", "b", "c"])
EXPOSURE = rng.uniform(0.05, 1, 300)
ROWS = X.assign(log_exposure=np.log(EXPOSURE))
CLAIMS = rng.poisson(EXPOSURE * np.exp(1 + X.a - X.b))
PRICE = np.exp(2 + X.a + (X.b == 0) + rng.normal(0, 0.2, 300)).to_numpy()
FLAGS = (X.a + rng.normal(0, 0.5, 300) > 0.4).to_numpy() * 1
SMALL = {"n_estimators": 10, "learning_rate": 0.4, "num_leaves": 4, "verbose": -1, "n_jobs": 1}


def with_exposure(library):
    """A Poisson model, and the margins of its service."""
    if library == "xgboost":
        model = xgboost.XGBRegressor(n_estimators=5, max_depth=2, objective="count:poisson", n_jobs=1)
        model.fit(X, CLAIMS, base_margin=ROWS.log_exposure)
        return model, lambda rows: model.predict(rows[list(X)], base_margin=rows.log_exposure, output_margin=True)
    if library == "lightgbm":
        model = lightgbm.LGBMRegressor(objective="poisson", **SMALL).fit(X, CLAIMS, init_score=ROWS.log_exposure)
        return model, lambda rows: model.predict(rows[list(X)], raw_score=True) + rows.log_exposure.to_numpy()
    model = CatBoostRegressor(8, 0.3, 2, loss_function="Poisson", verbose=0, allow_writing_files=False, thread_count=1)
    model.fit(Pool(X, CLAIMS, baseline=ROWS.log_exposure.to_numpy()))
    return model, lambda rows: model.predict(
        Pool(rows[list(X)], baseline=rows.log_exposure.to_numpy()), "RawFormulaVal"
    )


def checked(model, labels, logged=np.nan, others=ROWS, threshold=None, **declared):
    """The warning about the reference, if it is accepted."""
    explainer = LossExplainer(load_model(model, **declared), ROWS[:5])
    columns = {"id": "id", "timestamp": "at", "label": "y", "offset": declared.pop("offset", None)}
    reference = {"start": "2024-01-01", "end": "2024-01-02"}
    settings = ModelSettings(
        model="m", task=explainer.objective.task, columns=columns, reference=reference,
        target_transform=declared.get("target_transform"), missing_value=declared.get("missing_value"),
        **({"threshold": threshold} if threshold else {}),
    )  # fmt: skip
    log = pd.DataFrame({"id": X.index.astype(str), "label": labels, "weight": 1.0})
    rows = Rows(ROWS[[one.name for one in explainer.model.inputs]], log)
    logged = np.broadcast_to(logged, 300).astype(float)
    return check_reference(explainer, rows, logged, settings, "m", lambda ids: others.set_axis(log.id).loc[ids])[1]


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
def test_an_offset_is_a_feature_with_its_own_values_and_is_named_if_undeclared(library):
    model, margin = with_exposure(library)
    result = LossExplainer(load_model(model, offset="log_exposure"), ROWS[:9]).explain(ROWS[-1:], CLAIMS[-1:])
    values, base, _ = oracle.loss_values(
        margin, oracle.deviance(1), ROWS[-1:], CLAIMS[-1], ROWS[:9], [[c] for c in ROWS]
    )
    assert_allclose([*result.values[0], *result.base_values], [*values, base], atol=1e-5)
    served = np.exp(margin(ROWS))
    assert checked(model, CLAIMS, served, offset="log_exposure") is None
    with pytest.raises(InputError, match=r"added 'log_exposure' to the model's margin; set `columns\.offset`"):
        checked(model, CLAIMS, served)
    with pytest.raises(InputError, match="added the logarithm of 'years'"):
        checked(model, CLAIMS, served, others=X.assign(years=EXPOSURE))


def test_an_offset_that_cannot_be_added_is_refused():
    with pytest.raises(InputError, match="does not have"):
        load_model(KNeighborsRegressor().fit(X, CLAIMS), offset="log_exposure")
    explainer = LossExplainer(load_model(with_exposure("lightgbm")[0], offset="log_exposure"), ROWS)
    with pytest.raises(InputError, match="offset 'log_exposure' is missing"):
        explainer.score(ROWS.assign(log_exposure=np.nan))


@pytest.mark.parametrize("make", [lambda: lightgbm.LGBMRegressor(**SMALL), KNeighborsRegressor])
@pytest.mark.parametrize(("name", "transform", "inverse"), [("log", np.log, np.exp), ("log1p", np.log1p, np.expm1)])
def test_a_transformed_label_is_undone_and_is_named_if_undeclared(name, transform, inverse, make):
    model = make().fit(X, transform(PRICE))
    served = inverse(model.predict(X))
    result = LossExplainer(load_model(model, target_transform=name), X[:9]).explain(X, PRICE)
    assert_allclose(result.values.sum(1) + result.base_values, (served - PRICE) ** 2, atol=1e-7)
    assert checked(model, PRICE, served, target_transform=name) is checked(model, PRICE, target_transform=name) is None
    with pytest.raises(InputError, match=f"set `target_transform: {name}`"):
        checked(model, PRICE, served)
    with pytest.raises(InputError, match="remove `target_transform`"):
        checked(model, PRICE, model.predict(X), target_transform=name)
    assert "worse than a constant" in checked(model, PRICE)


def test_zeros_that_were_served_as_missing_are_named():
    model = xgboost.XGBRegressor(n_estimators=5, max_depth=2, n_jobs=1).fit(csr_matrix(X), PRICE)
    served = model.predict(csr_matrix(X))
    assert checked(model, PRICE, served, features=list(X), missing_value=0) is None
    with pytest.raises(InputError, match="set `missing_value: 0`"):
        checked(model, PRICE, served, features=list(X))


def test_a_quarter_of_rows_differing_is_refused_without_advice_to_look_away():
    model = lightgbm.LGBMRegressor(**SMALL).fit(X, PRICE)
    assert checked(model, PRICE, model.predict(X) + 5 * (X.index % 100 == 0)) is None
    with pytest.raises(InputError, match=r"in 25% of rows.*No declared step explains") as refusal:
        checked(model, PRICE, model.predict(X) + 5 * (X.index % 4 == 0))
    assert "columns.prediction" not in str(refusal.value)


@pytest.mark.parametrize("classes", [(0, 1), (1, 2), (-1, 1)])
def test_a_classifier_may_log_its_class_and_other_outputs_are_named(classes):
    labels = np.array(classes)[FLAGS]
    model = LogisticRegression().fit(X, labels)
    shares = model.predict_proba(X)[:, 1]
    decided = np.array(classes)[(shares > 0.3) * 1]
    assert checked(model, labels, model.predict(X)) is checked(model, labels, decided, threshold=0.3) is None
    for logged, message in [
        (decided, r"decided at about 0\.(29|3)"),
        (1 - shares, "probability of class"),
        (model.decision_function(X), "log-odds"),
        (100 * shares, "percentages"),
        (rng.permutation(model.predict(X)), "No declared step"),
    ]:
        with pytest.raises(InputError, match=message):
            checked(model, labels, logged)
