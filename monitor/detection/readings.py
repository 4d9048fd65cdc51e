"""What the detector sees of a day: one reading for each of many series."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from monitor.arrays import Flags, Floats, Ints


@dataclass(frozen=True)
class Readings:
    """A reading of each series with its sampling error, for one day or with a leading axis of days."""

    value: Floats  # NaN where the day says nothing of a series
    variance: Floats  # from the sampling of rows alone
    jump: Floats  # how far one rare row moves the value, with its sign; 0 where rows err symmetrically
    overdispersion: Floats  # (1,): how much wilder than usual the day's rows are; at least 1

    @classmethod
    def stack(cls, days: Sequence[Self]) -> Self:
        return cls(*(np.stack(arrays) for arrays in zip(*(vars(day).values() for day in days), strict=True)))

    @property
    def known(self) -> Flags:
        return np.isfinite(self.value) & (self.variance > 0)

    @property
    def typical_variance(self) -> Floats:
        """The harmonic mean over days; 1 for a series that no day shows."""
        days, precision = self.known.sum(axis=0), (1 / np.where(self.known, self.variance, np.inf)).sum(axis=0)
        return np.where(days > 0, days / np.maximum(precision, 1e-300), 1.0)

    def of(self, series: Ints) -> Self:
        return type(self)(
            self.value[..., series], self.variance[..., series], self.jump[..., series], self.overdispersion
        )
