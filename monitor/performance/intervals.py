"""95% intervals. Sizes are effective numbers of rows (Kish), so the scale of the weights does not matter."""

import numpy as np
from scipy.special import stdtrit

from monitor.arrays import Floats
from monitor.stats.means import ratio

Z = 1.959964


def of_mean(mean: Floats, variance: Floats, size: Floats, positive: bool) -> Floats:
    """Student's interval, as (low, high). That of a positive quantity is taken on the log scale, for its skew."""
    freedom = np.where(size > 1.5, size - 1, np.nan)
    half = stdtrit(freedom, 0.975) * np.sqrt(np.maximum(variance, 0) * size / freedom)
    if not positive:
        return np.array([mean - half, mean + half])
    factor = np.exp(np.where(mean > 0, ratio(half, mean), half))
    return np.array([mean / factor, mean * factor])


def of_share(share: Floats, size: Floats) -> Floats:
    """Wilson's score interval."""
    pull = ratio(np.full_like(share, Z**2), size)
    half = np.sqrt(np.maximum(pull * share * (1 - share), 0) + pull**2 / 4)
    bounds: Floats = np.clip(np.array([share + pull / 2 - half, share + pull / 2 + half]) / (1 + pull), 0, 1)
    return bounds


def of_auc(auc: Floats, positives: Floats, negatives: Floats) -> Floats:
    """A score interval with Hanley and McNeil's variance, in Newcombe's symmetric form."""
    pairs_per_case = 1 + np.maximum((positives + negatives) / 2 - 1, 0) * ((1 - auc) / (2 - auc) + auc / (1 + auc))
    return of_share(auc, positives * negatives / pairs_per_case)
