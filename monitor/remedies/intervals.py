"""An interval for a mean over days whose rows share their luck, and whose luck lasts into the next day."""

import numpy as np
from scipy.special import stdtrit

from monitor.arrays import Floats

_MOST_CORRELATION = 0.8
_DAYS_TO_SHOW_IT = 40  # in fewer, a weekend or one spell looks like memory, so less is believed
_LEAST_FREEDOM = 4


def over_days(totals: Floats, weights: Floats, squares: float) -> tuple[float, float] | None:
    """The 95% interval of `totals.sum() / weights.sum()`, from each day's sums in order. One day gives none.

    Its variance is clustered by day, and never below that of independent rows, whose squared weighted deviations add
    up to `squares`. The days count as fewer by their correlation with the next, as in an AR(1) process.
    """
    if (days := len(totals)) < 2:
        return None
    mean, shares = totals.sum() / weights.sum(), weights / weights.sum()
    deviations = totals - mean * weights
    clustered = max(float(np.sum(deviations**2 / np.maximum(1 - shares, 1e-12))), squares)
    luck = deviations / np.sqrt(weights)
    seen = float(luck[1:] @ luck[:-1] / max(luck @ luck, 1e-300))
    unbiased = seen + (1 + 3 * seen) / days
    correlation = float(np.clip(unbiased, 0, min(_MOST_CORRELATION, days / _DAYS_TO_SHOW_IT)))
    inflation = (1 + correlation) / (1 - correlation)
    freedom = max(1 / (shares @ shares) - 1, 1)
    freedom = max(freedom / inflation, min(freedom, _LEAST_FREEDOM))
    half = float(stdtrit(freedom, 0.975) * np.sqrt(clustered * inflation) / weights.sum())
    return float(mean - half), float(mean + half)
