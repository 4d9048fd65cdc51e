"""The metrics against scikit-learn's, and the intervals against repeated samples."""

import operator
import struct
from dataclasses import replace
from datetime import date
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from monitor.errors import InputError
from monitor.performance.meter import add_up, row_cells, row_totals
from monitor.performance.metrics import measured
from monitor.performance.segments import ALL_ROWS, MOST_VALUES, refuse_id_like, segment_values
from monitor.performance.sums import GroupSums, PerformanceSums, Tally

DAY = date(2022, 1, 10)


def sums_by_day(prediction, targets, weights, days=None, segment=None, classifies=True):
    if classifies:
        both = (np.hstack([1 - each, each]) if each.shape[1] == 1 else each for each in (targets, prediction))
        loss = -(next(both) * np.log(next(both).clip(1e-15))).sum(axis=1)
    else:
        loss = ((prediction - targets) ** 2)[:, 0]
    columns = row_totals(prediction, targets, loss, weights, None if classifies else np.ones((len(loss), 4)))
    cells = row_cells(prediction, targets, weights, 0.3) if classifies else None
    segments = {} if segment is None else {"site": segment_values(pd.Series(segment))}
    days = np.datetime64(DAY) + (np.zeros(len(loss), dtype=int) if days is None else days)
    return add_up(days, segments, columns, cells, "loss")


def values_of(sums):
    return {name: each[0, 0] for name, each in measured([sums.groups[ALL_ROWS]], sums.outputs).items()}


def binary(rng, rows, shape="usual"):
    log_odds = rng.normal(*{"rare": (-7, 2), "narrow": (0.3, 0.001)}.get(shape, (-0.5, 1.5)), rows)
    chance = expit(log_odds).round(1) if shape == "forest" else expit(log_odds)
    truth = expit((log_odds - 0.3) * 1000) if shape == "narrow" else expit(0.8 * log_odds + 0.2)
    return chance[:, None], (rng.random(rows) < truth).astype(float)[:, None]


@pytest.mark.parametrize(
    ("rows", "shape"), [(24, "usual"), (500, "forest"), (60_000, "usual"), (60_000, "rare"), (60_000, "narrow")]
)
def test_a_binary_models_metrics_are_scikit_learns(rows, shape):
    rng = np.random.default_rng(1)
    (chance, labels), weights = binary(rng, rows, shape), rng.lognormal(0, 1, rows)
    labels[::7] = np.nan
    found = values_of(sums_by_day(chance, labels, weights)[DAY])
    known = ~np.isnan(labels[:, 0])
    p, y, weighted = chance[known, 0], labels[known, 0], {"sample_weight": weights[known]}
    for name in ("accuracy", "precision", "recall", "f1"):
        assert found[name] == pytest.approx(getattr(sk, f"{name}_score")(y, p > 0.3, **weighted), abs=1e-9)
    tolerance = 1e-9 if rows < 2000 else 5e-4
    assert found["roc_auc"] == pytest.approx(sk.roc_auc_score(y, p, **weighted), abs=tolerance)
    assert found["average_precision"] == pytest.approx(sk.average_precision_score(y, p, **weighted), abs=tolerance)


@pytest.mark.parametrize("shape", ["usual", "forest"])
def test_the_calibration_error_is_the_mean_gap_of_the_calibration_curve(shape):
    chance, labels = binary(np.random.default_rng(2), 1500, shape)
    happened, predicted = calibration_curve(labels[:, 0], chance[:, 0], n_bins=10)
    sizes = np.bincount(np.searchsorted(np.linspace(0, 1, 11)[1:-1], chance[:, 0]))
    expected = np.average(np.abs(happened - predicted), weights=sizes[sizes > 0])
    found = values_of(sums_by_day(chance, labels, np.ones(1500))[DAY])
    assert found["calibration_error"] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("rows", [40, 30_000])
def test_many_classes_get_the_macro_forms(rows):
    rng = np.random.default_rng(3)
    margins, weights = rng.normal(0, 1, (rows, 4)) - [0, 0, 0, 1.5], rng.uniform(0.1, 3, rows)
    chance, y = softmax(margins, axis=1), (margins + rng.gumbel(size=(rows, 4))).argmax(axis=1)
    found, weighted = values_of(sums_by_day(chance, np.eye(4)[y], weights)[DAY]), {"sample_weight": weights}
    for name in ("precision", "recall", "f1"):
        expected = getattr(sk, f"{name}_score")(y, chance.argmax(1), average="macro", zero_division=0, **weighted)
        assert found[name] == pytest.approx(expected)
    assert found["accuracy"] == pytest.approx(sk.accuracy_score(y, chance.argmax(1), **weighted))
    assert found["loss"] == pytest.approx(sk.log_loss(y, chance, **weighted))
    assert found["roc_auc"] == pytest.approx(sk.roc_auc_score(y, chance, multi_class="ovr", **weighted), abs=2e-4)
    expected = sk.average_precision_score(np.eye(4)[y], chance, **weighted)
    assert found["average_precision"] == pytest.approx(expected, abs=5e-4)


