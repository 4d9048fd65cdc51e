"""One version of a model with its baseline: all that is needed to measure its rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

from monitor.arrays import Flags
from monitor.attribution.explainer import LossExplainer
from monitor.baseline.frozen import Baseline
from monitor.baseline.logged_predictions import mismatches
from monitor.config.settings import ModelSettings
from monitor.errors import InputError
from monitor.project.periods import periods_of, require_same_model
from monitor.project.project import Project
from monitor.project.sources import open_traffic
from monitor.stats import hash_sampling
from monitor.stats.accumulate import add_attribution, add_scores
from monitor.stats.sums import Sums
from monitor.store.results import baselines
from monitor.store.results.baselines import BaselineRecord
from monitor.traffic.rows import Rows, Traffic
from monitor.traffic.sampling import draw

BATCH_CELLS = 2_000_000  # rows × features × outputs explained at once


@dataclass
class Monitored:
    """`record` is None for a baseline that is not stored."""

    project: Project
    name: str
    version: str
    baseline: Baseline
    record: BaselineRecord | None = None

    @property
    def settings(self) -> ModelSettings:
        return self.project.settings.model_named(self.name)

    @cached_property
    def explainer(self) -> LossExplainer:
        return explainer_for(self.project, self.name, self.version, self.baseline.background)

    @cached_property
    def traffic(self) -> Traffic:
        return open_traffic(self.project, self.name)

    def read(self, first: date, last: date, shard: int = 0, shards: int = 1) -> Iterator[Rows]:
        chosen = version_filter(self.settings, self.version)
        return self.traffic.read(self.baseline.inputs, first, last, shard, shards, chosen)

    def sample(self, first: date, last: date, size: int) -> Rows:
        """A seeded sample of the days' rows."""
        return draw(self.read(first, last), size) or self.baseline.sample.take(np.arange(0))

    def sums(self, batches: Iterable[Rows], rows_that_day: int) -> Sums:
        """Score, explain and add up some or all of one day's rows."""
        baseline = self.baseline
        sums = Sums.zeros(len(baseline.slicing), baseline.slicing.explained, baseline.outputs)
        step = max(1, BATCH_CELLS // (len(baseline.inputs) * baseline.outputs))
        for batch in batches:
            for start in range(0, len(batch), step):
                part = batch if len(batch) <= step else batch.take(np.arange(start, min(start + step, len(batch))))
                self._add(sums, part, rows_that_day)
        return sums

    def _add(self, sums: Sums, rows: Rows, rows_that_day: int) -> None:
        baseline, labels = self.baseline, rows.log["label"]
        codes, weights = baseline.slicing.codes(rows.features), rows.log["weight"].to_numpy()
        if self.explainer.exact:
            attribution = self.explainer.attribute(rows.features, labels)
            add_attribution(sums, codes, attribution, weights, baseline.calibration)
            scores = attribution.scores
        else:
            rarities = hash_sampling.rarity(codes, baseline.slice_shares)
            chances = hash_sampling.chances(
                rarities, self._mean_rarity, self.settings.explained_rows_per_day, rows_that_day
            )
            drawn = hash_sampling.uniform_hash(rows.log["id"]) < chances
            if drawn.any():
                attribution = self.explainer.attribute(rows.features[drawn], labels[drawn])
                add_attribution(sums, codes[drawn], attribution, (weights / chances)[drawn], baseline.calibration)
            scores = self.explainer.score(rows.features, labels)
        logged = np.where(served_rows(self.settings, self.version, rows), rows.log["prediction"], np.nan)
        differing = mismatches(logged, scores.prediction, baseline.prediction_spread, baseline.calibration.classifies)
        add_scores(sums, codes, scores, weights, differing, baseline.calibration)

    @cached_property
    def _mean_rarity(self) -> float:
        return float(hash_sampling.rarity(self.baseline.sample_codes, self.baseline.slice_shares).mean())


def load_monitored(
    project: Project, name: str, day: date | None = None, baseline_id: int | None = None, version: str | None = None
) -> Monitored:
    """The baseline with that id; else the one in force on `day`; else the newest."""
    settings = project.settings.model_named(name)
    with project.database.read() as connection:
        records = [record for record in baselines.of_model(connection, name) if record.frozen_at]
        if baseline_id is None:
            periods = [period for period in periods_of(settings, records) if version in (None, period.record.version)]
            in_force = [period for period in periods if period.in_force(day or project.today(name))]
            records = [period.record for period in in_force or periods]
        else:
            records = [record for record in records if record.id == baseline_id]
        if not records:
            raise InputError(f"Model {name!r} has no baseline yet; load its reference days and call `monitor run`.")
        record = records[-1]
        baseline = Baseline.from_stored(*baselines.frozen_parts(connection, record.id))
    require_same_model(project, record)
    return Monitored(project, name, record.version, baseline, record)


def explainer_for(project: Project, name: str, version: str, background: pd.DataFrame) -> LossExplainer:
    settings = project.settings.model_named(name)
    return LossExplainer(
        project.model(name, version),
        background,
        groups=settings.groups,
        task=settings.task,
        loss=settings.loss,
        loss_parameter=settings.loss_parameter,
        classes=settings.classes,
    )


def version_filter(settings: ModelSettings, version: str) -> str | None:
    """The value that a row's version column must have, if there is one."""
    return version if settings.columns.version else None


def served_rows(settings: ModelSettings, version: str, rows: Rows) -> Flags:
    """False for rows that another version scored and that this one only borrows for its reference."""
    if settings.columns.version or not settings.versions:
        return np.ones(len(rows), dtype=bool)
    days = rows.log["day"]
    own = [day for day in days.drop_duplicates() if settings.version_on(day.date()) == version]
    served: Flags = days.isin(own).to_numpy()
    return served
