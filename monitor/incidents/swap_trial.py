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
from monitor.stats.means import ratio

_LENGTHS = (2, 3, 4, 5, 6, 8, 10, 14, 20, 28)
_REFUTED = 3.0  # standard errors
_CLEAR_LIKENESS = 5.0  # standard errors by which the two values' rows must differ on the reference


class _Series(IntEnum):
    RESIDUALS = 0  # their slope on what swapping back would change: 0 on healthy days, 1 under the swap
    FIRST_RESIDUALS = 1
    SECOND_RESIDUALS = 2
    LOOKS = 3  # how much more the second value's rows look like the first's than those do themselves
    FIRST_LOOKS = 4
    SECOND_LOOKS = 5
    SHARE = 6  # of the first value among the rows of both


_TELLING = [_Series.RESIDUALS, _Series.LOOKS, _Series.SHARE]
_SIDES = [_Series.FIRST_RESIDUALS, _Series.SECOND_RESIDUALS]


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
        apart = np.arange(len(_Series))
        self._normal = fit_normal(stacked, days, 100 * stacked.typical_variance, apart, apart)
        usual = self._normal.by_weekday.mean(axis=0)
        gap = -float(usual[_Series.LOOKS])
        if gap <= _CLEAR_LIKENESS * np.sqrt(self._normal.mean_variance[_Series.LOOKS]):
            gap = 0.0
        # How far the swap moves each series.
        self._full_size = np.array([1, 1, 1, 2 * gap, -gap, gap, 1 - 2 * usual[_Series.SHARE]])

    def judge(self, first: int) -> Verdict:
        """The strongest verdict over onsets from `first` on."""
        window = self._window(first)
        lengths = [length for length in _LENGTHS if length <= self._scene.today - first + 1]
        if not lengths:
            return Verdict(0, 0, False)
        found = scan(window, Shapes.of(lengths))
        # How many standard errors each series is past halfway to the swap; no change of customers goes that far.
        past_halfway = np.sign(self._full_size) * (found.effect - self._full_size / 2) / found.error
        looks = [_Series.FIRST_LOOKS, _Series.SECOND_LOOKS]
        reversal = np.minimum(past_halfway[:, _Series.LOOKS], 2 * found.z[:, _Series.LOOKS])
        reversal *= (past_halfway[:, looks] > 0).all(axis=1)
        two_sided = ((found.z[:, _SIDES] >= 2) & (found.effect[:, _SIDES] >= 0.4)).all(axis=1)
        slope, error = found.effect[:, _Series.RESIDUALS], found.error[:, _Series.RESIDUALS]
        two_sided &= slope >= 0.5
        # A swap predicts every series, so any one can refute it; so can far more harm than it explains.
        possible = (past_halfway > -_REFUTED).all(axis=1) & (slope - _REFUTED * error <= 2)
        reversal, two_sided = reversal * possible, two_sided & possible
        verdicts = [
            Verdict(float(harm), float(turned), bool(both))
            for harm, turned, both in zip(found.z[:, _Series.RESIDUALS], reversal, two_sided, strict=True)
        ]
        return max(verdicts, key=lambda verdict: verdict.evidence)

    def course(self, first: int) -> Course:
        return Course.of(self._window(first), self._full_size * np.isin(np.arange(len(_Series)), _TELLING))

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
                window.precision[-1, : _Series.LOOKS] = 0
        return window

    def _residuals(self, rows: Sample) -> tuple[Floats, Floats, Floats]:
        """Residuals, their variances, and the part of them that swapping back would remove."""
        scene, labels = self._scene, rows.log["label"]
        scores = (
            scene.witness.reference_scores
            if rows is scene.witness.reference
            else scene.witness.score(rows.features, labels)
        )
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
            on = np.flatnonzero(rows.days == day)
            own = residual[on], variance[on], shift[on], weight[on]
            first, second = sides[0][on], sides[1][on]
            pairs = [_slope(*own, mask) for mask in (first | second, first, second)]
            one, other = (self._mean_leaning(leaning[on][side & measurable[on]]) for side in (first, second))
            pairs += [(other[0] - one[0], one[1] + other[1]), one, other, _share(int(first.sum()), int(second.sum()))]
            value, spread = np.array(pairs).T
            readings[day] = Readings(value, spread, np.zeros(len(_Series)), np.ones(1))
        return readings

    def _mean_leaning(self, leaning: Floats) -> tuple[float, float]:
        return (float(leaning.mean()), self._leaning_variance / len(leaning)) if len(leaning) else (np.nan, np.nan)

    @cached_property
    def _leaning_variance(self) -> float:
        reference = self._scene.witness.reference
        leaning = self._likeness.leaning(reference.codes, *self.pair)
        sides = [self._scene.witness.within(reference, [each]) & self._likeness.held_out for each in self.pair]
        return float(np.mean([leaning[side].var() if side.any() else 0.0 for side in sides]))


def _share(first: int, second: int) -> tuple[float, float]:
    return (first / (first + second), 0.25 / (first + second)) if first + second else (np.nan, np.nan)


def _slope(residual: Floats, variance: Floats, shift: Floats, weight: Floats, mask: Flags) -> tuple[float, float]:
    """Regress one day's residuals on the shift of the rows in `mask`, leaving out what all rows share."""
    if not weight.any():
        return np.nan, np.nan
    own = shift * mask[:, None]
    lever = weight[:, None] * (own - weight @ own / weight.sum())
    reach = np.sum(lever * shift)
    return float(ratio(np.sum(lever * residual), reach)), float(ratio(np.sum(lever**2 * variance), reach**2))
