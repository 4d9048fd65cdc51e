"""What stands in for the reference's loss and calibration, where a model never gets labels."""

import numpy as np

from monitor.attribution.losses.base import Loss
from monitor.attribution.results import Scores
from monitor.stats.calibration import Calibration


def assumed_calibration(scores: Scores, loss: Loss, classifies: bool) -> Calibration:
    """A classifier is believed: its usual loss is that which its own probabilities expect.

    A regressor says nothing of its errors. They are taken to be as large as the spread of its predictions.
    """
    prediction, outputs = scores.prediction, scores.prediction.shape[1]
    if classifies:
        losses = loss.value(scores.margin, prediction)
        lines = {"intercepts": (0.0,) * outputs, "slopes": (1.0,) * outputs}
    else:
        losses = loss.value(loss.margin(np.full_like(prediction, prediction.mean())), prediction)
        spread = max(float(prediction.std()), 1e-12)
        lines = {"knots": (0.0,), "centres": (0.0,), "scales": (spread,), "label_spreads": (spread,)}
    usual = max(float(losses.mean()), 1e-12)
    return Calibration(max(4 * float(losses.max()), usual), skews=(0.0,) * outputs, assumed_loss=usual, **lines)
