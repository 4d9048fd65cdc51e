"""How each series behaves on healthy days, learned from the reference.

A day's reading is the series' mean, plus a weekday effect, plus a day effect with variance τ² that may linger
into the next days, plus the sampling error of its rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, ndtr, softmax

from monitor.arrays import Flags, Floats, Ints
from monitor.detection.readings import Readings

OUTLIER = 3.0  # standard deviations; no day counts for more
_TAU_GRID = np.concatenate([[0.0], np.geomspace(1e-7, 10, 65)])  # τ², in each series' unit
_ALARM = 5.0  # about the z of an alarm
_IMAGINARY = 3
_WEEKDAY_SIGNIFICANCE = 0.002
_MAX_DECAY = 0.85


@dataclass(frozen=True)
class NullModel:
    """The mean and noise of each series on healthy days, as arrays over series."""

    by_weekday: Floats  # (7, series): the expected reading
    mean_variance: Floats  # the reference's own sampling error; infinite for a series that it lacks
    day_variance: Floats  # τ²
    correlation: Floats  # between one day's deviation and the next
    decay: Floats  # of that correlation, per further day

    def deviations(self, readings: Readings, weekdays: Ints) -> tuple[Floats, Floats]:
        """Each reading's distance from what is expected and its precision; both are 0 where there is no reading."""
        return _weigh(readings.value - self.by_weekday[weekdays], readings, self.day_variance)

    def inflation(self, days: Floats) -> Floats:
        """How much autocorrelation adds to the variance of a mean over so many days: (lengths, series)."""
        return _inflation(self.correlation, self.decay, days[:, None])


def fit_null_model(readings: Readings, days: Ints, units: Floats, families: Ints, features: Ints) -> NullModel:
    """Fit to the reference's readings on `days` (ordinals).

    Series of one family lend each other strength, and more so within a feature. They count τ² in `units`.
    """
    weekdays, seen = days % 7, readings.known
    pooling_groups = [families, families + (families.max() + 1) * features]
    by_weekday: Floats = np.zeros((7, len(units)))
    day_variance: Floats = np.zeros(len(units))
    values = readings.value
    for _ in range(2):  # the second round has outlying days pulled in
        level = _weighted_mean(*_weigh(values, readings, day_variance))
        day_variance = _day_variance(values - level - by_weekday[weekdays], readings, units, pooling_groups)
        deviation, precision = _weigh(values - level, readings, day_variance)
        level += _weighted_mean(deviation, precision)
        by_weekday = _weekday_effects(np.where(seen, values - level, 0), precision, weekdays)
        expected = level + by_weekday[weekdays]
        bound = OUTLIER / np.sqrt(np.maximum(precision, 1e-300)) + np.abs(readings.jump)
        values = np.clip(readings.value, expected - bound, expected + bound)
    deviation, precision = _weigh(values - expected, readings, day_variance)
    correlation = _correlation(deviation * np.sqrt(precision), days, families)
    day_share = _weighted_mean(day_variance * precision * readings.overdispersion, precision)
    correlation = np.minimum(correlation, day_share * _MAX_DECAY)  # only the day effect can linger
    decay = np.minimum(correlation / np.maximum(day_share, 1e-9), _MAX_DECAY)
    inflation = _inflation(correlation, decay, np.array(float(len(days))))
    with np.errstate(divide="ignore"):
        mean_variance = inflation / precision.sum(axis=0)
    # A short reference of lingering days shows less spread than there is, and weekday means have errors too.
    unseen_spread = np.minimum((inflation - 1 + 7 * by_weekday.any(axis=0)) / len(days), 0.5)
    return NullModel(level + by_weekday, mean_variance, day_variance / (1 - unseen_spread), correlation, decay)


def _weigh(deviation: Floats, readings: Readings, day_variance: Floats) -> tuple[Floats, Floats]:
    variance = readings.overdispersion * (day_variance + readings.variance)
    known = np.isfinite(deviation) & (variance > 0)
    return np.where(known, deviation, 0.0), 1 / np.where(known, variance, np.inf)


def _weighted_mean(values: Floats, weights: Floats) -> Floats:
    mean: Floats = (values * weights).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
    return mean


