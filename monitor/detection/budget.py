"""Shares one model's false pages among the residual series, and turns each share into a limit.

Siegmund and Venkatraman (1995), "Using the generalized likelihood ratio statistic for sequential detection of
a change-point", give the rate of false alarms from which `threshold` works backwards.
"""

import numpy as np
from scipy.special import lambertw

from monitor.arrays import Floats
from monitor.detection.alarm import Signal
from monitor.detection.residual_series import ResidualSeries

_FEATURES, _LEVEL = 0.65, 0.12  # the rest is left for broken inputs
_OVERSHOOT = 0.6  # their integral of x·nu(x)², over the window lengths that can raise an alarm here


def page_limits(series: ResidualSeries, false_pages_per_year: float) -> Floats:
    """The |z| at which each series alarms. Features get equal parts, however many slices they have."""
    shares = np.zeros(len(series.signal))
    own, levels = series.feature >= 0, series.signal == Signal.LEVEL
    _, feature, counts = np.unique(series.feature[own], return_inverse=True, return_counts=True)
    shares[own] = _FEATURES / max(len(counts), 1) / counts[feature]
    shares[levels] = _LEVEL / levels.sum()
    return threshold(false_pages_per_year * shares)


def threshold(alarms_per_year: Floats) -> Floats:
    """The |z| that a healthy series passes this often."""
    rate = np.minimum(alarms_per_year / 365.25 * np.sqrt(2 * np.pi) / _OVERSHOOT, 0.1)
    with np.errstate(divide="ignore"):
        limit: Floats = np.sqrt(-lambertw(-(rate**2), -1).real)  # solves z·exp(−z²/2) = rate
    return limit
