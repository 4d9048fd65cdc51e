"""What is learned of healthy days, on series whose truth is known."""

import numpy as np
import pytest

from monitor.detection.budget import threshold
from monitor.detection.common_factors import CommonFactors
from monitor.detection.null_model import fit_null_model
from monitor.detection.readings import Readings

REFERENCE = np.arange(90)


def readings(values, sampling=0.25):
    return Readings(values, np.full(values.shape, sampling), np.zeros(values.shape), np.ones((*values.shape[:-1], 1)))


def null_model_of(values):
    count = values.shape[1]
    return fit_null_model(
        readings(values[REFERENCE]), REFERENCE, np.ones(count), np.zeros(count, dtype=int), np.arange(count) // 8
    )


def noise(series, lingering=0.0, days=210):
    rng = np.random.default_rng(0)
    effects = rng.normal(size=(days, series))
    for day in range(1, days):
        effects[day] = lingering * effects[day - 1] + np.sqrt(1 - lingering**2) * effects[day]
    return effects + rng.normal(0, 0.5, (days, series))


@pytest.mark.parametrize("lingering", [0, 0.6])
@pytest.mark.parametrize("length", [2, 7, 28, 120])
def test_the_mean_of_later_days_has_about_the_expected_spread(lingering, length):
    values = noise(1500, lingering)
    null = null_model_of(values)
    deviation, precision = null.deviations(readings(values[-length:]), np.arange(210 - length, 210) % 7)
    variance = null.inflation(np.array([float(length)]))[0] / precision.sum(axis=0) + null.mean_variance
    assert 0.85 < (deviation.mean(axis=0) / np.sqrt(variance)).std() < 1.08


def test_weekday_patterns_are_learned():
    pattern = 4.0 * (np.arange(210) % 7 >= 5)
    null = null_model_of(noise(200) + pattern[:, None])
    assert null.by_weekday.mean(axis=1) == pytest.approx(pattern[:7], abs=0.1)
    assert null.day_variance.mean() == pytest.approx(1, abs=0.2)


def test_the_threshold_gives_no_more_alarms_than_asked_for():
    days, limit = 240, threshold(np.array(0.2))
    totals = np.cumsum(np.random.default_rng(0).normal(size=(120 + days, 400)), axis=0)
    steps = [np.abs(totals[120:] - totals[120 - length : -length]) / np.sqrt(length) for length in range(2, 121)]
    alarmed = np.max(steps, axis=(0, 1)) > limit
    assert 0.04 < alarmed.mean() * 365 / days < 0.2


def test_common_factors_are_taken_out_and_a_fault_is_not():
    rng = np.random.default_rng(1)
    values = rng.normal(size=(210, 2)) @ rng.normal(size=(2, 60)) + rng.normal(0, 0.5, (210, 60))
    features, eligible = np.arange(60) // 4, np.ones(60, bool)
    factors = CommonFactors(readings(values[REFERENCE]), REFERENCE, null_model_of(values), features, eligible)
    values[90:, 0] += 1
    calmed = np.array([factors.removed_from(readings(values[day]), day).value for day in range(90, 210)])
    assert calmed.var(axis=0).mean() < values[90:].var(axis=0).mean() / 3
    assert calmed[:, 0].mean() == pytest.approx(1, abs=0.25)
