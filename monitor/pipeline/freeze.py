"""Stores a baseline that was fitted to the reference days, and notices when they have changed."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from monitor.baseline.frozen import Baseline
from monitor.config.section import Span
from monitor.errors import InputError
from monitor.project.monitored import Monitored, deployment_of, load_monitored
from monitor.project.project import Project
from monitor.scoring.deployment import grouped
from monitor.scoring.fitting import draw_reference, fit_baseline, founding_version, usable_rows
from monitor.store.results import baselines
from monitor.store.results.baselines import BaselineRecord

logger = logging.getLogger(__name__)


def build_baseline(project: Project, name: str, version: str, reference: Span) -> Baseline:
    """A baseline of a project's model. Nothing is stored."""
    return fit_baseline(deployment_of(project, name), version, reference)


def freeze(project: Project, record: BaselineRecord) -> None:
    """Fit a baseline and store it, in place of all that was measured with an earlier form of it."""
    with project.database.read() as connection:
        deployment = deployment_of(project, record.model, baselines.family(connection, record.id))
    reference, version = _reference(record), record.version
    if not record.frozen_at:
        version = founding_version(deployment, version, reference)
    baseline = fit_baseline(deployment, version, reference)
    frozen, sample = baseline.stored()
    digest = project.model_hash(record.model, version)
    with project.database.write() as connection:
        baselines.forget_results(connection, record.id)
        baselines.change(connection, record.id, version=version, frozen=frozen, sample=sample, model_hash=digest)
        baselines.change_family(connection, record.id, frozen_at=datetime.now(UTC))
        baselines.name_slices(connection, record.id, baseline.slicing)


def retire_outdated_readings(project: Project, name: str, serving: Sequence[BaselineRecord]) -> bool:
    """Supersede baselines of earlier releases whose model is now read otherwise. Returns whether there were any.

    Each is tried once. One whose reference rows are gone stays, as no other could take its place.
    """
    with project.database.read() as connection:
        marks = baselines.frozen_entries(connection, name, "logged_types")
    outdated = False
    for record in (record for record in serving if record.id in marks and marks[record.id] is None):
        monitored = load_monitored(project, name, baseline_id=record.id)
        with project.database.read() as connection:
            frozen = baselines.frozen_settings(connection, record.id)
        try:
            is_other = _is_read_otherwise(monitored, has_reading="reading" in frozen)
        except InputError:
            if record.version not in monitored.settings.versions.listed:
                continue  # a version's file may come back
            raise
        can_go = is_other and monitored.traffic.span(record.reference_start, record.reference_end) is not None
        frozen |= {"reading": monitored.baseline.reading, "logged_types": {}}
        with project.database.write() as connection:
            if can_go:
                logger.info("The model of %r is now read more exactly, so its days are computed anew.", name)
                baselines.change(connection, record.id, settings_hash=f"{record.settings_hash} outdated")
            elif is_other:
                frozen["doubt"] = (
                    f"Version {record.version!r} is now read more exactly than when its baseline was made, and the "
                    "reference's rows are gone; move `reference` to days whose rows are there."
                )
            baselines.change(connection, record.id, frozen=frozen)
        outdated |= can_go
    return outdated


def _is_read_otherwise(monitored: Monitored, has_reading: bool) -> bool:
    """A baseline keeps the spread of the predictions for its sample, which another reading would not give again."""
    baseline, deployment = monitored.baseline, monitored.deployment
    if any(each.verbatim for each in deployment.model(monitored.version).inputs):
        return True
    if not has_reading and monitored.explainer.model.reading != baseline.reading:
        return True
    rows = usable_rows(baseline.sample)
    predictions = [
        monitored.for_version(version).score(rows.take(own)).prediction
        for version, own in grouped(deployment.scoring_versions(monitored.version, rows))
    ]
    return not np.isclose(np.concatenate(predictions).std(), baseline.prediction_spread, rtol=1e-5, atol=0)


def reference_differs(project: Project, record: BaselineRecord) -> bool:
    """Whether the reference, as it is now, would give another sample. Values are compared, not their stored bytes."""
    monitored = load_monitored(project, record.model, baseline_id=record.id)
    old = monitored.baseline.sample
    new = draw_reference(monitored.deployment, record.version, _reference(record), monitored.baseline.inputs)
    if new is None or len(new) != len(old):
        return True
    pairs = ((old.features, new.features), (old.log, new.log))
    return not all(_same_values(before[name], after[name]) for before, after in pairs for name in before.columns)


def _same_values(before: pd.Series, after: pd.Series) -> bool:
    if not pd.api.types.is_float_dtype(before):
        before, after = before.astype(object), after.astype(object)
    return bool(((before == after) | (before.isna() & after.isna())).all())


def _reference(record: BaselineRecord) -> Span:
    return Span(start=record.reference_start, end=record.reference_end)
