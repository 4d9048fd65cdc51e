"""Compares logged predictions with the model's own."""

import numpy as np

from monitor.arrays import Flags, Floats

_MAX_DECIMALS = 6


def mismatches(logged: Floats, own: Floats, spread: float, classifies: bool) -> Flags:
    """Which logged predictions (NaN: none) are not the model's `own`, allowing for rounding and float32.

    For a multiclass model the log may hold the probability of any class, or the top class's number.
    """
    wanted, tolerance = logged[:, None], 1e-3 * spread + 1e-5 * np.abs(own)
    agrees = (np.abs(own - wanted) <= tolerance).any(axis=1) | np.isnan(logged)
    if own.shape[1] > 1:
        agrees |= own.argmax(axis=1) == logged
    for decimals in range(2 if classifies else 0, _MAX_DECIMALS + 1):
        if agrees.all():
            break
        is_rounded = np.isclose(wanted, wanted.round(decimals), rtol=1e-7, atol=0)
        agrees |= (is_rounded & (np.abs(own - wanted) <= 0.5 * 10.0**-decimals + tolerance)).any(axis=1)
    differs: Flags = ~agrees
    return differs
