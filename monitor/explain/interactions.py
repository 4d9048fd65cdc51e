"""SHAP interaction values of trees (Lundberg et al. 2019), against the background.

For the loss, each pair of a row and a background row is weighed by the loss's slope between them, as in SHAP loss.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from rich.console import Group, RenderableType
from scipy.special import beta

from monitor.arrays import Floats, Ints
from monitor.attribution.trees.paths import paths_of
from monitor.errors import InputError
from monitor.explain.case import Case
from monitor.explain.credit import SHOWN_FEATURES, Credit
from monitor.explain.terminal import credit_table, line
from monitor.explain.trees import trees_of
from monitor.models.compiled import compiled
from monitor.models.descent import decide
from monitor.models.trees import Trees

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_FEATURES = 5000
BLOCK_CELLS = 4_000_000
ROW, BACKGROUND = 1, 2  # whose value of a feature leads to the leaf


@dataclass(frozen=True, kw_only=True)
class Interactions(Credit):
    """SHAP interaction values. The rows of `matrix` add up to `values`; each of a pair holds half its joint effect."""

    matrix: pd.DataFrame

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"pairs": [{"features": [a, b], "credit": value} for a, b, value in self._pairs()]}

    def plot(self) -> "Figure":
        from monitor.explain.plots.matrix import pair_grid

        paired = [name for a, b, _ in self._pairs()[:3] for name in (a, b)]
        names = list(dict.fromkeys([*paired, *self._largest(), *self.values]))[:6]
        return pair_grid(names, self.matrix.loc[names, names].to_numpy(), self._title())

    def __rich__(self) -> RenderableType:
        pairs = [(f"{a} × {b}", value) for a, b, value in self._pairs()[:SHOWN_FEATURES]]
        return Group(super().__rich__(), line(""), credit_table("pair", pairs) if pairs else line("No pair interacts."))

    def _pairs(self) -> list[tuple[str, str, float]]:
        """Whole joint effects, largest first."""
        names, cells = list(self.matrix), self.matrix.to_numpy()
        firsts, seconds = np.nonzero(np.triu(np.abs(cells) > 1e-12 * np.abs(cells).max(), 1))
        pairs = [(names[a], names[b], float(2 * cells[a, b])) for a, b in zip(firsts, seconds, strict=True)]
        return sorted(pairs, key=lambda pair: -abs(pair[2]))


def interaction_values(case: Case) -> Interactions:
    """How much of each feature's SHAP value is its own effect, and how much it shares with each other feature."""
    names = list(case.columns)
    if len(names) > MAX_FEATURES:
        raise InputError(f"Interaction values take up to {MAX_FEATURES:,} features, not {len(names):,}; group some.")
    blocks = np.array_split(
        np.arange(len(case.rows)), min(len(case.rows), 1 + case.rows.size * len(names) // BLOCK_CELLS)
    )
    matrix = np.sum([pair_values(case, names, rows).sum(axis=0) for rows in blocks], axis=0) / len(case.rows)
    fields = case.credit_fields("SHAP interaction values", case.output - matrix.sum(), matrix.sum(axis=1))
    return Interactions(**fields, matrix=pd.DataFrame(matrix, index=names, columns=names))


def pair_values(case: Case, focus: list[str], rows: Ints, partners: Ints | None = None) -> Floats:
    """(rows, focus, features). `partners` (rows, any number) picks each row's background rows; by default, all."""
    explainer = case.explainer
    ensemble, feature_of = trees_of(explainer, "interaction values")
    encoded, margin = explainer.encode(explainer.cells(case.rows.iloc[rows]))
    background, background_margin = explainer.encode(explainer.background)
    if partners is None:
        partners = np.tile(np.arange(len(background_margin)), (len(rows), 1))
    if case.targets is None:
        slopes = {case.output_index: np.ones(partners.shape)}
    else:
        every = explainer.loss.slopes(margin, background_margin, case.targets[rows])
        slopes = {output: np.take_along_axis(own.T, partners, axis=1) for output, own in enumerate(every)}
    place_of = pd.Index(focus).get_indexer(list(case.columns))
    values = np.zeros((len(rows), len(focus), len(case.columns)))
    both = np.ascontiguousarray(np.hstack([encoded, background]))
    for output, slope in slopes.items():
        trees = ensemble.outputs[output]
        counts = np.arange(1.0, paths_of(trees, feature_of).width.max() + 2)
        shares = beta(counts[:, None], counts)  # [a, b] = a! b! / (a + b + 1)!
        weights = np.ascontiguousarray(slope / partners.shape[1])
        _add_trees(trees, feature_of[trees.column], both, partners + len(rows), weights, place_of, shares, values)
    return values


@compiled
def _add_trees(
    trees: Trees, feature: Ints, encoded: Floats, partners: Ints, slopes: Floats, place_of: Ints, shares: Floats,
    values: Floats,
) -> None:  # fmt: skip
    """Walks each tree with a row and a partner, down both sides wherever they part on a feature for the first time."""
    side_of, parted = np.zeros(len(place_of), np.uint8), np.empty(len(shares), np.int64)
    waiting = np.empty((len(shares), 3), np.int64)  # the partner's way: its node, the partings above, the feature
    for root in trees.roots:
        goes_left = np.empty((trees.end[root] - root, encoded.shape[1]), np.uint8)
        for node in range(root, trees.end[root]):
            if trees.right[node] >= 0:
                decide(trees, node, encoded, goes_left[node - root])
        for row in range(len(partners)):
            for k in range(partners.shape[1]):
                node, count, height = root, 0, 0
                while True:
                    while trees.right[node] >= 0:
                        own = node + 1 if goes_left[node - root, row] else trees.right[node]
                        other = node + 1 if goes_left[node - root, partners[row, k]] else trees.right[node]
                        split = feature[node]
                        if own != other and side_of[split] == 0:
                            waiting[height, 0], waiting[height, 1], waiting[height, 2] = other, count, split
                            side_of[split], parted[count] = ROW, split
                            height, count = height + 1, count + 1
                        node = other if side_of[split] == BACKGROUND else own
                    _add_leaf(trees.value[node] * slopes[row, k], parted, count, side_of, place_of, shares, values, row)
                    kept = waiting[height - 1, 1] if height else 0
                    for step in range(kept, count):
                        side_of[parted[step]] = 0
                    if not height:
                        break
                    height -= 1
                    node, count = waiting[height, 0], kept + 1
                    side_of[waiting[height, 2]] = BACKGROUND


@compiled
def _add_leaf(
    value: float, parted: Ints, count: int, side_of: Ints, place_of: Ints, shares: Floats, values: Floats, row: int
) -> None:
    """The leaf is reached by the coalitions that hold all `a` features from the row and none of the `b` others."""
    a = 0
    for step in range(count):
        a += side_of[parted[step]] == ROW
    b = count - a
    for step in range(count):
        first = parted[step]
        place = place_of[first]
        if place < 0:
            continue
        a_left, b_left, signed = (a - 1, b, value) if side_of[first] == ROW else (a, b - 1, -value)
        alone = signed * shares[a_left, b_left]
        for later in range(count):
            second = parted[later]
            if second != first:
                share = shares[a_left - 1, b_left] if side_of[second] == ROW else -shares[a_left, b_left - 1]
                values[row, place, second] += signed * share / 2
                alone -= signed * share / 2
        values[row, place, first] += alone
