import numpy as np
import pytest

from monitor.repairs.conversions import Density, best_share, likely_conversions


def prices(seed, count=300):
    return np.random.default_rng(seed).lognormal(3, 0.4, count).round(2)


def conversion(old, new):
    return likely_conversions(old, new, Density(old))[-1]


def share(found, old, new):
    return best_share(Density(old).log_ratio(new, found.factor, found.offset))[0]


@pytest.mark.parametrize("factor", [100, 0.001, 60, 1 / 3600, 2.54, 1 / 1.609344])
def test_a_well_known_factor_is_given_exactly(factor):
    found = conversion(prices(0, 8000), prices(1) * factor)
    assert (found.factor, found.offset, found.is_known) == (pytest.approx(factor), 0, True)
    assert share(found, prices(0, 8000), prices(1) * factor) > 0.8


@pytest.mark.parametrize(("factor", "offset"), [(1.8, 32), (1, 273.15)])
def test_temperatures_have_an_offset(factor, offset):
    old, new = (np.random.default_rng(seed).normal(8, 7, size).round(1) for seed, size in ((0, 8000), (1, 300)))
    found = conversion(old, new * factor + offset)
    assert (found.factor, found.offset) == (factor, offset)


def test_any_other_factor_is_read_off_the_values():
    found = conversion(prices(0, 8000), prices(1) * 157)
    assert (found.factor, found.is_known) == (pytest.approx(157, rel=0.05), False)


def test_a_tenth_of_the_rows_is_enough():
    old, new = prices(0, 8000), prices(1) * np.where(np.arange(300) % 10, 1, 1000)
    found = conversion(old, new)
    assert (found.factor, share(found, old, new)) == (1000, 0.1)


def test_the_same_units_are_no_well_known_conversion():
    assert likely_conversions(prices(0, 8000), prices(1), Density(prices(0, 8000))) == []


def test_values_that_a_factor_leaves_alone_say_nothing():
    ratios = Density(prices(0)).log_ratio(np.array([0, np.nan, np.inf, 2000, 20]), 100, 0)
    assert np.isnan(ratios[:3]).all()
    assert ratios[3] > 0 > ratios[4]


def test_a_trend_in_the_other_rows_does_not_hide_the_converted_ones():
    old, new = np.repeat(np.linspace(44, 50, 28), 30), np.repeat([54.0, 55.0, 56.0], 30)
    new[::10] *= 100
    found = conversion(old, new)
    assert (found.factor, found.offset, share(found, old, new)) == (100, 0, 0.1)
