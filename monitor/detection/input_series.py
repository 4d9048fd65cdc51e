"""The series that need no labels."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.detection.readings import Readings
from monitor.stats.means import ratio, whole_day
from monitor.stats.slice_index import Slicing
from monitor.stats.sums import ByFeature, BySlice, Sums, Total

_CLUMPED = 0.03


class InputRole(IntEnum):
    SHARE = 0  # of the day's rows that fall in a slice; these come first, numbered like the slices
    SHAP = 1  # a feature's mean plain SHAP value
    EXPECTED = 2  # a feature's mean expected SHAP loss
    VOLUME = 3  # the logarithm of the number of rows


class InputSeries:
    """Reads the series off any day's sums. Each has a `role` and a `feature` (−1: none)."""

    def __init__(self, slicing: Slicing, reference: Sequence[Sums]) -> None:
        self.slicing = slicing
        whole = sum(reference[1:], reference[0])
        self._used = np.flatnonzero(whole.by_feature[ByFeature.SHAP_SQUARED] > 0)
        self.role: Ints = np.repeat(list(InputRole), [len(slicing), len(self._used), len(self._used), 1])
        self.feature: Ints = np.concatenate([slicing.feature_of, self._used, self._used, [-1]])
        self.shares: Floats = whole.by_slice[BySlice.ROWS] / whole.rows
        self._clumping = self._clumping_of(reference)
        # Never seen is not impossible.
        clump = self.clump(whole.rows / len(reference))[slicing.feature_of]
        self._chance = (whole.by_slice[BySlice.ROWS] + clump) / (whole.rows + 2 * clump)
        self._row_variances = np.maximum(self._means(whole)[1], 1e-30)
        self.units: Floats = np.concatenate([self._chance * (1 - self._chance), self._row_variances, [1.0]])

    def clump(self, rows: float) -> Floats:
        """For each feature, how many of a day's rows count as one: all of them for the weather, 1 for an age."""
        return 1 + (rows - 1) * self._clumping

    def read(self, sums: Sums) -> Readings:
        explained = whole_day(sums.by_slice[BySlice.EXPLAINED_WEIGHT], self.slicing)
        per_explained_row = ratio(sums.total[Total.EXPLAINED_WEIGHT_SQUARED], explained**2)
        value = np.concatenate([sums.by_slice[BySlice.ROWS] / sums.rows, self._means(sums)[0], [np.log(sums.rows)]])
        shares = len(self.slicing)
        clump = self.clump(sums.rows)[self.slicing.feature_of]
        variance = self.units / sums.rows
        variance[:shares] *= clump
        variance[shares:-1] = self._row_variances * per_explained_row
        jump = np.zeros(len(value))
        jump[:shares] = (1 - 2 * self._chance) * clump / sums.rows
        return Readings(value, variance, jump, np.ones(1))

    def _clumping_of(self, reference: Sequence[Sums]) -> Floats:
        """Each feature's intraclass correlation: how much more often two rows agree if they are of one day."""
        starts, pairs = self.slicing.starts, sum(day.rows * (day.rows - 1) for day in reference)
        counts = (day.by_slice[BySlice.ROWS] for day in reference)
        same_day = np.add.reduceat(sum((count * (count - 1) for count in counts), np.zeros(len(self.slicing))), starts)
        any_day = np.add.reduceat(self.shares**2, starts)
        beyond_luck = np.nan_to_num(ratio(same_day / max(pairs, 1) - any_day, 1 - any_day))
        # Slighter clumps are left to the day effects, which can tell weekdays apart.
        return np.where(beyond_luck > _CLUMPED, np.minimum(beyond_luck, 1), 0.0)

    def _means(self, sums: Sums) -> tuple[Floats, Floats]:
        """Mean and row variance of each used feature's SHAP value, then of its expected SHAP loss."""
        explained = whole_day(sums.by_slice[BySlice.EXPLAINED_WEIGHT], self.slicing)
        totals = np.add.reduceat(sums.by_slice[[BySlice.SHAP, BySlice.EXPECTED]], self.slicing.starts, axis=1)
        squares = sums.by_feature[[ByFeature.SHAP_SQUARED, ByFeature.EXPECTED_SQUARED]]
        mean, square = (ratio(each[:, self._used].ravel(), explained) for each in (totals, squares))
        return mean, square - mean**2
