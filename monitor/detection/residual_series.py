"""The daily series that need labels, read off each day's sums: residuals by slice, and excess SHAP loss."""

from collections.abc import Sequence

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.detection.alarm import Signal
from monitor.detection.readings import Readings
from monitor.incidents.selection import Condition
from monitor.stats.means import ratio, whole_day
from monitor.stats.slice_index import Slicing
from monitor.stats.sums import ByFeature, BySlice, Sums, Total

_MIN_REFERENCE_ROWS = 10
_DAILY = 0.8  # of days hold one slice alone, where a feature is the same all day
_SPARSE = 0.25  # of days
_PRIOR_ROWS = 30  # a slice's or a day's own spread is trusted once it has more rows than this


class ResidualSeries:
    """Chooses the series from the reference, and reads them off any day's sums.

    Each series has a `signal`, a `feature` (−1: none) and an `output`; those of slices span `start` to `stop`.
    """

    def __init__(self, slicing: Slicing, reference: Sequence[Sums], skew: Floats) -> None:
        self.slicing, self._skew = slicing, skew
        whole = sum(reference[1:], reference[0])
        outputs = len(whole.residual)
        self._start, self._stop = _runs_of_slices(slicing, whole)
        self._bounds = np.append(np.column_stack([self._start, self._stop]), [0, slicing.missing[0] + 1])
        self._used = np.flatnonzero(whole.by_feature[ByFeature.MISLEADING_VARIANCE] > 0)
        runs, used = len(self._start), len(self._used)
        sizes = [outputs * runs, used, outputs]
        self.signal: Ints = np.repeat([Signal.RESIDUAL, Signal.EXCESS, Signal.LEVEL], sizes)
        filled = np.add.reduceat(
            np.array([day.by_slice[BySlice.ROWS] > 0 for day in reference]), slicing.starts, 1, int
        )
        # A weekday has no other rows on its day to be compared with.
        self._daily = ((filled == 1).mean(axis=0) >= _DAILY)[slicing.feature_of[self._start]]

        def column(of_runs: Ints, of_features: Ints) -> Ints:
            return np.concatenate([np.tile(of_runs, outputs), of_features, np.full(outputs, -1)])

        self.feature = column(slicing.feature_of[self._start], self._used)
        self.start = column(self._start, slicing.starts[self._used])
        self.stop = column(self._stop, slicing.missing[self._used] + 1)
        self.output: Ints = np.zeros(len(self.signal), dtype=int)
        self.output[: sizes[0]] = np.repeat(np.arange(outputs), runs)
        self.output[self.signal == Signal.LEVEL] = np.arange(outputs)

        # Spread of residuals within a day, relative to what the calibration expects.
        squares, expected = np.sum([self._spread(day) for day in reference], axis=0)
        self._dispersion = max(float(squares[-1] / max(expected[-1], 1e-12)), 1e-3)
        self._run_dispersion = (squares + _PRIOR_ROWS * self._dispersion)[:-1] / (expected + _PRIOR_ROWS)[:-1]
        self.row_variance = float(
            whole_day(whole.residual_variance, slicing).sum()
            / whole_day(whole.by_slice[BySlice.WEIGHT_SQUARED], slicing)
        )
        power = whole.by_feature[ByFeature.MISLEADING_VARIANCE, self._used]
        self.importance = np.sqrt(power / max(power.sum(), 1e-300))
        self.units: Floats = np.full(len(self.signal), self.row_variance)
        seen = np.mean([self.over_runs(day.by_slice[[BySlice.ROWS]])[0] > 0 for day in reference], axis=0)
        self._run = np.concatenate([np.tile(np.arange(runs), outputs), np.full(used + outputs, runs)])
        self.is_sparse: Flags = seen[self._run] < _SPARSE  # its readings lie too far apart for a day's effect to linger

    def losses(self, sums: Sums) -> Floats:
        """The capped loss and the weight of each series' rows: (2, series)."""
        return self.over_runs(sums.by_slice[[BySlice.CAPPED_LOSS, BySlice.WEIGHT]])[:, self._run]

    def rows_of(self, series: int) -> Condition | None:
        """The rows of a series of slices; None where no condition names them, as for all rare values together."""
        if self.signal[series] != Signal.RESIDUAL:
            return None
        feature = self.slicing.features[self.feature[series]]
        first, stop = (
            int(each[series] - self.slicing.starts[self.feature[series]]) for each in (self.start, self.stop)
        )
        column, ordinary = feature.columns[0], len(feature.labels) - 2
        if first > ordinary:
            return Condition(column, missing=True)
        if feature.kind == "one_hot":
            return Condition(feature.columns[first], ("1",)) if first < feature.named_values else None
        if stop == first + 1 and first < feature.named_values:
            return Condition(column, (feature.labels[first],))
        if feature.kind == "categories" or first == ordinary:
            return None
        return Condition(
            column, low=feature.points[first] if first else None, high=feature.points[stop] if stop < ordinary else None
        )

    def read(self, sums: Sums) -> Readings:
        weight, squared = self.over_runs(sums.by_slice[[BySlice.WEIGHT, BySlice.WEIGHT_SQUARED]])
        residual, variance = self.over_runs(sums.residual), self.over_runs(sums.residual_variance)
        inside, outside = weight[:-1], np.where(self._daily, np.inf, _rest(weight))
        level = ratio(residual[:, -1], weight[-1])
        contrast = ratio(residual[:, :-1], inside) - ratio(residual[:, -1:] - residual[:, :-1], outside)
        contrast_variance = self._run_dispersion * ratio(variance[:, :-1], inside**2)
        contrast_variance += self._dispersion * ratio(_rest(variance), outside**2)
        contrast_jump = self._skew[:, None] * (ratio(squared[:-1], inside**2) - ratio(_rest(squared), outside**2))

        judged = float(whole_day(sums.by_slice[BySlice.JUDGED_WEIGHT], self.slicing))
        misleading = sums.by_feature[ByFeature.MISLEADING] + np.nan_to_num(level) @ sums.judged_shap
        power = sums.by_feature[ByFeature.MISLEADING_VARIANCE, self._used]
        # Dividing by the day's own typical |SHAP| puts the excess, and its day effect, in the residuals' units.
        size = judged * np.sqrt(ratio(power, sums.total[Total.JUDGED_WEIGHT_SQUARED] * self.row_variance))
        misleading = ratio(misleading[self._used], size)
        misleading_variance = self._dispersion * ratio(power, size**2)

        value = np.concatenate([contrast.ravel(), misleading, level])
        level_variance = self._dispersion * ratio(variance[:, -1], weight[-1] ** 2)
        variances = [contrast_variance.ravel(), misleading_variance, level_variance]
        jump = np.zeros(len(value))
        jump[: contrast.size] = contrast_jump.ravel()
        jump[self.signal == Signal.LEVEL] = self._skew * ratio(squared[-1], weight[-1] ** 2)
        squares, expected = (part[-1] for part in self._spread(sums))
        overdispersion = max(1.0, (squares / self._dispersion + _PRIOR_ROWS) / (expected + _PRIOR_ROWS))
        return Readings(value, np.concatenate(variances), np.nan_to_num(jump), np.array([overdispersion]))

    def over_runs(self, by_slice: Floats) -> Floats:
        """Sums over each run of slices, and last over all rows."""
        padded = np.concatenate([by_slice, np.zeros((len(by_slice), 1))], axis=1)
        return np.add.reduceat(padded, self._bounds, axis=1)[:, ::2]

    def _spread(self, sums: Sums) -> tuple[Floats, Floats]:
        """Squared residuals about each run's mean of the day, and what the calibration expects of them."""
        channels = [BySlice.WEIGHT, BySlice.WEIGHT_SQUARED, BySlice.RESIDUAL_SQUARED]
        weight, squared, squares = self.over_runs(sums.by_slice[channels])
        rows = np.nan_to_num(ratio(weight**2, squared))
        about_mean = ratio(squares, weight) - ratio((self.over_runs(sums.residual) ** 2).sum(axis=0), weight**2)
        expected = ratio(self.over_runs(sums.residual_variance).sum(axis=0), squared)
        return np.nan_to_num(about_mean) * rows, np.nan_to_num(expected) * np.maximum(rows - 1, 0)


