"""Explains a logged row, or the rows of an incident, with the model and baseline that answer for them."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from monitor import explain
from monitor.errors import InputError
from monitor.explain.clusters import Clusters
from monitor.explain.credit import Credit
from monitor.explain.pick import Pick
from monitor.project.monitored import Monitored, deployment_of, load_monitored
from monitor.project.project import Project
from monitor.project.sources import open_traffic
from monitor.report import samples
from monitor.report.history import DailyHistory
from monitor.report.incident import numbered
from monitor.report.row_evidence import RowEvidence
from monitor.report.stored import served_version, subject_of
from monitor.traffic.rows import Rows

CANDIDATES = 30

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Question:
    """The options of `monitor explain`."""

    method: str
    of_loss: bool
    of_class: str | None
    seed: int
    column: str | None = None


def logged_row(project: Project, name: str, row_id: str) -> tuple[Monitored, Rows]:
    """A row, with the version and baseline that answer for it."""
    found = open_traffic(project, name).find([], [row_id])
    if not len(found):
        raise InputError(f"Model {name!r} has no row with the id {row_id!r}; give a value of its id column.")
    if len(found) > 1:
        raise InputError(f"Model {name!r} has {len(found)} rows with the id {row_id!r}; make the ids unique.")
    day, [version] = found.log["day"][0].date(), deployment_of(project, name).versions_of(found)
    project.versions(name).source_of(version)  # refuses one that the config does not know
    monitored = load_monitored(project, name, day=day, version=version)
    return monitored, monitored.traffic.find(monitored.baseline.inputs, [row_id])


def explain_row(project: Project, name: str, row_id: str, question: Question) -> Credit:
    """A loss is that of the logged prediction, wherever the method's values add up to it."""
    monitored, row = logged_row(project, name, row_id)
    if question.of_loss and row.log["label"].isna().any():
        raise InputError(f"Row {row_id!r} has no label yet, so no loss; explain its prediction with --method shap.")
    credit, logged = _credit(monitored, row, question), monitored.logged(row)
    if surrogates := monitored.deployment.surrogates:
        logger.warning("%s", surrogates.fidelity)
    if not monitored.differing(logged, monitored.score(row).prediction).any():
        return credit
    if question.of_loss and type(credit) is Credit:
        return credit.as_served(float(monitored.served_scores(row).loss[0]))
    logger.warning("This explains the model's own prediction, which is not the logged one of %.6g.", logged[0])
    return credit


def _credit(monitored: Monitored, row: Rows, question: Question) -> Credit:
    project, name = monitored.project, monitored.name
    labels, seed = row.log["label"] if question.of_loss else None, question.seed
    causal = {"flow": explain.shapley_flow, "asymmetric": explain.asymmetric_shap}.get(question.method)
    case = explain.Case(monitored.explainer, row.features, labels, of_class=question.of_class)
    if causal:
        if not monitored.settings.causes:
            logger.warning("The config gives %s no `causes`, so these are ordinary Shapley values.", name)
        assert monitored.record is not None
        subject, version = subject_of(project, name), served_version(project, monitored.record, monitored.baseline)
        case = explain.Case(
            monitored.explainer, samples.with_upstream(subject, version, row), labels, of_class=question.of_class
        )
        return causal(case, monitored.settings.causes, samples.fitting_rows(subject, version), seed=seed)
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


def explain_incident(project: Project, name: str, incident_id: int, question: Question) -> Clusters | Pick:
    history = DailyHistory(subject_of(project, name))
    evidence = RowEvidence.gather(history, numbered(history.incidents, name, incident_id))
    if evidence.incident.origin == "label" and question.of_loss:
        logger.warning(
            "The labels of this incident look broken, so this shows where they are off and blames no feature."
        )
    if evidence.incident.origin == "serving" and question.method != "clusters":
        logger.warning("This explains the model's own predictions; the fault of this incident lies in the service.")
    if evidence.is_estimate and question.of_loss:
        logger.warning(
            "No labels have confirmed this incident, so each row's right prediction stands in for its label."
        )
    if question.method == "clusters":
        return evidence.clustered(question.seed)
    during = evidence.sides[1]
    worst = during.take(samples.worst_first(evidence.incident, during, evidence.rows)[:CANDIDATES])
    labels = worst.log["label"] if question.of_loss else None
    case = explain.Case(
        evidence.version.explainer(), worst.features.set_axis(worst.log["id"]), labels, of_class=question.of_class
    )
    return explain.sp_lime(case, seed=question.seed)
