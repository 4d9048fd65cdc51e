"""Gives the detector a baseline, its rows and its models."""

import math
from collections.abc import Callable, Mapping
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from monitor.arrays import Flags, Floats
from monitor.attribution.explainer import LossExplainer
from monitor.config.settings import ModelSettings
from monitor.detection.parameters import Parameters
from monitor.diagnosis.history import ReferenceModel, sample_size
from monitor.diagnosis.scoring import VersionUnavailableError
from monitor.errors import InputError
from monitor.scoring.deployment import grouped
from monitor.scoring.scorer import Scorer
from monitor.stats.sums import Sums
from monitor.traffic.rows import Rows
from monitor.traffic.sampling import draw, fair_part

_READ_AT_MOST = 100_000  # rows of a day, to draw its sample from
_CELLS_AT_ONCE = 2_000_000  # of small days, which are read together


def parameters_of(settings: ModelSettings) -> Parameters:
    return Parameters(settings.false_pages_per_year, settings.min_added_loss)


def models_of(scorer_of: Callable[[str], Scorer]) -> Callable[[str], LossExplainer]:
    """Each version's model, loaded when a diagnosis first needs it. Old versions' files may be gone."""

    def model(version: str) -> LossExplainer:
        try:
            return scorer_of(version).for_version(version).explainer
        except InputError as error:
            raise VersionUnavailableError(version) from error

    return model


class DaySampler:
    """Reads the detector's samples. `sizes` has the rows of each day that may be asked for."""

    def __init__(self, scorer: Scorer, sizes: Mapping[date, int]) -> None:
        self.scorer, self.sizes = scorer, sizes
        self.size = sample_size(len(scorer.baseline.inputs))

    def read(self, day: date) -> Rows:
        """A big day's sample; or all rows of a small day, and of the small days after it."""
        nothing = self.scorer.baseline.sample.take(np.arange(0))
        if day not in self.sizes:
            return nothing
        if self.sizes[day] > self.size:
            return self.sample(day) or nothing
        run: list[date] = []
        room = _CELLS_AT_ONCE // len(self.scorer.baseline.inputs)
        for each in map(date.fromordinal, range(day.toordinal(), max(self.sizes).toordinal() + 1)):
            room -= self.sizes.get(each, self.size)  # a day that is not wanted may have any size
            if run and (room < 0 or self.sizes.get(each, 0) > self.size):
                break
            run += [each] * (each in self.sizes)
        wanted = np.array(run, dtype="datetime64[D]")
        batches = self.scorer.read_family(day, run[-1])
        kept = [rows.take(np.isin(rows.log["day"].to_numpy("datetime64[D]"), wanted)) for rows in batches]
        return Rows.concat(kept or [nothing])

    def sample(self, day: date) -> Rows | None:
        parts, read = math.ceil(self.sizes[day] / _READ_AT_MOST), partial(self.scorer.read_family, day, day)
        return draw(fair_part(read, parts, self.scorer.settings), self.size) or draw(read(), self.size)


def reference_model(scorer: Scorer, days: Mapping[date, Sums], read: Callable[[date], Rows]) -> ReferenceModel:
    """`days` are the reference's, over all versions. `read` is a `DaySampler`'s, or stands in for it."""
    baseline = scorer.baseline
    healthy = {day: sums for day, sums in days.items() if sums.rows and not scorer.settings.is_excluded(day)}

    def with_versions(day: date) -> tuple[pd.DataFrame, pd.DataFrame, Any]:
        rows = read(day)
        return rows.features, rows.log, scorer.versions_of(rows)

    def served(version: str, logged: Floats, margin: Floats, prediction: Floats) -> tuple[Flags, Floats]:
        own = scorer.for_version(version)
        try:
            return own.differing(logged, prediction), own.served_margin(logged, margin)
        except InputError as error:
            raise VersionUnavailableError(version) from error

    surrogates = scorer.deployment.surrogates

    def anchors(features: pd.DataFrame, log: pd.DataFrame, versions: Any) -> Floats:
        assert surrogates
        found, rows = np.zeros((len(log), 2)), Rows(features, log)
        for version, own in grouped(np.broadcast_to(np.asarray(versions, dtype=object), len(log))):
            found[own] = surrogates.anchors(rows.take(own), version)
        return found

    sample, settings = baseline.sample, scorer.settings
    traffic = scorer.version if settings.versions.picked_for(scorer.version) else ""
    versions = scorer.deployment.scoring_versions(scorer.version, sample)
    return ReferenceModel(
        baseline.slicing,
        baseline.calibration,
        sample.features,
        sample.log,
        healthy,
        with_versions,
        served,
        versions,
        traffic,
        label=settings.columns.label or "",
        fidelity=surrogates.fidelity.share if surrogates else None,
        anchors=anchors if surrogates else None,
        threshold=settings.threshold,
    )
