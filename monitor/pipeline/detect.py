"""The last step of a run: judge the days, then store the incidents and the model's state at once."""

from datetime import timedelta

import numpy as np
from sqlalchemy import Connection

from monitor.errors import InputError
from monitor.pipeline.attribute import require_done
from monitor.pipeline.planning import Plan
from monitor.pipeline.progress import Progress, silently
from monitor.pipeline.project import Project
from monitor.pipeline.reconciling import reconcile
from monitor.pipeline.reigns import Reign, current_reigns, last_days, retired_versions
from monitor.pipeline.standing import record_standing
from monitor.pipeline.watching import Replay, replay
from monitor.series.means import feature_means
from monitor.store import baselines, days, incidents


def detect(project: Project, plan: Plan, progress: Progress = silently) -> None:
    """Nobody sees a state in between, so a replay over an incident that is long over pages nobody."""
    with project.database.lock(f"model {plan.model}"):
        require_done(project, plan)
        reigns = current_reigns(project, plan.model)
        frozen = [reign for reign in reigns if reign.record.frozen_at]
        replays = [replay(project, reign, plan.through, progress) for reign in frozen if plan.through]
        with project.database.write() as connection:
            for result in filter(None, replays):
                _store(connection, result)
            for reign in frozen:
                reached = max(filter(None, [plan.through, reign.record.checked_through]), default=None)
                baselines.change(connection, reign.record.id, checked_through=reached)
            _close_what_no_longer_serves(connection, plan, reigns)
            record_standing(connection, project, plan, reigns)
    if plan.unknown_versions:
        raise InputError(
            f"Some rows were scored by version {plan.unknown_versions[0]!r}, which is not in the config and so is not "
            f"watched; add it under `versions` of model {plan.model!r}, or correct the rows."
        )


def _store(connection: Connection, result: Replay) -> None:
    record, scene = result.reign.record, result.watch.scene
    days.change(connection, record.id, result.days)
    days.set_statistics(connection, record.id, result.statistics)
    reconcile(connection, result)
    findings = {"warnings": result.warnings, "reference_loss": scene.reference_loss}
    baselines.change(connection, record.id, policy_hash=result.policy_hash, **findings)
    if result.first_day <= record.reference_end:
        means = np.nan_to_num(feature_means(scene.whole, scene.slicing).shap_loss)
        baselines.set_reference_shap_loss(connection, record.id, means.tolist())


def _close_what_no_longer_serves(connection: Connection, plan: Plan, reigns: list[Reign]) -> None:
    """A version that gets no more rows can never show a recovery."""
    if plan.through is None or plan.newest_traffic_day is None:
        return
    newest = min(plan.through, plan.newest_traffic_day)
    by_id = {reign.record.id: reign for reign in reigns}
    last, retired = last_days(connection, reigns), retired_versions(connection, reigns)
    for row in incidents.find(connection, plan.model, only_open=True):
        settings, version = reigns[0].settings, row["version"]
        if version not in {reign.record.version for reign in reigns}:
            over = True
        elif row["baseline_id"] in by_id and by_id[row["baseline_id"]].last < newest:
            over = row["severity"] == "notice"  # a page that nobody accepted stays until somebody does
        elif settings.columns.version:
            over = version in retired
        else:
            over = settings.version_on(newest) != version
        if over:
            ended = min(last.get(version, newest) + timedelta(days=1), newest)
            incidents.change(connection, row["id"], {"resolved_on": max(ended, row["opened_on"])})
