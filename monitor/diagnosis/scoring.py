"""Scores sampled rows with the versions that served them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from monitor.arrays import Flags, Floats, Ints
from monitor.attribution.losses.base import Loss
from monitor.attribution.results import Attribution, Scores
from monitor.detection.sample import Sample
from monitor.errors import InputError
from monitor.stats.calibration import Calibration

_ROWS_KEPT = 100_000


class VersionUnavailableError(Exception):
    """A version cannot be loaded any more, or refuses the rows that a diagnosis gives it."""


class ScoringModel(Protocol):
    """The part of a `LossExplainer` that a diagnosis needs."""

    @property
    def loss(self) -> Loss: ...

    @property
    def classes(self) -> tuple[str, ...] | None: ...

    @property
    def features(self) -> tuple[str, ...]: ...

    def score(self, rows: pd.DataFrame, labels: Any = None) -> Scores: ...

    def attribute(self, rows: pd.DataFrame, labels: Any = None) -> Attribution: ...

    def targets(self, labels: Any, rows: int) -> Floats: ...


@dataclass(frozen=True)
class Scored:
    """Rows with the model's output. What needs a label is NaN where there is none."""

    rows: Sample
    margin: Floats  # (rows, outputs), like all but `loss`
    prediction: Floats
    target: Floats
    loss: Floats
    residual: Floats  # centred, scaled and bounded as on the reference
    variance: Floats  # of that residual, if nothing has changed

    def is_plausible(self, absurd_loss: float) -> Flags:
        """All rows but the lone ones whose labels are absurd. Many such labels are a fault, and count."""
        absurd = self.loss > absurd_loss
        return ~absurd if absurd.sum() <= max(2, len(absurd) // 1000) else np.ones(len(absurd), bool)

    def plausible(self, absurd_loss: float) -> "Scored":
        return self if (kept := self.is_plausible(absurd_loss)).all() else self.take(kept)

    def take(self, kept: Flags | Ints) -> "Scored":
        return Scored(self.rows.take(kept), *(each[kept] for each in list(vars(self).values())[1:]))


class RowScorer:
    """Keeps the margins of logged rows, so that a day is scored once however many diagnoses look at it."""

    def __init__(self, model_of: Callable[[str], ScoringModel], days: dict[int, Sample]) -> None:
        self.model_of, self._days = model_of, days
        self.serving = ""  # the version that scored most of the newest day
        self._kept: dict[int, Floats] = {}
        self._places: dict[tuple[int, str, object], int] = {}
        self._mended: Floats = np.empty((2, 0, 1))

    def fork(self, days: dict[int, Sample]) -> "RowScorer":
        """For `days` that begin with this one's."""
        twin = RowScorer(self.model_of, days)
        twin.serving, twin._kept = self.serving, dict(self._kept)
        return twin

    def score(self, rows: Sample, calibration: Calibration) -> Scored:
        kept, logged = np.empty((2, *rows.offset.shape)), rows.place >= 0
        if logged.any():
            kept[:, logged] = self._logged(rows.day[logged], rows.place[logged])
        if not logged.all():
            kept[:, ~logged] = self._altered(rows.take(~logged))
        return self.at(rows, kept[0] + rows.offset + rows.anchor[:, :1], kept[1], calibration)

    def margins(self, rows: Sample) -> Floats:
        """Of rows that are made up for one trial, and so are not worth keeping."""
        margins: Floats = self._scored(rows, with_targets=False)[0] + rows.offset + rows.anchor[:, :1]
        return margins

    def attribute(self, rows: Sample, version: str) -> tuple[tuple[str, ...], Attribution]:
        """A version's features, and their SHAP values and SHAP loss values."""
        model = self._model_or_newest(version)
        try:
            return model.features, model.attribute(rows.codebook.decode(rows.values), rows.label)
        except InputError as error:
            raise VersionUnavailableError(version) from error

    def at(self, rows: Sample, margin: Floats, target: Floats, calibration: Calibration) -> Scored:
        """The rows as if the model had given them these margins."""
        prediction, residual, scale = np.empty((3, *margin.shape))
        loss = np.empty(len(rows))
        for model, own in self._by_version(rows):
            at = margin[own]
            prediction[own], loss[own] = model.loss.prediction(at), model.loss.value(at, target[own])
            residual[own], scale[own] = model.loss.residual(at, target[own]), model.loss.residual_scale(at)
        even = calibration.residuals(Scores(margin, prediction, loss, residual, scale))
        return Scored(rows, margin, prediction, target, loss, even.values, even.variances)

    def loss(self, rows: Sample, margin: Floats, target: Floats) -> Floats:
        """The loss of other margins or targets for the rows; `margin` may have a leading axis."""
        loss = np.empty(margin.shape[:-1])
        for model, own in self._by_version(rows):
            loss[..., own] = model.loss.value(margin[..., own, :], target[own])
        return loss

    def _model_or_newest(self, version: str) -> ScoringModel:
        """An old version's file may be gone, and its days are still needed for comparison."""
        try:
            return self.model_of(version)
        except VersionUnavailableError:
            return self.model_of(self.serving)

    def _by_version(self, rows: Sample) -> Iterator[tuple[ScoringModel, Flags | slice]]:
        for version in sorted(versions := set(rows.version.tolist())):
            yield self._model_or_newest(version), rows.version == version if len(versions) > 1 else slice(None)

    def _scored(self, rows: Sample, with_targets: bool = True) -> Floats:
        """Margins and targets: (2, rows, outputs)."""
        found, labels = np.empty((2, *rows.offset.shape)), rows.label
        for model, own in self._by_version(rows):
            try:
                found[0, own] = model.score(rows.codebook.decode(rows.values[own])).margin
            except InputError as error:
                raise VersionUnavailableError(rows.version[own][0]) from error
            found[1, own] = model.targets(labels[own], len(labels[own])) if with_targets else np.nan
        return found

    def _altered(self, rows: Sample) -> Floats:
        """An open fault's rows are mended again each day, so they are kept under a hash of their content."""
        bits = np.ascontiguousarray(rows.values).view(np.uint64)
        odd_factors = np.random.default_rng(0).integers(2**64, size=bits.shape[1], dtype=np.uint64) | np.uint64(1)
        hashes = (bits ^ (bits >> np.uint64(32))) @ odd_factors
        keys = list(zip(hashes.tolist(), rows.version.tolist(), rows.label.tolist(), strict=True))
        if not self._places or self._mended.shape[1] > _ROWS_KEPT:
            self._places, self._mended = {}, np.empty((2, 0, rows.offset.shape[1]))
        places = np.array([self._places.get(key, -1) for key in keys])
        if len(new := np.flatnonzero(places < 0)):
            places[new] = self._mended.shape[1] + np.arange(len(new))
            self._mended = np.concatenate([self._mended, self._scored(rows.take(new))], 1)
            self._places.update((keys[k], int(places[k])) for k in new.tolist())
        return self._mended[:, places]

    def _logged(self, day: Ints, place: Ints) -> Floats:
        days, member = np.unique(day, return_inverse=True)
        if new := [each for each in days.tolist() if each not in self._kept]:
            self._kept = {each: kept for each, kept in self._kept.items() if each in self._days}
            parts = [self._days[each] for each in new]
            found = np.split(self._scored(Sample.concat(parts)), np.cumsum(list(map(len, parts)))[:-1], axis=1)
            self._kept |= dict(zip(new, found, strict=True))
        kept = [self._kept[each] for each in days.tolist()]
        starts = np.cumsum([0, *(each.shape[1] for each in kept)])
        chosen: Floats = np.concatenate(kept, axis=1)[:, starts[member] + place]
        return chosen
