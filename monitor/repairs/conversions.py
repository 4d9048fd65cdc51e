"""Finds the change of units that makes new values look like the old ones, in all rows or in a share of them."""

from dataclasses import dataclass

import numpy as np

from monitor.arrays import Floats

# Powers of ten, time, bytes, and the imperial lengths, areas, weights, volumes, speeds and pressures.
_FACTORS = (10, 100, 1e3, 1e4, 1e6, 1e9, 7, 12, 24, 30, 60, 365, 1440, 3600, 86400, 8, 1024, 1024**2, 2)
_IMPERIAL = (1.609344, 1.852, 2.20462, 2.54, 25.4, 3.28084, 3.6, 3.78541, 10.7639, 28.3495, 2.23694, 33.8639)
_TEMPERATURES = ((1.8, 32.0), (1 / 1.8, -32 / 1.8), (1.0, 273.15), (1.0, -273.15), (1.8, -459.67))
KNOWN = (*((each**sign, 0.0) for each in (*_FACTORS, *_IMPERIAL) for sign in (1, -1)), *_TEMPERATURES)
# Too near a commoner factor, a power of ten or that of pounds, to tell by a few values.
_RARER = [each**sign for each in (1024, 1024**2, 2.23694) for sign in (1, -1)]
_SAME = 1e-3  # on the logarithmic scale: an old value, converted and rounded
_SHARES = np.array([0.003, 0.01, 0.03, 0.06, 0.1, 0.15, 0.22, 0.33, 0.5, 0.67, 0.85, 0.999])
_UNLIKELY = 1e-4  # the density far from every old value
_SEASON = np.log(1.5)  # how far a trend may have carried the true values from the old ones
_LEAST_EVIDENCE = 4.0  # for the best of so many conversions
_FAR = 3.0  # times the old values' largest or smallest magnitudes


class Density:
    """Old values as a density on a logarithmic scale: peaks at those that repeat, a smooth part, and wide tails."""

    def __init__(self, values: Floats) -> None:
        values = values[np.isfinite(values) & (values != 0)]
        self._unit = float(np.quantile(np.abs(values), 0.1)) / 20 if len(values) else 1.0
        self.places = np.sort(self.place(values))
        counts = np.unique(self.places, return_counts=True)[1]
        # Good and Turing: as many values will be new as have been seen only once.
        repeating = 0.9 * (1 - np.sum(counts == 1) / max(len(values), 1))
        spread = max(float(self.places.std()), _SAME) if len(values) else 1.0
        self._parts = (
            (_SAME, repeating),
            (0.25 * spread, 0.85 * (1 - repeating)),
            (1.5 * spread, 0.15 * (1 - repeating)),
            (_SEASON, 0.02),
        )

    def place(self, values: Floats) -> Floats:
        places: Floats = np.arcsinh(np.clip(values / self._unit, -1e300, 1e300))
        return places

    def log_density(self, values: Floats) -> Floats:
        at, total = self.place(values), np.full(values.shape, _UNLIKELY)
        for width, weight in self._parts:
            near = self.places.searchsorted(at + width) - self.places.searchsorted(at - width)
            total += weight * near / (2 * width * max(len(self.places), 1))
        density: Floats = np.log(total)
        return density

    def log_ratio(self, values: Floats, factor: Floats | float, offset: Floats | float) -> Floats:
        """The log-likelihood ratio of each value having been converted; NaN where that would not have changed it."""
        values, place = np.unique(values, return_inverse=True)  # sorted values are looked up several times as fast
        back = (values - offset) / factor
        with np.errstate(invalid="ignore", over="ignore"):
            stretch = np.log(np.hypot(self._unit, values) / (factor * np.hypot(self._unit, back)))
        ratio = self.log_density(back) + np.where(offset == 0, 0, stretch) - self.log_density(values)
        return np.where(np.isfinite(values) & (back != values), ratio, np.nan)[..., place]


@dataclass(frozen=True)
class Conversion:
    """The fault made factor × value + offset of the true value."""

    factor: float
    offset: float
    is_known: bool


def best_share(log_ratios: Floats) -> tuple[Floats, Floats]:
    """The likeliest share of converted rows, and its log-likelihood ratio, along the last axis."""
    ratios = np.exp(np.clip(np.nan_to_num(log_ratios), -30, 30))[..., None]
    fits = np.log(1 - _SHARES + _SHARES * ratios).sum(axis=-2)
    return _SHARES[fits.argmax(axis=-1)], fits.max(axis=-1)


def likely_conversions(old: Floats, new: Floats, density: Density) -> list[Conversion]:
    """The well-known conversion that fits best, and a factor read off the values if that is far from it and from 1.

    Both hold finite values only.
    """
    sizes = [np.quantile(np.abs(each[each != 0]), [0.5, 0.02, 0.98]) for each in (old, new)]
    factors, offsets = np.array([*KNOWN, *((float(ratio), 0.0) for ratio in sizes[1] / sizes[0])]).T
    shares, fits = best_share(density.log_ratio(new, factors[:, None], offsets[:, None]))
    # Where some values lie far out, a small factor explains only how the others have trended.
    if sizes[1][2] > _FAR * sizes[0][2] or sizes[1][1] < sizes[0][1] / _FAR:
        fits[(np.abs(np.log(factors)) < _SEASON) & (offsets == 0)] = 0
    # Each of these makes a conversion less likely beforehand.
    doubts = [offsets != 0, shares < _SHARES[-1], np.isin(factors, _RARER)]
    fits -= np.sum(doubts, axis=0) * (2 + 0.05 * np.abs(fits))
    known, free = int(fits[: len(KNOWN)].argmax()), len(KNOWN) + int(fits[len(KNOWN) :].argmax())
    found = [Conversion(float(f"{factors[known]:.10g}"), float(f"{offsets[known]:.10g}"), True)] * bool(
        fits[known] > _LEAST_EVIDENCE
    )
    if fits[free] > max(fits[known], 0) * 1.05 + 2 and _is_its_own(float(factors[free])):
        found.append(Conversion(float(f"{factors[free]:.3g}"), 0.0, False))
    return found


def _is_its_own(factor: float) -> bool:
    """Whether a factor is more than a trend, by itself or on top of a power of ten."""
    power = round(np.log10(factor))
    return bool(abs(np.log(factor / 10.0**power)) > _SEASON / (2 if power else 1))
