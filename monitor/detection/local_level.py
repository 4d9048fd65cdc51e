"""A level that wanders as a random walk, and the Kalman filter that follows it.

West and Harrison (1997), "Bayesian Forecasting and Dynamic Models", chapters 2 and 11. Where a series shows no
wandering, the level is the mean of the reference and of all days since.
"""

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.detection.null_model import OUTLIER
from monitor.detection.parameters import Parameters

_ALIKE = 3  # series of one day move together, so any number of them say no more than this many
_LARGEST_SURPRISE = 25.0  # squared; one old step must not make a series deaf


def filter_step(level: Floats, variance: Floats, deviation: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """The level and its variance after one more reading. An outlier counts as if it were only just plausible."""
    gain = variance * precision / (1 + variance * precision)
    reach = OUTLIER * np.sqrt(variance + 1 / (precision + 1e-100))
    return level + gain * np.minimum(np.maximum(deviation - level, -reach), reach), variance * (1 - gain)


def block_surprises(deviation: Floats, precision: Floats, inflation: Floats, block: int) -> tuple[Floats, Floats]:
    """The squared steps between the means of neighbouring blocks of days over their variances, and those variances.

    Both are (steps, series), and NaN where a block has no reading. Blocks are counted back from the last day.
    """
    count = len(deviation) // block
    shape = (count, block, deviation.shape[1])
    values, weights = (each[len(each) - count * block :].reshape(shape) for each in (deviation, precision))
    mass = np.where(weights.any(axis=1), weights.sum(axis=1), np.nan)
    means = (values * weights).sum(axis=1) / mass
    reach = OUTLIER / np.sqrt(weights + 1e-100)
    means = (np.clip(values, means[:, None] - reach, means[:, None] + reach) * weights).sum(axis=1) / mass
    variances = inflation * (1 / mass[1:] + 1 / mass[:-1])
    return np.diff(means, axis=0) ** 2 / variances, variances


def wander(surprises: Floats, variances: Floats, groups: list[Ints], parameters: Parameters) -> Floats:
    """The variance that each level gains in a day. `groups` pool the series, first widely and then narrowly."""
    known = surprises == surprises
    counts, totals = known.sum(axis=0), np.where(known, np.minimum(surprises, _LARGEST_SURPRISE), 0).sum(axis=0)
    excess, peers = np.ones(len(counts)), parameters.wander_peers
    for group in groups:
        steps, total = np.bincount(group, counts)[group], np.bincount(group, totals)[group]
        # Only what chance cannot explain moves a group away from the wider one, and only upwards.
        pooled = (total + peers * excess) / (steps + peers)
        independent = np.minimum(steps, _ALIKE * len(surprises)) + peers
        excess = np.maximum(excess, pooled - 2 * excess * np.sqrt(2 / independent))
    usual = np.where(known, variances, 0).sum(axis=0) / np.maximum(counts, 1)
    daily: Floats = (excess - 1) * usual / (2 / 3 * parameters.wander_block)
    return daily
