"""How each column goes with the others and with the weekday, learned from the reference without the model."""

from collections.abc import Sequence

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.detection.sample import Sample

_RIDGE = 0.01
_PRIOR_ROWS = 5  # a rare code's place is drawn towards the middle
_RELATED = 0.1  # of a column's variance must be predictable


class Relations:
    """A linear model of each column on the rest, after each has been scored on one axis.

    A number is scored by its rank. A code is scored by where its rows lie along the direction in which its values'
    rows differ most, as in optimal scaling (Gifi 1990).
    """

    def __init__(self, reference: Sample, columns: Sequence[str], is_code: Flags) -> None:
        self.columns = tuple(columns)
        self._positions = [reference.codebook.position[name] for name in columns]
        self._is_code = is_code[self._positions]
        self._tables = []
        for own in reference.values[:, self._positions].T:
            levels, counts = np.unique(own[np.isfinite(own)], return_counts=True)
            ranks = (np.cumsum(counts) - counts / 2) / max(counts.sum(), 1) - 0.5
            self._tables.append((levels, _standard(ranks, counts)) if len(levels) else (np.zeros(1), np.zeros(1)))
        ranked = np.nan_to_num(self.scores(reference))
        for k in np.flatnonzero(self._is_code).tolist():
            own, levels = reference.values[:, self._positions[k]], self._tables[k][0]
            if len(levels) > 2:
                member = np.searchsorted(levels, own[np.isfinite(own)])
                others = np.delete(ranked, k, axis=1)[np.isfinite(own)]
                counts = np.bincount(member, minlength=len(levels))
                means = np.array([np.bincount(member, each) for each in others.T]).T / (counts + _PRIOR_ROWS)[:, None]
                direction = np.linalg.eigh(means.T * counts @ means)[1][:, -1]
                self._tables[k] = levels, _standard(means @ direction, counts)
        scores = np.nan_to_num(self.scores(reference))
        precision = np.linalg.inv(scores.T @ scores / len(scores) + _RIDGE * np.eye(scores.shape[1]))
        self._errors = (precision / np.diag(precision))[:, : len(columns)]
        self._related = np.mean((scores @ self._errors) ** 2, axis=0) < (1 - _RELATED) * scores.var(axis=0)[:-7]

    def scores(self, rows: Sample) -> Floats:
        """(rows, columns + 7 weekdays), standardised; NaN for a missing value or an unknown code."""
        scores = np.empty((len(rows), len(self.columns) + 7))
        for k, (levels, places) in enumerate(self._tables):
            own = rows.values[:, self._positions[k]]
            at = np.minimum(levels.searchsorted(own), len(levels) - 1)
            scores[:, k] = np.where(levels[at] == own if self._is_code[k] else own == own, places[at], np.nan)
        scores[:, -7:] = ((rows.day[:, None] % 7 == np.arange(7)) - 1 / 7) * (7 / np.sqrt(6))
        return scores

    def surprise(self, rows: Sample) -> Floats:
        """The logarithm of each column's mean squared error; NaN for one that the others say little of."""
        scores = self.scores(rows)
        known = scores == scores
        errors = np.where(known, scores, 0.0) @ self._errors
        own = known[:, :-7]
        mean = (errors**2 * own).sum(axis=0) / np.maximum(own.sum(axis=0), 1)
        return np.where(self._related & own.any(axis=0), np.log(mean + _RIDGE), np.nan)


def _standard(places: Floats, counts: Ints) -> Floats:
    centred = places - np.average(places, weights=counts)
    standard: Floats = centred / max(np.sqrt(np.average(centred**2, weights=counts)), 1e-9)
    return standard
