"""Recognises a number that has changed its unit."""

import numpy as np

from monitor.arrays import Floats

_FACTORS = (
    *(10.0**power for power in (1, 2, 3, 4, 6, 9)),
    *(7, 12, 24, 60, 365.25, 1024, 3600, 86400, 1024**2),
    *(1.609344, 1.852, 2.20462, 2.54, 3.28084, 3.6, 3.78541, 10.7639, 25.4, 28.3495),
)
_CONVERSIONS = (
    *((float(factor), 0.0) for factor in _FACTORS),
    *((1 / factor, 0.0) for factor in _FACTORS),
    *((1.8, 32.0), (1 / 1.8, -32 / 1.8), (1.0, 273.15), (1.0, -273.15), (-1.0, 0.0)),
)
_LEAST_FACTOR = 1.3
_MIN_ROWS = 15
_POINTS = 2000


def conversion(reference: Floats, recent: Floats) -> tuple[float, float] | None:
    """The factor and offset that turn the reference's values into the recent ones, if any does."""
    reference, recent = (values[np.isfinite(values) & (values != 0)][:_POINTS] for values in (reference, recent))
    if min(len(reference), len(recent)) < _MIN_ROWS:
        return None
    # Ties would make the least error in a factor look like a large distance.
    jitter = np.random.default_rng(0).normal(1, 0.01, (2, _POINTS))
    reference, recent = np.sort(reference * jitter[0, : len(reference)]), np.sort(recent * jitter[1, : len(recent)])

    def distance(factor: float, offset: float) -> float:
        """Kolmogorov and Smirnov's."""
        converted = (factor * reference + offset)[:: 1 if factor > 0 else -1]
        ranks = np.searchsorted(converted, recent) / len(reference)
        return float(np.abs(ranks - (np.arange(len(recent)) + 0.5) / len(recent)).max())

    noise = np.sqrt(1 / len(reference) + 1 / len(recent))
    best = min(_CONVERSIONS, key=lambda each: distance(*each))
    factor = float(np.exp(np.log(np.abs(recent)).mean() - np.log(np.abs(reference)).mean()))
    if abs(np.log(factor)) >= np.log(_LEAST_FACTOR) and distance(factor, 0) < distance(*best) - noise:
        best = (float(f"{factor:.3g}"), 0.0)
    return best if distance(*best) <= min(distance(1, 0) / 2, 0.05 + 1.5 * noise) else None
