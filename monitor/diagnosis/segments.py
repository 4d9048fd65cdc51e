"""Asks whether one value of a segment, or of another feature, holds a fault."""

import numpy as np

from monitor.arrays import Floats
from monitor.detection.alarm import Signal
from monitor.detection.sample import Sample
from monitor.diagnosis.evidence import Evidence
from monitor.incidents.selection import Condition

_MOST_COLUMNS = 40  # of the model's own; the most important ones
_LEAST_ROWS = 5
_NEARLY_ALL = 0.85  # of the rows; such a value of a feature confines nothing
_LUCK = 2.0  # standard errors
_MARGIN = 0.9  # a feature's value must fit clearly better than a declared segment's


def confining_segment(
    excess: Floats, rows: Sample, own: tuple[str, ...], evidence: Evidence, day_variance: float
) -> Condition | None:
    """`excess` is each row's signal less its healthy mean; NaN where a row says nothing."""
    known, parameters = ~np.isnan(excess), evidence.parameters
    excess, columns = excess[known], evidence.recent.model_columns
    declared = evidence.recent.segment_columns
    best, best_z, count = None, parameters.segment_z, len(excess)
    if own and not any(map(evidence.is_aggregate, own)):  # a value that has spiked in the same rows broke with them
        spiked = {each.columns[0] for each in evidence.alarms if each.signal == Signal.SPIKE and each.strength >= 1}
        columns = [name for name in columns if name not in spiked]
    for name in [*declared, *columns[:_MOST_COLUMNS]] if count >= 2 * _LEAST_ROWS else []:
        if name in own or not evidence.is_code(name) or (evidence.is_daily(name) and name not in declared):
            continue
        levels, member = np.unique(rows[name][known], return_inverse=True)
        inside, totals = np.bincount(member), np.bincount(member, excess)
        outside = np.maximum(count - inside, 1)
        mean_in, mean_out = totals / inside, (excess.sum() - totals) / outside
        error = np.sqrt(excess.var() * (1 / inside + 1 / outside) + day_variance / len(set(rows.day.tolist())) + 1e-300)
        z = (mean_in - mean_out) / error * (1 if name in declared else _MARGIN)
        z[(np.minimum(inside, outside) < _LEAST_ROWS) | (mean_out > parameters.segment_leak * mean_in)] = 0
        z[(inside > _NEARLY_ALL * count) & (name not in declared)] = 0
        # The rest of the rows must hold little of the fault, however many they are.
        rest = np.sqrt(np.maximum(excess @ excess - np.bincount(member, excess**2) - outside * mean_out**2, 0))
        z[np.isnan(levels) | (mean_out * outside > parameters.segment_leak * totals + _LUCK * rest)] = 0
        if z.max() > best_z:
            best, best_z = Condition(name, (rows.codebook.text(name, levels[z.argmax()]),)), z.max()
    return best
