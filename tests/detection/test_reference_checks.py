import numpy as np
import pytest

from tests.support.life import REFERENCE_DAYS, shop_life
from tests.support.shop import day


@pytest.fixture
def rows():
    return shop_life().frame()


def warnings(rows, last=55):
    return shop_life().history(rows, last).warnings()


def with_errors_scaled(rows, factor):
    predicted = shop_life().predictions(rows)
    return rows.assign(label=predicted + factor * (rows.label - predicted))


def test_a_healthy_reference_has_no_warnings(rows):
    assert warnings(rows) == []


def test_a_short_reference_is_reported(rows):
    [warning] = warnings(rows[rows.day >= 32], last=42)
    assert "too short (10 days" in warning


def test_a_change_inside_the_reference_is_reported(rows):
    rows.loc[(rows.day >= 20) & (rows.till == "6"), "label"] += 3
    [warning] = warnings(rows, last=42)
    assert f"a change in till around {day(20)}" in warning


def test_a_change_that_hardly_moves_the_loss_and_a_holiday_are_not(rows):
    rare = (rows.day >= 20) & (rows.till == "6") & (rows.region == "EU") & (rows.site == "south")
    assert warnings(rows.assign(label=rows.label + 3 * rare), last=42) == []
    assert warnings(rows.assign(label=rows.label + 30 * (rows.day == 2) * (rows.till == "6")), last=42) == []


def test_a_reference_that_was_trained_on_is_reported(rows):
    [warning] = warnings(with_errors_scaled(rows, np.where(rows.day < REFERENCE_DAYS, 0.7, 1)))
    assert "looks like training data" in warning


@pytest.mark.parametrize("begins", [14, 28, 35])
def test_a_hard_season_is_not_called_training_data(rows, begins):
    """The loss doubles in four weeks."""
    assert warnings(with_errors_scaled(rows, np.sqrt(1 + (rows.day - begins).clip(lower=0) / 28))) == []
