"""Undoes a suspected fault in sampled rows, and lets the model score them again."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from monitor.arrays import Floats
from monitor.attribution.results import Scores
from monitor.incidents.incident import Incident, Repair
from monitor.incidents.scene import Scene
from monitor.incidents.witness import Sample
from monitor.stats.means import ratio, whole_day
from monitor.stats.sums import BySlice

TRIAL_DAYS = 14
EXAMPLES = 5


def repaired(features: pd.DataFrame, repair: Repair) -> pd.DataFrame:
    mended = features.copy()
    if repair.action == "swap_columns":
        first, second = repair.columns
        mended[first], mended[second] = features[second], features[first]
    elif repair.action == "rescale":
        for name in repair.columns:
            mended[name] = (features[name] - repair.offset) / repair.factor
    else:
        changes = repair.old_names or dict(zip(repair.values, repair.values[::-1], strict=True))
        for name in repair.columns:
            mended[name] = _recoded(features[name], changes)
    return mended


def _recoded(column: pd.Series, changes: Mapping[str, str]) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.astype(object).replace(dict(changes)).astype("category")
    return column.replace({float(old): float(new) for old, new in changes.items()})


@dataclass(frozen=True)
class Trial:
    """The same labelled rows, scored as they were logged and as repaired."""

    rows: Sample
    logged: Scores
    mended: Scores

    @classmethod
    def run(cls, scene: Scene, rows: Sample, repair: Repair) -> "Trial":
        score, labels = scene.witness.score, rows.log["label"]
        return cls(rows, score(rows.features, labels), score(repaired(rows.features, repair), labels))


def describe_rows(scene: Scene, incident: Incident) -> None:
    """Try the incident's repair on its newest rows, and pick the rows that show it best."""
    days = scene.days_since(incident.spell_started, judged=True, at_most=TRIAL_DAYS)
    everything = scene.witness.rows(days or scene.days_since(incident.spell_started, judged=False, at_most=1))
    rows = everything.take(scene.witness.within(everything, incident.slices))
    labelled = rows.labelled()
    if not days or not len(labelled):
        incident.example_ids = rows.log["id"].head(EXAMPLES).tolist()
        return
    if incident.repair:
        trial = Trial.run(scene, labelled, incident.repair)
        cap = scene.calibration.loss_cap
        # Capped on the repaired side, so that an absurd label counts little while a gross fault counts in full.
        telling = np.where(trial.mended.loss > cap, 0.0, trial.logged.loss - trial.mended.loss)
        _credit_repair(scene, incident, trial, telling, float(everything.labelled().weights.sum()))
    else:
        telling = scene.witness.score(labelled.features, labelled.log["label"]).loss
    incident.example_ids = labelled.log["id"].to_numpy()[np.argsort(-telling, kind="stable")[:EXAMPLES]].tolist()


def _credit_repair(scene: Scene, incident: Incident, trial: Trial, gains: Floats, all_weight: float) -> None:
    weights = trial.rows.weights
    gain = float(np.average(gains, weights=weights))
    capped = np.minimum(trial.mended.loss, scene.calibration.loss_cap)
    after = np.average(capped, weights=weights)
    # The days just before are the fairer yardstick: they share the season and any older fault.
    before = [day for day in scene.days_since(0, judged=True) if day < incident.spell_started - 1]
    healthy = scene.sums_of(before) if len(before) >= TRIAL_DAYS else scene.whole
    sums = healthy.by_slice[[BySlice.CAPPED_LOSS, BySlice.WEIGHT]]
    own = sums[:, incident.slices].sum(axis=1)
    usual = ratio(*(own if own[1] > 0 else whole_day(sums, scene.slicing)))
    # Whatever is left may be the days' own luck: a storm, or a few bad rows.
    days = len(np.unique(trial.rows.days))
    luck = np.sqrt(capped.var() / len(capped) + scene.harm_window.normal.day_variance[-1] / days)
    incident.repaired_share = None if gain > 0 else 0.0
    if gain > luck:
        incident.repaired_share = gain / (gain + max(float(after - usual), 0.0))
    if gain > 3 * gains.std() / np.sqrt(len(gains)) and gain > luck:
        incident.added_loss = gain * float(weights.sum()) / all_weight / scene.reference_loss
