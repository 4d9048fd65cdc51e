"""Predicts each series' day effect from the other features' series, so that most of it can be taken out.

On real data a day has a few common causes, such as wind or a crowd, that move many slices in a fixed pattern.
They are the leading principal components of the reference. A fault in one slice follows no such pattern.
"""

from dataclasses import replace

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.detection.null_model import NullModel
from monitor.detection.readings import Readings

_COMPONENTS = 5
_DAYS_PER_COMPONENT = 12
_SERIES_PER_COMPONENT = 4
_REMOVED = 0.7  # not all of it, so that a fault that does look like a common factor still shows
_WORTHWHILE = 0.75  # of a series' variance may be left, judged on days held out
_BOUND = 4.0


class CommonFactors:
    """Principal-component regression, in its dual form over the reference's days."""

    def __init__(self, readings: Readings, days: Ints, null: NullModel, features: Ints, eligible: Flags) -> None:
        self._null = null
        swayed = np.flatnonzero(eligible & (null.day_variance > readings.typical_variance / 2))
        self._series = swayed[np.argsort(features[swayed], kind="stable")]
        _, self._starts, self._group = np.unique(features[self._series], return_index=True, return_inverse=True)
        self._scores = self._standard(readings, days % 7)
        self._weights = np.zeros_like(self._scores)
        predicted = np.zeros_like(readings.value)
        deviation = np.nan_to_num(readings.value - null.by_weekday[days % 7])[:, self._series]
        products = self._scores @ self._scores.T
        for group in range(len(self._starts)):
            own = np.flatnonzero(self._group == group)
            others = len(self._series) - len(own)
            if count := min(_COMPONENTS, len(days) // _DAYS_PER_COMPONENT, others // _SERIES_PER_COMPONENT):
                foreign = products - self._scores[:, own] @ self._scores[:, own].T
                self._weights[:, own], predicted[:, self._series[own]] = _regress(foreign, deviation[:, own], count)
        self.reference = replace(readings, value=readings.value - predicted)
        self.spread: Floats = predicted.std(axis=0)  # of what is taken out of each series

    def removed_from(self, readings: Readings, day: int) -> Readings:
        if not self.spread.any():
            return readings
        by_feature = np.add.reduceat(self._scores * self._standard(readings, np.array(day % 7)), self._starts, axis=1)
        foreign = by_feature.sum(axis=1, keepdims=True) - by_feature
        value = readings.value.copy()
        value[self._series] -= (self._weights * foreign[:, self._group]).sum(axis=0)
        return replace(readings, value=value)

    def _standard(self, readings: Readings, weekdays: Ints) -> Floats:
        deviation, precision = self._null.deviations(readings, weekdays)
        scores: Floats = np.clip(deviation * np.sqrt(precision * readings.overdispersion), -_BOUND, _BOUND)
        return scores[..., self._series]


def _regress(products: Floats, targets: Floats, count: int) -> tuple[Floats, Floats]:
    """Dual weights, and each day's prediction from the other days; both 0 for a target that gains little."""
    sizes, components = np.linalg.eigh(products)
    sizes, components = np.maximum(sizes[-count:], 1e-9), components[:, -count:]
    loadings = components.T @ targets
    leverage = np.minimum((components**2).sum(axis=1, keepdims=True), 0.9)
    held_out = (components @ loadings - leverage * targets) / (1 - leverage)
    share = _REMOVED * (((targets - held_out) ** 2).sum(axis=0) < _WORTHWHILE * (targets**2).sum(axis=0))
    return share * (components / sizes @ loadings), share * held_out
