"""Finds the change of units that makes new values look like the old ones, in all rows or in a share of them."""

from dataclasses import dataclass

import numpy as np

from monitor.arrays import Floats

# Powers of ten, time, bytes, and the imperial lengths, areas, weights, volumes, speeds and pressures.
_FACTORS = (10, 100, 1e3, 1e4, 1e6, 1e9, 7, 12, 24, 30, 60, 365, 1440, 3600, 86400, 8, 1024, 1024**2, 2)
_IMPERIAL = (1.609344, 1.852, 2.20462, 2.54, 25.4, 3.28084, 3.6, 3.78541, 10.7639, 28.3495, 2.23694, 33.8639)
_TEMPERATURES = ((1.8, 32.0), (1 / 1.8, -32 / 1.8), (1.0, 273.15), (1.0, -273.15), (1.8, -459.67))
KNOWN = (*((each**sign, 0.0) for each in (*_FACTORS, *_IMPERIAL) for sign in (1, -1)), *_TEMPERATURES)
_BINARY = [1024.0**power for power in (-2, -1, 1, 2)]  # too near the powers of ten to tell by a few values
_SAME = 1e-3  # on the logarithmic scale: an old value, converted and rounded
_SHARES = np.array([0.03, 0.06, 0.1, 0.15, 0.22, 0.33, 0.5, 0.67, 0.85, 0.999])
_UNLIKELY = 1e-4  # the density far from every old value
_SEASON = np.log(1.5)  # how far a trend may have carried the true values from the old ones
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
        back = (values - offset) / factor
        with np.errstate(invalid="ignore", over="ignore"):
            stretch = np.log(np.hypot(self._unit, values) / (factor * np.hypot(self._unit, back)))
        ratio = self.log_density(back) + np.where(offset == 0, 0, stretch) - self.log_density(values)
        return np.where(np.isfinite(values) & (back != values), ratio, np.nan)


@dataclass(frozen=True)
class Conversion:
    """The fault made factor × value + offset of the true value, in `share` of the rows."""

    factor: float
    offset: float
    share: float
    evidence: float
    is_known: bool


def best_share(log_ratios: Floats) -> tuple[Floats, Floats]:
    """The likeliest share of converted rows, and its log-likelihood ratio, along the last axis."""
    ratios = np.exp(np.clip(np.nan_to_num(log_ratios), -30, 30))[..., None]
    fits = np.log(1 - _SHARES + _SHARES * ratios).sum(axis=-2)
    return _SHARES[fits.argmax(axis=-1)], fits.max(axis=-1)


def best_conversion(old: Floats, new: Floats, density: Density, is_daily: bool = False) -> Conversion:
    """A well-known conversion, unless one read off the values fits far better. Both hold finite values only.

    A column that `is_daily` has too few values to show a spread, or to tell a factor from a power of ten and a trend.
    """
    sizes = [np.quantile(np.abs(each[each != 0]), [0.5, 0.02, 0.98]) for each in (old, new)]
    free = [(float(ratio), 0.0) for ratio in sizes[1] / sizes[0]]
    if is_daily:
        free = [(factor, 0.0) for factor, _ in free if not _is_near_a_power_of_ten(factor)]
    stretch = float(new.std() / max(old.std(), 1e-300))
    stretch = 1.0 if is_daily or 0.75 < stretch < 1.33 or not stretch else stretch
    offset = float(new.mean() - stretch * old.mean())
    free.append((stretch, offset if abs(offset) > new.std() / 4 else 0.0))
    factors, offsets = np.array([*KNOWN, *free]).T
    shares, fits = best_share(density.log_ratio(new, factors[:, None], offsets[:, None]))
    # Where some values lie far out, a small factor explains only how the others have trended.
    if sizes[1][2] > _FAR * sizes[0][2] or sizes[1][1] < sizes[0][1] / _FAR:
        fits[(np.abs(np.log(factors)) < _SEASON) & (offsets == 0)] = 0
    is_known = np.arange(len(fits)) < len(KNOWN)
    # Each of these makes a conversion less likely beforehand.
    doubts = [~is_known, offsets != 0, shares < _SHARES[-1], np.isin(factors, _BINARY)]
    best = int(np.argmax(fits - np.sum(doubts, axis=0) * (2 + 0.05 * np.abs(fits))))
    digits = ".10g" if is_known[best] else ".3g"
    factor, offset = (float(format(each[best], digits)) for each in (factors, offsets))
    return Conversion(factor, offset, float(shares[best]), float(fits[best]), bool(is_known[best]))


def _is_near_a_power_of_ten(factor: float) -> bool:
    power = round(np.log10(factor))
    return power != 0 and bool(abs(np.log(factor / 10.0**power)) < _SEASON / 2)
