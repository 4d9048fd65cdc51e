import numpy as np

from monitor.detection.dating import EffectSeries, calm_since, onset
from monitor.detection.parameters import Parameters

DAYS = np.arange(120)


def effect(shape, first=0, known=True):
    strength = shape + np.random.default_rng(2).normal(0, 0.15, len(DAYS))
    return EffectSeries(DAYS[first:], strength[first:], (np.full(len(DAYS), 1 / 0.15**2) * known)[first:])


def calm(shape, known=True):
    return calm_since(effect(shape, first=70, known=known), 4, Parameters())


def test_a_step_is_dated_to_the_day():
    assert onset(effect(DAYS >= 70)) == (70, False)


def test_a_ramp_is_called_gradual():
    start, gradual = onset(effect(np.maximum(DAYS - 60, 0) / 60))
    assert gradual
    assert abs(start - 60) <= 5


def test_one_wild_day_is_not_the_onset():
    assert onset(effect((DAYS >= 100) + 1e6 * (DAYS == 30))) == (100, False)


def test_a_recovery_is_dated_and_proven_after_enough_days():
    assert calm(DAYS < 110) == (110, True)
    assert calm(DAYS < 118) == (118, False)


def test_a_change_that_lasts_or_only_shrinks_has_not_ended():
    assert calm(np.ones(len(DAYS))) == (None, False)
    assert calm(np.where(DAYS < 90, 1, 0.3)) == (None, False)


def test_days_without_a_reading_are_no_recovery():
    assert calm(DAYS < 100, known=DAYS < 100) == (None, False)
