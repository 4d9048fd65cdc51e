"""Seeded choices of rows that depend on their ids alone, and so not on order, batches or shards."""

import numpy as np
import pandas as pd

from monitor.arrays import Floats, Ints

_KEY = "shap-loss-sample"  # pandas wants 16 bytes


def uniform_hash(ids: pd.Series) -> Floats:
    """A number in [0, 1) for each id, uniform and always the same."""
    hashes = pd.util.hash_array(ids.to_numpy(dtype=object), hash_key=_KEY, categorize=False)
    uniform: Floats = (hashes >> np.uint64(11)) / 2.0**53
    return uniform


def rarity(codes: Ints, shares: Floats) -> Floats:
    """How much a row deserves explaining: more, the rarer its rarest slice was on the reference."""
    deserving: Floats = 1 / np.maximum(shares, 1e-3)[codes].min(axis=1)
    return deserving


def chances(rarities: Floats, mean_rarity: float, budget: int, rows: int) -> Floats:
    """Each row's chance to be explained. Half the budget is spread evenly and half goes to rare slices."""
    if rows <= budget:
        return np.ones(len(rarities))
    wanted = budget / rows * (0.5 + 0.5 * rarities / mean_rarity)
    # If a rare value floods a day, cap the draw at three times the budget. Only then do chances depend on the batch.
    allowed = 3 * budget * max(len(rarities) / rows, 0.1)
    return np.minimum(1.0, wanted * min(1.0, allowed / np.minimum(wanted, 1).sum()))
