"""The rows that a surrogate is fitted to again: a bounded sample of all days, in which recent ones count most."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from monitor.arrays import Flags, Floats

_MOST_ROWS, _LEAST_ROWS, _CELLS = 6000, 1500, 300_000
_MOST_LEVELS = 50  # of a column whose values count as seen one by one
_DAY, _DRAW, _VERSION, _MARGIN, _RESIDUAL, _FEATURES = range(6)


@dataclass(frozen=True)
class Memory:
    """A column for each row: its day, draw, version's number, logged margin, what the base leaves of it, and inputs."""

    table: Floats

    @classmethod
    def of(cls, day: Floats, draw: Floats, version: Floats, margin: Floats, residual: Floats, encoded: Floats) -> Self:
        return cls(np.vstack([day, draw, version, margin, residual, encoded]))

    def joined(self, new: Self) -> Self:
        """A row's chance to stay falls with the square of its age, so some of every season do."""
        table = np.hstack([self.table, new.table])
        size = int(np.clip(_CELLS // len(table), _LEAST_ROWS, _MOST_ROWS))
        priority = table[_DRAW] * (table[_DAY].max() - table[_DAY] + 7) ** 2
        return type(self)(table[:, np.sort(np.argsort(priority, kind="stable")[:size])])

    def through(self, day: int) -> Self:
        return type(self)(self.table[:, self.table[_DAY] <= day])

    @property
    def encoded(self) -> Floats:
        return self.table[_FEATURES:]

    @property
    def residual(self) -> Floats:
        return np.asarray(self.table[_RESIDUAL])

    def is_of(self, version: int) -> Flags:
        return np.asarray(self.table[_VERSION] == version)

    @property
    def commonest_share(self) -> float:
        """Of the prediction that was logged most often."""
        return float(np.unique(self.table[_MARGIN], return_counts=True)[1].max() / self.table.shape[1])

    def knows(self, encoded: Floats) -> Flags:
        """Which rows have only values like those here. Of any other, the trees cannot tell what the model gives."""
        (low, high), gaps = self._range, np.isnan(self.encoded).any(axis=1, keepdims=True)
        known = np.where(np.isnan(encoded), gaps, (low <= encoded) & (encoded <= high))
        for column in np.flatnonzero(self._levels <= _MOST_LEVELS):
            known[column] &= np.isin(encoded[column], self.encoded[column]) | np.isnan(encoded[column])
        return np.asarray(known.all(axis=0))

    def is_far(self, encoded: Floats) -> Flags:
        """Which rows have a value further outside its range than that is wide, as one in another unit is."""
        low, high = self._range
        width = np.where(high > low, high - low, np.inf)
        return np.asarray(((encoded < low - width) | (encoded > high + width)).any(axis=0))

    @cached_property
    def _range(self) -> tuple[Floats, Floats]:
        return np.fmin.reduce(self.encoded, axis=1)[:, None], np.fmax.reduce(self.encoded, axis=1)[:, None]

    @cached_property
    def _levels(self) -> Floats:
        return np.asarray((np.diff(np.sort(self.encoded, axis=1), axis=1) > 0).sum(axis=1) + 1)
