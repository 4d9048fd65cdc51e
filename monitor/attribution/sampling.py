"""Values of a black box, from its predictions on hybrids of a row and a background row."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.attribution.losses.base import Loss
from monitor.attribution.results import Weighed
from monitor.attribution.trees.paths import shapley_shares
from monitor.models.cells import Cells

EVERY_COALITION_UP_TO = 10
PAIRS_OF_ORDERS = 128  # for each row, at least; they are spread over the background, two or more to each of its rows
CELLS_PER_CALL = 2**21
_ROUNDING = 1e-13


class SamplingKernel:
    """Every coalition for few players. For more, random orders of the players, each also run backwards.

    The orders are drawn once, from the seed, so a row's values do not depend on the rows that come with it. Any
    order gives values that add up. A player on which the two rows agree changes nothing and costs no prediction.
    """

    def __init__(
        self, margin_of: Callable[[Cells], Floats], player_of_input: Ints, background: Cells, loss: Loss, seed: int
    ) -> None:
        self.margin_of, self.player_of_input, self.background, self.loss = margin_of, player_of_input, background, loss
        self.background_margin = margin_of(background)
        self.players = players = int(player_of_input.max()) + 1
        self.sampled = players > EVERY_COALITION_UP_TO
        if self.sampled:
            pairs = max(2, -(-PAIRS_OF_ORDERS // len(background)))
            forwards = np.random.default_rng(seed).random((len(background), pairs, players)).argsort(axis=-1)
            self.orders = np.concatenate([forwards, forwards[..., ::-1]], axis=1)
            self.ranks = self.orders.argsort(axis=-1)
            hybrids = self.orders.size
        else:
            self.members = (np.arange(2**players)[:, None] >> np.arange(players) & 1).astype(bool)
            size, shares = self.members.sum(axis=1, keepdims=True), shapley_shares(players)
            self.shares = np.where(self.members, shares[size, players - size], -shares[players - size, size])
            hybrids = len(background) * 2**players
        self.block_rows = max(1, 2**20 // (hybrids * self.background_margin.shape[1]))

    def weigh(self, cells: Cells, margin: Floats, targets: Sequence[Floats], plain: bool) -> Weighed:
        both = self.background.followed_by(cells)
        others, own = both.values[:, None, : len(self.background)], both.values[:, len(self.background) :, None]
        differs = np.zeros((self.players, len(cells), len(self.background)), bool)
        np.logical_or.at(differs, self.player_of_input, (own != others) & ~(np.isnan(own) & np.isnan(others)))
        estimate = self._by_orders if self.sampled else self._by_coalitions
        draws = estimate(both, differs.transpose(1, 2, 0), margin)  # (rows, background, draws, players, outputs)
        slopes = (self.loss.slopes(margin, self.background_margin, target) for target in targets)
        weighed = [np.einsum("rbdpo,obr->rbdp", draws, slope) for slope in slopes]
        errors = None
        if self.sampled:
            errors = np.sqrt(weighed[0].var(axis=2, ddof=1).sum(axis=1) / draws.shape[2]) / len(self.background)
        shap = draws.mean(axis=(1, 2)) if plain else None
        return Weighed([values.mean(axis=(1, 2)) for values in weighed], shap, errors)

    def _by_coalitions(self, both: Cells, differs: Flags, margin: Floats) -> Floats:
        coalitions, everyone = np.arange(len(self.members)), (differs @ (1 << np.arange(self.players)))[..., None]
        effective = coalitions & everyone
        gains = np.zeros((*effective.shape, margin.shape[1]))  # over the background row's margin
        row, other, _ = np.nonzero(full := coalitions == everyone)
        gains[full] = (margin[row] - self.background_margin[other]) * (everyone[row, other] > 0)
        row, other, coalition = np.nonzero(asked := (effective == coalitions) & (coalitions > 0) & ~full)
        gains[asked] = self._gains(both, row, other, lambda part: self.members[coalition[part]])
        gains = np.take_along_axis(gains, effective[..., None], axis=2)
        values: Floats = (self.shares.T @ gains) * differs[..., None]
        # A player that the model ignores gets exactly 0, or its rounding errors would be watched as a series.
        values[np.abs(values) < _ROUNDING * np.abs(gains).max(axis=2, keepdims=True)] = 0
        return values[:, :, None]

    def _by_orders(self, both: Cells, differs: Flags, margin: Floats) -> Floats:
        moves = np.take_along_axis(differs[:, :, None], self.orders[None], axis=-1)
        last = moves & (moves.cumsum(axis=-1) == differs.sum(axis=-1)[..., None, None])
        gains = np.zeros((*moves.shape, margin.shape[1]))
        row, other, _, _ = np.nonzero(last)
        gains[last] = margin[row] - self.background_margin[other]
        row, other, order, step = np.nonzero(asked := moves & ~last)
        gains[asked] = self._gains(both, row, other, lambda p: self.ranks[other[p], order[p]] <= step[p, None])
        latest = np.maximum.accumulate(moves * np.arange(self.players), axis=-1)
        steps = np.diff(np.take_along_axis(gains, latest[..., None], axis=3), axis=3, prepend=0)
        forwards, backwards = np.split(np.take_along_axis(steps, self.ranks[None, ..., None], axis=3), 2, axis=2)
        values: Floats = (forwards + backwards) / 2
        return values

    def _gains(self, both: Cells, row: Ints, other: Ints, members_of: Callable[[slice], Flags]) -> Floats:
        """How far each hybrid's margin is above its background row's. Members take the row's values."""
        gains = -self.background_margin[other]
        size = max(1, CELLS_PER_CALL // len(both.values))
        for start in range(0, len(row), size):
            part = slice(start, start + size)
            own, others = both.values[:, len(self.background) + row[part]], both.values[:, other[part]]
            hybrids = np.where(members_of(part).T[self.player_of_input], own, others)
            gains[part] += self.margin_of(replace(both, values=hybrids))
        return gains
