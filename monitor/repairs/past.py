"""One column as it was before a fault: its values, and how they went with the other columns."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.detection.cells import Cells
from monitor.detection.columns import one_value_a_day
from monitor.detection.sample import Sample
from monitor.detection.support import Support
from monitor.repairs.conditional import Conditional
from monitor.repairs.conversions import Density

_FEW_ROWS, _ROWS = 300, 3000  # to learn a relation from
_ALIKE = 0.12
_ROWS_A_BIN = 60
_BINS, _MOST_LEVELS = 20, 100


class Past:
    """A column's healthy values, as sorted `donors`, and the `cells` (bins or codes) that they fall in.

    `recent` are the healthy rows before the fault, and `older` the reference's, which add to what can occur.
    Several `columns` are flags of which a row has at most one set. They are read as one code: the set flag's number.
    """

    def __init__(
        self, columns: tuple[str, ...], recent: Sample, older: Sample, context: Sequence[str], is_code: bool
    ) -> None:
        self.columns, self.is_code, self._context = columns, is_code, context
        self.codebook, self.recent, self._older = recent.codebook, recent, older
        self.is_text = bool(self.codebook.is_category[self.codebook.position[columns[0]]])
        self.is_ordered = not self.is_text and len(columns) == 1
        own = self.read(recent)
        self.missing_share = float(np.mean(np.isnan(own))) if len(own) else 0.0
        self.values = sorted_numbers(own if np.isfinite(own).any() else self.read(older))
        # The reference adds rows to learn from, unless the column was at another level then.
        alike = is_code or len(recent) < _FEW_ROWS or distance(self.values, sorted_numbers(self.read(older))) < _ALIKE
        self._healthy = Sample.concat([older.thinned(max(_ROWS - len(recent), 1) * alike), recent.thinned(_ROWS)])
        bins = int(np.clip(len(self._healthy) // _ROWS_A_BIN, 6, _BINS))
        learned = self.read(self._healthy) if is_code else self.values
        self.cells = Cells(learned, not self.is_ordered, _MOST_LEVELS if is_code else _BINS, bins)
        # Every cell has a value to stand for it, also one that only the reference had.
        absent = np.setdiff1d(np.arange(self.cells.count), self.cells.of(self.values))
        donors = np.sort(np.append(self.values, self.cells.points[absent]))
        self.donors: Floats = donors[self.cells.of(donors) >= 0]
        self.donor_cells: Ints = self.cells.of(self.donors)
        self.prior: Floats = np.bincount(self.donor_cells, minlength=self.cells.count) / max(len(self.donors), 1)

    def read(self, rows: Sample) -> Floats:
        if len(self.columns) == 1:
            return rows[self.columns[0]]
        flags = rows.values[:, [self.codebook.position[name] for name in self.columns]] == 1
        return np.where(flags.sum(axis=1) == 1, flags.argmax(axis=1), np.nan)

    def write(self, rows: Sample, values: Floats, where: Flags) -> Sample:
        if len(self.columns) == 1:
            return rows.with_values({self.columns[0]: values}, where)
        return rows.with_values({name: 1.0 * (values == k) for k, name in enumerate(self.columns)}, where)

    def text(self, value: float) -> str:
        return self.columns[int(value)] if len(self.columns) > 1 else self.codebook.text(self.columns[0], value)

    def numbers(self, texts: Sequence[str]) -> Floats:
        if len(self.columns) > 1:
            return np.array([self.columns.index(text) for text in texts], dtype=float)
        return np.array([self.codebook.number(self.columns[0], text) for text in texts], dtype=float)

    @cached_property
    def conditional(self) -> Conditional:
        return Conditional(self._healthy, self.cells.of(self.read(self._healthy)), self.prior, self._context)

    @cached_property
    def is_daily(self) -> bool:
        """Whether it had one value a day."""
        return bool(one_value_a_day(self.read(self.recent)[:, None], self.recent.day)[0])

    def follows_the_week(self, rows: Sample) -> bool:
        """Whether the weekday gave its value, and still does in some rows."""
        both = Sample.concat([self.recent, rows])
        return len(np.unique(np.column_stack([both.day % 7, self.read(both)]), axis=0)) == len(np.unique(both.day % 7))

    @cached_property
    def support(self) -> Support:
        values = np.append(self.read(self.recent), self.read(self._older))
        return Support(values[:, None], np.array([not self.is_ordered]), np.array([self.is_code]))

    @cached_property
    def density(self) -> Density:
        return Density(self.values)

    def log_lift(self, rows: Sample) -> Floats:
        """How much likelier the other columns make each row's own value; NaN for one in no cell."""
        cells = self.cells.of(self.read(rows))
        if not self.cells.count:
            return np.full(len(rows), np.nan)
        lift = self.conditional.chances(rows)[np.arange(len(rows)), cells] / self.prior[cells]
        return np.where(cells >= 0, np.log(lift), np.nan)

    def snapped(self, values: Floats) -> Floats:
        """The nearest values of the kind that the column holds, as a tree tells 7 from 6.999."""
        if self.is_code and len(levels := self.cells.points):
            nearest = nearest_level(levels, values)
            return np.where(np.abs(nearest - values) <= 0.5, nearest, values.round())
        return values.round() if np.all(self.values == self.values.round()) else values

    def drawn(
        self, weights: Floats, at: Floats, low: Floats | float = -np.inf, high: Floats | float = np.inf
    ) -> Floats:
        """For each row the donor at the quantile `at` of its `weights` over the cells, within the bounds."""
        stops = np.cumsum(sizes := np.bincount(self.donor_cells, minlength=self.cells.count))
        first = np.maximum(stops - sizes, np.reshape(self.donors.searchsorted(low), (-1, 1)))
        stop = np.minimum(stops, np.reshape(self.donors.searchsorted(high, side="right"), (-1, 1)))
        first, inside = (np.broadcast_to(each, weights.shape) for each in (first, np.maximum(stop - first, 0)))
        mass = weights * inside / sizes + 1e-300
        reached, own = np.cumsum(mass, axis=1), np.arange(len(weights))
        wanted = at * reached[:, -1]
        cell = np.minimum((reached < wanted[:, None]).sum(axis=1), self.cells.count - 1)
        within = np.clip(1 - (reached[own, cell] - wanted) / mass[own, cell], 0, 0.999)
        chosen = first[own, cell] + (within * inside[own, cell]).astype(int)
        values: Floats = self.donors.take(chosen, mode="clip")
        return values


def nearest_level(levels: Floats, values: Floats) -> Floats:
    """For each value, the nearest of some sorted levels."""
    return levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, values)]


def sorted_numbers(values: Floats) -> Floats:
    return np.sort(values[np.isfinite(values)])


def distance(new: Floats, old: Floats) -> float:
    """Between two sorted samples: the largest gap between their distributions, and how much lies out of range."""
    if not len(new) or not len(old):
        return 2.0
    points = np.append(new[:: len(new) // 50 + 1], old[:: len(old) // 50 + 1])
    gap = np.abs(new.searchsorted(points, "right") / len(new) - old.searchsorted(points, "right") / len(old)).max()
    reach = (old[-1] - old[0]) / 2
    return float(gap + np.mean((new < old[0] - reach) | (new > old[-1] + reach)))
