"""Kernel SHAP (Lundberg and Lee 2017): Shapley values as a weighted linear fit over coalitions."""

import math
from itertools import combinations

import numpy as np
import pandas as pd

from monitor.arrays import Flags, Floats, Ints
from monitor.errors import InputError
from monitor.explain.case import Case, joined
from monitor.explain.credit import Credit

MAX_PLAYERS = 3000
CELLS = 50_000_000  # of all made-up rows; beyond it, fewer background rows are used
BATCH_CELLS = 4_000_000
LEAST_BACKGROUND = 10


def kernel_shap(case: Case, *, coalitions: int | None = None, seed: int = 0) -> Credit:
    """Exact if `coalitions` covers them all. The default, 2,048 and two for each feature, does up to 11 features."""
    if len(case.rows) != 1:
        raise InputError(f"Kernel SHAP explains one row, not {len(case.rows)}; call it for each.")
    pool = joined([case.background, case.rows])
    varies = pool.nunique(dropna=False) > 1
    players = [name for name, columns in case.columns.items() if varies[list(columns)].any()]
    if len(players) > MAX_PLAYERS:
        raise InputError(f"Kernel SHAP takes up to {MAX_PLAYERS:,} features, not {len(players):,}; use plain SHAP.")
    coalitions = 2 * len(players) + 2048 if coalitions is None else coalitions
    if coalitions < 2 * len(players):
        raise InputError(f"{len(players)} features need at least {2 * len(players)} coalitions, not {coalitions}.")
    rng = np.random.default_rng(seed)
    masks, weights = _coalitions(len(players), coalitions, rng)
    affordable = max(LEAST_BACKGROUND, CELLS // (max(len(masks), 1) * pool.shape[1]))
    background = np.sort(rng.permutation(len(case.background))[:affordable])
    worth = _worth(case, pool, players, np.vstack([np.zeros(len(players), bool), masks]), background)
    values = np.zeros(len(case.columns))
    if players:
        values[np.isin(list(case.columns), players)] = _fit(
            masks, weights, worth[1:] - worth[0], case.output - worth[0]
        )
    seen = "every coalition" if len(masks) + 2 >= 2 ** len(players) else f"{len(masks):,} coalitions"
    method = f"Kernel SHAP ({seen}, {len(background):,} background rows)"
    return Credit(**case.credit_fields(method, worth[0], values))


def _coalitions(players: int, budget: int, rng: np.random.Generator) -> tuple[Flags, Floats]:
    """Each comes with its complement. The heaviest sizes are listed in full while the budget lasts, the rest drawn."""
    sizes = np.arange(1, players // 2 + 1)
    # The Shapley kernel, summed over the coalitions of one size; the middle size is its own complement.
    mass = (players - 1) / (sizes * (players - sizes)) / np.where(2 * sizes == players, 2, 1)
    everything = budget + 2 >= 2**players
    halves: list[Flags] = []
    weights: list[float] = []
    pairs = budget // 2
    while len(sizes):
        count = math.comb(players, int(sizes[0])) // (2 if 2 * sizes[0] == players else 1)
        if not everything and count > pairs * mass[0] / mass.sum():
            break
        members = combinations(range(players), int(sizes[0]))
        halves += [np.isin(np.arange(players), next(members)) for _ in range(count)]
        weights += [mass[0] / count] * count
        pairs, sizes, mass = pairs - count, sizes[1:], mass[1:]
    if len(sizes) and pairs:
        halves += [rng.permutation(players) < size for size in rng.choice(sizes, pairs, p=mass / mass.sum())]
        weights += [mass.sum() / pairs] * pairs
    masks = np.array(halves, dtype=bool).reshape(len(halves), players)
    return np.vstack([masks, ~masks]), np.tile(weights, 2)


def _worth(case: Case, pool: pd.DataFrame, players: list[str], masks: Flags, background: Ints) -> Floats:
    """The mean output with the coalition's values from the row, the pool's last, and the others from the background."""
    places = {column: place for place, name in enumerate(players) for column in case.columns[name]}
    worth = []
    for batch in np.array_split(
        masks, min(len(masks), 1 + len(masks) * len(background) * pool.shape[1] // BATCH_CELLS)
    ):
        mixed = {}
        for column, values in pool.items():
            own = batch[:, places[column], None] if column in places else np.ones((len(batch), 1), bool)
            mixed[column] = values.array.take(np.where(own, len(pool) - 1, background).ravel())
        outcomes = case.outcome(pd.DataFrame(mixed), np.zeros(len(batch) * len(background), int))
        worth.append(outcomes.reshape(len(batch), -1).mean(axis=1))
    return np.concatenate(worth)


def _fit(masks: Flags, weights: Floats, gains: Floats, total: float) -> Floats:
    """Weighted least squares among the values that add up to `total`."""
    shares = masks.mean(axis=1)
    root = np.sqrt(weights)
    # Centred masks cannot see a shift of all values, so the smallest solution sums to zero.
    centred = (masks - shares[:, None]) * root[:, None]
    values: Floats = np.linalg.lstsq(centred.T @ centred, centred.T @ ((gains - shares * total) * root), rcond=1e-10)[0]
    values += total / len(values) - values.mean()
    return values
