"""What the rows that carry a value look like in their other features.

After a swap, rows marked with one code look like those of the other. That shows without labels.
"""

import numpy as np
from scipy.sparse import csr_array

from monitor.arrays import Floats, Ints
from monitor.incidents.scene import Scene
from monitor.incidents.witness import Sample
from monitor.stats.sums import ByFeature

_MAX_FEATURES = 100
_PRIOR_ROWS = 20


class Likeness:
    """Naive Bayes over the slices of the most important features.

    It learns from every second row of the reference, which leaves `held_out` for measuring it.
    """

    def __init__(self, scene: Scene) -> None:
        self._slicing, reference = scene.slicing, scene.witness.reference
        importance = scene.whole.by_feature[ByFeature.SHAP_SQUARED]
        self._features = np.sort(np.argsort(-importance, kind="stable")[:_MAX_FEATURES])
        self._slices = np.flatnonzero(np.isin(self._slicing.feature_of, self._features))
        self.held_out = np.arange(len(reference)) % 2 == 1
        self._learned_codes = reference.codes[~self.held_out]
        self._learned = self._indicators(self._learned_codes)
        self._overall = (self._learned.sum(axis=0) + 0.5) / len(self._learned_codes)

    def swap_gains(self, rows: Sample, values: Ints, suspects: Ints) -> Floats:
        """Log-likelihood gained by swapping each of `values[suspects]` with each of `values` (slices)."""
        chances = self._log_chances(values)
        counts = (self._members(rows.codes, values).T @ self._indicators(rows.codes)).toarray()
        foreign = self._foreign(values)
        gains = [((counts - counts[a]) * (chances[a] - chances) * foreign * foreign[a]).sum(axis=1) for a in suspects]
        return np.array(gains)

    def leaning(self, codes: Ints, one: int, other: int) -> Floats:
        """How much more each row looks like those of slice `one` than like those of `other`."""
        pair = np.array([one, other])
        first, second = self._log_chances(pair)
        leaning: Floats = self._indicators(codes) @ ((first - second) * self._foreign(pair).all(axis=0))
        return leaning

    def _indicators(self, codes: Ints) -> csr_array:
        columns = np.searchsorted(self._slices, codes[:, self._features]).ravel()
        row_starts = np.arange(len(codes) + 1) * len(self._features)
        return csr_array((np.ones(len(columns)), columns, row_starts), shape=(len(codes), len(self._slices)))

    def _members(self, codes: Ints, values: Ints) -> csr_array:
        return csr_array(codes[:, self._slicing.feature_of[values]] == values, dtype=float)

    def _log_chances(self, values: Ints) -> Floats:
        members = self._members(self._learned_codes, values)
        counts = (members.T @ self._learned).toarray() + _PRIOR_ROWS * self._overall
        log_chances: Floats = np.log(counts / (members.sum(axis=0)[:, None] + _PRIOR_ROWS))
        return log_chances

    def _foreign(self, values: Ints) -> Floats:
        """1 for the slices of features other than each value's own."""
        feature_of = self._slicing.feature_of
        return np.not_equal.outer(feature_of[values], feature_of[self._slices]).astype(float)
