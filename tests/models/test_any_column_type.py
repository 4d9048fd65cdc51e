"""Whatever a column's type and the model's library, the loss is that of the model's own predictions."""

import random
import zlib

import category_encoders
import cloudpickle
import numpy as np
import pandas as pd
import polars
import pytest
import xgboost
from catboost import CatBoostRegressor
from feature_engine.encoding import MeanEncoder
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder
from xgboost import XGBRegressor

from monitor import LossExplainer, analyze
from monitor.baseline.frozen import Baseline
from monitor.errors import InputError
from monitor.models.loading import load_model
from monitor.models.naming import fitted_to
from monitor.models.oracle import require_library_reading
from monitor.project.monitored import Monitored, deployment_of
from monitor.scoring.fitting import fit_baseline
from tests.support.shop import START, day

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS, DAYS = 120, 3
VALUES = {
    "flags": pd.Series([False, True]),
    "float32": pd.Series([0.1, 0.2, 0.35], dtype="float32"),
    "float64": pd.Series([0.1 + 0.2, 1 / 3, 2.0]),
    "small integers": pd.Series([7, 101, -3], dtype="int16"),
    "long integers": pd.Series([2**60 + 1, 2**60 + 2, 2**60 + 3]),
    "digits": pd.Series(["101", "102", "007"]),
    "floats as text": pd.Series(["1.0", "2.0", "3.5"]),
    "versions": pd.Series(["2", "2.0", "2.10", "2.1"]),
    "flags as text": pd.Series(["False", "True"]),
    "padded": pd.Series([" a", " b", "c  "]),
    "with empty text": pd.Series(["a", "b", ""]),
    "not ASCII": pd.Series(["Bonn", "Köln", "東京", "Ulm"]),
    "intervals": pd.Series(pd.interval_range(0, 1.5, 3)),
    "times": pd.Series(pd.date_range("2023-01-01", periods=3)),
    "durations": pd.Series(pd.to_timedelta([1, 2, 30], "D")),
    "nullable integers": pd.Series([1, 20, None], dtype="Int64"),
    "nullable flags": pd.Series([False, True, None], dtype="boolean"),
    "nullable text": pd.Series(["a", "b", None], dtype="string"),
    "text with None": pd.Series(["a", "b", None], dtype=object),
}


def encoded(encoder, columns):
    return make_pipeline(make_column_transformer((encoder, columns), remainder="passthrough"), Ridge())


def trees(_=None):
    keys = {"min_data_per_group": 1, "min_child_samples": 2, "cat_smooth": 0, "verbose": -1, "n_jobs": 1}
    return LGBMRegressor(n_estimators=8, learning_rate=0.7, **keys)


def boosted(_=None):
    return XGBRegressor(n_estimators=8, learning_rate=0.7, enable_categorical=True, n_jobs=1)


def catboost(columns):
    keys = {"verbose": 0, "thread_count": 1, "allow_writing_files": False, "max_ctr_complexity": 1}
    return CatBoostRegressor(30, learning_rate=0.7, depth=3, cat_features=columns, **keys)


def hashed(rows):
    spelled = np.vectorize(lambda value: zlib.crc32(str(value).encode()) % 97)
    return spelled(rows.astype(object).to_numpy())


GAPS = {"nullable integers", "nullable flags", "nullable text", "text with None"}
OBJECTS = {"intervals", "times", "durations"}
# How each is made, whether it takes its columns as Categoricals, and the columns that its library does not take.
MODELS = {
    "LightGBM": (trees, True, OBJECTS),
    "XGBoost": (
        boosted,
        True,
        {*OBJECTS, "flags", "nullable flags", "nullable integers", "float32", "float64", "not ASCII"},
    ),
    "CatBoost": (catboost, False, {*OBJECTS, *GAPS, "float32", "float64"}),
    "histogram": (lambda _: HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=2), True, {"nullable text"}),
    "one-hot": (lambda names: encoded(OneHotEncoder(handle_unknown="ignore"), names), False, {"nullable text"}),
    "ordinal": (lambda names: encoded(OrdinalEncoder(encoded_missing_value=-1), names), False, {"nullable text"}),
    "target": (lambda names: encoded(TargetEncoder(target_type="continuous"), names), True, {"nullable text"}),
    "category_encoders": (
        lambda names: make_pipeline(category_encoders.TargetEncoder(cols=names), Ridge()),
        False,
        set(),
    ),
    "feature-engine": (lambda names: make_pipeline(MeanEncoder(names, ignore_format=True), Ridge()), False, GAPS),
    "wrapped LightGBM": (lambda _: TransformedTargetRegressor(trees()), True, OBJECTS),
}
# So many columns are drawn for these. The encoders of scikit-learn share the code that "one-hot" tries on all.
SLOW = {"category_encoders": 4, "feature-engine": 5, "ordinal": 5, "target": 5, "wrapped LightGBM": 5}
ROLES = {"timestamp": "scored_at", "label": "minutes", "reference": (day(0), day(DAYS - 1)), "progress": False}


