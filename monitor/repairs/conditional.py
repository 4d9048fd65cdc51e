"""What the other columns and the weekday say about one column: a linear discriminant over their cells."""

from collections.abc import Sequence

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.detection.cells import Cells
from monitor.detection.sample import Sample

_MOST_COLUMNS, _MOST_LEVELS = 10, 100
_ASSOCIATED = 4.0  # standard deviations of χ² above independence
_RIDGE = 0.003
_SHARPNESS = (0.0, 0.05, 0.1, 0.2, 0.35, 0.55, 0.8)
_DOUBT = 0.03  # any cell keeps this much of its chance, so that one row proves little


class Conditional:
    """`member` is the cell of each healthy row, or −1. How far to trust it is learned on the newest of them."""

    def __init__(self, healthy: Sample, member: Ints, prior: Floats, context: Sequence[str]) -> None:
        self.prior, codebook = prior, healthy.codebook
        healthy, member = healthy.take(member >= 0), member[member >= 0]
        bins = int(np.clip(len(member) // 150, 4, 16))
        cells: dict[str, Cells | None] = {"": None}
        for name in context:
            cells[name] = Cells(healthy[name], bool(codebook.is_category[codebook.position[name]]), _MOST_LEVELS, bins)
        found = {name: _association(member, _cells_of(healthy, name, own)) for name, own in cells.items()}
        best = sorted((name for name in found if found[name] > 0), key=lambda name: -found[name])[:_MOST_COLUMNS]
        self._cells = {name: cells[name] for name in best}
        sizes = np.array([own.count + 1 if own else 8 for own in self._cells.values()], int)
        self._starts, self._sharpness = np.cumsum(sizes) - sizes, 0.0
        self.usual = 0.0  # the mean log lift of a healthy row's own cell
        self.is_certain = False  # whether they give the cell of every row
        self._weights: Floats = np.zeros((sizes.sum(), len(prior)))
        self._bias: Floats = np.zeros(len(prior))
        if not best:
            return
        places = self._places(healthy)
        design = np.zeros((len(member), sizes.sum()), np.float32)
        np.put_along_axis(design, places, 1, axis=1)
        batch = np.unique(healthy.day, return_inverse=True)[1]
        # The newest days, so that a relation which ages fast is trusted less.
        held_out = (
            batch > batch.max() - min(7, batch.max() // 3) if batch.max() >= 3 else np.arange(len(batch)) % 4 == 3
        )
        members = np.eye(len(prior), dtype=np.float32)[member]
        sums = [
            (design[own].T @ design[own], members[own].T @ design[own], members[own].sum(0))
            for own in (~held_out, held_out)
        ]
        weights, bias = _discriminant(*sums[0])
        logits, own = design[held_out] @ weights + bias, member[held_out]
        shares = (sums[0][2] + 0.5) / (sums[0][2] + 0.5).sum()
        lifts = [
            np.mean(np.log(_chances(logits * s, shares)[np.arange(len(own)), own] / shares[own])) for s in _SHARPNESS
        ]
        self._sharpness, self.usual = _SHARPNESS[int(np.argmax(lifts))], float(max(lifts))
        self.is_certain = bool(np.all((logits + np.log(shares)).argmax(axis=1) == own))
        self._weights, self._bias = _discriminant(*(first + second for first, second in zip(*sums, strict=True)))

    def chances(self, rows: Sample) -> Floats:
        """(rows, cells): how likely each cell is for each row."""
        logits = np.zeros((len(rows), len(self.prior))) + self._bias
        for own in self._places(rows).T if self._sharpness else ():
            logits += self._weights[own]
        return _chances(logits * self._sharpness, self.prior)

    def _places(self, rows: Sample) -> Ints:
        places: Ints = np.column_stack([_cells_of(rows, *each) for each in self._cells.items()]) + self._starts
        return places


def _cells_of(rows: Sample, name: str, cells: Cells | None) -> Ints:
    """From 1 on; 0 is for a row that is in none. Without `cells`, the weekday."""
    return (cells.of(rows[name]) if cells else rows.day % 7) + 1


def _association(first: Ints, second: Ints) -> float:
    """The G statistic beyond chance, or 0 if chance would explain it."""
    if not len(first):
        return 0.0
    width = int(second.max()) + 1

    def statistic(other: Ints) -> float:
        table = np.bincount(first * width + other, minlength=(int(first.max()) + 1) * width).reshape(-1, width)
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(first)
        return 2 * float(table[table > 0] @ np.log(table[table > 0] / expected[table > 0]))

    chance = statistic(np.random.default_rng(0).permutation(second))
    beyond = statistic(second) - chance
    return beyond if beyond > _ASSOCIATED * np.sqrt(2 * chance + 8) else 0.0


def _discriminant(gram: Floats, totals: Floats, counts: Floats) -> tuple[Floats, Floats]:
    rows, counts = float(counts.sum()), counts.astype(float)[:, None]
    centre = totals.sum(axis=0, dtype=float) / rows
    means = (totals - counts * centre) / (counts + 1)
    # A cell's mean is drawn to the middle by what so few rows would differ anyway.
    means *= np.maximum(1 - centre * (1 - centre) / (counts + 1) / (means**2 + 1e-12), 0)
    within = gram / rows - np.outer(centre, centre) - means.T @ (means * counts) / rows
    weights = np.linalg.solve(within + (_RIDGE + 10 / rows) * np.eye(len(centre)), means.T)
    return weights, -centre @ weights - (means * weights.T).sum(axis=1) / 2


def _chances(logits: Floats, prior: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True)) * prior
    chances: Floats = odds * ((1 - _DOUBT) / odds.sum(axis=1, keepdims=True)) + _DOUBT * prior
    return chances
