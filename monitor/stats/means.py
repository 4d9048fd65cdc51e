"""A day's sums as the means that people read."""

from dataclasses import dataclass

import numpy as np

from monitor.arrays import Floats
from monitor.stats.slice_index import Slicing
from monitor.stats.sums import BySlice, Sums


@dataclass(frozen=True)
class Means:
    """Means per row, by feature or by slice; NaN where there is nothing to average."""

    shap_loss: Floats
    excess: Floats
    expected: Floats
    shap: Floats


def ratio(numerator: Floats, denominator: Floats | float) -> Floats:
    """A quotient that is NaN, without a warning, where the denominator is not positive."""
    quotient: Floats = numerator / np.where(np.greater(denominator, 0), denominator, np.nan)
    return quotient


def slice_means(sums: Sums) -> Means:
    return _means(sums.by_slice)


def feature_means(sums: Sums, slicing: Slicing) -> Means:
    """The means of each explained feature."""
    return _means(np.add.reduceat(sums.by_slice, slicing.starts, axis=-1)[..., : slicing.explained])


def whole_day(by_slice: Floats, slicing: Slicing) -> Floats:
    """Sums over all rows: any one feature's slices hold each row once."""
    total: Floats = by_slice[..., : slicing.missing[0] + 1].sum(axis=-1)
    return total


def _means(sums: Floats) -> Means:
    judged, explained = sums[BySlice.JUDGED_WEIGHT], sums[BySlice.EXPLAINED_WEIGHT]
    return Means(
        shap_loss=ratio(sums[BySlice.SHAP_LOSS], judged),
        excess=ratio(sums[BySlice.EXCESS], judged),
        expected=ratio(sums[BySlice.EXPECTED], explained),
        shap=ratio(sums[BySlice.SHAP], explained),
    )
