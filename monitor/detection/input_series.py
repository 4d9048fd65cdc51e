"""The series that need no labels."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.detection.readings import Readings
from monitor.series.means import ratio, whole_day
from monitor.series.slicing import Slicing
from monitor.series.sums import ByFeature, BySlice, Sums, Total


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
        # Never seen is not impossible.
        self._chance = (whole.by_slice[BySlice.ROWS] + 1) / (whole.rows + 2)
        self._row_variances = np.maximum(self._means(whole)[1], 1e-30)
        self.units: Floats = np.concatenate([self._chance * (1 - self._chance), self._row_variances, [1.0]])

    def read(self, sums: Sums) -> Readings:
        explained = whole_day(sums.by_slice[BySlice.EXPLAINED_WEIGHT], self.slicing)
        per_explained_row = ratio(sums.total[Total.EXPLAINED_WEIGHT_SQUARED], explained**2)
        value = np.concatenate([sums.by_slice[BySlice.ROWS] / sums.rows, self._means(sums)[0], [np.log(sums.rows)]])
        shares = len(self.slicing)
        variance = self.units / sums.rows
        variance[shares:-1] = self._row_variances * per_explained_row
        jump = np.zeros(len(value))
        jump[:shares] = (1 - 2 * self._chance) / sums.rows
        return Readings(value, variance, jump, np.ones(1))

    def _means(self, sums: Sums) -> tuple[Floats, Floats]:
        """Mean and row variance of each used feature's SHAP value, then of its expected SHAP loss."""
        explained = whole_day(sums.by_slice[BySlice.EXPLAINED_WEIGHT], self.slicing)
        totals = np.add.reduceat(sums.by_slice[[BySlice.SHAP, BySlice.EXPECTED]], self.slicing.starts, axis=1)
        squares = sums.by_feature[[ByFeature.SHAP_SQUARED, ByFeature.EXPECTED_SQUARED]]
        mean, square = (ratio(each[:, self._used].ravel(), explained) for each in (totals, squares))
        return mean, square - mean**2
