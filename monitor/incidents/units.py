"""Recognises a number that has changed its unit, or taken another's place."""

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


def conversion(reference: Floats, recent: Floats, clump: float) -> tuple[float, float] | None:
    """The factor and offset that turn the reference's values into the recent ones, if any does.

    `clump` rows count as one.
    """
    independent = len(recent) / clump
    exact = reference, recent
    reference, recent = _prepared(reference), _prepared(recent)
    if min(len(reference), len(recent), independent) < _MIN_ROWS:
        return None

    def distance(factor: float, offset: float) -> float:
        return _distance(recent, (factor * reference + offset)[:: 1 if factor > 0 else -1])

    noise = max(_noise(recent, reference), independent**-0.5)
    best = min(_CONVERSIONS, key=lambda each: distance(*each))
    factor = float(np.exp(np.log(np.abs(recent)).mean() - np.log(np.abs(reference)).mean()))
    if abs(np.log(factor)) >= np.log(_LEAST_FACTOR) and distance(factor, 0) < distance(*best) - noise:
        best = (float(f"{factor:.3g}"), 0.0)
    if not _is_match(distance(*best), distance(1, 0), noise):
        return None
    return best if best[1] else (_as_applied(best[0], *exact), 0.0)


def _as_applied(factor: float, reference: Floats, recent: Floats) -> float:
    """Someone wrote 1.609, not 1.609344; converting back with the wrong one would cross a tree's thresholds."""
    old, new = (np.unique(values[np.isfinite(values) & (values != 0)]) for values in (reference, recent))

    def restored(candidate: float) -> int:
        return int(np.isin((new / candidate).astype(np.float32), old.astype(np.float32)).sum())

    return max([factor, *(float(f"{factor:.{digits}g}") for digits in range(2, 6))], key=restored)


def looks_like(recent: Floats, other: Floats, rather_than: Floats) -> bool:
    recent, other, own = _prepared(recent), _prepared(other), _prepared(rather_than)
    if min(len(recent), len(other), len(own)) < _MIN_ROWS:
        return False
    return _is_match(_distance(recent, other), _distance(recent, own), _noise(recent, other))


def _prepared(values: Floats) -> Floats:
    """Sorted, without zeros, which no factor moves, and jittered: ties make the least error look like a large one."""
    values = values[np.isfinite(values) & (values != 0)][:_POINTS]
    return np.sort(values * np.random.default_rng(0).normal(1, 0.01, len(values)))


def _distance(recent: Floats, reference: Floats) -> float:
    """Kolmogorov and Smirnov's, between sorted values."""
    ranks = np.searchsorted(reference, recent) / len(reference)
    return float(np.abs(ranks - (np.arange(len(recent)) + 0.5) / len(recent)).max())


def _noise(recent: Floats, reference: Floats) -> float:
    return float(np.sqrt(1 / len(reference) + 1 / len(recent)))


def _is_match(distance: float, unchanged: float, noise: float) -> bool:
    return distance <= min(unchanged / 2, 0.05 + 1.5 * noise)
