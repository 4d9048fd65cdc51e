"""The last step of a run: judge the days, then store the incidents and the model's state at once."""

from datetime import timedelta

import numpy as np
from sqlalchemy import Connection

from monitor.errors import InputError
from monitor.pipeline.attribute import require_done
from monitor.pipeline.health import record_health
from monitor.pipeline.planning import Plan
from monitor.pipeline.reconcile import reconcile
from monitor.pipeline.replay import Replay, replay
from monitor.progress import Progress, silently
from monitor.project.periods import BaselinePeriod, current_periods, last_days, retired_versions
from monitor.project.project import Project
from monitor.stats.means import feature_means
from monitor.store.results import baselines, days, incidents


def detect(project: Project, plan: Plan, progress: Progress = silently) -> None:
    """Nobody sees a state in between, so a replay over an incident that is long over pages nobody."""
    with project.database.lock(f"model {plan.model}"):
        require_done(project, plan)
        periods = current_periods(project, plan.model)
        frozen = [period for period in periods if period.record.frozen_at]
        replays = [replay(project, period, plan.through, progress) for period in frozen if plan.through]
        with project.database.write() as connection:
            for result in filter(None, replays):
                _store(connection, result)
            for period in frozen:
                reached = max(filter(None, [plan.through, period.record.checked_through]), default=None)
                baselines.change(connection, period.record.id, checked_through=reached)
            _close_what_no_longer_serves(connection, plan, periods)
            record_health(connection, project, plan, periods)
    if plan.unknown_versions:
        raise InputError(
            f"Some rows were scored by version {plan.unknown_versions[0]!r}, which is not in the config and so is not "
            f"watched; add it under `versions` of model {plan.model!r}, or correct the rows."
        )


def _store(connection: Connection, result: Replay) -> None:
    record, scene = result.period.record, result.watch.scene
    days.change(connection, record.id, result.days)
    days.set_statistics(connection, record.id, result.statistics)
    reconcile(connection, result)
    findings = {"warnings": result.warnings, "reference_loss": scene.reference_loss}
    baselines.change(connection, record.id, policy_hash=result.policy_hash, **findings)
    if result.first_day <= record.reference_end:
        means = np.nan_to_num(feature_means(scene.whole, scene.slicing).shap_loss)
        baselines.set_reference_shap_loss(connection, record.id, means.tolist())


def _close_what_no_longer_serves(connection: Connection, plan: Plan, periods: list[BaselinePeriod]) -> None:
    """A version that gets no more rows can never show a recovery."""
    if plan.through is None or plan.newest_traffic_day is None:
        return
    newest = min(plan.through, plan.newest_traffic_day)
    by_id = {period.record.id: period for period in periods}
    last, retired = last_days(connection, periods), retired_versions(connection, periods)
    for row in incidents.find(connection, plan.model, only_open=True):
        settings, version = periods[0].settings, row["version"]
        if version not in {period.record.version for period in periods}:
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
