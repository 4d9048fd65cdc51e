"""How one feature's values are cut into slices. Chosen once, from the reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd

MAX_CATEGORIES = 100  # the rest share one slice, so an id-like column stays small
MAX_LEVELS = 40  # a number with more distinct values is binned
BINS = 8
MIN_ROWS = 5  # in the reference's sample, for a value to get a slice of its own

Kind = Literal["categories", "levels", "bins", "one_hot"]


@dataclass(frozen=True)
class FeatureSlices:
    """A feature's slices: the ordinary ones, then one for unseen values, then one for missing ones.

    For a binned number, unseen means outside the reference's range; for a one-hot block, several columns on.
    """

    name: str
    columns: tuple[str, ...]
    kind: Kind
    values: tuple[str, ...] = ()  # categories with a slice each, followed by one slice for `rare`
    rare: tuple[str, ...] = ()
    points: tuple[float, ...] = ()  # the levels, or the bins' edges from the minimum to the maximum

    @property
    def labels(self) -> tuple[str, ...]:
        match self.kind:
            case "categories":
                ordinary = [*self.values, "(other)"]
            case "one_hot":
                ordinary = [*self.columns, "(none)"]
            case "levels":
                ordinary = [f"{point:.12g}" for point in self.points]
            case "bins":
                ordinary = [f"{low:.6g} to {high:.6g}" for low, high in pairwise(self.points)]
        return (*ordinary, "(unseen)", "(missing)")

    @property
    def named_values(self) -> int:
        """How many of the first slices stand for exactly one value."""
        counts = {"categories": len(self.values), "one_hot": len(self.columns), "levels": len(self.points)}
        return counts.get(self.kind, 0)

    @property
    def is_flag(self) -> bool:
        return self.kind == "levels" and self.points == (0.0, 1.0)


def choose_slices(name: str, sample: pd.DataFrame, trained_categories: Sequence[str] = ()) -> FeatureSlices:
    """Slices for the feature made of `sample`'s columns. A group that is not one-hot is sliced by its first."""
    columns = tuple(sample.columns)
    if len(columns) > 1 and _is_one_hot(sample):
        return FeatureSlices(name, columns, "one_hot")
    first = sample[columns[0]]
    if isinstance(first.dtype, pd.CategoricalDtype):
        counts = first.value_counts(sort=False)
        ranked = sorted((-count, str(value)) for value, count in counts.items() if count)
        common = [value for count, value in ranked[:MAX_CATEGORIES] if -count >= MIN_ROWS]
        rare = {value for _, value in ranked}.union(trained_categories).difference(common)
        return FeatureSlices(name, columns, "categories", tuple(sorted(common)), tuple(sorted(rare)))
    numbers = first.to_numpy(dtype=float)
    numbers = numbers[np.isfinite(numbers)]
    levels = np.unique(numbers)
    if set(levels.tolist()) <= {0.0, 1.0}:  # a rare flag may never be on in the sample
        return FeatureSlices(name, columns, "levels", points=(0.0, 1.0))
    if len(levels) <= min(MAX_LEVELS, max(2, len(numbers) // (4 * MIN_ROWS))):
        return FeatureSlices(name, columns, "levels", points=tuple(levels.tolist()))
    quantiles = np.quantile(numbers, np.linspace(0, 1, BINS + 1), method="inverted_cdf")
    # The value after a heavy one is an edge too, so that a spike (often zero) gets its own bin.
    heavy = quantiles[:-1][quantiles[:-1] == quantiles[1:]]
    following = levels[np.minimum(np.searchsorted(levels, heavy) + 1, len(levels) - 1)]
    return FeatureSlices(name, columns, "bins", points=tuple(np.union1d(quantiles, following).tolist()))


def _is_one_hot(sample: pd.DataFrame) -> bool:
    if not all(pd.api.types.is_numeric_dtype(dtype) for dtype in sample.dtypes):
        return False
    flags = np.nan_to_num(sample.to_numpy(dtype=float))
    return bool(np.isin(flags, (0, 1)).all() and (flags.sum(axis=1) <= 1).all())
