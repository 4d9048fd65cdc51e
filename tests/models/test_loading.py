"""Model files, and frames, as people have them."""

import os
import subprocess
import sys
from dataclasses import replace

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from monitor import LossExplainer
from monitor.errors import InputError, MonitorError
from monitor.models import ensemble, files, loading
from monitor.models.loading import load_model, model_hash
from tests.support.zoo import complete, fitted, known_only, patients, traffic

FRAME, LABELS = patients(400, seed=5)
SAVERS = {
    "xgboost.json": lambda path: fitted("xgboost").save_model(path),
    "xgboost.ubj": lambda path: fitted("xgboost").save_model(path),
    "lightgbm.txt": lambda path: fitted("lightgbm").booster_.save_model(path),
    "catboost.cbm": lambda path: fitted("catboost categories").save_model(path),
    "catboost.json": lambda path: fitted("catboost categories").save_model(path, format="json"),
    "histogram.skops": lambda path: skops.io.dump(fitted("histogram"), path),
    "histogram.pkl": lambda path: joblib.dump(fitted("histogram"), path),
    "histogram.gz": lambda path: joblib.dump(fitted("histogram"), path, compress=True),
}


def margins(model, rows, **options):
    return LossExplainer(load_model(model, **options), rows[:20]).score(rows).margin[:, 0]


def small_lightgbm(frame, **options):
    return lightgbm.LGBMRegressor(n_estimators=5, verbose=-1).fit(frame, LABELS["number"], **options)


@pytest.mark.parametrize("name", SAVERS)
def test_a_files_kind_comes_from_its_content_and_a_cut_file_is_refused(name, tmp_path):
    SAVERS[name](tmp_path / name)
    content, path = (tmp_path / name).read_bytes(), tmp_path / "model"
    path.write_bytes(content)
    assert [one.name for one in load_model(path, trusted_pickle=True).inputs] == list(FRAME)
    for size in [*np.linspace(0, len(content) - 12, 12).astype(int), 1, 7, len(content) - 64]:
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match=r"cannot be read|not a model file"):
            load_model(path, trusted_pickle=True)


def test_a_lightgbm_file_may_have_windows_line_ends_but_not_a_hole(tmp_path):
    text, path = fitted("lightgbm").booster_.model_to_string(), tmp_path / "model.txt"
    path.write_bytes(text.replace("\n", "\r\n").encode())
    assert_allclose(margins(path, FRAME), fitted("lightgbm").predict(FRAME))
    for damaged in [
        text[: text.index("Tree=3")] + text[text.index("Tree=4") :],
        text.replace("\nleaf_value=", "\nleaf_value=1 ", 1),
        text[: text.index("\npandas_categorical") + 9],
    ]:
        path.write_text(damaged)
        with pytest.raises(InputError, match="cannot be read"):
            load_model(path)