def table(names, as_categorical=False, seed=0):
    """Features with these columns of `VALUES`, and a log of them whose label depends on every value."""
    rng = np.random.default_rng(seed)
    features, labels = pd.DataFrame(index=range(ROWS)), rng.normal(size=ROWS)
    for name in names:
        codes = rng.integers(len(VALUES[name]), size=ROWS)
        column = VALUES[name].take(codes).reset_index(drop=True)
        features[name] = column.astype("category") if as_categorical else column
        labels += 4 * rng.permutation(len(VALUES[name]))[codes]
    at = pd.Timestamp(START) + pd.to_timedelta(np.arange(ROWS) % DAYS, "D")
    return features, features.assign(case_id=np.arange(ROWS), scored_at=at, minutes=labels)


def assert_analyze_agrees(model, rows, predictions, **keys):
    found = analyze(model, rows, **ROLES, background_rows=2, explained_rows_per_day=20, **keys).performance()
    assert found["loss"].mean() == pytest.approx(np.mean((predictions - np.asarray(rows["minutes"])) ** 2), rel=1e-4)


@pytest.fixture
def night_predictions(open_shop):
    """Through the store and a baseline's stored form, as the night has them."""

    def predict(model, content, url=None, **keys):
        shop = open_shop(url, model="model.pkl", trusted_pickle=True, reference_days=DAYS, background_rows=2, **keys)
        (shop.folder / "model.pkl").write_bytes(cloudpickle.dumps(model))
        content(shop) if callable(content) else shop.ingest(content)
        deployment = deployment_of(shop.project, "shop")
        baseline = fit_baseline(deployment, "initial", deployment.settings.reference)
        monitored = Monitored(shop.project, "shop", "initial", Baseline.from_stored(*baseline.stored()))
        [rows] = monitored.read(day(0), day(DAYS))
        return monitored.score(rows).prediction[np.argsort(rows.log["id"].astype(int)), 0]

    return predict


@pytest.mark.parametrize("model_name", MODELS)
def test_any_columns_give_the_models_own_loss_in_a_table_and_through_files(model_name, night_predictions):
    make, as_categorical, refused = MODELS[model_name]
    seed, names = zlib.crc32(model_name.encode()), [name for name in VALUES if name not in refused]
    if model_name in SLOW:
        names = random.Random(seed).sample(names, SLOW[model_name])
    features, rows = table(names, as_categorical, seed)
    model = make(names).fit(features, rows.minutes)
    wanted = model.predict(features)
    assert_allclose(LossExplainer(model, features[:9]).score(features).prediction[:, 0], wanted, atol=1e-4)
    assert_analyze_agrees(model, rows, wanted)
    # pandas writes no Categorical of intervals or durations to Parquet as what it is.
    savable = rows.astype({name: VALUES[name].dtype for name in OBJECTS & {*names}})
    for content in (savable, rows.to_csv(index=False)):
        assert_allclose(night_predictions(model, content), wanted, atol=1e-4)


def test_a_model_that_answers_to_any_spelling_gets_the_types_of_the_table_or_the_file(night_predictions):
    features, rows = table(["flags", "float32", "long integers", "versions", "times", "durations"])
    model = make_pipeline(FunctionTransformer(hashed), Ridge()).fit(features, rows.minutes)
    assert_allclose(night_predictions(model, rows), model.predict(features))
    features, rows = table(["intervals", "floats as text", *sorted(GAPS)])
    model = make_pipeline(FunctionTransformer(hashed), Ridge()).fit(features, rows.minutes)
    assert_analyze_agrees(model, rows, model.predict(features))


def test_a_source_table_keeps_flags_long_integers_and_spellings(night_predictions, postgres_url):
    features, rows = table(["flags", "long integers", "versions", "float64"])
    model = make_pipeline(FunctionTransformer(hashed), Ridge()).fit(features, rows.minutes)

    def fill(shop):
        columns = 'flags bool, "long integers" int8, versions text, float64 float8'
        shop.sql(f"CREATE TABLE cases ({columns}, case_id int, scored_at timestamp, minutes float8)")
        shop.insert("cases", rows.astype({"float64": str}))

    assert_allclose(night_predictions(model, fill, postgres_url, source={"table": "cases"}), model.predict(features))


def test_a_function_gets_the_text_of_a_csv_file_that_looks_like_numbers(night_predictions):
    features, rows = table(["versions"])

    def price(rows):
        return rows.versions.map({"2": 1, "2.0": 2, "2.10": 3, "2.1": 4}).fillna(0).to_numpy(dtype=float)

    assert_allclose(night_predictions(price, rows.to_csv(index=False), features=["versions"]), price(features))


def test_steps_that_were_given_float32_round_as_they_did():
    _, rows = table([])
    features = pd.DataFrame(np.random.default_rng(0).integers(40, size=(ROWS, 3)) / 7, dtype="float32").add_prefix("v")
    model = make_pipeline(StandardScaler(), boosted()).fit(features, rows.minutes)
    assert_analyze_agrees(model, polars.from_pandas(rows.join(features)), model.predict(features))


