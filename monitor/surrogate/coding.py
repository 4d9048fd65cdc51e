"""The numbers that a surrogate's trees read."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from monitor.arrays import Floats
from monitor.models.cells import Cells, read_cells
from monitor.models.inputs import Input

_LEAST_ROWS = 5  # of a category, for it to get a code; rarer ones are read as missing
_MOST_CATEGORIES = 1000
_LARGEST = 1e30


@dataclass(frozen=True)
class Coding:
    """A category is its rank by mean prediction on the reference, so that one split parts the high from the low."""

    names: list[str]
    codes: dict[str, dict[str, float]]  # by column and category

    @classmethod
    def fit(cls, features: pd.DataFrame, margins: Floats) -> Self:
        codes = {}
        for name in features.select_dtypes("category"):
            found = pd.Series(margins).groupby(features[name].to_numpy()).agg(["size", "mean"])
            common = found[found["size"] >= _LEAST_ROWS].nlargest(_MOST_CATEGORIES, "size")
            codes[name] = {text: float(k) for k, text in enumerate(common.sort_values("mean", kind="stable").index)}
        return cls(list(features.columns), codes)

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(Input(name, "category" if name in self.codes else "number") for name in self.names)

    def admit(self, features: pd.DataFrame) -> None:
        """Give new categories codes between the middle two, where the trees so far take them for ordinary."""
        for name, known in self.codes.items():
            counts = features[name].value_counts()
            for text in sorted(set(counts.index[counts >= _LEAST_ROWS]) - known.keys()):
                if len(known) < 2 * _MOST_CATEGORIES:
                    ranked = sum(code.is_integer() for code in known.values())
                    known[text] = ranked // 2 + (len(known) - ranked + 1) / (8 * _MOST_CATEGORIES)

    def encode(self, cells: Cells) -> Floats:
        """(columns, rows)."""
        encoded: Floats = np.clip(cells.values, -_LARGEST, _LARGEST)
        for column, name in enumerate(self.names):
            if name in self.codes:
                known = self.codes[name]
                codes = np.array([known.get(level, np.nan) for level in cells.levels[column]], dtype=float)
                encoded[column] = cells.looked_up(column, codes, np.nan)
        return encoded

    def of_frame(self, features: pd.DataFrame) -> Floats:
        return self.encode(read_cells(features, self.inputs))
