"""All that is known on one day: the reference, the recent past, and the means to look closer."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.detection.budget import page_limits
from monitor.detection.dating import Course
from monitor.detection.harm_series import HarmSeries, Role
from monitor.detection.input_series import InputSeries
from monitor.detection.normal import fit_normal
from monitor.detection.readings import Readings
from monitor.detection.weather import Weather
from monitor.detection.window import DAYS, Window
from monitor.incidents.incident import SEEN_WITHOUT_LABELS, Incident
from monitor.incidents.witness import Witness
from monitor.stats.calibration import Calibration
from monitor.stats.means import ratio, whole_day
from monitor.stats.slice_index import Slicing
from monitor.stats.sums import BySlice, Sums, Total

RECENT_DAYS = 32  # whose sums are kept whole, and whose rows a diagnosis may read
_COVERAGE_SLACK = 0.02
_ABSURD = 5.0  # a day's loss over its capped loss


@dataclass(frozen=True)
class Policy:
    """What deserves a page."""

    false_pages_per_year: float
    min_added_loss: float


class Scene:
    """Days are ordinals."""

    def __init__(
        self,
        slicing: Slicing,
        calibration: Calibration,
        reference: Mapping[int, Sums],
        policy: Policy,
        witness: Witness,
    ) -> None:
        self.slicing, self.calibration, self.policy, self.witness = slicing, calibration, policy, witness
        self.reference_days: Ints = np.array(sorted(reference))
        self.reference = [reference[day] for day in self.reference_days]
        self.whole = sum(self.reference[1:], self.reference[0])
        self.harm = HarmSeries(slicing, self.reference, np.array(calibration.skews))
        self.inputs = InputSeries(slicing, self.reference)
        days, harm = self.reference_days, Readings.stack([self.harm.read(day) for day in self.reference])
        normal = fit_normal(harm, days, self.harm.units, self.harm.role, self.harm.feature)
        eligible = np.isin(self.harm.role, (Role.SLICE, Role.MISLEADING))
        self.weather = Weather(harm, days, normal, self.harm.feature, eligible)
        if self.weather.spread.any():
            normal = fit_normal(self.weather.reference, days, self.harm.units, self.harm.role, self.harm.feature)
        self.harm_window = Window.empty(normal, int(days[-1]))
        inputs = Readings.stack([self.inputs.read(day) for day in self.reference])
        self.input_window = Window.empty(
            fit_normal(inputs, days, self.inputs.units, self.inputs.role, self.inputs.feature), int(days[-1])
        )
        self.limits = page_limits(self.harm, policy.false_pages_per_year)
        self.recent: dict[int, Sums] = {}
        # One absurd label in the reference must not make every later harm look small.
        raw, capped, weight = np.array([self._loss_sums(day) for day in self.reference]).T
        self.reference_loss = max(float(np.sum(np.where(raw > _ABSURD * capped, capped, raw)) / weight.sum()), 1e-300)
        coverage = np.array([day.labelled / day.rows for day in self.reference])
        self._usual_coverage = float(np.median(coverage))
        self._coverage_spread = 1.5 * float(np.median(np.abs(coverage - self._usual_coverage)))

    @property
    def today(self) -> int:
        return self.input_window.today

    def has_its_labels(self, sums: Sums) -> bool:
        """Labels that are still missing are seldom a fair sample: the bad outcomes come last."""
        usual = self._usual_coverage
        noise = max(self._coverage_spread, float(np.sqrt(usual * (1 - usual) / max(sums.rows, 1))))
        least = usual - max(_COVERAGE_SLACK * usual, 3 * noise)
        return sums.labelled > 0 and (sums.labelled + 1) / sums.rows >= least

    def advance(self, day: int, sums: Sums, judged: bool) -> None:
        self.input_window.advance(day, self.inputs.read(sums))
        self.harm_window.advance(day, self.weather.removed_from(self.harm.read(sums), day) if judged else None)
        self.recent = {past: kept for past, kept in self.recent.items() if past > day - RECENT_DAYS} | {day: sums}

    def days_since(self, first: int, judged: bool, at_most: int = RECENT_DAYS) -> list[int]:
        """The newest days with rows, or with labels that count."""
        counts = self.harm_window.precision[:, -1] > 0
        days = [day for day in self.recent if day >= first and (not judged or counts[day - self.today + DAYS - 1])]
        return days[-at_most:]

    def sums_of(self, days: list[int]) -> Sums:
        return sum((self.recent[day] for day in days[1:]), self.recent[days[0]])

    def mean_loss(self, sums: Sums, capped: bool = False) -> float:
        raw, bounded, weight = self._loss_sums(sums)
        return (bounded if capped else raw) / weight if weight else np.nan

    def _loss_sums(self, sums: Sums) -> tuple[float, float, float]:
        capped, weight = whole_day(sums.by_slice[[BySlice.CAPPED_LOSS, BySlice.WEIGHT]], self.slicing)
        return float(sums.total[Total.LOSS]), float(capped), float(weight)

    def added_by_shift(self, squared_shift: Floats, variance: Floats | float) -> Floats:
        """The loss that a shift of the residual adds to a row, as a share of the reference's mean loss."""
        if self.calibration.classifies:  # the Kullback–Leibler divergence, for small shifts
            return squared_shift / (2 * (variance + np.sqrt(squared_shift) / 3 + 1e-12)) / self.reference_loss
        return squared_shift

    def course(self, incident: Incident) -> Course:
        window = self.input_window if incident.kind in SEEN_WITHOUT_LABELS else self.harm_window
        series, sizes = zip(*incident.signature, strict=True)
        return Course.of(window.of(np.array(series)), np.array(sizes))

    def share_of(self, slices: list[int]) -> float:
        """Of the reference's rows, in slices that do not overlap."""
        return min(float(self.inputs.shares[slices].sum()), 1.0) if slices else 1.0

    @cached_property
    def slice_shap(self) -> Floats:
        """Each slice's mean SHAP value on the reference."""
        sums = self.whole.by_slice
        return np.nan_to_num(ratio(sums[BySlice.SHAP], sums[BySlice.EXPLAINED_WEIGHT]))
