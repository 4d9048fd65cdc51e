"""The recent days of a model: sampled rows, sums, and the scans that run over them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.arrays import Flags, Floats
from monitor.detection.columns import ColumnTraits
from monitor.detection.panel import Panel
from monitor.detection.parameters import Parameters
from monitor.detection.relations import Relations
from monitor.detection.residual_scan import ResidualScan
from monitor.detection.sample import Codebook, Sample
from monitor.diagnosis.scoring import RowScorer, ScoringModel
from monitor.stats.calibration import Calibration
from monitor.stats.means import whole_day
from monitor.stats.slice_index import Slicing
from monitor.stats.sums import ByFeature, BySlice, Sums, Total

_COVERAGE_SLACK = 0.02
_RELATED_COLUMNS = 60  # the most important ones; a fit costs the cube of their number
_SPARSE = 5  # days between batches, from which time is counted in batches
_ABSURD = 5.0  # a day's loss over its capped loss
_MOST_ROWS, _LEAST_ROWS, _CELLS = 4000, 250, 200_000  # in a day's sample

# Features, their log, and the version that scored each row: a sample of the day asked for, and maybe of later days.
RowReader = Callable[[date], tuple[pd.DataFrame, pd.DataFrame, Any]]

# From the logged predictions and the model's own scores of a version's rows: which differ, and the served margins.
Serving = Callable[[str, Floats, Floats, Floats], tuple[Flags, Floats]]


def sample_size(columns: int) -> int:
    """How many rows of a day the detector wants."""
    return min(_MOST_ROWS, max(_CELLS // columns, _LEAST_ROWS))


@dataclass(frozen=True, eq=False)
class ReferenceModel:
    """A baseline as the detector sees it. All versions that inherit the baseline share it."""

    slicing: Slicing
    calibration: Calibration
    features: pd.DataFrame  # the frozen sample
    log: pd.DataFrame
    days: Mapping[date, Sums]  # the healthy days of the reference that have rows
    read: RowReader
    served: Serving
    versions: NDArray[np.object_]  # that scored the rows of the frozen sample
    traffic: str = ""  # names its part of the traffic, where baselines serve side by side
    label: str = ""  # the column's name
    threshold: float = 0.5  # above which a binary classifier decides for the positive class
    fidelity: float | None = None  # of its surrogate, if it has one
    # For a surrogate: each row's `Sample.anchor`, from what a `RowReader` gives.
    anchors: Callable[[pd.DataFrame, pd.DataFrame, Any], Floats] | None = None

    def sample(self, codebook: Codebook, features: pd.DataFrame, log: pd.DataFrame, versions: Any) -> Sample:
        return Sample.of(codebook, features, log, versions, self.anchors and self.anchors(features, log, versions))

    @cached_property
    def first_day(self) -> int:
        return min(self.days).toordinal()

    @cached_property
    def last_version(self) -> str:
        """The one that served most of its last day."""
        return str(pd.Series(self.versions[(self.log["day"] == self.log["day"].max()).to_numpy()]).mode()[0])

    @cached_property
    def pace(self) -> int:
        """The days from one batch to the next: 1 for traffic that comes on most days."""
        gaps = np.diff([day.toordinal() for day in sorted(self.days)])
        gap = int(np.quantile(gaps, 0.25, method="lower")) if len(gaps) else 1
        return gap if gap >= _SPARSE else 1

    def effects(self, rows: Sample, columns: Sequence[str]) -> Floats:
        """(rows, columns): the mean SHAP value of the slice that each row is in."""
        shap, weight = self.whole.by_slice[[BySlice.SHAP, BySlice.EXPLAINED_WEIGHT]]
        codes = self.slicing.codes(rows.codebook.decode(rows.values))
        features = [self.slicing.names.index(self._player[column]) for column in columns]
        effects: Floats = (shap / np.maximum(weight, 1e-300))[codes[:, features]]
        return effects

    @cached_property
    def whole(self) -> Sums:
        days = list(self.days.values())
        return sum(days[1:], days[0])

    @cached_property
    def mean_loss(self) -> float:
        if self.calibration.assumed_loss:
            return self.calibration.assumed_loss
        losses, weights = np.array([self.loss_of(day) for day in self.days.values()]).T
        return max(float(losses.sum() / weights.sum()), 1e-300)

    def loss_of(self, sums: Sums) -> tuple[float, float]:
        """A day's total loss and weight. One absurd label must not make every other figure look small."""
        capped, weight = whole_day(sums.by_slice[[BySlice.CAPPED_LOSS, BySlice.WEIGHT]], self.slicing)
        raw = sums.total[Total.LOSS]
        return float(capped if raw > _ABSURD * capped else raw), float(weight)

    def has_its_labels(self, sums: Sums) -> bool:
        """Labels that are still missing are seldom a fair sample: the bad outcomes come last."""
        usual, spread = self._coverage
        noise = max(spread, float(np.sqrt(usual * (1 - usual) / max(sums.rows, 1))))
        least = usual - max(_COVERAGE_SLACK * usual, 3 * noise)
        return self.loss_of(sums)[1] > 0 and (sums.labelled + 1) / sums.rows >= least

    def fit_of(self, sums: Sums) -> tuple[float, float]:
        """The logarithm of a day's mean loss, and its mean residual."""
        weight, residual = whole_day(np.array([sums.by_slice[BySlice.WEIGHT], sums.residual[0]]), self.slicing)
        return float(np.log(sums.total[Total.LOSS] / weight + 1e-9 * self.mean_loss)), float(residual / weight)

    @cached_property
    def fits(self) -> dict[int, tuple[float, float]]:
        """`fit_of` each of its days that has its labels."""
        return {day.toordinal(): self.fit_of(sums) for day, sums in self.days.items() if self.has_its_labels(sums)}

    def players_of(self, columns: tuple[str, ...]) -> list[str]:
        """The features that the columns belong to."""
        return list(dict.fromkeys(self._player.get(column, column) for column in columns))

    @cached_property
    def important_columns(self) -> list[str]:
        """The model's columns, by the size of their features' SHAP values."""
        order = np.argsort(-self.whole.by_feature[ByFeature.SHAP_SQUARED], kind="stable")
        return [column for feature in order.tolist() for column in self.slicing.features[feature].columns]

    @cached_property
    def _player(self) -> dict[str, str]:
        return {column: feature.name for feature in self.slicing.features for column in feature.columns}

    @cached_property
    def _coverage(self) -> tuple[float, float]:
        coverage = np.array([day.labelled / day.rows for day in self.days.values()])
        return float(np.median(coverage)), 1.5 * float(np.median(np.abs(coverage - np.median(coverage))))


