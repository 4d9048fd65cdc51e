"""A number went through some rising or falling function. Its quantiles are mapped back onto the usual ones."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.detection.sample import Sample
from monitor.incidents.repair import Repair
from monitor.repairs.likelihood import Account, Trial
from monitor.repairs.past import Past

_POINTS = 32
_TIED = 0.08  # of the rows; a value that is this common may stand for a range of true ones


def accounts(trial: Trial) -> Iterator[Account]:
    past = trial.past
    levels, counts = np.unique(trial.known, return_counts=True)
    if not past.is_ordered or len(levels) < 2 or past.cells.count < 3:
        return
    upper = np.cumsum(counts) / counts.sum()
    lower = upper - counts / counts.sum()
    kept = np.unique(upper.searchsorted(np.linspace(0, 1 - 1e-9, _POINTS)))
    tied = (counts >= max(_TIED * counts.sum(), 4))[kept]
    ends = np.where(tied, np.array([lower[kept], upper[kept]]), (lower + upper)[kept] / 2)
    ranks = (np.arange(len(past.donors)) + 0.5) / len(past.donors)
    for falling in (False, True):
        low, high = np.sort(np.quantile(past.donors, 1 - ends if falling else ends, method="nearest"), axis=0)
        points = tuple(zip(levels[kept].tolist(), low.tolist(), high.tolist(), strict=True))
        logged = levels[upper.searchsorted(1 - ranks if falling else ranks).clip(0, len(levels) - 1)]
        fit = trial.fit(trial.channel(logged), free=True) - 3.0 * falling
        yield Account(Repair("remap", past.columns, points=points), fit)


def apply(repair: Repair, past: Past, rows: Sample, at: Floats) -> tuple[Sample, Flags]:
    values, (logged, lows, highs) = past.read(rows), np.array(repair.points).T
    back = past.snapped(np.interp(values, logged, (lows + highs) / 2))
    place = logged.searchsorted(values).clip(0, len(logged) - 1)
    if (tied := (logged[place] == values) & (highs > lows)[place]).any():
        chances = past.conditional.chances(rows.take(tied))
        back[tied] = past.drawn(chances, at[tied], lows[place[tied]], highs[place[tied]])
    struck = np.isfinite(values)
    return replace(past.write(rows, back, struck), guessed=rows.guessed | tied), struck