def test_code_in_a_file_runs_only_if_the_config_trusts_it(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    joblib.dump(Trap(), tmp_path / "model.pkl")
    with pytest.raises(InputError, match=r"is a pickle.*trusted_pickle"):
        load_model(tmp_path / "model.pkl")
    assert not (tmp_path / "sprung").exists()
    pipeline = make_pipeline(FunctionTransformer(complete), Ridge()).fit(FRAME, LABELS["number"])
    skops.io.dump(pipeline, tmp_path / "model.skops")
    with pytest.raises(InputError, match=r"zoo\.complete, which could run any code"):
        load_model(tmp_path / "model.skops")
    assert_allclose(margins(tmp_path / "model.skops", FRAME, trusted_pickle=True), pipeline.predict(FRAME))


def test_a_function_is_found_beside_the_config_and_its_hash_follows_its_source(tmp_path):
    source = tmp_path / "pricing_rules.py"
    source.write_text("def price(rows):\n    return 2 * rows.dose\n")
    before = model_hash("pricing_rules:price", tmp_path)
    assert "pricing_rules" not in sys.modules
    assert_allclose(margins("pricing_rules:price", FRAME, features=["dose"], folder=tmp_path), 2 * FRAME.dose)
    source.write_text("def price(rows):\n    return 3 * rows.dose\n")
    assert model_hash("pricing_rules:price", tmp_path) != before
    for name, message in [
        ("pricing_rules:price", "list them under `features`"),
        ("pricing_rules:cost", "cannot be imported"),
        ("pricing_rule:price", "no module 'pricing_rule'"),
        ("model.json", "no model file"),
    ]:
        with pytest.raises(InputError, match=message):
            load_model(name, folder=tmp_path)


def test_hashing_a_model_imports_nothing_heavy():
    code = "import sys, monitor.models.loading; sys.exit(bool({'numpy', 'sklearn'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_loading_a_lightgbm_file_imports_neither_its_library_nor_the_compiler(tmp_path):
    SAVERS["lightgbm.txt"](tmp_path / "model.txt")
    code = "import sys, monitor.attribution.losses.choice, monitor.models.loading as m; m.load_model('model.txt'); "
    code += "sys.exit(' '.join({'lightgbm', 'numba', 'scipy', 'sklearn'} & set(sys.modules)) or 0)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)


@pytest.mark.parametrize(
    ("module", "limit"),
    [(files, "MAX_FILE_BYTES"), (ensemble, "MAX_NODES"), (loading, "MAX_FEATURES"), (loading, "MAX_CATEGORIES")],
)
def test_a_model_past_a_limit_is_refused(module, limit, monkeypatch, tmp_path):
    fitted("xgboost").save_model(tmp_path / "model.json")
    monkeypatch.setattr(module, limit, 5)
    with pytest.raises(InputError, match="limit"):
        load_model(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x, y: xgboost.XGBRanker(n_estimators=1).fit(x, y > 0, qid=np.zeros(len(y))), "rank:ndcg"),
        (lambda x, y: xgboost.XGBRegressor(n_estimators=1).fit(x, np.c_[y, y]), "several targets"),
        (
            lambda x, y: lightgbm.LGBMClassifier(objective="multiclassova", verbose=-1, n_estimators=1).fit(
                x, y.round().clip(-1, 1)
            ),
            "multiclassova",
        ),
        (lambda x, y: RandomForestRegressor(1).fit(x, np.c_[y, y]), "several targets"),
        (lambda x, y: Ridge().fit(x, np.c_[y, y]), "several targets"),
        (lambda x, y: xgboost.XGBRegressor(), "not fitted"),
        (lambda x, y: make_pipeline(FunctionTransformer(), Ridge()), "not fitted"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(make, message):
    with pytest.raises(InputError, match=message):
        load_model(make(complete(FRAME), LABELS["number"]))


def test_a_misread_model_is_caught_by_its_librarys_predictions():
    model = load_model(fitted("lightgbm"))
    misread = replace(model.structure, encode=lambda cells: np.nan_to_num(model.structure.encode(cells)) + 0.1)
    with pytest.raises(MonitorError, match="misread"):
        LossExplainer(replace(model, structure=misread), FRAME)


def test_a_bare_booster_uses_every_round_where_its_wrapper_stops_at_the_best():
    wrapper = fitted("xgboost stopped")
    every_round = wrapper.get_booster().inplace_predict(FRAME)
    assert np.abs(every_round - wrapper.predict(FRAME)).max() > 0.1
    assert_allclose(margins(wrapper.get_booster(), FRAME), every_round, atol=1e-5)


@pytest.mark.parametrize("make", [lambda: xgboost.XGBRegressor(n_estimators=3), Ridge])
def test_a_model_trained_on_an_array_takes_its_columns_in_order_or_from_features(make):
    rows = complete(FRAME)
    model = make().fit(rows.to_numpy(), LABELS["number"])
    assert_allclose(margins(model, rows), model.predict(rows.to_numpy()), atol=1e-6)
    assert_allclose(margins(model, rows.iloc[:, ::-1], features=list(rows)), model.predict(rows.to_numpy()), atol=1e-6)
    with pytest.raises(InputError, match="reads 4 columns, but 5"):
        margins(model, rows.assign(extra=1))


def test_lightgbms_categories_are_found_among_ordered_and_integer_ones_and_names_with_spaces():
    frame = FRAME.assign(ward=FRAME.ward.cat.as_ordered()).rename(columns={"dose": "daily dose"})
    for declared in ("auto", ["room", "ward", "flag"]):
        model = small_lightgbm(frame, categorical_feature=declared)
        assert_allclose(margins(model, frame.astype({"room": str, "ward": float})), model.predict(frame))


def test_xgboost_categories_that_are_not_ascii_need_their_names_in_the_config():
    names = ["Zürich", "東京", "NA", "d", "é", "f"]
    frame = FRAME.assign(room=FRAME.room.cat.rename_categories(names))
    model = xgboost.XGBRegressor(n_estimators=3, enable_categorical=True).fit(frame, LABELS["number"])
    assert_allclose(margins(model, frame), model.predict(frame), atol=1e-6)
    text = frame.astype({"room": str})
    assert_allclose(margins(model, text, categories={"room": names}), model.predict(frame), atol=1e-6)
    with pytest.raises(InputError, match="under `categories`"):
        margins(model, text)


def test_columns_are_matched_by_name_whatever_their_order_index_and_types():
    rows = known_only(traffic("xgboost", 30, seed=2)[0])
    untidy = rows.astype({"age": "Float64", "dose": object, "ward": float, "flag": bool, "room": "string"})
    untidy = untidy.iloc[:, ::-1].assign(note="x").set_axis(range(60, 0, -2))
    assert_allclose(margins(fitted("xgboost"), untidy), fitted("xgboost").predict(rows), atol=1e-6)


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "histogram", "forest", "catboost numbers"])
def test_no_rows_infinities_and_an_empty_column_are_ordinary(name):
    rows, labels = traffic(name, 4, seed=2)
    odd = rows.assign(age=None, dose=[np.inf, -np.inf, 1e25, -1e25])
    explainer = LossExplainer(fitted(name), pd.concat([odd.astype({"age": float}), rows]))
    shap = explainer.attribute(odd.iloc[[0, 1, 0, 1]].assign(dose=odd.dose.to_numpy()), labels).shap
    assert_allclose(shap[:2], shap[2:])
    assert explainer.explain(rows[:0], labels[:0]).values.shape == (0, rows.shape[1])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (complete(FRAME).rename(columns={"dose": "Dose"}), "lack the model's feature 'dose'; did you mean 'Dose'"),
        (complete(FRAME).assign(dose="1,5"), "reads 'dose' as a number, but it holds '1,5'"),
        (complete(FRAME).assign(dose=np.nan), "missing or infinite values in 'dose'"),
        (pd.concat([complete(FRAME), FRAME.dose], axis=1), "two columns named 'dose'"),
        (complete(FRAME).to_numpy(), "must be a pandas DataFrame"),
    ],
)
def test_rows_that_do_not_fit_the_model_are_told_why(rows, message):
    with pytest.raises(InputError, match=message):
        LossExplainer(fitted("ridge"), complete(FRAME)).score(rows)


def test_float32_rounding_near_zero_is_not_taken_for_a_misreading():
    frame = FRAME.select_dtypes("number")
    model = xgboost.XGBRegressor(n_estimators=60).fit(frame, 1000 * LABELS["number"])
    nearest = frame.iloc[[np.abs(model.predict(frame)).argmin()]]
    assert_allclose(margins(model, nearest), model.predict(nearest), atol=1e-2)


def test_loading_prints_nothing_where_results_go(tmp_path, capfd):
    text = fitted("lightgbm").booster_.model_to_string()
    (tmp_path / "model.txt").write_text(text.replace("[boosting:", "[from_a_later_release: 1]\n[boosting:"))
    capfd.readouterr()
    margins(tmp_path / "model.txt", FRAME)
    assert capfd.readouterr().out == ""