def _rest(sums: Floats) -> Floats:
    """What the last column, all rows, holds beyond each run; exactly 0 where only rounding is left."""
    rest = sums[..., -1:] - sums[..., :-1]
    return np.where(rest > 1e-9 * sums[..., -1:], rest, 0.0)


def _runs_of_slices(slicing: Slicing, whole: Sums) -> tuple[Ints, Ints]:
    """Each slice that the reference knows, and for a number its lower and upper parts."""
    weight, squared = whole.by_slice[[BySlice.WEIGHT, BySlice.WEIGHT_SQUARED]]
    rows = np.nan_to_num(ratio(weight**2, squared))
    runs: list[tuple[int, int]] = []
    for index, feature in enumerate(slicing.features):
        known = [int(each) for each in slicing.of_feature(index) if rows[each] >= _MIN_REFERENCE_ROWS]
        if len(known) <= 2:  # of two, each is the other's mirror image
            known = sorted(known, key=lambda each: rows[each])[:-1]
        runs += [(each, each + 1) for each in known]
        first, stop = int(slicing.starts[index]), int(slicing.unseen[index])
        if feature.kind in ("bins", "levels") and stop - first >= 4:
            reached = np.cumsum(rows[first:stop]) / max(rows[first:stop].sum(), 1)
            cuts = {first + 1 + int(np.abs(reached - share).argmin()) for share in (0.25, 0.5, 0.75)}
            parts = [(first, cut) if reached[cut - first - 1] < 0.5 else (cut, stop) for cut in sorted(cuts)]
            runs += [(low, high) for low, high in parts if high - low > 1]
    bounds = np.array(runs, dtype=int).reshape(-1, 2)
    return bounds[:, 0], bounds[:, 1]
