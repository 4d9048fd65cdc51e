"""Weighs the evidence, day by day, that two particular values have traded places."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.detection.dating import Course
from monitor.detection.normal import fit_normal
from monitor.detection.readings import Readings
from monitor.detection.scan import Shapes, scan
from monitor.detection.window import Window
from monitor.incidents.incident import Repair
from monitor.incidents.likeness import Likeness
from monitor.incidents.repairs import repaired
from monitor.incidents.scene import Scene
from monitor.incidents.witness import Sample
from monitor.series.means import ratio

_LENGTHS = (2, 3, 4, 5, 6, 8, 10, 14, 20, 28)
_CLEAR_LIKENESS = 5.0  # standard errors by which the two values' rows must differ on the reference


class _Series(IntEnum):
    """Each is 0 on healthy days and 1 under the swap."""

    RESIDUALS = 0  # the residuals' slope on what swapping back would change
    FIRST_SIDE = 1
    SECOND_SIDE = 2
    LIKENESS = 3


@dataclass(frozen=True)
class Verdict:
    """Standard normal scores on healthy days, or lower."""

    harm: float  # the labels side with the repair
    reversal: float  # each value's rows look more like the other's than like their own
    two_sided: bool  # the labels alone implicate both values

    @property
    def evidence(self) -> float:
        if self.reversal >= 2:
            return float(np.hypot(max(self.harm, 0), self.reversal))
        return self.harm if self.two_sided else 0.0


class SwapTrial:
    """One pair of slices, in one feature or in two flags."""

    def __init__(self, scene: Scene, likeness: Likeness, pair: tuple[int, int]) -> None:
        self._scene, self._likeness, self.pair = scene, likeness, pair
        self.features = list(dict.fromkeys(scene.slicing.feature_of[list(pair)].tolist()))
        self.repair = self._repair()
        self._by_day: dict[int, Readings] = {}
        reference = scene.witness.reference
        readings = self._read(reference, likeness.held_out)
        days, stacked = np.array(list(readings)), Readings.stack(list(readings.values()))
        typical = np.nan_to_num(np.ma.median(np.ma.masked_invalid(stacked.variance), axis=0).filled(1.0))
        self._normal = fit_normal(stacked, days, 100 * typical, np.arange(len(_Series)))
        # The gap between the two values' rows changes its sign under the swap.
        gap = -float(self._normal.by_weekday[:, _Series.LIKENESS].mean())
        clear = gap > _CLEAR_LIKENESS * np.sqrt(self._normal.mean_variance[_Series.LIKENESS])
        self._full_size = np.array([1, 1, 1, 2 * gap if clear else 0])

    def judge(self, first: int) -> Verdict:
        """The strongest verdict over onsets from `first` on."""
        window = self._window(first)
        lengths = [length for length in _LENGTHS if length <= self._scene.today - first + 1]
        if not lengths:
            return Verdict(0, 0, False)
        found = scan(window, Shapes.of(lengths))
        # Measured from halfway, which no change of customers is likely to pass.
        reversal = (found.effect - self._full_size / 2)[:, _Series.LIKENESS] / found.error[:, _Series.LIKENESS]
        reversal = np.minimum(reversal, 2 * found.z[:, _Series.LIKENESS]) * (self._full_size[_Series.LIKENESS] > 0)
        sides = [_Series.FIRST_SIDE, _Series.SECOND_SIDE]
        two_sided = ((found.z[:, sides] >= 2) & (found.effect[:, sides] >= 0.4)).all(axis=1)
        slope, error = found.effect[:, _Series.RESIDUALS], found.error[:, _Series.RESIDUALS]
        two_sided &= (slope >= 0.5) & (slope - 3 * error <= 1.5)  # far more than a swap explains is something else
        verdicts = [
            Verdict(float(harm), float(turned), bool(both))
            for harm, turned, both in zip(found.z[:, _Series.RESIDUALS], reversal, two_sided, strict=True)
        ]
        return max(verdicts, key=lambda verdict: verdict.evidence)

    def course(self, first: int) -> Course:
        return Course.of(self._window(first), self._full_size * [1, 0, 0, 1])

    def implied_harm(self, first: int) -> tuple[float, float]:
        """If the swap is real: the share of the loss that it adds, and the typical shift of its rows' residuals."""
        scene = self._scene
        rows = scene.witness.rows(scene.days_since(first, judged=True, at_most=7)).labelled()
        if not len(rows):
            return 0.0, 0.0
        _, variance, shift = self._residuals(rows)
        inside = scene.witness.within(rows, self.pair)
        added = scene.added_by_shift(shift**2, variance).sum(axis=1)
        size = float(np.sqrt(np.sum(shift**2) / max(inside.sum(), 1)))
        return float(np.average(added, weights=rows.weights)), size

    def _repair(self) -> Repair:
        slicing = self._scene.slicing
        described = [slicing.features[feature] for feature in self.features]
        labels = tuple(slicing.labels[each] for each in self.pair)
        if len(described) == 2:
            return Repair("swap_columns", tuple(each.columns[0] for each in described))
        if described[0].kind == "one_hot":
            return Repair("swap_columns", labels)
        if described[0].kind == "levels":  # labels are rounded
            labels = tuple(repr(described[0].points[each - slicing.starts[self.features[0]]]) for each in self.pair)
        return Repair("swap_values", described[0].columns[:1], labels)

    def _window(self, first: int) -> Window:
        scene = self._scene
        days, judged = scene.days_since(first, judged=False), set(scene.days_since(first, judged=True))
        if unread := [day for day in days if day not in self._by_day]:
            rows = scene.witness.rows(unread)
            self._by_day |= self._read(rows, np.ones(len(rows), dtype=bool))
        window = Window.empty(self._normal, first - 1)
        for day in days:
            window.advance(day, self._by_day.get(day))
            if day not in judged:
                window.precision[-1, : _Series.LIKENESS] = 0
        return window

    def _residuals(self, rows: Sample) -> tuple[Floats, Floats, Floats]:
        """Residuals, their variances, and the part of them that swapping back would remove."""
        scene, labels = self._scene, rows.log["label"]
        scores = scene.witness.score(rows.features, labels)
        logged = scene.calibration.residuals(scores)
        inside = scene.witness.within(rows, self.pair)
        shift = np.zeros_like(logged.values)
        if inside.any():
            mended = scene.witness.score(repaired(rows.features[inside], self.repair), labels[inside])
            shift[inside] = scene.calibration.shift(scores.prediction[inside], scores.margin[inside], mended.prediction)
        return logged.values, logged.variances, shift

    def _read(self, rows: Sample, measurable: Flags) -> dict[int, Readings]:
        if not len(rows):
            return {}
        residual, variance, shift = self._residuals(rows)
        weight = np.where(np.isnan(residual[:, 0]), 0.0, rows.weights)
        residual = np.nan_to_num(residual)
        sides = [self._scene.witness.within(rows, [each]) for each in self.pair]
        leaning = self._likeness.leaning(rows.codes, *self.pair)
        readings = {}
        for day in np.unique(rows.days).tolist():
            on = rows.days == day
            masks = (np.ones(on.sum(), dtype=bool), sides[0][on], sides[1][on])
            pairs = [_slope(residual[on], variance[on], shift[on], weight[on], mask) for mask in masks]
            pairs.append(self._gap(leaning, *(side & on & measurable for side in sides)))
            value, spread = np.array(pairs).T
            readings[day] = Readings(value, spread, np.zeros(len(_Series)), np.ones(1))
        return readings

    def _gap(self, leaning: Floats, first: Flags, second: Flags) -> tuple[float, float]:
        if not first.any() or not second.any():
            return np.nan, np.nan
        gap = float(leaning[second].mean() - leaning[first].mean())
        return gap, self._leaning_variance * (1 / first.sum() + 1 / second.sum())

    @cached_property
    def _leaning_variance(self) -> float:
        reference = self._scene.witness.reference
        leaning = self._likeness.leaning(reference.codes, *self.pair)
        sides = [self._scene.witness.within(reference, [each]) & self._likeness.held_out for each in self.pair]
        return float(np.mean([leaning[side].var() if side.any() else 0.0 for side in sides]))


def _slope(residual: Floats, variance: Floats, shift: Floats, weight: Floats, mask: Flags) -> tuple[float, float]:
    """Regress one day's residuals on the shift of the rows in `mask`, leaving out what all rows share."""
    if not weight.any():
        return np.nan, np.nan
    own = shift * mask[:, None]
    lever = weight[:, None] * (own - np.average(own, axis=0, weights=weight))
    reach = np.sum(lever * shift)
    return float(ratio(np.sum(lever * residual), reach)), float(ratio(np.sum(lever**2 * variance), reach**2))
