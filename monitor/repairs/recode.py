"""Codes stand for other codes than they did: two swapped, all moved on, or some under new names."""

from collections.abc import Iterator
from difflib import SequenceMatcher

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.detection.sample import Sample
from monitor.incidents.repair import Repair
from monitor.repairs.likelihood import Account, Trial
from monitor.repairs.past import Past

_MOST_NEW = 30
_SAME_SPELLING = 10.0  # what equal names add to the log-likelihood of a pair
_CLEAR_LEAD = 3.0  # in log-likelihood, of a new name's old one over the next best
_EACH_SIDE = 1.5  # a shift of one value's labels has only one side
_TOLERANCE = 0.1  # nats a row: old codes under new names need not also explain the season
_MIRRORED = 14.0
_NEVER = -1e9


def accounts(trial: Trial, by_labels: Floats) -> Iterator[Account]:
    """`by_labels` is what the labels say for each cell's rows having been in each other cell."""
    past = trial.past
    if not past.is_code or past.cells.count < 2 or not len(trial.known):
        return
    old, (levels, counts) = past.cells.points, np.unique(trial.known, return_counts=True)
    is_new = past.support.unseen(levels, np.zeros(len(levels), int)) & (counts >= 2)
    new = levels[is_new][np.argsort(-counts[is_new], kind="stable")[:_MOST_NEW]]
    codes = np.append(old, new)
    members = trial.values[:, None] == codes
    seen = members[:, : len(old)].any(axis=0)
    fits = members.T @ np.log(trial.chances) * trial.worth
    gains = fits[: len(old)] - np.diag(fits)[:, None] + by_labels
    price = np.log(len(old))
    if len(new):
        yield from _renamed(trial, new, fits[len(old) :], members.sum(axis=0))
    true = assignment(gains - price * seen[:, None] * (1 - np.eye(len(old))))
    moved = np.flatnonzero(true != np.arange(len(old)))
    if len(moved) > 2:
        yield _account(trial, old, true, price * seen[moved].sum(), "changed")
    # Each side's rows must look like the other's, unless it is their shares that have traded places.
    by_shares = members[:, : len(old)].sum(axis=0)[:, None] * np.log(past.prior / past.prior[:, None]) * trial.worth
    looks = np.minimum(gains - by_shares, (gains - by_shares).T)
    mirrored = (looks >= _EACH_SIDE) | ((by_shares + by_shares.T >= _MIRRORED) & (looks > -_EACH_SIDE))
    both = np.where(mirrored & np.outer(seen, seen), np.maximum(gains + gains.T, 0), 0)
    np.fill_diagonal(both, 0)
    if both.any():
        true = np.arange(len(old))
        a, b = np.unravel_index(both.argmax(), both.shape)
        true[[a, b]] = b, a
        yield _account(trial, old, true, 2 * price - np.log(2), "swap")
    if past.is_ordered and len(old) > 2:  # as an hour does in another time zone
        turns = [np.roll(np.arange(len(old)), turn) for turn in range(1, len(old))]
        yield _account(
            trial, old, max(turns, key=lambda true: gains[np.arange(len(old)), true].sum()), price + 2, "changed"
        )


def _account(trial: Trial, codes: Floats, true: Ints, price: float, kind: str) -> Account:
    past, moved = trial.past, np.flatnonzero(true != np.arange(len(true)))
    pairs = [(past.text(codes[k]), past.text(codes[true[k]])) for k in moved.tolist()]
    repair = Repair("recode", past.columns, sum(pairs, ()))
    if kind == "swap" and len(past.columns) > 1:
        repair = Repair("swap_columns", pairs[0])
    elif kind == "swap":
        repair = Repair("swap_values", past.columns, tuple(sorted(pairs[0])) if past.is_text else pairs[0])
    fit = trial.fit(trial.channel(codes[np.argsort(true)][past.donor_cells])) - price
    rarer = min(np.sum(trial.values == code) for code in codes[moved]) if kind == "swap" else 0
    allowance = _TOLERANCE * 2 * rarer * trial.worth
    return Account(repair, fit, kind, float(np.isin(trial.values, codes[moved]).mean()), allowance)


def _renamed(trial: Trial, new: Floats, fits: Floats, counts: Ints) -> Iterator[Account]:
    """New names are paired only with codes that have vanished, and only where that leaves no doubt."""
    past, old = trial.past, trial.past.cells.points
    expected = past.prior * len(trial.values)
    vanished = (counts[: len(old)] <= 0.1 * expected) & (expected >= 2)
    if not vanished.any():
        return
    spelling = np.array([[_likeness(past.text(a), past.text(b)) for b in old[vanished]] for a in new])
    fits = fits[:, vanished] - expected[vanished] * trial.worth + _SAME_SPELLING * spelling * past.is_text
    fits -= fits.min()
    true, logged, pairs = assignment(fits), past.donors.copy(), []
    for name, source in enumerate(true.tolist()):
        without = fits.copy()
        without[name, source] = _NEVER
        if source >= 0 and _total(fits, true) - _total(without, assignment(without)) >= _CLEAR_LEAD:
            logged[past.donors == old[vanished][source]] = new[name]
            pairs.append((past.text(new[name]), past.text(old[vanished][source])))
    if pairs:
        repair = Repair("rename", past.columns, sum(pairs, ()))
        share = float(np.isin(trial.values, past.numbers(repair.values[::2])).mean())
        yield Account(
            repair,
            trial.fit(trial.channel(logged)),
            "new_category",
            share,
            _TOLERANCE * len(trial.values) * trial.worth + _CLEAR_LEAD,
        )


def apply(repair: Repair, past: Past, rows: Sample, at: Floats) -> tuple[Sample, Flags]:
    values, back = past.read(rows), past.read(rows).copy()
    for logged, true in repair.recoding.items():
        back[values == past.numbers([logged])[0]] = past.numbers([true])[0]
    struck = np.isfinite(values) & (back != values)
    return past.write(rows, back, struck), struck


def assignment(fits: Floats) -> Ints:
    """The best column for each row, no two the same; −1 where there are too few."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    chosen = np.full(len(fits), -1)
    rows, columns = linear_sum_assignment(fits, maximize=True)
    chosen[rows] = columns
    return chosen


def _total(fits: Floats, chosen: Ints) -> float:
    return float(fits[chosen >= 0, chosen[chosen >= 0]].sum())


def _likeness(first: str, second: str) -> float:
    return SequenceMatcher(None, first[:60].casefold(), second[:60].casefold()).ratio()  # which takes quadratic time
