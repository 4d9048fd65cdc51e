"""What sort of thing each column is, as the reference shows it."""

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.detection.sample import Sample
from monitor.detection.support import Tally
from monitor.stats.feature_slices import MAX_CATEGORIES

_SEEN_ONCE = 0.02  # of rows; with fewer such values, a column of whole numbers may be a code
_LAGS = 7  # batches on either side, over which a value may linger
_PAIRS = 3000  # of rows, compared at each lag
_CELLS = 1_000_000


class ColumnTraits:
    """A row is not an observation: the weather is one for all rows of a day, and a ward's backlog for that ward's.

    The design effect (Kish 1965) says how many rows count as one. `tie_effect` holds for questions about exact
    values, and `level_effect` for questions about how high they are.
    """

    def __init__(self, reference: Sample, rows_a_day: float) -> None:
        codebook, values, self.rows_a_day = reference.codebook, reference.values, rows_a_day
        tally, width = Tally.of(values), len(codebook.columns)

        def by_column(weights: Floats | Flags | Ints) -> Floats:
            return np.bincount(tally.columns, weights, width).astype(float)

        self._position = codebook.position
        self.levels = by_column(np.ones(len(tally.columns)))
        repeats = by_column(tally.counts == 1) <= _SEEN_ONCE * by_column(tally.counts)
        whole = by_column(tally.values != tally.values.round()) == 0
        self.is_code: Flags = codebook.is_category | (repeats & whole & (self.levels <= MAX_CATEGORIES))
        self.is_flag: Flags = (by_column((tally.values != 0) & (tally.values != 1)) == 0) & ~codebook.is_category
        self._one_a_day = one_value_a_day(values, reference.day)
        ordered = np.sort(values, axis=0)
        present = np.isfinite(values).sum(axis=0)
        cuts = [ordered[present * quarter // 4 % len(values), np.arange(width)] for quarter in (1, 2, 3)]
        quarters = np.where(codebook.is_category, values, sum(values > cut for cut in cuts))
        self.sameness, self.tie_effect = _design_effect(values, reference.day, rows_a_day)
        self.level_effect = np.maximum(_design_effect(quarters, reference.day, rows_a_day)[1], self.tie_effect)

    def is_one_a_day(self, column: str) -> bool:
        """Whether no day of the reference had two of its values."""
        return bool(self._one_a_day[self._position[column]])


def one_value_a_day(values: Floats, day: Ints) -> Flags:
    """For each column of rows that are in the order of their days."""
    return np.asarray(((values[1:] == values[:-1]) | (np.diff(day) != 0)[:, None]).all(axis=0))


def _design_effect(values: Floats, day: Ints, rows_a_day: float) -> tuple[Floats, Floats]:
    """From how much more often two rows agree if they are of one batch, or of nearby ones: the first, and the sum."""
    rng, pairs = np.random.default_rng(0), min(_PAIRS, max(_CELLS // values.shape[1], 200))
    _, starts, batch, sizes = np.unique(day, return_index=True, return_inverse=True, return_counts=True)

    def excess(lag: int) -> Floats:
        own = rng.integers(len(values), size=pairs)
        own = own[batch[own] + lag < len(starts)]
        other = starts[batch[own] + lag] + rng.integers(sizes[batch[own] + lag])
        own, other = own[own != other], other[own != other]
        agree = (values[own] == values[other]).sum(axis=0) / max(len(own), 1)
        luck = 2 * np.sqrt(np.maximum(agree, strangers) * (1 - strangers) / max(len(own), 1))
        beyond: Floats = np.sign(agree - strangers) * np.maximum(np.abs(agree - strangers) - luck, 0)
        return beyond / np.maximum(1 - strangers, 1e-9)

    tally = Tally.of(values)
    agreeing = np.bincount(tally.columns, tally.counts * (tally.counts - 1.0), values.shape[1])
    strangers = agreeing / max(len(values) * (len(values) - 1), 1)
    same_day = np.clip(excess(0), 0, 1)
    lingering = np.maximum(sum(excess(lag) for lag in range(1, _LAGS + 1)), 0) * (same_day > 0)
    return same_day, 1 + (rows_a_day - 1) * same_day + 2 * rows_a_day * lingering
