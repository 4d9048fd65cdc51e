"""Which rows an incident concerns, by the names of columns and values."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from monitor.arrays import Flags, Floats
from monitor.wording import listed

# Gives a column as numbers, NaN where missing, and the numbers that stand for some of its values.
ColumnReader = Callable[[str, tuple[str, ...]], tuple[Floats, list[float]]]


@dataclass(frozen=True)
class Condition:
    """A test of one column: it has one of `values`, it is `missing`, or it lies from `low` up to `high`."""

    column: str
    values: tuple[str, ...] = ()
    low: float | None = None  # included
    high: float | None = None  # excluded
    missing: bool = False

    def holds(self, read: ColumnReader) -> Flags:
        numbers, wanted = read(self.column, self.values)
        if self.missing:
            return np.isnan(numbers)
        if self.values:
            return np.isin(numbers, wanted)
        return (numbers >= (-np.inf if self.low is None else self.low)) & (
            ~np.isnan(numbers) if self.high is None else numbers < self.high
        )

    @property
    def range_words(self) -> str:
        """What the column is, as in "3 or 8" and "under 12.5"."""
        if self.missing or self.values:
            return "missing" if self.missing else listed(self.values, "or")
        if self.low is None or self.high is None:
            return f"under {self.high:g}" if self.low is None else f"{self.low:g} or more"
        return f"{self.low:g} to under {self.high:g}"

    def __str__(self) -> str:
        return f"{listed([self.column])} is {self.range_words}"


@dataclass(frozen=True)
class Selection:
    """The rows that meet any of `any_of` (all rows, if it is empty) and also lie `within` a segment, if one is set."""

    any_of: tuple[Condition, ...] = ()
    within: Condition | None = None

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return (*self.any_of, self.within) if self.within else self.any_of

    def holds(self, read: ColumnReader, rows: int) -> Flags:
        chosen = np.any([each.holds(read) for each in self.any_of], axis=0) if self.any_of else np.ones(rows, bool)
        inside: Flags = chosen & self.within.holds(read) if self.within else chosen
        return inside

    def mask(self, features: pd.DataFrame) -> Flags:
        """Which rows of a checked frame are selected."""

        def read(name: str, values: tuple[str, ...]) -> tuple[Floats, list[float]]:
            column = features[name]
            if not isinstance(column.dtype, pd.CategoricalDtype):
                return column.to_numpy(dtype=float), [float(value) for value in values]
            codes = column.cat.codes.to_numpy()
            return np.where(codes < 0, np.nan, codes), column.cat.categories.get_indexer(list(values)).tolist()

        return self.holds(read, len(features))

    def __str__(self) -> str:
        """As in "room is 6 or 13 and site is south"; empty for all rows."""
        return " and ".join(filter(None, [" or ".join(map(str, self.any_of)), str(self.within or "")]))