def test_long_whole_numbers_that_are_amounts_stay_numbers():
    _, rows = table([])
    rows["nanoseconds"] = 2**60 + 10**15 * np.arange(ROWS)
    result = analyze(lambda x: x.nanoseconds / 1e17, rows, **ROLES, id="case_id", task="regression")
    assert [each.kind for each in result._history.scorer.baseline.inputs] == ["number"]


def test_categories_of_which_xgboost_kept_only_the_codes_come_from_the_table_or_are_asked_for(night_predictions):
    features, rows = table(["not ASCII"], as_categorical=True)
    model = boosted().fit(features, rows.minutes)
    assert_analyze_agrees(model, rows, model.predict(features))
    with pytest.raises(InputError, match=r"'not ASCII'.*under `categories`"):
        night_predictions(model, rows)
    listed = {"not ASCII": features["not ASCII"].cat.categories.tolist()}
    assert_allclose(night_predictions(model, rows, categories=listed), model.predict(features), atol=1e-4)


@pytest.mark.parametrize("model_name", ["LightGBM", "XGBoost", "CatBoost", "histogram", "one-hot", "wrapped LightGBM"])
def test_a_reading_that_is_not_the_librarys_is_refused_with_its_column(model_name):
    make, as_categorical, _ = MODELS[model_name]
    features, rows = table(["digits", "small integers"], as_categorical)
    model = make(list(features)).fit(features, rows.minutes)
    logged = features.astype(str).astype("category")
    read = fitted_to(load_model(model), logged, {})
    require_library_reading(read, logged, features)
    with pytest.raises(InputError, match="reads 'digits'"):
        require_library_reading(read, logged.assign(digits=logged.digits.astype(str).replace("007", "101")), features)


@pytest.mark.parametrize(
    ("values", "encoder"), [(["a", None, np.nan], OneHotEncoder), (["a", 1, "1"], category_encoders.OneHotEncoder)]
)
def test_what_no_log_can_tell_apart_is_refused_with_its_column(values, encoder):
    features = pd.DataFrame({"odd": pd.Series(values * (ROWS // 3), dtype=object)})
    rows = table([])[1].assign(odd=features.odd, minutes=[0, 5, 9] * (ROWS // 3))
    with pytest.raises(InputError, match="'odd'"):
        analyze(make_pipeline(encoder(), Ridge()).fit(features, rows.minutes), rows, **ROLES)


def test_codes_where_the_model_knows_names_are_refused():
    features, rows = table(["not ASCII"], as_categorical=True)
    model = trees().fit(features, rows.minutes)
    with pytest.raises(InputError, match="knows no value of 'not_ASCII'"):
        analyze(model, rows.assign(**{"not ASCII": features["not ASCII"].cat.codes}), **ROLES)


def test_a_later_version_that_tells_apart_more_spellings_does_not_get_them_merged():
    features, rows = table(["versions"], as_categorical=True)
    merged = features.astype(str).replace("2.0", "2").astype("category")
    models = {"a": trees().fit(merged, rows.minutes), "b": trees().fit(features, rows.minutes)}
    later = rows.assign(scored_at=rows.scored_at + pd.Timedelta(days=DAYS), release="b")
    result = analyze(models, pd.concat([rows.assign(release="a"), later]), **ROLES, version="release")
    assert any("120 rows were left out" in each and "'versions'" in each for each in result.warnings)


def test_whole_numbers_that_are_not_the_codes_that_a_model_kept_are_refused():
    features, rows = table(["small integers"], as_categorical=True)
    codes = features["small integers"].cat.codes.to_frame("small integers")
    data = xgboost.DMatrix(codes.to_numpy(), rows.minutes, feature_names=[*codes], feature_types=["c"])
    model = xgboost.train({"nthread": 1}, data, 2)
    assert_analyze_agrees(model, rows.assign(**codes), model.predict(data))
    with pytest.raises(InputError, match=r"'small integers' only by the codes.*`categories`"):
        analyze(model, rows.astype({"small integers": int}), **ROLES)


def test_a_wrapped_encoder_gets_back_the_spaces_and_the_empty_text_that_a_csv_file_loses(night_predictions):
    features, rows = table(["padded", "with empty text"])
    inner = encoded(OneHotEncoder(handle_unknown="ignore"), list(features)).fit(features, rows.minutes)
    found = night_predictions(lambda x: inner.predict(x), rows.to_csv(index=False), features=list(features))
    assert_allclose(found, inner.predict(features))


def test_values_that_a_hash_makes_alike_keep_their_type():
    features, rows = table(["flags", "small integers"])

    def price(rows):
        hashes = {"True": 0, "False": 0, "7": 0, "101": 0, "-3": 0}
        return (
            rows.astype(object)
            .map(lambda value: hashes.get(str(value), zlib.crc32(str(value).encode()) % 9))
            .sum(axis=1)
        )

    assert_analyze_agrees(price, rows, price(features), features=list(features), task="regression")
