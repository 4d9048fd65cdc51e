"""Shares one model's false pages among all that could raise one."""

import numpy as np

from monitor.arrays import Floats
from monitor.detection.harm_series import HarmSeries, Role
from monitor.detection.scan import threshold

FEATURES = 0.65
LEVEL = 0.12
SLOPE = 0.03
SWAPS = 0.2


def page_limits(series: HarmSeries, false_pages_per_year: float) -> Floats:
    """The |z| at which each series alarms. Features get equal parts, however many slices they have."""
    shares = np.zeros(len(series.role))
    own = np.isin(series.role, (Role.SLICE, Role.MISLEADING))
    _, feature, counts = np.unique(series.feature[own], return_inverse=True, return_counts=True)
    shares[own] = FEATURES / max(len(counts), 1) / counts[feature]
    levels = series.where(Role.LEVEL)
    shares[levels] = LEVEL / len(levels)
    shares[series.where(Role.SLOPE)] = SLOPE
    return threshold(false_pages_per_year * shares)
