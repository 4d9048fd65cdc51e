"""Fits a correction of the margin to labelled rows, whatever the loss."""

import numpy as np

from monitor.arrays import Floats
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.scoring import Scored

_GRID = np.concatenate([-np.geomspace(30, 0.01, 15), [0], np.geomspace(0.01, 30, 15)])


def best_step(scored: Scored, margin: Floats, direction: Floats, evidence: Evidence) -> float:
    """The multiple of `direction`, added to `margin`, that gives the lowest loss. A grid copes with any loss."""
    if not len(margin):
        return 0.0
    scale = max(float(evidence.score(evidence.rows(0).thinned(1000)).margin.std()), 1e-9)
    steps = _GRID * scale / max(float(np.sqrt(np.mean(direction**2) * margin.shape[1])), 1e-12)
    for _ in range(3):
        with np.errstate(all="ignore"):
            losses = evidence.recent.scorer.loss(scored.rows, margin + steps[:, None, None] * direction, scored.target)
        best = int(np.nan_to_num(losses @ scored.rows.weight, nan=np.inf).argmin())
        step = float(steps[best])
        steps = np.linspace(steps[max(best - 1, 0)], steps[min(best + 1, len(steps) - 1)], 9)
    return step
