"""The tables and the walk, against brute force and against each other."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shap
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

from monitor import LossExplainer
from monitor.attribution.trees import kernel
from monitor.errors import MonitorError
from monitor.models.ensemble import Ensemble
from monitor.models.loading import load_model
from monitor.models.ranks import POINTS
from tests.support import oracle
from tests.support.zoo import fitted, patients, traffic


def numbers(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return frame, (frame @ rng.normal(size=columns) + frame.x0 * frame.x1 + rng.normal(size=rows)).to_numpy()


@settings(max_examples=30)
@given(
    seed=st.integers(0, 999),
    leaves=st.integers(2, 120),
    binary=st.booleans(),
    background_rows=st.integers(1, 9),
    table_bytes=st.sampled_from([0, 30_000, 2**28]),
    groups=st.sampled_from([None, {"pair": ["age", "room"]}, {"all": "*"}]),
)
def test_any_model_matches_brute_force_however_its_leaves_are_shared_out(
    seed, leaves, binary, background_rows, table_bytes, groups
):
    frame, labels = patients(300, seed)
    kind, labels, loss = (
        (LGBMClassifier, labels["flag"], oracle.logistic_loss)
        if binary
        else (LGBMRegressor, labels["number"], oracle.squared_error)
    )
    model = kind(n_estimators=3, num_leaves=leaves, learning_rate=0.8, min_child_samples=1, verbose=-1, n_jobs=1)
    model.fit(frame, labels)
    background = frame[seed % 2 :][:background_rows]  # every other time it holds the row itself
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "TABLE_BYTES", table_bytes)
        explainer = LossExplainer(model, background, groups=groups)
        result = explainer.explain(frame[:1], labels[:1])
    values, base, _ = oracle.loss_values(
        lambda rows: model.predict(rows, raw_score=True), loss, frame[:1], labels[0], background,
        list(explainer.columns.values()),
    )  # fmt: skip
    assert_allclose(result.values[0], values, atol=5e-6 if binary else 1e-7)
    assert_allclose(result.base_values[0], base)


@pytest.mark.parametrize("binary", [False, True])
def test_wide_tables_equal_the_walk_and_keep_under_their_cap(binary, monkeypatch):
    frame, labels = numbers(4000, 25)
    kind, labels = (LGBMClassifier, labels > 0) if binary else (LGBMRegressor, labels)
    model = kind(n_estimators=2, num_leaves=400, min_child_samples=1, verbose=-1).fit(frame, labels)
    results = []
    for cap in (0, 2**20, 2**26):
        monkeypatch.setattr(kernel, "TABLE_BYTES", cap)
        explainer = LossExplainer(model, frame[:150])
        results.append(explainer.explain(frame[-1100:], labels[-1100:]).values)
        assert cap / 8 <= explainer._kernel.outputs[0].tables.entries.nbytes <= cap + 256
    assert_allclose(results[1], results[0], atol=1e-6 if binary else 1e-11)
    assert_allclose(results[2], results[0], atol=1e-6 if binary else 1e-11)


@pytest.mark.parametrize("objective", ["multiclass", "l1"])
def test_tables_of_pairs_equal_the_walk_and_keep_under_their_cap(objective, monkeypatch):
    frame, labels = numbers(3000, 25)
    kind, labels = (
        (LGBMRegressor, 1e7 + labels) if objective == "l1" else (LGBMClassifier, np.digitize(labels, [-2, 2]))
    )
    model = kind(objective=objective, n_estimators=2, num_leaves=90, learning_rate=0.5, verbose=-1).fit(frame, labels)
    results, units = [], []
    for cap in (0, 2**21, 2**26):
        monkeypatch.setattr(kernel, "TABLE_BYTES", cap)
        explainer = LossExplainer(model, frame[:300])
        results.append(explainer.attribute(frame[-200:], labels[-200:]))
        assert sum(one.pairs.entries.nbytes for one in explainer._kernel.outputs) <= cap
        units.append(len(explainer._kernel.outputs[0].pairs.units.stops))
    assert 0 == units[0] < units[1] < units[2]
    for found in results[1:]:
        assert_allclose(found.shap_loss, results[0].shap_loss, atol=1e-6)
        assert_allclose(found.shap, results[0].shap, atol=1e-8)


@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_float32_tables_of_a_large_model_equal_the_walk_in_any_unit(unit, monkeypatch):
    frame, labels = numbers(3000, 12)
    labels = labels + 1e4
    model = load_model(LGBMRegressor(n_estimators=150, verbose=-1, n_jobs=1).fit(frame, labels))
    [trees] = model.structure.form.outputs
    scaled = Ensemble((trees._replace(value=trees.value * unit),), np.zeros(1))
    model = replace(
        model, structure=replace(model.structure, form=scaled), native_output=lambda cells: scaled.margin(cells.values)
    )
    labels[-1] = 1e45  # past the range of float32
    explainer = LossExplainer(model, frame[:50])
    found = explainer.attribute(frame[-200:], labels[-200:] * unit)
    assert explainer._kernel.outputs[0].tables.entries.dtype == np.float32
    monkeypatch.setattr(kernel, "TABLE_BYTES", 0)
    walked = LossExplainer(model, frame[:50]).attribute(frame[-200:], labels[-200:] * unit)
    for ours, exact in [(found.shap_loss, walked.shap_loss), (found.shap[..., 0], walked.shap[..., 0])]:
        assert (np.abs(ours - exact).max(axis=1) <= 5e-6 * np.abs(exact).sum(axis=1)).all()


def test_a_large_model_keeps_float64_where_its_leaves_cancel_to_almost_nothing():
    frame, labels = numbers(3000, 12)
    model = LGBMRegressor(n_estimators=150, verbose=-1, n_jobs=1).fit(frame, labels)
    predicted = model.predict(frame)
    order = predicted.argsort()
    first, second = order[np.diff(predicted[order]).argmin() + np.arange(2)]
    found = LossExplainer(model, frame.iloc[[first]], groups={"all": "*"}).explain(
        frame.iloc[[second]], [predicted[second]]
    )
    assert_allclose(found.values, -((predicted[second] - predicted[first]) ** 2), rtol=1e-6)


def test_columns_with_many_thresholds_gaps_and_rows_on_a_threshold_match_brute_force():
    frame, labels = numbers(3000, 2)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)
    model = LGBMRegressor(
        n_estimators=60, max_bin=2000, min_data_in_bin=1, min_child_samples=1, extra_trees=True, verbose=-1
    )
    thresholds = (
        model.fit(frame, labels).booster_.trees_to_dataframe().query("split_feature == 'x0'").threshold.unique()
    )
    assert len(thresholds) > 2 * POINTS
    edges = [np.nan, np.inf, -np.inf, *thresholds, *np.nextafter(thresholds.astype(float), np.inf)]
    rows, background = frame[: len(edges)].assign(x0=np.array(edges, float)), frame[-20:]
    found = LossExplainer(model, background).attribute(rows)
    assert_allclose(found.scores.margin[:, 0], model.predict(rows), atol=1e-12)
    for row in (0, 1, 2, 3, len(rows) - 1):
        expected = oracle.pair_values(model.predict, rows[row : row + 1], background, [["x0"], ["x1"]])[0]
        assert_allclose(found.shap[row], expected.mean(axis=0), atol=1e-12)


def test_an_unpruned_tree_of_50_000_nodes_matches_brute_force():
    frame, labels = numbers(26_000, 7)
    model = DecisionTreeRegressor(random_state=0).fit(frame, labels)
    rows, labels = numbers(30, 7, seed=1)
    result = LossExplainer(model, rows[5:]).explain(rows[:5], labels[:5])
    values, _, _ = oracle.loss_values(
        model.predict, oracle.squared_error, rows[:1], labels[0], rows[5:], [[c] for c in rows]
    )
    assert model.tree_.node_count > 50_000
    assert_allclose(result.values[0], values, atol=1e-9)


def test_a_path_through_more_features_than_a_word_has_bits():
    rooms = pd.DataFrame(np.eye(150)).add_prefix("room_")
    effect = 1.5 ** (np.arange(150) / 10)
    model = DecisionTreeRegressor(random_state=0).fit(rooms, effect)
    shap_values = LossExplainer(model, rooms[:3]).attribute(rooms[40:41]).shap[0, :, 0]
    players = [["room_0"], ["room_1"], ["room_2"], ["room_40"], [*rooms.columns[3:40], *rooms.columns[41:]]]
    expected = oracle.pair_values(model.predict, rooms[40:41], rooms[:3], players)[0].mean(axis=0)[:, 0]
    assert model.get_depth() > 128
    assert_allclose(shap_values[[0, 1, 2, 40]], expected[:4], atol=1e-12)
    assert np.count_nonzero(shap_values) <= 4


@pytest.mark.parametrize("kind", [XGBRegressor, XGBClassifier])
def test_shap_agrees_on_a_plain_numeric_model(kind):
    frame, labels = numbers(1500, 14)
    labels = labels if kind is XGBRegressor else (labels > 0).astype(int)
    model = kind(n_estimators=10, n_jobs=1).fit(frame, labels)
    peer = shap.TreeExplainer(model, frame[:40], "log_loss", "interventional").shap_values(frame[-9:], labels[-9:])
    assert_allclose(LossExplainer(model, frame[:40]).explain(frame[-9:], labels[-9:]).values, peer, atol=5e-5)


@pytest.mark.parametrize("name", ["xgboost", "lightgbm binary", "xgboost multiclass", "forest", "histogram quantile"])
def test_a_rows_values_do_not_depend_on_its_batch_or_on_threads(name):
    (rows, labels), background = traffic(name, 4500, seed=2), traffic(name, 40, seed=1)[0]
    whole = LossExplainer(fitted(name), background, threads=1).attribute(rows, labels)
    threaded = LossExplainer(fitted(name), background, threads=3)
    for part in (slice(None), slice(7, 8), slice(33, 390)):
        found = threaded.attribute(rows[part], labels[part])
        assert_array_equal(found.shap, whole.shap[part])
        assert_allclose(found.shap_loss, whole.shap_loss[part], rtol=1e-12, atol=1e-14)


def test_margins_far_apart_and_labels_far_off_still_match_brute_force():
    frame, labels = numbers(600, 3)
    sure = LGBMClassifier(n_estimators=8, learning_rate=4, verbose=-1).fit(frame, frame.x0 > frame.x1)
    large = LGBMRegressor(n_estimators=5, verbose=-1).fit(frame, 1.7e9 + labels)
    assert np.ptp(sure.predict(frame[:30], raw_score=True)) > 40
    for model, loss, label in [
        (sure, oracle.logistic_loss, 1),
        (large, oracle.squared_error, 1.7e9),
        (large, oracle.squared_error, 0),
    ]:
        found = LossExplainer(model, frame[:30]).explain(frame[-200:], [label] * 200).values[-1]
        expected, _, _ = oracle.loss_values(
            lambda rows, model=model: model.predict(rows, raw_score=True), loss, frame[-1:], label, frame[:30],
            [[column] for column in frame],
        )  # fmt: skip
        assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


def test_values_that_do_not_add_up_are_refused():
    rows, labels = traffic("xgboost", 20, seed=1)
    explainer = LossExplainer(fitted("xgboost"), rows)
    explainer._kernel.outputs[0].tables.entries[:] *= 1.001
    for method in (explainer.explain, explainer.attribute):
        with pytest.raises(MonitorError, match="miss its loss"):
            method(rows, labels)


@pytest.mark.parametrize("writable", [True, False])
def test_compiled_code_is_kept_in_the_users_cache_when_the_install_cannot_be_written(writable, tmp_path):
    # A file in a folder's place stops root too.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "loops.py").write_text(
        "from monitor.models.compiled import compiled\n@compiled\ndef one():\n return 1\n"
    )
    cache = tmp_path / ("cache" if writable else "__pycache__")
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-c", "import loops; assert loops.one() == 1"]
    subprocess.run(
        command, cwd=tmp_path, env=environment | {"XDG_CACHE_HOME": str(cache), "HOME": str(cache)}, check=True
    )
    assert any(tmp_path.rglob("*.nbc")) == writable
