"""Pairs new values with the known ones that vanished as they appeared."""

from collections.abc import Mapping
from difflib import SequenceMatcher

import numpy as np

_SHARE_WANDERS = 0.15  # of itself, beyond sampling error
_SAME_SPELLING = 10.0  # what equal names add to the log-likelihood of a pair
_CLEAR_LEAD = 3.0  # in log-likelihood, over the best pairing without the pair
_IMPOSSIBLE = -1e6


def old_names(new: Mapping[str, float], vanished: Mapping[str, float], rows: int) -> dict[str, str]:
    """The old name of each new value for which shares and spelling leave no doubt.

    Both mappings give shares of rows: those of `new` among `rows` recent ones, those of `vanished` in the reference.
    """
    if not new or not vanished:
        return {}
    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    names, olds = list(new), list(vanished)
    now, usual = np.array(list(new.values()))[:, None], np.array(list(vanished.values()))
    variance = usual * (1 - usual) / rows + (_SHARE_WANDERS * usual) ** 2
    spelling = [[SequenceMatcher(None, _short(name), _short(old)).ratio() for old in olds] for name in names]
    fit = _SAME_SPELLING * np.array(spelling) - (now - usual) ** 2 / variance / 2
    fit[now > 2 * usual + 3 * np.sqrt(variance)] = _IMPOSSIBLE

    chosen = linear_sum_assignment(fit, maximize=True)
    pairs = {}
    for name, old in zip(*chosen, strict=True):
        without = fit.copy()
        without[name, old] = _IMPOSSIBLE
        if fit[chosen].sum() - without[linear_sum_assignment(without, maximize=True)].sum() >= _CLEAR_LEAD:
            pairs[names[name]] = olds[old]
    return pairs


def _short(name: str) -> str:
    return name[:60].casefold()  # comparing takes quadratic time
