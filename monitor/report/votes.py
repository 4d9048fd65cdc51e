"""The three ways in which features earn votes for `monitor seats`."""

from collections.abc import Sequence
from datetime import date

import numpy as np

from monitor.errors import InputError
from monitor.explain.trees import split_gains
from monitor.project.monitored import Monitored
from monitor.report.history import History
from monitor.report.incident import Reported
from monitor.report.samples import reference_rows, rows_on
from monitor.traffic.rows import Rows

Votes = dict[str, float]


def by_gain(monitored: Monitored) -> Votes:
    return dict(zip(monitored.explainer.features, split_gains(monitored.explainer).tolist(), strict=True))


def by_shap(monitored: Monitored, history: History, days: Sequence[date]) -> tuple[Votes, Votes]:
    """Mean |SHAP| on the reference and on those days; without days, both are the reference's."""
    before = _mean_size(monitored, reference_rows(monitored, history, labelled=False))
    return before, _mean_size(monitored, rows_on(monitored, history, days, labelled=False)) if days else before


def _mean_size(monitored: Monitored, rows: Rows) -> Votes:
    sizes = np.abs(monitored.explainer.attribute(rows.features).shap).sum(axis=2)
    means = np.average(sizes, axis=0, weights=rows.log["weight"])
    return dict(zip(monitored.explainer.features, means.tolist(), strict=True))


def by_added_loss(history: History, incident: Reported, days: Sequence[date]) -> Votes:
    """Each feature's rise in SHAP loss. Noise gets no vote: in a loud feature it can outweigh the fault."""
    changes = history.clear_changes(days, incident.blamed)
    votes = {name: max(changes.get(name, 0.0), 0.0) for name in history.features}
    if not any(votes.values()):
        raise InputError(f"No feature clearly adds loss in incident {incident.id}; count --votes shap instead.")
    return votes
