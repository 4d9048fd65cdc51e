"""What the service would have made of rows that a fault has changed."""

import numpy as np

from monitor.arrays import Floats
from monitor.scoring.deployment import grouped
from monitor.scoring.scorer import Scorer
from monitor.traffic.rows import Rows


def predictions_of(scorer: Scorer, rows: Rows) -> Floats:
    """(rows, outputs): each row's prediction by the version that served it."""
    found = np.empty((len(rows), scorer.baseline.outputs))
    for version, own in grouped(scorer.versions_of(rows)):
        found[own] = scorer.for_version(version).explainer.score(rows.take(own).features).prediction
    return found


def logged_anew(scorer: Scorer, rows: Rows) -> Floats:
    """Those predictions in the form of the log, for the rows that logged one."""
    logged: Floats = rows.log["prediction"].to_numpy(dtype=float)
    if np.isnan(logged).all():
        return logged
    return np.where(np.isnan(logged), np.nan, scorer.served_predictions.as_logged(predictions_of(scorer, rows)))