@dataclass(frozen=True)
class MeasuredDay:
    """One day's sums by version, on one baseline."""

    reference: ReferenceModel
    by_version: Mapping[str, Sums]
    final: bool
    rows: tuple[pd.DataFrame, pd.DataFrame, Any] | None = None  # its sample, if the traffic does not hold the day

    @cached_property
    def sums(self) -> Sums:
        parts = list(self.by_version.values())
        return sum(parts[1:], parts[0])

    @cached_property
    def judged(self) -> bool:
        """Whether its labels count."""
        return self.final and self.reference.has_its_labels(self.sums)

    @cached_property
    def loss(self) -> tuple[float, float]:
        return self.reference.loss_of(self.sums)

    @cached_property
    def fit(self) -> tuple[float, float]:
        return self.reference.fit_of(self.sums)

    @cached_property
    def version(self) -> str:
        """The one that served most rows."""
        return max(sorted(self.by_version), key=lambda version: self.by_version[version].rows)


class RecentDays:
    """What is kept of versions that read the same columns of the same traffic. Their inputs have one history."""

    def __init__(
        self,
        first: ReferenceModel,
        model_of: Callable[[str], ScoringModel],
        parameters: Parameters,
        predecessor: str | None,
    ) -> None:
        self.parameters = parameters = parameters.paced(first.pace)
        self.predecessor = predecessor or first.last_version  # the version that served before these days
        self.codebook = Codebook(first.features, len(first.whole.residual))
        frozen = first.sample(self.codebook, first.features, first.log, first.versions)
        self.frozen = replace(frozen, place=np.full(len(frozen), -1))
        self.sizes = {day.toordinal(): first.days[day].rows for day in sorted(first.days)}  # the rows of each day
        self.model_columns = first.important_columns
        self.segment_columns = [name for name in self.codebook.columns if name not in set(self.model_columns)]
        self.traits = ColumnTraits(
            frozen, min(float(np.median(list(self.sizes.values()))), sample_size(len(frozen.values.T)))
        )
        related = self.model_columns[:_RELATED_COLUMNS]
        self.relations = Relations(frozen, related, first.effects(frozen, related))
        self.panel = Panel(frozen, self.traits, self.relations, parameters)
        self.samples: dict[int, Sample] = frozen.by_day()  # the reference's days are the first history
        self.kept: dict[Hashable, Any] = {}  # what has been worked out from those, by what it was worked out from
        self.measured: dict[int, list[MeasuredDay]] = {}  # the busiest baseline first
        self.scans: dict[ReferenceModel, ResidualScan] = {}
        self.scorer = RowScorer(model_of, self.samples)
        self.new_versions: set[int] = set()  # the days on which another version began to serve most rows
        self._ahead: dict[ReferenceModel, dict[int, Sample]] = {}  # days that were read early
        self._serving: str | None = None

    def fork(self) -> Self:
        """A copy that takes further days by itself. It shares the scans, which only judged days change."""
        twin = copy(self)
        for name in ("panel", "sizes", "samples", "kept", "measured", "scans", "new_versions"):
            setattr(twin, name, copy(getattr(self, name)))
        twin.scorer, twin._ahead = self.scorer.fork(twin.samples), {}
        return twin

    def take(self, day: int, measured: list[MeasuredDay], with_rows: bool) -> None:
        self.measured[day] = measured = sorted(measured, key=lambda each: -each.sums.rows)
        if self._serving not in (None, measured[0].version):
            self.new_versions.add(day)
        self._serving = self.scorer.serving = measured[0].version
        for each in measured:
            if each.judged:
                self.scan_of(each.reference).take(day, each.sums)
        self.sizes[day] = sum(each.sums.rows for each in measured)
        if with_rows and len(sample := self._sample(day, measured)):
            self.samples[day] = sample
        for kept in (self.samples, self.measured, self.sizes):
            while kept and (oldest := next(iter(kept))) <= day - self.parameters.row_days:
                del kept[oldest]

    def serves(self, version: str, day: int) -> bool:
        return any(version in each.by_version for each in self.measured[day])

    def scan_of(self, reference: ReferenceModel) -> ResidualScan:
        if reference not in self.scans:
            serving = {each.reference for measured in self.measured.values() for each in measured}
            self.scans = {known: scan for known, scan in self.scans.items() if known in serving}
            days = {day.toordinal(): sums for day, sums in reference.days.items()}
            self.scans[reference] = ResidualScan(reference.slicing, reference.calibration, days, self.parameters)
        return self.scans[reference]

    def _sample(self, day: int, measured: list[MeasuredDay]) -> Sample:
        self._ahead = {each.reference: self._ahead.get(each.reference, {}) for each in measured}
        parts = [self.frozen.take(slice(0))]
        for each in measured:
            if each.rows or day > max(self._ahead[each.reference], default=0):
                rows = each.reference.sample(self.codebook, *(each.rows or each.reference.read(date.fromordinal(day))))
                self._ahead[each.reference] = rows.by_day()
            if own := self._ahead[each.reference].pop(day, None):
                is_scored = set(own.version.tolist()) <= each.by_version.keys()
                parts.append(own if is_scored else own.take(np.isin(own.version, list(each.by_version))))
        sample = parts[-1] if len(parts) <= 2 else Sample.concat(parts)
        return replace(sample, place=np.arange(len(sample)))
