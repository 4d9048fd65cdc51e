"""Stores a baseline that was fitted to the reference days, and notices when they have changed."""

from datetime import UTC, datetime

import pandas as pd

from monitor.config.section import Span
from monitor.pipeline.imitating import fit_anew
from monitor.project.monitored import deployment_of, load_monitored
from monitor.project.project import Project
from monitor.scoring.fitting import draw_reference, fit_baseline, founding_version
from monitor.store.results import baselines
from monitor.store.results.baselines import BaselineRecord


def freeze(project: Project, record: BaselineRecord) -> None:
    """Fit a baseline and store it, in place of all that was measured with an earlier form of it."""
    if not record.first_day:  # a baseline that `accept` began keeps the surrogates of the config's
        fit_anew(project, record.model)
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
