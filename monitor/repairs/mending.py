"""Makes any repair in some rows."""

from collections.abc import Callable

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.detection.sample import Sample
from monitor.incidents.repair import Repair
from monitor.repairs import exchange, impute, recode, remap, rescale
from monitor.repairs.past import Past

_APPLY: dict[str, Callable[[Repair, Past, Sample, Floats], tuple[Sample, Flags]]] = {
    "rescale": rescale.apply,
    "remap": remap.apply,
    "impute": impute.apply,
    "recode": recode.apply,
    "rename": recode.apply,
    "swap_values": recode.apply,
    "swap_columns": exchange.apply,
}


def mended(repair: Repair, past: Past, rows: Sample, where: Flags, at: Floats) -> tuple[Sample, Flags]:
    """The rows with the repair made `where` it may be needed, and those in which it was.

    A lost value is replaced by the quantile `at` of what it may have been.
    """
    if where.all():
        return _APPLY[repair.action](repair, past, rows, at)
    struck = where.copy()
    if not where.any():
        return rows, struck
    own, struck[where] = _APPLY[repair.action](repair, past, rows.take(where), at[where])
    order = np.argsort(np.append(np.flatnonzero(where), np.flatnonzero(~where)))
    return Sample.concat([own, rows.take(~where)]).take(order), struck


def quantiles(rows: Sample, salt: int, copies: int = 1) -> Floats:
    """For `copies` of the rows, one after the other, quantiles that cover each row's range evenly."""
    own = (rows.draw * 7919 + rows.day * 0.618034) * (salt + 1) % 1
    strata = np.random.default_rng(salt).permutation(copies)[:, None]
    return np.ravel((strata + own) / copies)
