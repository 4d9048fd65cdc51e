"""The daily series that need no labels, read off a sample of each day's rows."""

from collections.abc import Sequence

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.detection.alarm import Signal
from monitor.detection.relations import Relations
from monitor.detection.sample import Sample
from monitor.stats.feature_slices import MAX_LEVELS

SIGNALS = Signal.RELATION + 1  # for each column
_RELATED_COLUMNS = 60  # the most important ones; a fit costs the cube of their number
_SEEN_ONCE = 0.02  # of rows; with fewer such values, a value that was never seen is news
_EXTREME = 0.03  # of a day's rows lie beyond its high, and below its low
_DAILY, _CLUMPED = 0.8, 0.1  # intraclass correlations


class InputSeries:
    """Eight series for each column, scaled so that a larger value is worse. `important` lists the columns in order."""

    def __init__(self, reference: Sample, important: Sequence[str]) -> None:
        self.codebook = codebook = reference.codebook
        self._known: dict[int, tuple[Floats, Floats]] = {}
        self.is_code: Flags = codebook.is_category.copy()
        self._scale = np.ones(len(codebook.columns))
        for k, own in enumerate(reference.values.T):
            levels, counts = np.unique(own[np.isfinite(own)], return_counts=True)
            repeats = (counts == 1).sum() <= _SEEN_ONCE * counts.sum()
            self.is_code[k] |= repeats and len(levels) <= MAX_LEVELS and bool(np.all(levels == levels.round()))
            if len(levels) and (codebook.is_category[k] or (repeats and not set(levels[:3].tolist()) <= {0, 1})):
                self._known[k] = levels, np.log(counts / counts.sum())
            if levels.any():
                self._scale[k] = np.average(np.abs(levels), weights=counts * (levels != 0))
        agreement = _intraclass_correlation(reference)
        self.is_daily, self.is_sticky = agreement >= _DAILY, agreement >= _CLUMPED  # the same all day, or for hours
        self.relations = Relations(reference, important[:_RELATED_COLUMNS], self.is_code)
        self._related = [codebook.position[name] for name in self.relations.columns]
        placed = self._placed(reference.values)[0]
        counts = np.maximum((placed == placed).sum(axis=0), 1)
        self.spread: Floats = np.sqrt(np.nansum((placed - np.nansum(placed, axis=0) / counts) ** 2, axis=0) / counts)
        days = np.unique(reference.day, return_index=True)[1]
        centred = np.nan_to_num(placed - np.nansum(placed, axis=0) / counts)
        sizes = np.diff(np.append(days, len(reference)))[:, None]
        between = (np.add.reduceat(centred, days) ** 2 / sizes).sum(axis=0) - len(days) * self.spread**2
        self.is_clumped: Flags = self.is_sticky | (between >= _CLUMPED * counts * self.spread**2)
        # The least that a series varies on a day of one row.
        self.noise = np.full((SIGNALS, len(codebook.columns)), 0.5)
        self.noise[[Signal.RISE, Signal.FALL]] = np.maximum(self.spread / 2, 1e-9)
        # What one row adds to a day's total. A rare flag's mean moves in such steps, which dwarf its spread.
        self.step = np.zeros(self.noise.shape)
        apart = np.abs(np.nan_to_num(placed - np.sort(placed, axis=0)[counts // 2, np.arange(len(counts))]))
        usual = (apart**2).sum(axis=0) / np.maximum(apart.sum(axis=0), 1e-9)
        self.step[[Signal.RISE, Signal.FALL]] = np.where(placed.any(axis=0), usual, np.arcsinh(1))  # or never yet set

    def read(self, rows: Sample) -> tuple[Floats, Floats]:
        """The day's readings (signals, columns), NaN where there is none, and each column's sole value, if any."""
        values, count = rows.values, len(rows)
        readings, columns = np.full(self.noise.shape, np.nan), np.arange(values.shape[1])
        ordered = np.sort(values, axis=0)
        present = (ordered == ordered).sum(axis=0)
        share_of = 1 / np.where(present > 0, present, np.nan)
        place = np.arange(count)[:, None]
        run_start = np.maximum.accumulate(np.where(ordered[1:] != ordered[:-1], place[1:], 0), axis=0)
        commonest = (place[1:] - run_start).max(axis=0, initial=0) + 1
        placed, novel = self._placed(values)
        shares = np.array([1 - present / count, commonest * share_of, novel * share_of])
        readings[: Signal.NOVEL + 1] = np.arcsin(np.sqrt(np.minimum(shares, 1)))  # which evens out a share's variance

        sizes = np.sort(np.abs(np.where((values == 0) | self.codebook.is_category, np.nan, values)), axis=0)
        last = np.isfinite(sizes).sum(axis=0) - 1
        inner = (last * _EXTREME).astype(int)
        readings[Signal.HIGH], readings[Signal.LOW] = np.log([sizes[last - inner, columns], 1 / sizes[inner, columns]])
        readings[Signal.RISE] = np.where(placed == placed, placed, 0).sum(axis=0) * share_of
        readings[Signal.FALL] = -readings[Signal.RISE]
        readings[Signal.RELATION, self._related] = self.relations.surprise(rows)
        readings[np.isinf(readings)] = np.nan
        return readings, np.where(commonest == count, ordered[0], np.nan)

    def placed(self, rows: Sample, column: str) -> Floats:
        """A column on the scale of its RISE and FALL series."""
        return self._placed(rows.values)[0][:, self.codebook.position[column]]

    def _placed(self, values: Floats) -> tuple[Floats, Floats]:
        """Numbers with their tails drawn in, categories as their log frequency; and each column's novel rows."""
        placed, novel = np.arcsinh(np.clip(values / self._scale, -1e9, 1e9)), np.zeros(values.shape[1])
        for k, (levels, frequencies) in self._known.items():
            own = values[:, k]
            at = np.minimum(levels.searchsorted(own), len(levels) - 1)
            is_new = (levels[at] != own) & (own == own)
            novel[k] = is_new.sum()
            if self.codebook.is_category[k]:
                placed[:, k] = np.where(own == own, np.where(is_new, frequencies.min(), frequencies[at]), np.nan)
        return placed, novel


def _intraclass_correlation(rows: Sample) -> Floats:
    """How much more often two rows agree if they are of one day: 0 for an age, 1 for a month or a constant."""
    same_day = rows.day[1:] == rows.day[:-1]
    neighbours = (rows.values[1:] == rows.values[:-1])[same_day].sum(axis=0) / max(same_day.sum(), 1)
    shuffled = rows.values[np.random.default_rng(0).permutation(len(rows))]
    strangers = (shuffled[1:] == shuffled[:-1]).sum(axis=0) / max(len(rows) - 1, 1)
    return np.where(strangers < 1, (neighbours - strangers) / np.maximum(1 - strangers, 1e-9), 1.0)
