"""The one likelihood by which every account of a column's new values is judged.

An account is a channel: for each cell of the true value, the chance of each bin of the logged one. "Nothing changed"
and "other customers came" are accounts like any other.
"""

from dataclasses import dataclass

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.detection.sample import Sample
from monitor.incidents.repair import Repair
from monitor.repairs.past import Past

PRICE = 3.0  # of a parameter, in nats
_STRAY = 0.003  # the chance of a value that an account does not allow
_HEAVY = 0.04  # of the rows; such a value has a bin of its own
_MOST_ATOMS = 150
_GROWTH = 4.0  # how many times as many rows other customers may bring to a bin
_VANISHED_ROWS, _VANISHED_SHARE = 8, 0.15


@dataclass(frozen=True)
class Account:
    """A repair, and the log-likelihood of the logged values if it is right, less the price of its parameters."""

    repair: Repair
    fit: float
    kind: str = "changed"  # the name that it would prove
    share: float = 1.0  # of the rows that it strikes
    allowance: float = 0.0  # by which a name may fit worse than an account without one, and still be chosen

    @property
    def merit(self) -> float:
        return self.fit + self.allowance


class Trial:
    """The rows of a fault's days in one column. A row counts as `worth` observations.

    With `coarse`, they have too few different values to show a distribution, as a day's weather has.
    """

    def __init__(self, past: Past, rows: Sample, worth: float, coarse: bool = False) -> None:
        self.past, self.rows, self.worth, self.coarse = past, rows, worth, coarse
        self.values = values = past.read(rows)
        self.known = known = values[np.isfinite(values)]
        levels, counts = np.unique(known, return_counts=True)
        heavy = ((counts >= max(3, _HEAVY * len(values))) & (not coarse)) | (not past.is_ordered)
        heaviest = levels[heavy][np.argsort(-counts[heavy], kind="stable")[:_MOST_ATOMS]]
        self._atoms = np.union1d(heaviest, past.cells.points if past.is_code else [])
        own = np.append(levels[:1] - np.abs(levels[:1]) / 2, levels[-1:] + np.abs(levels[-1:]) / 2)
        self._edges = np.union1d(
            own if coarse else _edges(known, min(12, len(known) // 6 + 1)), _edges(past.values, 2 if coarse else 8)
        )
        self._edges = self._edges if past.is_ordered else np.zeros(0)
        self.size = len(self._edges) + 2 * len(self._atoms) + 2
        self.bins = self.bins_of(values)
        self.shares: Floats = np.bincount(self.bins, minlength=self.size) / len(values)
        self.chances = past.conditional.chances(rows)
        self.unchanged = self.channel(past.donors)

    def bins_of(self, values: Floats) -> Ints:
        left, right = self._atoms.searchsorted(values), self._atoms.searchsorted(values, side="right")
        if not self.past.is_ordered:  # all rare codes share a bin
            left = right = np.where(right > left, left + right, 0)
            right = np.zeros_like(left)
        return np.where(np.isnan(values), self.size - 1, self._edges.searchsorted(values) + left + right)

    def channel(self, logged: Floats) -> Floats:
        """The channel of a fault that would log `past.donors` as `logged`. Nulls stay as common as they were."""
        past = self.past
        table = np.bincount(past.donor_cells * self.size + self.bins_of(logged), minlength=past.cells.count * self.size)
        table = table.reshape(-1, self.size)
        channel: Floats = table / table.sum(axis=1, keepdims=True) * (1 - past.missing_share)
        channel[:, -1] += past.missing_share
        return channel

    def fit(self, channel: Floats, free: bool = False) -> float:
        """The log-likelihood of the logged values under a channel.

        With `free`, the bins may have any shares, and only the relation to the other columns is judged.
        """
        if free:
            channel = self._reweighted(channel, self.shares)
        return self._fit(self.chances, channel) - free * self.free_price

    @property
    def free_price(self) -> float:
        """The price of fitting every bin's share."""
        return float(np.count_nonzero(self.shares) - 1 + PRICE)

    def crowd(self, volume: float, slack: float) -> float:
        """The fit of other customers, who bring `volume` times the rows, give or take a factor of `slack`.

        Where values have vanished and as many rows come as ever, those rows are taken to be there still, misnamed.
        """
        usual = self.past.prior @ self.unchanged
        gone = (self.shares == 0) & (usual * len(self.values) * self.worth >= _VANISHED_ROWS / 4)
        vanished = usual[gone].sum() >= max(_VANISHED_SHARE, _VANISHED_ROWS / len(self.values) / self.worth)
        most = usual * (slack if vanished else _GROWTH) / min(volume, 1) * max(volume, 1)
        shares = np.minimum(self.shares, most)
        shares += (1 - shares.sum()) * usual
        ratio = shares / np.maximum(usual, 1e-12)
        # Who comes depends on the true value, so each row's chances are weighted anew.
        weighted = self.chances / (self.chances @ (self.unchanged @ ratio) + 1e-12)[:, None]
        return max(self._fit(weighted, self.unchanged * ratio) - self.free_price + PRICE, self.fit(self.unchanged))

    def _reweighted(self, channel: Floats, shares: Floats) -> Floats:
        for _ in range(4):
            channel = (channel + 1e-9) * shares / (self.past.prior @ (channel + 1e-9))
            channel /= channel.sum(axis=1, keepdims=True)
        return channel

    def _fit(self, chances: Floats, channel: Floats) -> float:
        chance = np.einsum("rc,cr->r", chances, channel[:, self.bins])
        return float(np.log((1 - _STRAY) * chance + _STRAY * self.shares[self.bins]).sum() * self.worth)


def _edges(values: Floats, bins: int) -> Floats:
    """Cuts between neighbouring values at even quantiles, and a little beyond both ends."""
    levels = np.unique(values)
    if len(levels) < 2:
        return np.zeros(0)
    at = levels.searchsorted(np.quantile(values, np.arange(1, bins) / bins, method="lower")).clip(0, len(levels) - 2)
    low, high = np.quantile(levels, [0.2, 0.8])
    ends = levels[0] - (low - levels[0]) / 2, levels[-1] + (levels[-1] - high) / 2
    return np.append((levels[at] + levels[at + 1]) / 2, ends)
