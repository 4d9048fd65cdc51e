import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.attribution.results import Scores
from monitor.stats import hash_sampling
from monitor.stats.calibration import CLIP, fit_calibration
from monitor.stats.feature_slices import MAX_CATEGORIES, choose_slices
from monitor.stats.slice_index import Slicing
from monitor.stats.sums import Sums


def labels_of(reference, later):
    slicing = Slicing([choose_slices("x", pd.DataFrame(reference))])
    return [slicing.labels[code] for code in slicing.codes(pd.DataFrame(later))[:, 0]]


def test_numbers_fall_into_bins_or_outside_the_range():
    found = labels_of({"x": np.arange(1.0, 801)}, {"x": [1, 100, 800, 801, -np.inf, np.nan]})
    assert found == ["1 to 100", "100 to 200", "700 to 800", "(unseen)", "(unseen)", "(missing)"]


def test_a_number_with_few_values_is_sliced_by_value():
    assert labels_of({"x": [6.0, 13.0, 20.0] * 50}, {"x": [13.0, 14.0, 20.0]}) == ["13", "(unseen)", "20"]


def test_a_spike_gets_a_bin_of_its_own():
    assert labels_of({"x": [0.0] * 600 + list(range(1, 401))}, {"x": [0.0]}) == ["0 to 1"]


def test_categories_are_common_rare_unseen_or_missing():
    reference, later = pd.Categorical(["NA"] * 9 + ["rare"]), pd.Categorical(["rare", "NA", "new", None])
    assert labels_of({"x": reference}, {"x": later}) == ["(other)", "NA", "(unseen)", "(missing)"]


def test_an_id_like_column_stays_small():
    sample = pd.DataFrame({"x": pd.Categorical([f"user {k % 3000}" for k in range(30_000)])})
    assert len(choose_slices("x", sample).labels) == MAX_CATEGORIES + 3


def test_a_one_hot_block_is_sliced_by_its_hot_column():
    later = {"a": [0.0, 0, 1, np.nan], "b": [1.0, 0, 1, 0]}
    assert labels_of({"a": [1.0, 0], "b": [0.0, 1]}, later) == ["b", "(none)", "(unseen)", "(missing)"]


@given(st.lists(st.floats(allow_infinity=True), min_size=1, max_size=200), st.lists(st.floats(), min_size=1))
def test_every_number_has_a_slice_and_the_reference_has_none_unseen(reference, later):
    assert len(labels_of({"x": reference}, {"x": later})) == len(later)
    finite = [value for value in reference if np.isfinite(value)]
    assert "(unseen)" not in labels_of({"x": reference}, {"x": np.array(finite, dtype=float)})


def test_sums_survive_storage_and_add_up():
    rng = np.random.default_rng(0)
    sums = Sums(*(rng.normal(size=array.shape) for array in Sums.zeros(11, 3, 4).arrays))
    for doubled, single in zip((Sums.from_bytes(sums.to_bytes()) + sums).arrays, sums.arrays, strict=True):
        np.testing.assert_array_equal(doubled, 2 * single)


def test_residuals_of_a_price_model_are_evenly_scaled_and_bounded():
    rng = np.random.default_rng(0)
    predicted = rng.lognormal(5, 0.7, (20_000, 1))
    price = predicted * rng.lognormal(0, 0.2, predicted.shape)
    price[0] = 1e15
    scores = Scores(predicted, predicted, (price - predicted)[:, 0] ** 2, price - predicted, np.ones_like(price))
    values = fit_calibration(scores, price[:, 0]).residuals(scores).values
    assert values[0] == CLIP
    for part in (values[predicted < 100], values[predicted > 250]):
        assert (part.mean(), part.std()) == pytest.approx((0, 1), abs=0.12)


def test_sampled_rows_keep_rare_slices_within_the_budget():
    codes = (np.arange(100_000) < 200).astype(int)[:, None]
    rarities = hash_sampling.rarity(codes, np.array([0.998, 0.002]))
    chances = hash_sampling.chances(rarities, rarities.mean(), budget=500, rows=len(codes))
    drawn = hash_sampling.uniform_hash(pd.Series(np.arange(len(codes)).astype(str))) < chances
    assert drawn.sum() <= 550
    assert drawn[:200].sum() >= 20  # an even sample would hold one
    assert (1 / chances[drawn]).sum() == pytest.approx(len(codes), rel=0.15)
