"""Exact values for trees that split on combinations of columns: every coalition of each tree's own few players."""

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.attribution.trees.paths import shapley_shares
from monitor.models.compiled import outer_loop
from monitor.models.lookups import LookupTrees

OUTCOME_BYTES = 2**25
PAIRS_AT_ONCE = 128


class LookupKernel:
    """The counterpart of `TreeKernel`, for one output."""

    def __init__(
        self,
        form: LookupTrees,
        output: int,
        player_of_column: Ints,
        players: int,
        background: Floats,
        weights: Floats | None,
    ) -> None:
        self.lookups, self.values, self.players, self.weights = form.lookups, form.values[output], players, weights
        # Each split gets a line of outcomes for every coalition of the players that it reads.
        self.takes, self.others, first_lines, readers, self.lines = [], [], [], [], 0
        for lookup in form.lookups:
            own, places = np.unique(player_of_column[lookup.columns], return_inverse=True)
            self.takes.append(_members(len(own))[:, places].astype(np.uint64))
            self.others.append((1 - self.takes[-1]) @ lookup.terms(background))
            for _ in lookup.outcomes:
                first_lines.append(self.lines)
                readers.append(own)
                self.lines += 1 << len(own)
        first_lines.append(self.lines)  # a line of zeros, for the levels that a shallow tree lacks
        readers.append(np.zeros(0, int))
        tree_players = [np.unique(np.concatenate([readers[k] for k in splits])) for splits in form.splits]
        self.counts = np.array([len(own) for own in tree_players])
        self.tree_players = np.concatenate(tree_players)
        self.places = np.concatenate(
            [
                np.column_stack([first_lines[k] + _within(own, readers[k]) for k in splits])
                for own, splits in zip(tree_players, form.splits, strict=True)
            ]
        )

    def weigh(self, encoded: Floats, coefficients: Floats, terms: Ints) -> Floats:
        """(channels, players, rows)."""
        others, most = self.others[0].shape[1], int(self.counts.max())
        out, step = (
            np.empty((len(terms), self.players, encoded.shape[1])),
            max(1, OUTCOME_BYTES // (self.lines * others)),
        )
        shares, sizes = shapley_shares(most), _members(most).sum(axis=1)
        worth, leaves = np.empty((1 << most, PAIRS_AT_ONCE)), np.empty(PAIRS_AT_ONCE, np.uint16)
        for rows in (slice(start, start + step) for start in range(0, encoded.shape[1], step)):
            outcomes = self._outcomes(encoded[:, rows])
            values = np.zeros((self.players, outcomes.shape[1]))
            _add_trees(
                outcomes, self.places, self.counts, self.tree_players, self.values, shares, sizes, worth, leaves, values
            )
            values = values.reshape(self.players, others, -1) / others
            for channel, factors in enumerate(coefficients[:, :, rows]):
                slopes = (
                    factors[:1] if terms[channel] == 1 else factors if self.weights is None else self.weights @ factors
                )
                out[channel, :, rows] = (values * slopes).sum(axis=1)
        return out

    def _outcomes(self, encoded: Floats) -> Ints:
        """(lines, background × rows)."""
        pairs = self.others[0].shape[1] * encoded.shape[1]
        found = [
            lookup.at(others[:, :, None] + (takes @ lookup.terms(encoded))[:, None]).reshape(-1, pairs)
            for lookup, takes, others in zip(self.lookups, self.takes, self.others, strict=True)
        ]
        return np.concatenate([*found, np.zeros((1, pairs), np.uint8)])


def _members(players: int) -> Ints:
    """(coalitions, players)."""
    return np.arange(1 << players)[:, None] >> np.arange(players) & 1


def _within(players: Ints, some: Ints) -> Ints:
    """For each coalition of the players, its number as a coalition of some of them."""
    return _members(len(players))[:, np.searchsorted(players, some)] @ (1 << np.arange(len(some)))


@outer_loop
def _add_trees(
    outcomes: Ints, places: Ints, counts: Ints, players: Ints, values: Floats, shares: Floats, sizes: Ints,
    worth: Floats, leaves: Ints, out: Floats,
) -> None:  # fmt: skip
    for start in range(0, out.shape[1], PAIRS_AT_ONCE):
        stop, place, first = min(start + PAIRS_AT_ONCE, out.shape[1]), 0, 0
        for tree in range(len(counts)):
            count, leaf_values = counts[tree], values[tree]
            for coalition in range(1 << count):
                for pair in range(stop - start):
                    leaves[pair] = 0
                for level in range(places.shape[1] - 1, -1, -1):
                    went = outcomes[places[place + coalition, level]][start:stop]
                    for pair in range(len(went)):
                        leaves[pair] += leaves[pair] + went[pair]
                reached = worth[coalition]
                for pair in range(stop - start):
                    reached[pair] = leaf_values[leaves[pair]]
            for k in range(count):
                own = out[players[first + k]][start:stop]
                for coalition in range(1 << count):
                    if coalition >> k & 1:
                        share = shares[sizes[coalition], count - sizes[coalition]]
                        joined, alone = worth[coalition], worth[coalition ^ 1 << k]
                        for pair in range(len(own)):
                            own[pair] += share * (joined[pair] - alone[pair])
            place, first = place + (1 << count), first + count
