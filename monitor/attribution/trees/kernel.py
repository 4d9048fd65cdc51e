"""Shares a model's leaves out between the tables and the walk."""

from functools import cached_property

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.attribution.trees.pairs import add_pair_values, build_pairs
from monitor.attribution.trees.paths import paths_of
from monitor.attribution.trees.tables import Precision, Tables, build_tables, nodes_that_fit, set_table_values
from monitor.attribution.trees.units import covered_by, units_at
from monitor.attribution.trees.walk import add_walk_values, plan_walk
from monitor.models.compiled import aligned_zeros
from monitor.models.ensemble import Ensemble
from monitor.models.trees import Trees

TABLE_BYTES = 256 * 2**20
DEEP_NODES = 2048
FEW_NODES = 8192  # so few cost less than reading the row, in any precision
MOST_CANCELLING = 20


def is_deep(trees: Trees) -> bool:
    """In trees this large few rows come near any one leaf, so its table would be memory and time lost."""
    return len(trees.end) > DEEP_NODES * len(trees.roots)


def _centred(trees: Trees) -> Trees:
    """Each tree less its median leaf. That changes no Shapley value, and keeps an offset from using up float32."""
    leaves = np.flatnonzero(trees.right < 0)
    tree = np.searchsorted(trees.roots, leaves, "right") - 1
    counts = np.bincount(tree)
    medians = trees.value[leaves[np.lexsort((trees.value[leaves], tree))[np.cumsum(counts) - 1 - counts // 2]]]
    value = trees.value.copy()
    value[leaves] -= medians[tree]
    return trees._replace(value=value)


def _precision(trees: Trees, background: Floats, terms: int) -> Precision:
    """float32 where it saves time that matters, and its rounding stays far below the tolerance of the values' sum."""
    if terms > 2:  # a longer series is cut off near float32's precision anyway
        return np.float32
    if len(trees.end) <= FEW_NODES:
        return np.float64
    # Rounding grows with the leaves, and the tolerance with the spread of the background's margins.
    leaves = np.linalg.norm(np.maximum.reduceat(np.abs(trees.value), trees.roots))
    spread = Ensemble((trees,), np.zeros(1)).margin(background).std()
    return np.float32 if leaves <= MOST_CANCELLING * spread else np.float64


class TreeKernel:
    """Sums of one output's Shapley values over the background, each pair weighted by its slope.

    `share` is its part of the memory for a model's tables.
    """

    def __init__(
        self,
        trees: Trees,
        player_of_column: Ints,
        players: int,
        background: Floats,
        weights: Floats | None,
        share: float,
    ) -> None:
        self.trees, self.players = trees, players
        self.paths = paths = paths_of(trees, player_of_column)
        self.tables = self.pairs = None
        nodes, max_bytes = np.zeros(0, int), int(share * TABLE_BYTES)
        if not is_deep(trees):
            self.trees = trees = _centred(trees)
            if weights is None:
                self.pairs, nodes = build_pairs(trees, paths, background, max_bytes)
            else:
                dtype = _precision(trees, background, weights.shape[1])
                nodes = nodes_that_fit(trees, paths, weights.shape[1], dtype, max_bytes)
                self.tables = build_tables(trees, units_at(trees, paths, nodes), background, weights, dtype, max_bytes)
        self._nodes, self._background, self._max_bytes = nodes, background, max_bytes
        self.walk = plan_walk(trees, paths, covered_by(trees, nodes), background, weights)

    @cached_property
    def _plain_tables(self) -> Tables:
        """Where slopes come in pairs, plain values still need only one term."""
        units, ones = units_at(self.trees, self.paths, self._nodes), np.ones((self._background.shape[1], 1))
        dtype = _precision(self.trees, self._background, terms=1)
        return build_tables(self.trees, units, self._background, ones, dtype, self._max_bytes)

    def weigh(self, encoded: Floats, coefficients: Floats, terms: Ints) -> Floats:
        """(channels, players, rows)."""
        rows = encoded.shape[1]
        padding = -rows % 64
        if padding:
            encoded = np.concatenate([encoded, encoded[:, -1:].repeat(padding, axis=1)], axis=1)
            coefficients = np.concatenate([coefficients, np.zeros((*coefficients.shape[:2], padding))], axis=2)
        # The last player is a spare, and the extra columns keep the players' rows from sharing cache sets.
        out: Floats = aligned_zeros((len(terms), self.players + 1, rows + padding + 16), float)
        if self.tables is not None:
            set_table_values(self.trees, self.tables, encoded, coefficients, terms, out)
        if self.pairs is not None:
            paired = len(terms) - (terms[-1] < coefficients.shape[1])
            add_pair_values(self.trees, self.pairs, encoded, coefficients[:paired], out[:paired])
            if paired < len(terms):
                set_table_values(self.trees, self._plain_tables, encoded, coefficients[-1:, :1], terms[-1:], out[-1:])
        if is_deep(self.trees):
            self._walk_sorted(encoded, coefficients, terms, out)
        elif len(self.walk.route):
            add_walk_values(self.trees, self.paths, self.walk, encoded, coefficients, terms, out)
        return out[:, :-1, :rows]

    def _walk_sorted(self, encoded: Floats, coefficients: Floats, terms: Ints, out: Floats) -> None:
        """Tree by tree, with the rows in the order of their leaves: neighbours then tend to reach the same ones."""
        trees, route = self.trees, self.walk.route
        numbered = trees._replace(value=np.arange(len(trees.end), dtype=float))
        for k, own in enumerate(np.split(route, np.searchsorted(route, trees.roots[1:]))):
            if len(own):
                leaves = Ensemble((numbered._replace(roots=trees.roots[k : k + 1]),), np.zeros(1)).margin(encoded)
                order, part = leaves[:, 0].argsort(), np.zeros_like(out)
                given = encoded.take(order, axis=1), coefficients.take(order, axis=2)
                add_walk_values(trees, self.paths, self.walk._replace(route=own), *given, terms, part)
                out[..., : len(order)] += part.take(order.argsort(), axis=2)
