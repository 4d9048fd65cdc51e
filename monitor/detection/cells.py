"""A column cut into a few cells: one for each common code, or for each quantile range of a number."""

import numpy as np

from monitor.arrays import Floats, Ints

_LEAST_ROWS = 3  # of a code with a cell of its own


class Cells:
    """Cells are numbered from 0 to `count` − 1. A missing value or an unknown code is in none, which is −1."""

    def __init__(self, values: Floats, is_category: bool, most_levels: int, bins: int) -> None:
        levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
        self.is_category, self.has_levels = is_category, is_category or len(levels) <= most_levels
        if is_category:
            common = np.argsort(-counts, kind="stable")[: min(most_levels, int(np.sum(counts >= _LEAST_ROWS)))]
            self.points = levels[np.sort(common)]
        elif self.has_levels:
            self.points = levels
        else:
            reached = np.cumsum(counts) / counts.sum()
            last = np.searchsorted(reached, np.arange(1, bins) / bins)
            # A heavy value, often zero, gets a cell to itself.
            first = np.concatenate([[0], last + 1, last[counts[last] > counts.sum() / bins]])
            self.points = levels[np.unique(first[first < len(levels)])]
        self.count = len(self.points)

    def of(self, values: Floats) -> Ints:
        if not self.count:
            return np.full(len(values), -1)
        at = np.maximum(self.points.searchsorted(values, side="right") - 1, 0)
        return np.where(self.points[at] == values if self.is_category else ~np.isnan(values), at, -1)
