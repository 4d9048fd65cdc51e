"""Explains a logged row, or the rows of an incident, with the model and baseline that answer for them."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from monitor import explain
from monitor.baseline.logged_predictions import mismatches
from monitor.errors import InputError
from monitor.explain.clusters import Clusters, clusters_of
from monitor.explain.credit import Credit
from monitor.explain.pick import Pick
from monitor.project.monitored import Monitored
from monitor.project.project import Project
from monitor.report import samples
from monitor.report.history import History
from monitor.report.incident import incidents_of, numbered
from monitor.traffic.rows import Rows

CANDIDATES = 30

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Question:
    method: str
    of_loss: bool
    of_class: str | None
    seed: int
    column: str | None = None


def explain_row(project: Project, name: str, row_id: str, question: Question) -> Credit:
    monitored, row = samples.logged_row(project, name, row_id)
    labels, seed = row.log["label"] if question.of_loss else None, question.seed
    if labels is not None and labels.isna().any():
        raise InputError(f"Row {row_id!r} has no label yet, so no loss; explain its prediction with --method shap.")
    _warn_if_not_served(monitored, row)
    causal = {"flow": explain.shapley_flow, "asymmetric": explain.asymmetric_shap}.get(question.method)
    frame = samples.with_upstream(monitored, row) if causal else row.features
    case = explain.Case(monitored.explainer, frame, labels, of_class=question.of_class)
    if causal:
        if not monitored.settings.causes:
            logger.warning("The config gives %s no `causes`, so these are ordinary Shapley values.", name)
        return causal(case, monitored.settings.causes, samples.fitting_rows(monitored), seed=seed)
    methods: dict[str, Callable[[], Credit]] = {
        "loss": lambda: explain.background_shap(case),
        "shap": lambda: explain.background_shap(case),
        "path": lambda: explain.path_shap(case),
        "independent": lambda: explain.independent_shap(case, seed=seed),
        "kernel": lambda: explain.kernel_shap(case, seed=seed),
        "interactions": lambda: explain.interaction_values(case),
        "lime": lambda: explain.tabular_lime(case, seed=seed),
        "text": lambda: explain.column_lime(case, question.column, seed=seed),
    }
    return methods[question.method]()


def _warn_if_not_served(monitored: Monitored, row: Rows) -> None:
    logged, baseline = row.log["prediction"].to_numpy(), monitored.baseline
    own = monitored.explainer.score(row.features).prediction
    if mismatches(logged, own, baseline.prediction_spread, baseline.calibration.classifies).any():
        logger.warning(
            "This model does not give the logged prediction of %.6g, so it did not serve the row.", logged[0]
        )


def explain_incident(project: Project, name: str, incident_id: int, question: Question) -> Clusters | Pick:
    incidents = incidents_of(project, name)
    incident = numbered(incidents, name, incident_id)
    history = History(project, incident.baseline_id)
    monitored = samples.monitored_of(history)
    days = history.days_of(incident, incidents)
    during = samples.rows_on(monitored, history, days, labelled=True)
    rows = samples.compared(monitored, samples.reference_rows(monitored, history, labelled=True), during)
    if question.method == "clusters":
        gains = samples.repair_gains(monitored, incident, during)
        return clusters_of(rows, incident.blamed, incident.blamed_besides(incidents, days), question.seed, gains)
    worst = during.take(samples.worst_first(monitored, incident, during, rows)[:CANDIDATES])
    labels = worst.log["label"] if question.of_loss else None
    case = explain.Case(
        monitored.explainer, worst.features.set_axis(worst.log["id"]), labels, of_class=question.of_class
    )
    return explain.sp_lime(case, seed=question.seed)
