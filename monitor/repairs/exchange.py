"""Columns hold each other's values, as when they are read by position and have moved."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.detection.sample import Sample
from monitor.incidents.repair import Repair
from monitor.repairs.likelihood import Account, Trial
from monitor.repairs.past import Past, distance, sorted_numbers
from monitor.repairs.recode import assignment

_ALIKE = 0.1  # a distance between two columns' values within which only labels tell them apart
_MOST_ALIKE = 3
_PRICES = 10.0  # of the repairs that the other columns then do not need
_TOLERANCE = 0.15  # nats a row: the right column's values need not also explain the season


def accounts(trial: Trial, numbers: Sequence[str], daily: Collection[str]) -> Iterator[Account]:
    """`numbers` are the columns that could have taken part. The `daily` ones have one value a day."""
    past = trial.past
    if not past.is_ordered or past.columns[0] not in numbers or not len(trial.known):
        return
    old, new = ([sorted_numbers(rows[name]) for name in numbers] for rows in (past.recent, trial.rows))
    apart = np.array([[distance(now, then) for then in old] for now in new])
    for k in (k for k, name in enumerate(numbers) if name in daily and name != past.columns[0]):
        # A few days show no distribution of such a column, so any of its old values are its own.
        apart[k, k] *= not np.isin(new[k], old[k]).all()
    own, stays = numbers.index(past.columns[0]), np.diag(apart).copy()
    true = assignment(-apart - _ALIKE * (1 - np.eye(len(apart))))
    cycle = [own]
    while true[cycle[-1]] != own:
        cycle.append(int(true[cycle[-1]]))
    if len(cycle) > 1 and apart[cycle, true[cycle]].sum() <= stays[cycle].sum() / 2:
        cycles = [cycle]
    else:
        alike = np.flatnonzero(np.maximum(apart[own], apart[:, own]) < _ALIKE + 2 / np.sqrt(len(trial.known)))
        cycles = [[own, other] for other in alike.tolist() if other != own and past.cells.count > 2][:_MOST_ALIKE]
    for cycle in cycles:
        # The values that this column should have had are in the one before it.
        repair = Repair("swap_columns", tuple(numbers[k] for k in cycle))
        restored = Trial(past, apply(repair, past, trial.rows, np.zeros(0))[0], trial.worth)
        anything = np.broadcast_to(restored.shares, restored.unchanged.shape)
        lift = restored.fit(restored.unchanged, free=True) + restored.free_price - restored.fit(anything)
        told = (stays[cycle].sum() - 2 * apart[cycle, np.roll(cycle, -1)].sum()) > _ALIKE
        fit = trial.fit(np.broadcast_to(trial.shares, trial.unchanged.shape)) + lift - np.log(len(numbers))
        allowance = told * (_TOLERANCE * len(trial.values) * trial.worth + _PRICES)
        yield Account(repair, fit - (not told) * trial.free_price, "swap", allowance=allowance)


def apply(repair: Repair, past: Past, rows: Sample, at: Floats) -> tuple[Sample, Flags]:
    moved = {
        true: rows[logged] for logged, true in zip(repair.columns, np.roll(repair.columns, -1).tolist(), strict=True)
    }
    struck = np.any(
        [(own != rows[name]) & ~(np.isnan(own) & np.isnan(rows[name])) for name, own in moved.items()], axis=0
    )
    return rows.with_values(moved, struck), struck
