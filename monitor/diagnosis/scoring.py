"""Scores sampled rows with the versions that served them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from monitor.arrays import Flags, Floats
from monitor.attribution.losses.base import Loss
from monitor.attribution.results import Scores
from monitor.detection.sample import Sample
from monitor.errors import InputError
from monitor.stats.calibration import Calibration


class VersionUnavailableError(Exception):
    """A version cannot be loaded any more, or refuses the rows that a diagnosis gives it."""


class ScoringModel(Protocol):
    """The part of a `LossExplainer` that a diagnosis needs."""

    @property
    def loss(self) -> Loss: ...

    @property
    def classes(self) -> tuple[str, ...] | None: ...

    def score(self, rows: pd.DataFrame, labels: Any = None) -> Scores: ...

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

    def plausible(self, absurd_loss: float) -> "Scored":
        """Without the lone labels that are absurd. Many such labels are a fault, and stay."""
        kept = ~(self.loss > absurd_loss)
        if kept.all() or np.sum(~kept) > max(2, len(kept) // 1000):
            return self
        return Scored(self.rows.take(kept), *(each[kept] for each in list(vars(self).values())[1:]))


class RowScorer:
    """Keeps the margins of logged rows, so that a day is scored once however many diagnoses look at it."""

    def __init__(self, model_of: Callable[[str], ScoringModel], days: dict[int, Sample]) -> None:
        self.model_of, self._days = model_of, days
        self._margins: dict[int, Floats] = {}

    def score(self, rows: Sample, calibration: Calibration) -> Scored:
        margin, logged = np.empty(rows.offset.shape), rows.place >= 0
        if logged.any():
            margin[logged] = self._logged_margins(rows.take(logged) if not logged.all() else rows)
        if not logged.all():
            margin[~logged] = self._new_margins(rows.take(~logged))
        margin += rows.offset
        prediction, target, residual, scale = np.full((4, *margin.shape), np.nan)
        loss = np.full(len(rows), np.nan)
        for model, own in self._by_version(rows):
            at = margin[own]
            if rows.labelled[own].any():
                target[own] = model.targets(np.where(rows.labelled, rows.label, None)[own], len(at))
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

    def _by_version(self, rows: Sample) -> Iterator[tuple[ScoringModel, Flags]]:
        for version in sorted(set(rows.version.tolist())):
            yield self.model_of(version), rows.version == version

    def _new_margins(self, rows: Sample) -> Floats:
        margin = np.empty(rows.offset.shape)
        for model, own in self._by_version(rows):
            try:
                margin[own] = model.score(rows.codebook.decode(rows.values[own])).margin
            except InputError as error:
                raise VersionUnavailableError(rows.version[own][0]) from error
        return margin

    def _logged_margins(self, rows: Sample) -> Floats:
        days, member = np.unique(rows.day, return_inverse=True)
        self._margins = {day: kept for day, kept in self._margins.items() if day in self._days}
        if new := [day for day in days.tolist() if day not in self._margins]:
            parts = [self._days[day] for day in new]
            margins = np.split(self._new_margins(Sample.concat(parts)), np.cumsum([len(part) for part in parts])[:-1])
            self._margins |= dict(zip(new, margins, strict=True))
        kept = [self._margins[day] for day in days.tolist()]
        starts = np.cumsum([0, *map(len, kept)])
        margin: Floats = np.concatenate(kept)[starts[member] + rows.place]
        return margin