def _day_variance(deviation: Floats, readings: Readings, units: Floats, pooling_groups: list[Ints]) -> Floats:
    """A cautious τ² by empirical Bayes. `pooling_groups` groups the series, first widely and then narrowly."""
    seen = readings.known
    sampling, deviation = np.where(seen, readings.variance, 1.0), np.where(seen, deviation, 0.0)
    calm = seen / readings.overdispersion
    likelihood = np.empty((len(_TAU_GRID), len(units)))
    for index, tau in enumerate(_TAU_GRID):
        variance = sampling + tau * units
        precision = calm / variance
        total = np.maximum(precision.sum(axis=0), 1e-300)
        weighted = precision * deviation
        misfit = (weighted * deviation).sum(axis=0) - weighted.sum(axis=0) ** 2 / total
        likelihood[index] = -0.5 * ((seen * np.log(variance)).sum(axis=0) + np.log(total) + misfit)
    likelihood = softmax(likelihood, axis=0) + 1e-300
    counted = seen.sum(axis=0) > 1
    prior = np.full((len(_TAU_GRID), len(units)), 1 / len(_TAU_GRID))
    for groups in pooling_groups:
        prior = _learn_prior(likelihood, counted, groups, prior)
    posterior = prior * likelihood / (prior * likelihood).sum(axis=0)
    typical = np.where(counted, readings.typical_variance, units)
    cautious: Floats = _as_often_beyond(posterior, typical + _TAU_GRID[:, None] * units) - typical
    return cautious


def _learn_prior(likelihood: Floats, counted: Flags, groups: Ints, wider: Floats) -> Floats:
    """Each group's distribution of τ², by EM. A few imaginary members keep it near the `wider` one."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    order, members = np.argsort(group, kind="stable"), np.bincount(group, counted)
    starts, prior = np.searchsorted(group[order], np.arange(len(first))), wider[:, first]
    for _ in range(40):
        joint = prior[:, group] * likelihood
        votes = np.add.reduceat((joint * (counted / joint.sum(axis=0)))[:, order], starts, axis=1)
        prior = (votes + _IMAGINARY * wider[:, first]) / (members + _IMAGINARY)
    learned: Floats = prior[:, group]
    return learned


def _as_often_beyond(posterior: Floats, variances: Floats) -> Floats:
    """The one variance whose alarm limit is passed as rarely as it should be, given the doubt about the true one."""
    low, high = np.log(variances[0]), np.log(variances[-1])
    for _ in range(16):
        middle = (low + high) / 2
        chance = (posterior * ndtr(-_ALARM * np.sqrt(np.exp(middle) / variances))).sum(axis=0)
        low, high = np.where(chance > ndtr(-_ALARM), (middle, high), (low, middle))
    variance: Floats = np.exp(high)
    return variance


def _weekday_effects(deviation: Floats, precision: Floats, weekdays: Ints) -> Floats:
    """Each weekday's offset, for the series where an F-test finds one beyond doubt."""
    member = (weekdays == np.arange(7)[:, None]).astype(float)
    mass = member @ precision
    effects = member @ (precision * deviation) / np.maximum(mass, 1e-300)
    between = (mass * effects**2).sum(axis=0)
    within = np.maximum((precision * deviation**2).sum(axis=0) - between, 1e-12)
    groups = (mass > 0).sum(axis=0)
    first, second = np.maximum(groups - 1, 1), (precision > 0).sum(axis=0) - groups
    chance = fdtrc(first, np.maximum(second, 1), between / first / (within / np.maximum(second, 1)))
    return np.where((chance < _WEEKDAY_SIGNIFICANCE) & (second >= 7), effects, 0.0)


def _correlation(scores: Floats, days: Ints, families: Ints) -> Floats:
    """Lag-one autocorrelation, shrunk towards the family's, and never below zero."""
    adjacent = np.diff(days) == 1
    today, yesterday = scores[1:][adjacent], scores[:-1][adjacent]
    pairs = np.maximum((today * yesterday != 0).sum(axis=0), 1)
    spread = np.maximum(np.sqrt((today**2).sum(axis=0) * (yesterday**2).sum(axis=0)), 1e-12)
    raw = (today * yesterday).sum(axis=0) / spread
    raw += (1 + 3 * raw) / (pairs + 3)  # the estimate's known bias
    noise, shrunk = 1 / pairs, np.zeros(len(raw))
    for family in np.unique(families):
        own = families == family
        if own.sum() < 8:
            estimate, doubt = raw[own], noise[own]
        else:
            common = np.average(raw[own], weights=pairs[own])
            between = max(np.average((raw[own] - common) ** 2 - noise[own], weights=pairs[own] ** 2), 0.0)
            trust = between / (between + noise[own])
            estimate, doubt = common + trust * (raw[own] - common), trust * noise[own]
        shrunk[own] = estimate + np.minimum(np.sqrt(doubt), np.maximum(estimate, 0))  # a standard error of caution
    return np.clip(shrunk, 0, _MAX_DECAY)


def _inflation(correlation: Floats, decay: Floats, days: Floats) -> Floats:
    factor: Floats = 1 + 2 * correlation / (1 - decay) * (1 - (1 - decay**days) / (days * (1 - decay)))
    return factor
