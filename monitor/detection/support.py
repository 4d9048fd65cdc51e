"""Which values can occur in each column, and how often, as some healthy rows show it.

Other customers leave this alone, and most breaks do not.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from monitor.arrays import Flags, Floats, Ints

_REACH = 2.0  # a far value lies this many times further out than the past's extreme lay from its median
_TINY = 5.0  # or is at least this many times smaller than the smallest
_SKEWED = 1.5  # times as far above the median as below it
_PLACES = (0, 0.01, 0.1, 0.5, 0.9, 0.99, 1)
_LEAST_WHOLE = 200  # rows, for "every value is whole" to be a rule


@dataclass(frozen=True)
class Tally:
    """The distinct values of all columns together, ordered by a hash of column and value."""

    keys: NDArray[np.uint64]
    columns: Ints
    values: Floats
    counts: Ints

    @classmethod
    def of(cls, values: Floats) -> "Tally":
        ordered = np.sort(values + 0.0, axis=0).T
        starts = np.ones(ordered.shape, bool)
        starts[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
        first = np.flatnonzero(starts)
        counts, distinct = np.diff(first, append=ordered.size), ordered[starts]
        known = ~np.isnan(distinct)
        columns, distinct = first[known] // max(len(values), 1), distinct[known]
        order = np.argsort(keys := _keys(distinct, columns))
        return cls(keys[order], columns[order], distinct[order], counts[known][order])

    def count(self, keys: NDArray[np.uint64]) -> Ints:
        if not len(self.keys):
            return np.zeros(keys.shape, int)
        at = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return np.where(self.keys[at] == keys, self.counts[at], 0)

    def has(self, values: Floats, columns: Ints) -> Flags:
        return self.count(_keys(values + 0.0, columns)) > 0


class Support:
    """`is_category` marks the columns whose numbers only stand for texts, and so have no range."""

    def __init__(self, values: Floats, is_category: Flags, is_code: Flags) -> None:
        self.tally, self.rows, self._is_code = Tally.of(values), len(values), is_code
        numbers = np.where(is_category | np.isinf(values), np.nan, values)
        low, lower, self._bulk_low, middle, self._bulk_high, higher, high = _quantiles(numbers, _PLACES)
        small, usual, big, large = _quantiles(np.where(numbers > 0, numbers, np.nan), (0, 0.5, 0.99, 1))
        # A thin tail goes on beyond its last value, and a hard bound such as an hour's does not.
        self.low = np.where(low > 0, low / np.where(low > 0, lower, 1) * low, 2 * low - lower)
        self.high = 2 * high - higher
        # A heavy tail, as of rain or prices, reaches as far again on a logarithmic scale.
        heavy = np.where(higher - middle > _SKEWED * (middle - lower), big / usual * large, np.nan)
        self._far_high = np.fmax(high + _REACH * np.maximum(high - middle, (high - low) / 2), heavy)
        self._far_low = low - _REACH * np.maximum(middle - low, np.fmax(usual - low, 0))
        self._tiny = np.where(low > 0, np.minimum(small / _TINY, small / usual * small), 0)
        self._whole = (numbers == numbers.round()).sum(axis=0) >= np.maximum(
            np.isfinite(numbers).sum(axis=0), _LEAST_WHOLE
        )
        constant = low == high  # nothing says how far its next value may lie
        self._far_low[constant], self._far_high[constant] = -np.inf, np.inf

    def far(self, values: Floats, columns: Ints) -> Flags:
        beyond = (values > self._far_high[columns]) | (values < self._far_low[columns])
        tiny = (values > 0) & (values < self._tiny[columns])
        far: Flags = beyond | tiny | (self._whole[columns] & (values != values.round()) & ~np.isnan(values))
        return far

    def outside(self, values: Floats, columns: Ints) -> Flags:
        outside: Flags = (values > self.high[columns]) | (values < self.low[columns])
        return outside

    def unseen(self, values: Floats, columns: Ints) -> Flags:
        """New codes; and new numbers in the midst of the range, as those in its tails are new by nature."""
        in_a_tail = (values < self._bulk_low[columns]) | (values > self._bulk_high[columns])
        unseen: Flags = ~self.tally.has(values, columns) & ~np.isnan(values) & ~(in_a_tail & ~self._is_code[columns])
        return unseen

    def spikes(self, new: Tally, rows: int, row_worth: Floats) -> Floats:
        """For each value of `new`, the z of its rise in share, less what the luckiest of so many values would get."""
        usual, worth = (self.tally.count(new.keys) + 0.5) / (self.rows + 1), row_worth[new.columns]
        z = share_z(new.counts * worth, rows * worth, usual)
        spikes: Floats = np.sqrt(np.maximum(np.maximum(z, 0) ** 2 + 2 * np.log(usual), 0))
        return spikes


def share_z(hits: Floats, rows: Floats | float, expected: Floats | float) -> Floats:
    """The signed root of the G statistic of a count against its expected share."""
    expected = np.clip(expected, 1e-12, 1 - 1e-6)
    with np.errstate(invalid="ignore", divide="ignore"):
        share = np.minimum(hits / rows, 1)
        divergence = xlogy(share, share / expected) + xlogy(1 - share, (1 - share) / (1 - expected))
    z: Floats = np.sign(share - expected) * np.sqrt(np.maximum(2 * rows * divergence, 0))
    return z


def _keys(values: Floats, columns: Ints) -> NDArray[np.uint64]:
    bits = np.ascontiguousarray(values).view(np.uint64)
    return (bits ^ (bits >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) + np.asarray(columns, dtype=np.uint64)


def _quantiles(numbers: Floats, places: Sequence[float]) -> Floats:
    """(places, columns); NaN where a column has no number."""
    ordered, columns = np.sort(numbers, axis=0), np.arange(numbers.shape[1])
    if not len(ordered):
        return np.full((len(places), len(columns)), np.nan)
    last = np.maximum(np.isfinite(ordered).sum(axis=0) - 1, 0)
    return np.array([ordered[(last * place).round().astype(int), columns] for place in places])
