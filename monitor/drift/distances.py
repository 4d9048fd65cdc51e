"""The two distances that Evidently's report shows. Importing it, or `scipy.stats`, would slow every night."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from monitor.drift.columns import SMALLEST_SPREAD, DriftColumn, SamplePair, comparisons


@dataclass(frozen=True)
class DriftScore:
    """The distance of a column's most drifted pair of samples, and its threshold."""

    column: DriftColumn
    comparison: SamplePair
    score: float
    threshold: float

    @property
    def strength(self) -> float:
        return self.score / self.threshold


def drift_score(column: DriftColumn) -> DriftScore | None:
    """The column's score; None if one of the samples has no rows."""
    scores = [
        DriftScore(column, pair, (_wasserstein if pair.is_numeric else _jensen_shannon)(pair), pair.threshold)
        for pair in comparisons(column)
    ]
    return max(scores, key=lambda each: each.strength, default=None)


def _wasserstein(pair: SamplePair) -> float:
    """The area between the two distribution functions, in standard deviations of the reference."""
    reference, current = (np.sort(sample.to_numpy(dtype=float)) for sample in (pair.reference, pair.current))
    points = np.sort(np.concatenate([reference, current]))
    below = [sample.searchsorted(points[:-1], side="right") / len(sample) for sample in (reference, current)]
    return float(np.abs(below[0] - below[1]) @ np.diff(points) / max(reference.std(), SMALLEST_SPREAD))


def _jensen_shannon(pair: SamplePair) -> float:
    counts = pd.concat([sample.value_counts(normalize=True) for sample in (pair.reference, pair.current)], axis=1)
    shares = counts.fillna(0).to_numpy(dtype=float)
    divergence = rel_entr(shares, shares.mean(axis=1, keepdims=True)).sum() / 2
    return float(np.sqrt(max(divergence, 0)))
