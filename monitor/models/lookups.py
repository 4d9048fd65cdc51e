"""Symmetric trees whose splits look up a combination of columns in a table, as CatBoost's do."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from monitor.arrays import Floats, Ints


class Lookup(NamedTuple):
    """Splits that read the same columns, which hold whole numbers. Their key is a weighted sum modulo 2**64."""

    columns: Ints
    multipliers: Ints
    keys: pd.Index
    outcomes: Ints  # (splits, keys + 1), each 0 or 1; the last is for a key that the table lacks

    def terms(self, encoded: Floats) -> Ints:
        """(columns, rows): what each column adds to the key."""
        terms: Ints = encoded[self.columns].astype(np.int64).view(np.uint64) * self.multipliers[:, None]
        return terms

    def at(self, keys: Ints) -> Ints:
        """(splits, keys)."""
        outcomes: Ints = self.outcomes.take(self.keys.get_indexer(keys.ravel()), axis=1)
        return outcomes

    def of(self, encoded: Floats) -> Ints:
        return self.at(self.terms(encoded).sum(axis=0))


@dataclass(frozen=True)
class LookupTrees:
    """The outcome of a tree's split k is bit k of its leaf's number."""

    lookups: tuple[Lookup, ...]
    splits: Ints  # (trees, depth): counted through all the lookups' splits; -1 past a tree's own depth
    values: Floats  # (outputs, trees, leaves)

    @property
    def width(self) -> int:
        return len(self.values)

    def columns_read(self) -> Ints:
        return np.unique(np.concatenate([lookup.columns for lookup in self.lookups]))

    def margin(self, encoded: Floats) -> Floats:
        never = np.zeros((1, encoded.shape[1]), np.uint8)
        outcomes = np.concatenate([*(lookup.of(encoded) for lookup in self.lookups), never])
        leaves: Any = sum(outcomes[splits].astype(np.uint16) << k for k, splits in enumerate(self.splits.T))
        return np.stack([np.take_along_axis(values, leaves, axis=1).sum(axis=0) for values in self.values], axis=1)
