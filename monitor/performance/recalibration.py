"""Corrections of predicted probabilities, fitted on labelled days: one curve for each period and output, at once.

A correction is added to the log odds. It is piecewise linear in them, and a penalty on its bends draws it to a straight
line, so it is Platt scaling where labels are few and follows the data where they are many.
"""

import numpy as np
from scipy.special import expit, logit

from monitor.arrays import Floats
from monitor.performance.histogram import StackedHistograms

KNOTS = np.linspace(-6, 6, 9)  # in log odds; beyond them the correction stays as it is
_BINS, _REACH = 28, 7.0  # labelled rows are pooled in bins of half a unit of log odds
_NEWTON_STEPS = 12
_BEND, _SIZE = 0.25, 1.5  # what is expected of the curve before any label, as standard deviations
_SEGMENT_SHIFT = 0.25  # and of a segment's distance from the curve of all rows

_bends = np.diff(np.eye(len(KNOTS)), 2, axis=0)
_ALL_ROWS_PENALTY = _bends.T @ _bends / _BEND**2 + np.eye(len(KNOTS)) / (len(KNOTS) * _SIZE**2)
_SEGMENT_PENALTY = _ALL_ROWS_PENALTY + np.eye(len(KNOTS)) / (len(KNOTS) * _SEGMENT_SHIFT**2)


def reliability(cells: StackedHistograms) -> Floats:
    """Labelled weight, positive weight and summed probability in coarse bins: (histograms, 3, outputs, bins)."""
    bins = np.clip((cells.believed_log_odds + _REACH) * _BINS / (2 * _REACH), 0, _BINS - 1).astype(int)
    _, positive, negative, _ = cells.weights
    values = (positive + negative, positive, (positive + negative) * expit(cells.believed_log_odds))
    return np.stack([cells.binned(each, bins, _BINS) for each in values], axis=1)


def fit_corrections(pooled: Floats, of_all_rows: Floats | None = None) -> Floats:
    """Penalised logistic regression on `reliability` tables in units of rows: (periods, outputs, knots).

    A segment's curves are drawn to those of all rows.
    """
    rows, positive, summed = np.moveaxis(pooled, 1, 0)
    log_odds = _bounded(logit(np.divide(summed, rows, out=np.full_like(rows, 0.5), where=rows > 0).clip(0, 1)))
    basis = _basis(log_odds)
    prior = np.zeros((*rows.shape[:2], len(KNOTS))) if of_all_rows is None else of_all_rows
    penalty = _ALL_ROWS_PENALTY if of_all_rows is None else _SEGMENT_PENALTY
    curves, transposed = prior.copy(), basis.swapaxes(-1, -2)
    for _ in range(_NEWTON_STEPS):
        chance = expit(log_odds + (basis @ curves[..., None])[..., 0])
        gradient = transposed @ (positive - rows * chance)[..., None] - ((curves - prior) @ penalty)[..., None]
        curvature = transposed * (rows * chance * (1 - chance))[..., None, :] @ basis + penalty
        step = np.linalg.solve(curvature, gradient)[..., 0]
        largest = np.abs(step).max(axis=-1, keepdims=True)
        curves += np.where(largest > 1e-4, step / np.maximum(largest, 1), 0)  # a longer step may overshoot
        if largest.max() <= 1e-4:
            break
    return curves


def recalibrated(cells: StackedHistograms, curves: Floats) -> Floats:
    """Each cell's chance of its class."""
    place = (np.clip(cells.believed_log_odds, KNOTS[0], KNOTS[-1]) - KNOTS[0]) / (KNOTS[1] - KNOTS[0])
    below, flat = np.minimum(place.astype(int), len(KNOTS) - 2), curves.reshape(-1, len(KNOTS))
    correction = flat[cells.curve, below] * (below + 1 - place) + flat[cells.curve, below + 1] * (place - below)
    chance: Floats = expit(_bounded(cells.believed_log_odds) + correction)
    return chance


def _bounded(log_odds: Floats) -> Floats:
    """A forest's 0 and 1 are not certainties."""
    return np.clip(log_odds, -12, 12)


def _basis(log_odds: Floats) -> Floats:
    distance = np.abs(np.clip(log_odds, KNOTS[0], KNOTS[-1])[..., None] - KNOTS) / (KNOTS[1] - KNOTS[0])
    hats: Floats = np.maximum(1 - distance, 0)
    return hats
