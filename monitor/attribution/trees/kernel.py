"""Shares a model's leaves out between the tables and the walk."""

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.attribution.trees.paths import paths_of
from monitor.attribution.trees.tables import add_table_values, build_tables
from monitor.attribution.trees.walk import add_walk_values, plan_walk
from monitor.models.ensemble import Ensemble, Trees

TABLE_BYTES = 256 * 2**20
DEEP_NODES = 2048


def is_deep(trees: Trees) -> bool:
    """In trees this large few rows come near any one leaf, so its table would be memory and time lost."""
    return len(trees.end) > DEEP_NODES * len(trees.roots)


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
        self.paths = paths_of(trees, player_of_column)
        self.tables, covered = None, np.zeros(len(trees.end), bool)
        if weights is not None and not is_deep(trees):
            self.tables, covered = build_tables(trees, self.paths, background, weights, int(share * TABLE_BYTES))
        self.walk = plan_walk(trees, self.paths, covered, background, weights)

    def weigh(self, encoded: Floats, coefficients: Floats, terms: Ints) -> Floats:
        """(channels, players, rows)."""
        rows = encoded.shape[1]
        padding = -rows % 64
        encoded = np.ascontiguousarray(np.pad(encoded, [(0, 0), (0, padding)], "edge") if padding else encoded)
        coefficients = np.ascontiguousarray(np.pad(coefficients, [(0, 0), (0, 0), (0, padding)]))
        # The extra columns keep the players' rows from sharing cache sets.
        out = np.zeros((len(terms), self.players + 1, rows + padding + 8))
        if self.tables is not None:
            add_table_values(self.trees, self.paths, self.tables, encoded, coefficients, terms, out)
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
