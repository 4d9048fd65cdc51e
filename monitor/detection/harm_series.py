"""The series that need labels, and on which pages rest."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.detection.readings import Readings
from monitor.stats.means import ratio, whole_day
from monitor.stats.slice_index import Slicing
from monitor.stats.sums import ByFeature, BySlice, Sums, Total

_MIN_REFERENCE_ROWS = 10
_PRIOR_ROWS = 30  # a slice's or a day's own spread is trusted once it has more rows than this


class Role(IntEnum):
    SLICE = 0  # the mean residual of a run of slices, less that of the day's other rows
    MISLEADING = 1  # a feature's excess: how far its SHAP values point away from the labels
    SHAP_LOSS = 2  # moves when the customers change, so it only confirms that a broken input harms
    LEVEL = 3  # the mean residual of all rows
    SLOPE = 4  # the excess of all features together
    LOSS = 5  # the mean loss; like SHAP_LOSS, only for confirming


class HarmSeries:
    """Chooses the series from the reference, and reads them off any day's sums.

    Each series has a `role`, a `feature` (−1: none) and an `output`; those of slices span `start` to `stop`.
    """

    def __init__(self, slicing: Slicing, reference: Sequence[Sums], skew: Floats) -> None:
        self.slicing, self._skew = slicing, skew
        whole = sum(reference[1:], reference[0])
        outputs = len(whole.residual)
        self._start, self._stop = _runs_of_slices(slicing, whole)
        self._used = np.flatnonzero(whole.by_feature[ByFeature.MISLEADING_VARIANCE] > 0)
        runs, used = len(self._start), len(self._used)
        sizes = [outputs * runs, used, used, outputs, 1, 1]
        self.role: Ints = np.repeat(list(Role), sizes)

        def column(of_runs: Ints, of_features: Ints) -> Ints:
            return np.concatenate([np.tile(of_runs, outputs), of_features, of_features, np.full(outputs + 2, -1)])

        self.feature = column(slicing.feature_of[self._start], self._used)
        self.start = column(self._start, slicing.starts[self._used])
        self.stop = column(self._stop, slicing.missing[self._used] + 1)
        self.output: Ints = np.zeros(len(self.role), dtype=int)
        self.output[: sizes[0]] = np.repeat(np.arange(outputs), runs)
        self.output[self.role == Role.LEVEL] = np.arange(outputs)

        # Spread of residuals within a day, relative to what the calibration expects.
        squares, expected = np.sum([self._spread(day) for day in reference], axis=0)
        self._dispersion = max(float(squares[-1] / max(expected[-1], 1e-12)), 1e-3)
        self._run_dispersion = (squares + _PRIOR_ROWS * self._dispersion)[:-1] / (expected + _PRIOR_ROWS)[:-1]
        self.row_variance = float(
            whole_day(whole.residual_variance, slicing).sum()
            / whole_day(whole.by_slice[BySlice.WEIGHT_SQUARED], slicing)
        )
        power = whole.by_feature[ByFeature.MISLEADING_VARIANCE, self._used]
        self._importance = np.sqrt(power / max(power.sum(), 1e-300))
        self._loss_variances = np.maximum(self._losses(whole)[1], 1e-30)
        self.units: Floats = np.full(len(self.role), self.row_variance)
        self.units[np.isin(self.role, (Role.SHAP_LOSS, Role.LOSS))] = self._loss_variances

    def where(self, role: Role, features: Sequence[int] | None = None) -> Ints:
        return np.flatnonzero((self.role == role) & (True if features is None else np.isin(self.feature, features)))

    def read(self, sums: Sums) -> Readings:
        weight, squared = self._over_runs(sums.by_slice[[BySlice.WEIGHT, BySlice.WEIGHT_SQUARED]])
        residual, variance = self._over_runs(sums.residual), self._over_runs(sums.residual_variance)
        inside, outside = weight[:-1], _rest(weight)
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
        losses, loss_variances = self._losses(sums)
        per_row = np.append(
            np.full(len(self._used), ratio(sums.total[Total.JUDGED_WEIGHT_SQUARED], judged**2)),
            ratio(squared[-1], weight[-1] ** 2),
        )
        loss_variances = np.maximum(loss_variances, self._loss_variances) * per_row

        slope = np.nan_to_num(misleading) @ self._importance
        value = np.concatenate([contrast.ravel(), misleading, losses[:-1], level, [slope], losses[-1:]])
        level_variance = self._dispersion * ratio(variance[:, -1], weight[-1] ** 2)
        slope_variance = [np.nan_to_num(misleading_variance) @ self._importance**2]
        variances = [contrast_variance.ravel(), misleading_variance, loss_variances[:-1], level_variance]
        jump = np.zeros(len(value))
        jump[: contrast.size] = contrast_jump.ravel()
        jump[self.role == Role.LEVEL] = self._skew * per_row[-1]
        squares, expected = (part[-1] for part in self._spread(sums))
        turbulence = max(1.0, (squares / self._dispersion + _PRIOR_ROWS) / (expected + _PRIOR_ROWS))
        all_variances = np.concatenate([*variances, slope_variance, loss_variances[-1:]])
        return Readings(value, all_variances, np.nan_to_num(jump), np.array([turbulence]))

    def _over_runs(self, by_slice: Floats) -> Floats:
        """Sums over each run of slices, and last over all rows."""
        start, stop = np.append(self._start, 0), np.append(self._stop, self.slicing.missing[0] + 1)
        padded = np.concatenate([by_slice, np.zeros((len(by_slice), 1))], axis=1)
        return np.add.reduceat(padded, np.column_stack([start, stop]).ravel(), axis=1)[:, ::2]

    def _spread(self, sums: Sums) -> tuple[Floats, Floats]:
        """Squared residuals about each run's mean of the day, and what the calibration expects of them."""
        channels = [BySlice.WEIGHT, BySlice.WEIGHT_SQUARED, BySlice.RESIDUAL_SQUARED]
        weight, squared, squares = self._over_runs(sums.by_slice[channels])
        rows = np.nan_to_num(ratio(weight**2, squared))
        about_mean = ratio(squares, weight) - ratio((self._over_runs(sums.residual) ** 2).sum(axis=0), weight**2)
        expected = ratio(self._over_runs(sums.residual_variance).sum(axis=0), squared)
        return np.nan_to_num(about_mean) * rows, np.nan_to_num(expected) * np.maximum(rows - 1, 0)

    def _losses(self, sums: Sums) -> tuple[Floats, Floats]:
        """Mean and row variance of each used feature's capped SHAP loss, and last of the capped loss."""
        judged, weight, loss = whole_day(
            sums.by_slice[[BySlice.JUDGED_WEIGHT, BySlice.WEIGHT, BySlice.CAPPED_LOSS]], self.slicing
        )
        own = sums.by_feature[[ByFeature.CAPPED_SHAP_LOSS, ByFeature.CAPPED_SHAP_LOSS_SQUARED]][:, self._used]
        overall = np.array([[loss], [sums.total[Total.CAPPED_LOSS_SQUARED]]])
        mean, square = np.hstack([ratio(own, judged), ratio(overall, weight)])
        return mean, square - mean**2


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
