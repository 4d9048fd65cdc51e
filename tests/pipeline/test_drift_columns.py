import numpy as np
import pandas as pd
import pytest
from scipy.stats import wasserstein_distance

from monitor.drift.columns import DriftColumn
from monitor.drift.distances import drift_score
from monitor.drift.evidently_report import html_report

KINDS = {
    "normal": lambda rng, size: pd.Series(rng.normal(size=size)),
    "heavy tails": lambda rng, size: pd.Series(rng.lognormal(sigma=1.5, size=size)),
    "rare flag": lambda rng, size: pd.Series(rng.random(size) < 0.03, dtype=float),
    "some nulls": lambda rng, size: pd.Series(rng.normal(size=size)).mask(rng.random(size) < 0.2),
    "categories": lambda rng, size: pd.Series(rng.zipf(1.5, size).astype(str), dtype="category"),
    "ids": lambda rng, size: pd.Series(rng.integers(10**12, size=size).astype(str), dtype="category"),
}


def verdict(reference, current, subject="input"):
    return drift_score(DriftColumn(subject, "x", pd.Series(reference), pd.Series(current)))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("size", [30, 200, 3000])
@pytest.mark.parametrize("kind", KINDS)
def test_sampling_alone_is_seldom_drift(kind, size, rng):
    strengths = [verdict(KINDS[kind](rng, 2000), KINDS[kind](rng, size)).strength for _ in range(40)]
    assert sum(strength >= 1 for strength in strengths) <= 1


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_shift_has_the_same_score_in_any_unit(unit, rng):
    reference, current = rng.normal(size=3000), rng.normal(0.3, size=3000)
    found = verdict(reference * unit, current * unit)
    assert found.score == pytest.approx(wasserstein_distance(reference, current) / reference.std())
    assert (found.comparison.method, found.threshold) == ("wasserstein", 0.1)


@pytest.mark.parametrize("kind", KINDS)
def test_the_scores_are_those_of_evidently(kind, rng):
    from evidently import ColumnType
    from evidently.legacy.calculations.stattests import jensenshannon_stat_test, wasserstein_stat_test

    found = verdict(KINDS[kind](rng, 500), KINDS[kind](rng, 60))
    pair = found.comparison
    test, column_type = (wasserstein_stat_test, "num") if pair.is_numeric else (jensenshannon_stat_test, "cat")
    theirs = test(pair.reference, pair.current, ColumnType(column_type), found.threshold).drift_score
    assert found.score == pytest.approx(np.nan_to_num(theirs), abs=1e-7)


def test_a_new_category_is_drift(rng):
    reference, current = (pd.Categorical(rng.choice(list(letters), 1000)) for letters in ("abc", "abcd"))
    assert verdict(reference, current).strength > 2


@pytest.mark.parametrize("share", [0.3, 1])
@pytest.mark.parametrize("kind", ["normal", "categories"])
def test_values_that_go_missing_are_drift(kind, share, rng):
    found = verdict(KINDS[kind](rng, 1000), KINDS[kind](rng, 1000).mask(rng.random(1000) < share))
    assert found.comparison.method == "missing_share"
    assert found.strength > 2


@pytest.mark.parametrize("subject", ["input", "shap_loss"])
@pytest.mark.parametrize("value", [np.nan, np.inf, 0.0, 0.1, 1e308])
def test_a_column_that_never_varied_has_not_drifted(value, subject):
    assert verdict([value] * 100, [value] * 7, subject).score == 0


def test_one_row_or_one_absurd_value_gives_a_finite_score(rng):
    assert verdict(rng.normal(size=500), [0.5]).strength < 1
    assert 1 < verdict(rng.normal(size=500), [*rng.normal(size=500), 1e308]).strength < np.inf


def test_no_rows_give_no_verdict():
    assert verdict([1.0, 2.0], np.array([])) is None


def test_no_odd_column_loses_the_report(rng):
    usual = rng.normal(size=200)
    odd = {
        "one row": (usual, [0.5]),
        "absurd": (usual, [*usual, 1e308]),
        "stuck but for rounding": (usual, [1.0, 1.0 + 2e-16]),
        "stuck nanoseconds": (1.6e18 + usual * 1e12, [1.7e18] * 30),
        "always null": ([np.nan] * 9, [np.nan]),
        "no category left": (pd.Categorical(["a"] * 9), pd.Categorical([None])),
    }
    html = html_report([drift_score(DriftColumn("input", name, *map(pd.Series, pair))) for name, pair in odd.items()])
    assert [name for name in odd if f": {name}" not in html] == []
