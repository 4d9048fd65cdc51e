"""A model of a regressor's errors, from a row's slices and its prediction: direct loss estimation.

It is gradient boosting with symmetric trees (as in CatBoost). The splits are chosen for the absolute error, which has
the lightest tail, and the leaves hold every quantity. It is not scikit-learn's, because it forecasts
every row of every day: that one needs a model for each quantity, predicts many times slower, and is slow to import.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.models.compiled import outer_loop
from monitor.performance.sums import Quantity

_TREES, _RATE = 30, 0.5
_ROWS_PER_PART = 200  # trees get deeper, and the prediction's bins finer, while each part has about this many
_PRIOR_ROWS = 20  # a leaf or slice of this many rows is trusted by half
_MOST_COLUMNS = 16
_BLOCK_ROWS = 1024
_QUANTITIES = len(Quantity)


@dataclass(frozen=True)
class LossModel:
    """Forecasts each `Quantity` of a row without its label."""

    edges: Floats  # of the prediction's bins
    offset: int  # the first of those bins' codes; they follow the slices
    ranks: Ints  # of each code within its column, by mean absolute error
    columns: Ints  # (trees, depth)
    cuts: Ints  # (trees, depth); a row goes right if its rank is higher
    leaves: Floats  # (trees, 2 ** depth, quantities)

    @classmethod
    def fit(cls, codes: Ints, slices: int, prediction: Floats, quantities: Floats, weights: Floats) -> Self:
        """Fit on labelled rows. `codes` are those of `Slicing.codes`, and `slices` is their number."""
        parts = max(len(codes) // _ROWS_PER_PART, 1)
        levels, bins = int(np.clip(np.log2(parts), 3, 6)), int(np.clip(parts, 32, 128))
        edges = np.quantile(prediction, np.arange(1, bins) / bins)
        codes = np.column_stack([codes, slices + np.searchsorted(edges, prediction)])
        weights = weights / weights.mean()
        cap = 4 * np.quantile(np.abs(quantities), 0.999, axis=0)  # one absurd label must not shape the model
        left = np.clip(quantities, -cap, cap)
        mean = np.average(left, axis=0, weights=weights)
        left -= mean
        ranks, chosen = _rank_slices(codes, slices + bins, left[:, Quantity.ABSOLUTE_ERROR], weights)
        ranked = ranks[codes[:, chosen]]
        splitter = _Splitter(ranked, weights)
        splits, leaves = np.empty((2, _TREES, levels), dtype=int), np.empty((_TREES, 2**levels, len(Quantity)))
        for tree in range(_TREES):
            leaf = np.zeros(len(ranked), dtype=int)
            for depth in range(levels):
                column, cut = splitter.best(leaf, 2**depth, left[:, Quantity.ABSOLUTE_ERROR])
                splits[:, tree, depth] = chosen[column], cut
                leaf += (ranked[:, column] > cut) << depth
            sums = np.array([np.bincount(leaf, weights * each, 2**levels) for each in left.T])
            leaves[tree] = _RATE * (sums / (np.bincount(leaf, weights, 2**levels) + _PRIOR_ROWS)).T
            left -= leaves[tree, leaf]
        leaves[0] += mean + np.average(left, axis=0, weights=weights)
        return cls(edges, slices, ranks, splits[0], splits[1], leaves)

    def predict(self, codes: Ints, prediction: Floats) -> Floats:
        """(rows, quantities)."""
        forecast, bins = np.zeros((len(codes), len(Quantity))), self.offset + np.searchsorted(self.edges, prediction)
        used, column = np.unique(self.columns, return_inverse=True)
        ranked, leaf = np.empty((len(used), _BLOCK_ROWS), np.int16), np.empty(_BLOCK_ROWS, np.uint8)
        codes, places = np.ascontiguousarray(codes, np.int32), column.reshape(self.columns.shape)
        for block in (slice(start, start + _BLOCK_ROWS) for start in range(0, len(codes), _BLOCK_ROWS)):
            _rank_rows(codes[block], bins[block], used, self.ranks, ranked)
            _add_leaves(ranked, places, self.cuts, self.leaves, leaf[: len(bins[block])], forecast[block])
        forecast[:, : Quantity.ERROR] = np.maximum(forecast[:, : Quantity.ERROR], 0)
        return forecast


@outer_loop
def _rank_rows(codes: Ints, bins: Ints, columns: Ints, ranks: Ints, ranked: Ints) -> None:
    """The prediction's bin counts as the last column."""
    for place in range(len(columns)):
        column, own = columns[place], ranked[place]
        for row in range(len(bins)):
            own[row] = ranks[np.uint32(codes[row, column] if column < codes.shape[1] else bins[row])]


@outer_loop
def _add_leaves(ranked: Ints, columns: Ints, cuts: Ints, leaves: Floats, leaf: Ints, forecast: Floats) -> None:
    for tree in range(len(leaves)):
        for row in range(len(leaf)):
            leaf[row] = 0
        for depth in range(columns.shape[1]):
            ranks, cut, bit = ranked[columns[tree, depth]], np.int16(cuts[tree, depth]), np.uint8(1 << depth)
            for row in range(len(leaf)):
                leaf[row] |= bit * (ranks[row] > cut)
        for row in range(len(leaf)):
            for quantity in range(_QUANTITIES):
                forecast[row, quantity] += leaves[tree, leaf[row], quantity]


@outer_loop
def _add_to_cells(ranked: Ints, leaf: Ints, weights: Floats, target: Floats, cells: Floats) -> None:
    """cells[leaf, column, rank] gets each row's weighted target, and its weight."""
    for row in range(len(leaf)):
        own, weight, weighted = cells[leaf[row]], weights[row], weights[row] * target[row]
        for column in range(ranked.shape[1]):
            rank = np.uint16(ranked[row, column])
            own[column, rank, 0] += weighted
            own[column, rank, 1] += weight


def _rank_slices(codes: Ints, count: int, target: Floats, weights: Floats) -> tuple[Ints, Ints]:
    """Each code's rank within its column, and the columns that say most about the target."""
    ranks, gains = np.zeros(count, dtype=np.int16), []
    starts = [0, *codes.min(axis=0)[1:].tolist(), count]
    for column, start, end in zip(codes.T, starts, starts[1:], strict=False):
        sums, sizes = (np.bincount(column - start, each, end - start) for each in (weights * target, weights))
        means = sums / (sizes + _PRIOR_ROWS)
        ranks[start:end] = np.argsort(np.argsort(means, kind="stable"))
        gains.append(sums @ means)
    return ranks, np.argsort(-np.array(gains), kind="stable")[:_MOST_COLUMNS]


class _Splitter:
    """Finds the one split that helps most when every leaf takes it."""

    def __init__(self, ranked: Ints, weights: Floats) -> None:
        self._shape = (ranked.shape[1], int(ranked.max()) + 1)
        self._ranked, self._weights = np.ascontiguousarray(ranked), weights

    def best(self, leaf: Ints, leaves: int, target: Floats) -> tuple[int, int]:
        cells = np.zeros((leaves, *self._shape, 2))
        _add_to_cells(self._ranked, leaf, self._weights, np.ascontiguousarray(target), cells)
        sums, sizes = cells[..., 0].cumsum(axis=2), cells[..., 1].cumsum(axis=2)
        gain = sums**2 / (sizes + _PRIOR_ROWS) + (sums[..., -1:] - sums) ** 2 / (sizes[..., -1:] - sizes + _PRIOR_ROWS)
        return divmod(int(gain.sum(axis=0).argmax()), self._shape[1])
