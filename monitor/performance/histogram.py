"""A mergeable histogram of predicted probabilities, from which ranking metrics and estimates are computed.

Its bins are equally wide in log odds. They start so narrow that each distinct probability has its own, and all double
in width whenever too many are in use. The result depends only on the set of
rows, not on how they were split into batches, shards or days.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, logit

from monitor.arrays import Flags, Floats, Ints

BIN_BITS = 40  # a key is (2 × output + decided) << BIN_BITS | bin
_BINS_PER_UNIT, _OFFSET = 2.0**33, 64.0  # of log odds
_EPSILON = float(np.finfo(float).eps)
_FINE, _COARSE = 2048, 256  # cells for each of up to eight outputs; more outputs share them


@dataclass(frozen=True)
class ScoreHistogram:
    """The weight of rows by output, by whether the model decided for it, and by probability. Only used cells exist."""

    keys: Ints  # ascending
    # (4, cells): all rows; labelled rows of the class; those of other classes; believed less served probability
    weights: Floats
    level: int = 0  # how often the bins have doubled

    @classmethod
    def of(cls, keys: Ints, weights: Floats, outputs: int, level: int = 0, cells: int = _FINE) -> Self:
        """Add up weights that have the same key, in the narrowest bins that fit."""
        distinct, cell = np.unique(keys >> level << level, return_inverse=True)
        surplus = len(distinct) - max(cells * min(outputs, 8), 32 * outputs)
        if surplus > 0:
            # Two neighbours merge at the level of the highest bit in which they differ.
            merges_at = np.frexp(distinct[1:] ^ distinct[:-1])[1]
            level = int(np.partition(merges_at, surplus - 1)[surplus - 1])
            distinct, wider = np.unique(distinct >> level << level, return_inverse=True)
            cell = wider[cell]
        return cls(distinct, np.array([np.bincount(cell, each, len(distinct)) for each in weights]), level)

    @classmethod
    def merged(cls, parts: Sequence[Self], outputs: int) -> Self:
        keys, weights = np.concatenate([part.keys for part in parts]), np.hstack([part.weights for part in parts])
        return cls.of(keys, weights, outputs, max(part.level for part in parts))

    def coarse(self, outputs: int) -> Self:
        """Fine enough to calibrate on, and small enough to hold a year of them."""
        return self if len(self.keys) <= _COARSE else self.of(self.keys, self.weights, outputs, self.level, _COARSE)


def keys_of(probabilities: Floats, decided: Flags) -> Ints:
    """Each row's key for each output: (rows, outputs)."""
    bins = ((logit(np.clip(probabilities, _EPSILON, 1 - _EPSILON)) + _OFFSET) * _BINS_PER_UNIT).astype(np.int64)
    keys: Ints = (2 * np.arange(probabilities.shape[1]) + decided) << BIN_BITS | bins
    return keys


@dataclass(frozen=True)
class StackedHistograms:
    """The cells of many histograms end to end, so that their metrics are computed at once."""

    shape: tuple[int, int]  # histograms, outputs
    curve: Ints  # histogram × outputs + output
    decided: Flags
    log_odds: Floats  # at the middle of the bin
    weights: Floats

    @classmethod
    def of(cls, histograms: Sequence[ScoreHistogram], outputs: int) -> Self:
        sizes = [len(each.keys) for each in histograms]
        keys = np.concatenate([each.keys for each in histograms])
        slot, widths = keys >> BIN_BITS, np.repeat([2.0**each.level for each in histograms], sizes)
        return cls(
            (len(histograms), outputs),
            np.repeat(np.arange(len(histograms)), sizes) * outputs + (slot >> 1),
            (slot & 1).astype(bool),
            ((keys & (2**BIN_BITS - 1)) + widths / 2) / _BINS_PER_UNIT - _OFFSET,
            np.hstack([each.weights for each in histograms]),
        )

    @cached_property
    def believed_log_odds(self) -> Floats:
        """Of the mean right probability for each cell's rows, whatever was served for them."""
        rows, *_, surplus = self.weights
        found, differs = self.log_odds.copy(), surplus != 0
        found[differs] = logit(
            np.clip(expit(found[differs]) + surplus[differs] / rows[differs], _EPSILON, 1 - _EPSILON)
        )
        return found

    def total(self, values: Floats) -> Floats:
        """The sum of a value of each cell: (histograms, outputs)."""
        return self.binned(values, 0, 1)[..., 0]

    def binned(self, values: Floats, bins: Ints | int, count: int) -> Floats:
        """The same, in `count` bins: (histograms, outputs, count)."""
        sums = np.bincount(self.curve * count + bins, values, self.shape[0] * self.shape[1] * count)
        return sums.astype(float).reshape(*self.shape, count)


EMPTY = ScoreHistogram(np.zeros(0, dtype=np.int64), np.zeros((4, 0)))
