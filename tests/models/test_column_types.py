"""Columns reach a model as they did in training, whatever the log made of them."""

import zlib

import category_encoders
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
from catboost import CatBoostRegressor
from feature_engine.encoding import MeanEncoder
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from xgboost import XGBRegressor

from monitor import LossExplainer
from monitor.models.inputs import category_text
from monitor.models.loading import load_model
from monitor.models.naming import fitted_to

pytestmark = pytest.mark.filterwarnings("ignore")
rng = np.random.default_rng(0)
CODES = rng.choice([101, 102, 205, 310], 200)
BASE = pd.DataFrame({"unit price": rng.normal(size=200), "visits": rng.integers(0, 9, 200)})
LABELS = BASE["unit price"] + BASE.visits + 5 * (CODES == 102)
COLUMNS = {
    "text": pd.Series(CODES.astype(str), dtype=object),
    "integers": pd.Series(CODES),
    "text categories": pd.Series(CODES.astype(str), dtype="category"),
    "integer categories": pd.Series(pd.Categorical(CODES, [310, 102, 205, 101])),
    "times": pd.Series(pd.Timestamp("2023-01-01") + pd.to_timedelta(CODES, "D")),
    "flags": pd.Series(CODES == 102),
}
COLUMNS |= {"dates": COLUMNS["times"].dt.date, "zoned times": COLUMNS["times"].dt.tz_localize("Europe/Berlin")}


def trees():
    return LGBMRegressor(n_estimators=5, learning_rate=0.5, min_data_per_group=1, cat_smooth=0, verbose=-1, n_jobs=1)


def own(step):
    return make_pipeline(FunctionTransformer(lambda rows: rows.assign(store=step(rows.store))), Ridge())


def one_hot():
    return make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["store"]), remainder="passthrough")


class Service:
    """A user's own wrapper, which says nothing of its columns."""

    def __init__(self, inner):
        self.inner = inner

    def fit(self, rows, labels):
        self.inner.fit(rows, labels)
        return self

    def predict(self, rows):
        return self.inner.predict(rows)


CASES = [
    ("text", lambda: make_pipeline(category_encoders.TargetEncoder(cols=["store"]), trees())),
    ("text", lambda: make_pipeline(MeanEncoder(), PCA(), Ridge())),
    ("text", lambda: make_pipeline(FunctionTransformer(lambda rows: rows.copy()), one_hot(), Ridge())),
    ("text", lambda: own(lambda store: store == "102")),
    ("text", lambda: own(lambda store: store.str[-1].astype(int))),
    ("text", lambda: Service(make_pipeline(one_hot(), Ridge()))),
    ("text", lambda: Service(CatBoostRegressor(5, cat_features=["store"], verbose=0, allow_writing_files=False))),
    ("integers", lambda: make_pipeline(category_encoders.TargetEncoder(cols=["store"]), trees())),
    ("integers", lambda: own(lambda store: store.astype(str) == "102")),
    ("integers", lambda: own(lambda store: store.map(lambda code: zlib.crc32(str(code).encode()) % 7))),
    ("integers", lambda: own(lambda store: store.map({102: 1}).fillna(0))),
    ("text categories", lambda: TransformedTargetRegressor(trees())),
    ("text categories", lambda: Service(XGBRegressor(n_estimators=3, enable_categorical=True, n_jobs=1))),
    ("integer categories", lambda: Service(trees())),
    ("integer categories", lambda: VotingRegressor([("a", trees()), ("b", Ridge())])),
    ("integer categories", lambda: StackingRegressor([("a", trees()), ("b", Ridge())], KNeighborsRegressor(), cv=2)),
    ("integer categories", lambda: make_pipeline(FunctionTransformer(lambda rows: rows.copy()), trees())),
    ("times", lambda: own(lambda store: store.dt.dayofweek)),
    ("times", lambda: make_pipeline(one_hot(), Ridge())),
    ("zoned times", lambda: own(lambda store: store.dt.day)),
    ("zoned times", lambda: own(lambda store: (store - pd.Timestamp("2023-01-01", tz="UTC")).dt.total_seconds())),
    ("dates", lambda: own(lambda store: store.map(lambda day: day.weekday()))),
    ("flags", lambda: own(lambda store: ~store)),
]


def as_logged(rows, inputs, typed):
    """Floats and categories of text. Only a `typed` log keeps digits as text."""
    columns = {}
    for one, (_, column) in zip(inputs, rows.items(), strict=True):
        numbers = pd.to_numeric(column.astype(object).map(lambda v: v * 1 if v in (True, False) else str(v)), "coerce")
        is_text = numbers.isna().any() or (typed and isinstance(column[0], str))
        is_category = one.kind == "category" or (one.kind == "unknown" and is_text)
        columns[one.name] = (
            column.astype(object).map(category_text).astype("category") if is_category else numbers * 1.0
        )
    return pd.DataFrame(columns)


@pytest.mark.parametrize(("column", "make"), CASES)
def test_a_model_predicts_on_a_log_what_it_predicted_on_its_own_columns(column, make):
    rows = BASE.assign(store=COLUMNS[column])
    native = make().fit(rows, LABELS)
    wanted, model = (
        native.predict(rows),
        load_model(native, features=list(rows) if isinstance(native, Service) else None),
    )
    assert_allclose(LossExplainer(model, rows[:20]).score(rows).prediction[:, 0], wanted, atol=1e-5)
    for typed in (False, True):
        log = as_logged(rows, model.inputs, typed)
        explainer = LossExplainer(fitted_to(model, log, {}), log[:2])
        assert_allclose(explainer.score(log[100:]).prediction[:, 0], wanted[100:], atol=1e-5)


def test_a_subclass_gets_the_names_that_it_was_trained_on_and_not_lightgbms():
    class Ordering(LGBMRegressor):
        def predict(self, rows):
            return super().predict(rows.reindex(columns=self.order))

    model = Ordering(n_estimators=5, verbose=-1).fit(BASE, LABELS)
    model.order = BASE.columns
    assert_allclose(LossExplainer(model, BASE[:2]).score(BASE).prediction[:, 0], model.predict(BASE))


def test_several_columns_that_fail_together_are_settled_together():
    rows = BASE.assign(store=COLUMNS["text"], depot=COLUMNS["text"][::-1].to_numpy(), opened=COLUMNS["times"])

    def price(rows):
        return rows.visits / 2 + (rows.store.str[0] == rows.depot.str[0]) + rows.opened.dt.day

    model = load_model(price, features=list(rows))
    log = as_logged(rows, model.inputs, typed=False)
    assert_allclose(LossExplainer(fitted_to(model, log, {}), log[:2]).score(log).prediction[:, 0], price(rows))


def test_a_black_box_whose_values_were_wrong_says_that_it_is_read_anew():
    log = BASE.assign(store=CODES).astype(float)
    for code, reading in [("102", 2), (102, 1)]:
        model = load_model(lambda rows, code=code: rows.visits + (rows.store == code), features=list(log))
        assert fitted_to(model, log, {}).reading == reading


@pytest.mark.parametrize("convert", [polars.from_pandas, lambda rows: polars.from_pandas(rows).lazy(), pa.table])
def test_polars_and_arrow_tables_give_what_pandas_gives(convert):
    rows = BASE.assign(store=COLUMNS["text categories"])
    model = trees().fit(rows, LABELS)
    labels = pa.chunked_array([LABELS]) if convert is pa.table else polars.Series(LABELS)
    found = LossExplainer(model, convert(rows[:9])).explain(convert(rows), labels)
    assert_allclose(found.values, LossExplainer(model, rows[:9]).explain(rows, LABELS).values)
