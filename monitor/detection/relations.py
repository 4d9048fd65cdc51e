"""How each column goes with the others and with the weekday, learned from the reference."""

from collections.abc import Sequence

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.detection.cells import Cells
from monitor.detection.sample import Sample

_RIDGE = 3.0  # rows' worth
_ROWS, _DIMENSIONS = 5000, 600
_RELATED = 0.08  # of a score's variance must be predictable
_LEAST_ERROR, _MOST_ERROR = 0.02, 30.0  # of a score's variance; and in units of its usual error


class Relations:
    """An additive model of each column on the cells of all others, all from one matrix inverse.

    A column is predicted on two scores: its effect on the prediction, which is its cell's mean SHAP value, and the
    score that the others predict best (Gifi 1990). `effects` has the former for each row and column.
    """

    def __init__(self, reference: Sample, columns: Sequence[str], effects: Floats) -> None:
        self.columns, codebook = tuple(columns), reference.codebook
        kept = reference.draw < _ROWS / len(reference)
        reference, effects = reference.take(kept), effects[kept]
        room = max(_DIMENSIONS // len(columns), 12)
        bins = int(np.clip(len(reference) // 150, 4, min(room, 16)))
        self._cells = [
            Cells(reference[name], bool(codebook.is_category[codebook.position[name]]), min(room, 100), bins)
            for name in columns
        ]
        sizes = np.array([*(each.count + 1 for each in self._cells), 7])
        self._starts = np.cumsum(sizes) - sizes
        places = self._places(reference)
        design = np.zeros((len(reference), sizes.sum()), np.float32)
        np.put_along_axis(design, places, 1, axis=1)
        shares = design.mean(axis=0, dtype=float)
        covariance = (design.T @ design).astype(float) / len(design) - np.outer(shares, shares)
        ridge = _RIDGE / len(design) * np.eye(len(shares))
        precision = np.linalg.inv(covariance + ridge)
        errors, self._ranks = np.zeros((len(shares), len(columns), 2)), np.zeros(len(shares))
        for k, start in enumerate(self._starts[:-1].tolist()):
            own = slice(start, start + sizes[k])
            left = np.linalg.inv(precision[own, own])  # the covariance that the others leave
            effect = np.bincount(places[:, k] - start, effects[:, k], sizes[k]) / (shares[own] * len(design) + 1)
            scores = np.column_stack([effect, _best_score(covariance[own, own] + 3 * ridge[own, own], left)])
            scores = _standard(scores, shares[own])
            errors[:, k] = precision[:, own] @ left @ scores
            order = np.argsort(shares[own]) if self._cells[k].is_category else np.arange(sizes[k])
            self._ranks[start + order] = np.cumsum(shares[own][order]) - shares[own][order] / 2
            self._ranks[own] = _standard(self._ranks[own, None], shares[own])[:, 0]
        self._errors = errors.reshape(len(shares), -1).astype(np.float32)
        self._centre = shares @ self._errors
        # Rows that the model was fitted to err less than later ones, by about this factor.
        self.optimism = 1 / (1 - min(np.count_nonzero(shares) / len(design), 0.5)) ** 2
        usual = np.mean((design @ self._errors - self._centre) ** 2, axis=0) * self.optimism
        self._related = ((usual < 1 - _RELATED) & (usual > 0)).reshape(-1, 2)
        self._usual = np.maximum(usual, _LEAST_ERROR)

    def read(self, rows: Sample, optimism: float = 1.0) -> tuple[Floats, Floats]:
        """Each column's logarithm of its mean squared error, NaN if the others say little of it; and its mean rank."""
        places = self._places(rows)
        errors = sum(self._errors[own] for own in places.T) - self._centre
        squares = np.minimum(errors**2 * optimism / self._usual, _MOST_ERROR).mean(axis=0).reshape(-1, 2)
        mean = (squares * self._related).sum(axis=1) / np.maximum(self._related.sum(axis=1), 1)
        return np.where(self._related.any(axis=1), np.log(mean + 0.3), np.nan), self._ranks[places[:, :-1]].mean(axis=0)

    def ranks(self, rows: Sample, column: str) -> Floats:
        """A column's standardised ranks; a category's are by how common it is."""
        return self._ranks[self._places(rows)[:, self.columns.index(column)]]

    def _places(self, rows: Sample) -> Ints:
        cells = [own.of(rows[name]) + 1 for name, own in zip(self.columns, self._cells, strict=True)]
        places: Ints = np.column_stack([*cells, rows.day % 7]) + self._starts
        return places


def _best_score(total: Floats, left: Floats) -> Floats:
    """The first canonical variate. The ridge in `total` keeps one rare code from being it."""
    whiten = np.linalg.inv(np.linalg.cholesky(total))
    explained = total - left - 2 * np.eye(len(total)) * np.linalg.eigvalsh(total)[0] / 3
    score: Floats = whiten.T @ np.linalg.eigh(whiten @ explained @ whiten.T)[1][:, -1]
    return score


def _standard(scores: Floats, shares: Floats) -> Floats:
    centred = scores - shares @ scores
    spread = np.sqrt(shares @ centred**2)
    standard: Floats = np.where(spread > 1e-9 * np.abs(scores).max(), centred / np.maximum(spread, 1e-300), 0)
    return standard
