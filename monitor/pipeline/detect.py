"""The last step of a run: judge the days, then store the incidents and the model's state at once."""

from contextlib import nullcontext
from datetime import date, timedelta

import numpy as np
from sqlalchemy import Connection

from monitor.detection.parameters import Parameters
from monitor.errors import InputError
from monitor.pipeline.attribute import require_done
from monitor.pipeline.health import record_health
from monitor.pipeline.outlooks import store_outlook
from monitor.pipeline.planning import Plan
from monitor.pipeline.reconcile import reconcile
from monitor.pipeline.replay import Replay, replay
from monitor.progress import Progress, silently
from monitor.project.periods import current_periods
from monitor.project.project import Project
from monitor.stats.means import feature_means
from monitor.store.results import baselines, causes, days, samples


def detect(project: Project, plan: Plan, progress: Progress = silently) -> None:
    """Test the days that are due, and commit once, so that an incident which is long over is never seen open."""
    with project.database.lock(f"model {plan.model}"):
        require_done(project, plan)
        periods = current_periods(project, plan.model)
        frozen = [period for period in periods if period.record.frozen_at]
        result = replay(project, frozen, plan.through, progress) if frozen and plan.through else None
        held = result.detector.tracker.incidents if result and result.detector else []
        may_share = len(project.settings.models) > 1 and any(each.is_page and each.lead.is_break for each in held)
        with project.database.lock("causes") if may_share else nullcontext(), project.database.write() as connection:
            if result:
                _store(connection, result)
            if may_share:
                causes.link(connection, plan.model)
            for record in (period.record for period in frozen if not period.record.parent_id):
                reached = max(filter(None, [plan.through, record.checked_through]), default=None)
                baselines.change_family(connection, record.id, checked_through=reached)
            record_health(connection, project, plan, periods)
        if result and result.detector:
            store_outlook(project, plan.model, result.detector)
    if plan.unknown_versions:
        raise InputError(
            f"Some rows were scored by version {plan.unknown_versions[0]!r}, which is not in the config and so is not "
            f"watched; add it under `versions` of model {plan.model!r}, or correct the rows."
        )


def _store(connection: Connection, result: Replay) -> None:
    for family in result.families:
        root = family.root.record
        first = min(result.stale.get(root.id, date.max), result.first_day)
        for key, stored in family.index.items():
            watch = {day: result.states.get((key, day), {}) for day in stored if day >= first}
            days.change(connection, key, {day: family.flags(key, day) | {"watch": watch[day]} for day in watch})
            days.set_statistics(connection, key, result.statistics.get(key, {}))
        samples.save(connection, root.id, family.new_samples)
        if root.id in result.warnings:
            baselines.change(connection, root.id, warnings=result.warnings[root.id])
        if result.stale.get(root.id, date.max) <= root.reference_end and family.root.settings.columns.label:
            reference = family.reference
            baselines.change_family(connection, root.id, reference_loss=reference.mean_loss)
            means = np.nan_to_num(feature_means(reference.whole, reference.slicing).shap_loss)
            baselines.set_reference_shap_loss(connection, root.id, means.tolist())
        if root.policy_hash != result.policy_hash:
            baselines.change_family(connection, root.id, policy_hash=result.policy_hash)
    reconcile(connection, result)
    if result.pace:
        _remove_old_samples(connection, result, Parameters().paced(result.pace).row_days)


def _remove_old_samples(connection: Connection, result: Replay, row_days: int) -> None:
    settings = result.families[0].root.settings
    newest = max(max(each.stored, default=date.min) for each in result.families)
    # A day is tested again when its late labels come, and that test needs the samples of the `row_days` before it.
    kept = min(row_days + settings.labels_final_after_days + 1, settings.keep_rows_days or 10**5)
    samples.remove_before(connection, result.model, newest - timedelta(days=kept))