def test_what_is_undefined_is_not_zero():
    found = values_of(sums_by_day(np.full((5, 1), 0.1), np.zeros((5, 1)), np.ones(5))[DAY])
    assert found["accuracy"] == 1
    assert np.isnan([found[name] for name in ("roc_auc", "average_precision", "precision", "recall", "f1")]).all()
    assert np.isnan(
        list(values_of(sums_by_day(np.full((5, 1), 0.1), np.ones((5, 1)), np.zeros(5))[DAY]).values())
    ).all()


def test_the_sums_do_not_depend_on_how_rows_are_split_or_stored():
    rng = np.random.default_rng(4)
    (chance, labels), weights, site = binary(rng, 20_000), rng.random(20_000), rng.choice(["a", "b", None], 20_000)
    whole = sums_by_day(chance, labels, weights, segment=site)[DAY]
    split = sums_by_day(chance, labels, weights, rng.geometric(0.4, 20_000), site)
    merged = reduce(operator.add, (PerformanceSums.from_bytes(each.to_bytes()) for each in split.values()))
    assert set(merged.groups) == {ALL_ROWS, ("site", "a"), ("site", "b"), ("site", "(missing)")}
    for key, group in whole.groups.items():
        assert 1000 < len(group.histogram.keys) <= 2048
        np.testing.assert_array_equal(merged.groups[key].histogram.keys, group.histogram.keys)
        np.testing.assert_allclose(merged.groups[key].histogram.weights, group.histogram.weights)
        np.testing.assert_allclose(merged.groups[key].totals, group.totals)


def test_a_day_stored_before_wape_has_none_and_keeps_its_other_metrics():
    sums = sums_by_day(np.ones((5, 1)), np.full((5, 1), 3.0), np.ones(5), classifies=False)[DAY]
    totals = sums.groups[ALL_ROWS].totals.copy()
    totals[Tally.COVERED : len(Tally)] = np.nan  # as the migration leaves them
    old = replace(sums, groups={ALL_ROWS: GroupSums(totals)})
    assert values_of(sums)["wape"] == pytest.approx(2 / 3)
    assert values_of(old + sums) == pytest.approx(values_of(sums) | {"wape": np.nan, "coverage": np.nan}, nan_ok=True)


def test_another_format_is_refused():
    with pytest.raises(InputError, match="99"):
        PerformanceSums.from_bytes(struct.pack("<I", 99) + PerformanceSums().to_bytes()[4:])


def test_a_segment_that_floods_is_dropped_whether_or_not_the_day_is_split():
    rows = MOST_VALUES + 2
    arguments = np.ones((rows, 1)), np.ones((rows, 1)), np.ones(rows)
    for days in (None, np.arange(rows) % 2):
        sums = reduce(operator.add, sums_by_day(*arguments, days, np.arange(rows), classifies=False).values())
        assert (list(sums.groups), sums.segments, sums.rows) == ([ALL_ROWS], (), rows)


def test_an_id_is_refused_as_a_segment():
    rows = pd.DataFrame({"site": ["a", "b"] * 50, "customer": range(100)})
    refuse_id_like(rows, ["site"])
    with pytest.raises(InputError, match="'customer' has 100 values in 100 rows"):
        refuse_id_like(rows, ["site", "customer"])


@pytest.mark.parametrize("classifies", [True, False])
def test_intervals_hold_the_truth_about_19_times_in_20(classifies):
    rng, samples, rows = np.random.default_rng(5), 400, 200
    prediction, labels = binary(rng, samples * rows)
    if not classifies:
        labels = prediction + rng.normal(0.3, 1, prediction.shape)
    weights, days = rng.uniform(0, 1e4, len(labels)), np.arange(len(labels)) // rows
    by_day = list(sums_by_day(prediction, labels, weights, days, classifies=classifies).values())
    truth = values_of(sums_by_day(prediction, labels, weights, classifies=classifies)[DAY])
    for name, (_, low, high) in measured([each.groups[ALL_ROWS] for each in by_day], int(classifies)).items():
        held = np.mean((low <= truth[name]) & (truth[name] <= high))
        assert 0.92 <= held <= (1 if name == "calibration_error" else 0.985), name
