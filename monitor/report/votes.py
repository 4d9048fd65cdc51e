"""The three ways in which features earn votes for `monitor seats`."""

from collections.abc import Sequence
from datetime import date

import numpy as np

from monitor.attribution.explainer import LossExplainer
from monitor.explain.trees import split_gains
from monitor.report.history import DailyHistory
from monitor.report.incident import ReportedIncident
from monitor.report.samples import reference_rows, rows_on
from monitor.report.subject import ServedVersion
from monitor.traffic.rows import Rows

Votes = dict[str, float]


def by_gain(explainer: LossExplainer) -> Votes:
    return dict(zip(explainer.features, split_gains(explainer).tolist(), strict=True))


def by_shap(history: DailyHistory, version: ServedVersion, days: Sequence[date]) -> tuple[Votes, Votes]:
    """Mean |SHAP| on the reference and on those days; without days, both are the reference's."""
    explainer = version.explainer()
    before = _mean_size(explainer, reference_rows(history, version, labelled=False))
    return before, _mean_size(explainer, rows_on(history, version, days, labelled=False)) if days else before


def _mean_size(explainer: LossExplainer, rows: Rows) -> Votes:
    sizes = np.abs(explainer.attribute(rows.features).shap).sum(axis=2)
    means = np.average(sizes, axis=0, weights=rows.log["weight"])
    return dict(zip(explainer.features, means.tolist(), strict=True))


def by_added_loss(history: DailyHistory, incident: ReportedIncident) -> Votes:
    """Each feature's rise in SHAP loss. Noise gets no vote: in a loud feature it can outweigh the fault."""
    changes = history.clear_changes(history.days_before(incident), history.days_of(incident), incident.blamed)
    return {name: max(changes.get(name, 0.0), 0.0) for name in history.shap_loss}
