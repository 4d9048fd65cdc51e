"""The sequential test: a generalised likelihood ratio over onsets, for steps and for ramps.

Siegmund and Venkatraman (1995), "Using the generalized likelihood ratio statistic for sequential detection of
a change-point", give the rate of false alarms from which `threshold` works backwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import lambertw

from monitor.arrays import Flags, Floats, Ints
from monitor.detection.normal import OUTLIER
from monitor.detection.window import DAYS, Window

_STEPS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 17, 21, 26, 32, 40, 50, 64, 80, 100, DAYS)
_RAMPS = (14, 20, 28, 38, 50, 66, 88, DAYS)
_OVERSHOOT = 0.6  # their integral of x·nu(x)², over the window lengths that can raise an alarm here
_ECHO_WOBBLE = 0.25  # an echo varies from day to day by about this share of its size


@dataclass(frozen=True)
class Shapes:
    """Ways in which a series may have changed, each ending today."""

    lengths: Floats
    is_ramp: Flags
    profiles: Floats  # (shapes, DAYS); 1 today

    @classmethod
    def of(cls, steps: Sequence[int], ramps: Sequence[int] = ()) -> "Shapes":
        lengths = np.minimum(np.array([*steps, *ramps], dtype=float), DAYS)
        is_ramp = np.arange(len(lengths)) >= len(steps)
        rising = np.maximum(1 - np.arange(DAYS)[::-1] / lengths[:, None], 0)
        return cls(lengths, is_ramp, np.where(is_ramp[:, None], rising, rising > 0))


ALL_SHAPES = Shapes.of(_STEPS, _RAMPS)


@dataclass(frozen=True)
class Echo:
    """How a known fault may show in other series: with this course in time, at a size that is only bounded."""

    profile: Floats  # (DAYS,)
    size: Floats  # (series,): the prior standard deviation


@dataclass(frozen=True)
class Evidence:
    """Arrays of (shapes, series)."""

    z: Floats  # standard normal on healthy days
    effect: Floats  # the size of the change today
    error: Floats  # its standard error

    def clearest(self, limits: Floats | float = 0.0) -> "Finding":
        """For each series, the shape that fits best among those that pass its limit, or else come nearest."""
        size = np.abs(self.z)
        passing = size >= np.minimum(limits, size.max(axis=0))
        # z is bounded day by day, so a large change would always choose the longest shape.
        shape = np.where(passing, np.abs(self.effect) / self.error, -1).argmax(axis=0)
        series = np.arange(len(shape))
        return Finding(shape, self.z[shape, series], self.effect[shape, series], self.error[shape, series])


@dataclass(frozen=True)
class Finding:
    """Arrays over series."""

    shape: Ints
    z: Floats
    effect: Floats
    error: Floats


def threshold(alarms_per_year: Floats) -> Floats:
    """The |z| that a healthy series passes this often."""
    rate = np.minimum(alarms_per_year / 365.25 * np.sqrt(2 * np.pi) / _OVERSHOOT, 0.1)
    with np.errstate(divide="ignore"):
        limit: Floats = np.sqrt(-lambertw(-(rate**2), -1).real)  # solves z·exp(−z²/2) = rate
    return limit


def scan(
    window: Window, shapes: Shapes = ALL_SHAPES, echoes: Sequence[Echo] = (), bound: Floats | float = OUTLIER
) -> Evidence:
    """Test each series for each shape. One day adds at most `bound` standard deviations.

    With echoes, a change must stand out both from them and from the reference, so that neither a known fault
    nor its end looks like a new one.
    """
    # The reference's own error is an offset that lasts the whole window, so the days before an onset narrow it.
    lasting = window.normal.inflation(np.array([float(DAYS)]))[0]
    offset = Echo(np.ones(DAYS), np.sqrt(np.minimum(window.normal.mean_variance, 1e100) / lasting))
    plain = _scan(window, shapes, _Projection([offset], window.precision), np.zeros(1), bound)
    if not echoes:
        return plain
    projection = _Projection([offset, *echoes], window.precision)
    fitted = projection.profiles[1:].T @ projection.fit(window.deviation).T[1:]
    precision = window.precision / (1 + window.precision * (_ECHO_WOBBLE * fitted) ** 2)
    beyond = _scan(window, shapes, _Projection([offset, *echoes], precision), fitted, bound)
    z = np.where(beyond.z * plain.z > 0, np.sign(plain.z) * np.minimum(np.abs(beyond.z), np.abs(plain.z)), 0.0)
    return Evidence(z, beyond.effect, beyond.error)


def todays_scores(window: Window) -> Floats:
    """Each series' z on the newest day alone, unbounded."""
    root = np.sqrt(window.precision[-1])
    return _allow_for_skew(window.deviation[-1] * root, window.sampling_share[-1] * window.jump[-1] * root)


class _Projection:
    """Ridge regression of each series on the echoes' profiles."""

    def __init__(self, echoes: Sequence[Echo], precision: Floats) -> None:
        self.profiles, self.precision = np.stack([echo.profile for echo in echoes]), precision
        sizes = np.stack([echo.size for echo in echoes], axis=1)
        overlap = np.moveaxis((self.profiles[:, None] * self.profiles[None]) @ precision, -1, 0)
        # Echoes may share a profile, and the least ridge keeps that solvable.
        ridge = 1 / np.maximum(sizes, 1e-50) ** 2 + 1e-9 * precision.sum(axis=0)[:, None]
        system = overlap + np.eye(len(echoes)) * ridge[:, :, None]
        self.covariance = 1 / system if len(echoes) == 1 else np.linalg.inv(system)  # (series, echoes, echoes)

    def fit(self, deviation: Floats) -> Floats:
        """(series, echoes)."""
        sizes: Floats = np.einsum("sab,bs->sa", self.covariance, self.profiles @ (self.precision * deviation))
        return sizes


def _scan(window: Window, shapes: Shapes, known: _Projection, centre: Floats, bound: Floats | float) -> Evidence:
    profiles, precision = shapes.profiles, known.precision
    reach = bound / np.sqrt(np.maximum(precision, 1e-300))
    lowest, highest = np.minimum(window.jump, 0) - reach, np.maximum(window.jump, 0) + reach
    bounded = centre + np.minimum(np.maximum(window.deviation - centre, lowest), highest)
    shared = (profiles[None] * known.profiles[:, None]) @ precision  # (echoes, shapes, series)
    score, raw_score = (
        profiles @ (precision * deviation) - np.einsum("aks,sa->ks", shared, known.fit(deviation))
        for deviation in (bounded, window.deviation)
    )
    information = profiles**2 @ precision - (np.einsum("sab,bks->aks", known.covariance, shared) * shared).sum(axis=0)
    informed, information = information > 1e-100, np.maximum(information, 1e-100)
    variance = information * window.normal.inflation(shapes.lengths)
    third_moment = profiles**3 @ (precision * precision * window.sampling_share * window.jump)
    spread = np.sqrt(variance)
    z = _allow_for_skew(informed * score / spread, informed * third_moment / (variance * spread))
    return Evidence(z, informed * raw_score / information, spread / information)


def _allow_for_skew(z: Floats, skew: Floats) -> Floats:
    """A few rare events make a long tail; there, take the signed root of a Poisson deviance instead."""
    lean = z * skew
    tail = lean > 1e-3
    u = lean[tail]
    z[tail] *= np.sqrt(2 * ((1 + u) * np.log1p(u) - u)) / u
    return z
