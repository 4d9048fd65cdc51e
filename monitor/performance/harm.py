"""What a regressor's errors gain where something else than the right prediction was served, without labels."""

import numpy as np
from scipy.special import ndtri

from monitor.arrays import Floats
from monitor.attribution.losses.base import Loss
from monitor.attribution.results import Scores
from monitor.performance.sums import Quantity

_NODES = ndtri((np.arange(16) + 0.5) / 16)  # equally likely values of a normal error


def added_errors(loss: Loss, right: Scores, served: Scores, forecast: Floats) -> Floats:
    """What each `Quantity` is expected to rise by: (rows, quantities). `forecast` is that of the right prediction.

    The label is believed to scatter around the right prediction.
    """
    added = np.zeros_like(forecast)
    rows = np.flatnonzero(served.margin[:, 0] != right.margin[:, 0])
    belief, prediction = right.prediction[rows], served.prediction[rows]
    nodes = _NODES - ndtri(loss.quantile or 0.5)
    labels = belief + np.nan_to_num(forecast[rows, Quantity.ABSOLUTE_ERROR, None]) * nodes / np.abs(nodes).mean()
    shift = (prediction - belief)[:, 0]
    if loss.quantile:
        now, usual = (loss.value(each.margin[rows, None], labels[..., None]) for each in (served, right))
        added[rows, Quantity.LOSS] = (now - usual).mean(axis=1)
    else:  # the loss of a mean rises by that of the served prediction against the mean itself
        added[rows, Quantity.LOSS] = loss.value(served.margin[rows], belief)
    added[rows, Quantity.ABSOLUTE_ERROR] = (np.abs(prediction - labels) - np.abs(belief - labels)).mean(axis=1)
    added[rows, Quantity.SQUARED_ERROR] = shift**2 + 2 * shift * (belief - labels).mean(axis=1)
    added[rows, Quantity.ERROR] = shift
    return added
