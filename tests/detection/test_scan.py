"""The statistics, on series whose truth is known."""

import numpy as np
import pytest

from benchmarks.calm_world import Scenario
from benchmarks.false_pages import ALL_TROUBLES, one_year
from monitor.detection.dating import Course, onset, recovery
from monitor.detection.normal import fit_normal
from monitor.detection.readings import Readings
from monitor.detection.scan import Echo, Shapes, scan, threshold
from monitor.detection.weather import Weather
from monitor.detection.window import DAYS, Window

REFERENCE = np.arange(90)


def readings(values, sampling=0.25):
    return Readings(values, np.full(values.shape, sampling), np.zeros(values.shape), np.ones((*values.shape[:-1], 1)))


def normal_of(values):
    count = values.shape[1]
    return fit_normal(
        readings(values[REFERENCE]), REFERENCE, np.ones(count), np.zeros(count, dtype=int), np.arange(count) // 8
    )


def window_of(values):
    window = Window.empty(normal_of(values), int(REFERENCE[-1]))
    for day in range(len(REFERENCE), len(values)):
        window.advance(day, readings(values[day]))
    return window


def noise(series, lingering=0.0, days=210):
    rng = np.random.default_rng(0)
    effects = rng.normal(size=(days, series))
    for day in range(1, days):
        effects[day] = lingering * effects[day - 1] + np.sqrt(1 - lingering**2) * effects[day]
    return effects + rng.normal(0, 0.5, (days, series))


@pytest.mark.parametrize("lingering", [0, 0.6])
def test_z_is_about_standard_normal_for_every_shape(lingering):
    spread = scan(window_of(noise(1500, lingering))).z.std(axis=1)
    assert spread.min() > 0.85
    assert spread.max() < 1.08


def test_weekday_patterns_are_learned():
    pattern = 4.0 * (np.arange(210) % 7 >= 5)
    normal = normal_of(noise(200) + pattern[:, None])
    assert normal.by_weekday.mean(axis=1) == pytest.approx(pattern[:7], abs=0.1)
    assert normal.day_variance.mean() == pytest.approx(1, abs=0.2)


def test_the_threshold_gives_no_more_alarms_than_asked_for():
    values, limit = noise(400, days=330), threshold(np.array(0.2))
    window, alarmed = window_of(values[:91]), np.zeros(400, dtype=bool)
    for day in range(91, 330):
        window.advance(day, readings(values[day]))
        alarmed |= np.abs(scan(window).z).max(axis=0) > limit
    assert 0.04 < alarmed.mean() * 365 / 240 < 0.2


def test_one_day_however_wild_adds_little():
    values = noise(20)
    values[-1] = 1e6
    assert np.abs(scan(window_of(values), Shapes.of([1])).z).max() <= 3.3  # 3, and a little for the mean's error


def test_an_echo_hides_its_own_course_but_not_a_later_step():
    values = noise(2)
    values[120:] += 2
    values[190:, 1] += 3
    echo = Echo((np.arange(210 - DAYS, 210) >= 120).astype(float), np.full(2, 3.0))
    quiet, stepped = np.abs(scan(window_of(values), echoes=[echo]).z).max(axis=0)
    assert quiet < 3 < 6 < stepped


def test_weather_is_taken_out_and_a_fault_is_not():
    rng = np.random.default_rng(1)
    values = rng.normal(size=(210, 2)) @ rng.normal(size=(2, 60)) + rng.normal(0, 0.5, (210, 60))
    weather = Weather(readings(values[REFERENCE]), REFERENCE, normal_of(values), np.arange(60) // 4, np.ones(60, bool))
    values[90:, 0] += 1
    calmed = np.array([weather.removed_from(readings(values[day]), day).value for day in range(90, 210)])
    assert calmed.var(axis=0).mean() < values[90:].var(axis=0).mean() / 3
    assert calmed[:, 0].mean() == pytest.approx(1, abs=0.25)


def course(shape):
    strength = shape + np.random.default_rng(2).normal(0, 0.15, DAYS)
    return Course(DAYS - 1, strength, np.full(DAYS, 1 / 0.15**2), 0.01)


def test_steps_ramps_and_recoveries_are_dated():
    days = np.arange(DAYS)
    assert onset(course(days >= 70), may_ramp=True) == (70, False)
    start, gradual = onset(course(np.maximum(days - 60, 0) / 60), may_ramp=True)
    assert gradual
    assert abs(start - 60) <= 5
    assert recovery(course((days >= 70) & (days < 110)).since(70), calm_days=4) == 110
    assert recovery(course((days >= 70) & (days < 118)).since(70), calm_days=4) is None


@pytest.mark.parametrize("scenario", [Scenario(rows=30, **ALL_TROUBLES), Scenario(rows=1_000_000, lingering=0.5)])
def test_troubled_but_healthy_years_stay_near_the_budget(scenario):
    pages = [each for seed in range(2) for each in one_year(scenario, seed, budget=0.25) if each.is_page]
    assert len(pages) <= 2  # half a page is allowed on average; more than two has a chance of 1.4%
