"""A level that wanders is followed, and a step on it still stands out."""

import numpy as np
import pytest

from monitor.detection.local_level import block_surprises, filter_step, wander
from monitor.detection.parameters import Parameters
from tests.support.life import Life, pages_of, shop_model, shop_rows
from tests.support.shop import day


def learned_wander(daily_variance, series=200, days=140):
    rng = np.random.default_rng(0)
    values = np.cumsum(rng.normal(0, np.sqrt(daily_variance), (days, series)), axis=0) + rng.normal(size=(days, series))
    blocks = block_surprises(values, np.ones(values.shape), np.ones(series), Parameters().wander_block)
    return np.median(wander(*blocks, [np.zeros(series, int)], Parameters()))


def test_the_wandering_is_learned_where_there_is_some():
    assert learned_wander(0.0) < 0.002
    assert learned_wander(0.05) == pytest.approx(0.05, rel=0.3)


def test_a_level_that_stays_put_is_the_mean_of_its_days():
    values, level, variance = np.random.default_rng(0).uniform(2, 4, 50), np.zeros(1), np.full(1, 1e9)
    for value in values:
        level, variance = filter_step(level, variance, np.array([value]), np.ones(1))
    assert (level[0], variance[0]) == pytest.approx((values.mean(), 1 / 50))


def test_a_wild_reading_moves_the_level_little_and_a_missing_one_not_at_all():
    level, variance = filter_step(np.zeros(2), np.full(2, 0.01), np.full(2, 1e6), np.array([1.0, 0.0]))
    assert 0 < level[0] < 0.04
    assert (level[1], variance[1]) == (0, 0.01)


@pytest.fixture(scope="module")
def seasonal():
    """The model knows nothing of a season that moves all labels, and those of one till more."""
    rows = shop_rows(days=151, rows=150)
    rows["label"] += np.sin(2 * np.pi * (rows.day - 45) / 365) * (3 + 2 * (rows.till == "6"))
    return Life(rows, {"1": shop_model()}, reference_days=90)


def test_a_season_is_a_notice_and_no_page(seasonal):
    found = seasonal.incidents(seasonal.frame(), 150)
    assert [(each["severity"], each["kind"]) for each in found] == [("notice", "performance")]


def test_a_step_on_a_season_pages(seasonal):
    rows = seasonal.frame()
    rows.loc[(rows.day >= 130) & (rows.till == "20"), "label"] += 5
    [page] = pages_of(seasonal.incidents(rows, 136, first=125))
    assert (page["kind"], page["values"], page["started_on"]) == ("shift", ["20"], day(130))
