"""Finds the pairs of features whose joint effect on the loss has changed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from monitor.attribution.explainer import LossExplainer
from monitor.explain.case import Case
from monitor.explain.comparison import BeforeAndAfter
from monitor.explain.interactions import pair_values

BLOCK_ROWS = 2000
CLEAR_SIGMAS = 4
LEAST_SHARE_OF_LOSS = 0.002


@dataclass(frozen=True)
class PairChanges:
    """Whole joint effects of a few features (the index) with every other (the columns)."""

    before: pd.DataFrame
    after: pd.DataFrame
    noise: pd.DataFrame  # the standard error of their difference
    size: pd.DataFrame  # the mean absolute effect
    least_rise: float

    def partner(self, name: str) -> str | None:
        sizes = self.size.loc[name]
        return str(sizes.idxmax()) if sizes.any() else None

    def risen(self) -> list[tuple[str, str, float, float]]:
        """Both features and the effect before and after, for the pairs that clearly add more loss; worst first."""
        rise = self.after - self.before
        clear = rise[(rise > CLEAR_SIGMAS * self.noise) & (rise > self.least_rise)].stack().dropna()
        pairs: dict[frozenset[str], tuple[str, str, float, float]] = {}
        for pair in clear.sort_values(ascending=False).index:
            pairs.setdefault(frozenset(pair), (pair[0], pair[1], self.before.at[pair], self.after.at[pair]))
        return list(pairs.values())


def pair_changes(explainer: LossExplainer, rows: BeforeAndAfter, focus: list[str], seed: int = 0) -> PairChanges:
    case, rng = Case(explainer, rows.frame, rows.labels), np.random.default_rng(seed)
    is_after = np.arange(len(rows.frame)) >= rows.split
    sums = np.zeros((4, len(focus), len(rows.columns)))
    for block in np.array_split(np.arange(len(is_after)), 1 + len(is_after) // BLOCK_ROWS):
        # One background row for each row will do: over many rows, their noise averages out.
        partners = rng.integers(len(explainer.background), size=(len(block), 1))
        joint, shares = 2 * pair_values(case, focus, block, partners), rows.shares[block]
        weighings = (shares * ~is_after[block], joint), (shares * is_after[block], joint)
        for total, (weights, values) in zip(
            sums, (*weighings, (shares**2, joint**2), (shares, abs(joint))), strict=True
        ):
            total += np.tensordot(weights, values, axes=1)
    sums[:, np.arange(len(focus)), [list(rows.columns).index(name) for name in focus]] = 0
    before, after, squares, size = (pd.DataFrame(total, index=focus, columns=list(rows.columns)) for total in sums)
    usual_loss = float(rows.shares[rows.before] @ rows.loss[rows.before])
    return PairChanges(before, after, squares**0.5, size / 2, LEAST_SHARE_OF_LOSS * usual_loss)
