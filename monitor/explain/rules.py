"""A set of rows in words: the few conditions that best tell it from the rest."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from monitor.arrays import Flags
from monitor.explain.bins import bin_values, bounds, cut_points, is_continuous

MAX_TERMS = 3
MAX_LEVELS = 50
LEAST_GAIN = 0.05


class Describer:
    """A search for a short rule, in the features' values, that tells some rows from the others."""

    def __init__(self, frame: pd.DataFrame, features: Mapping[str, Sequence[str]]) -> None:
        conditions = [pair for name, columns in features.items() for pair in conditions_on(frame, name, columns)]
        self._words = [words for words, _ in conditions]
        self._holds = np.array([holds for _, holds in conditions], dtype=bool)

    def describe(self, members: Flags, among: Flags) -> dict[str, Flags]:
        """The rule that fits best on the rows of `among`, and its shorter forms, each with all rows that meet it."""
        members = members & among
        terms: list[int] = []
        holds, fit = among, 2 * members.sum() / (members.sum() + among.sum())
        while len(terms) < MAX_TERMS:
            hits = self._holds[:, holds & members].sum(axis=1)
            fits = 2 * hits / (self._holds[:, holds].sum(axis=1) + members.sum())  # F1
            best = int(np.argmax(fits))
            if fits[best] < fit + LEAST_GAIN:
                break
            terms, holds, fit = sorted([*terms, best]), holds & self._holds[best], fits[best]
        forms = [list(form) for size in range(1, len(terms) + 1) for form in combinations(terms, size)]
        return {
            ", ".join(self._words[term] for term in form): np.logical_and.reduce(self._holds[form]) for form in forms
        }


def conditions_on(frame: pd.DataFrame, name: str, columns: Sequence[str]) -> list[tuple[str, Flags]]:
    if not is_continuous(frame, columns, 4):
        binned = bin_values(frame, columns)
        common = np.argsort(-np.bincount(binned.codes), kind="stable")[:MAX_LEVELS]
        return [(binned.condition(name, int(code)), binned.codes == code) for code in common]
    values = frame[columns[0]].to_numpy(float, na_value=np.nan)
    conditions = [(f"{name} is missing", np.isnan(values))]
    cuts = cut_points(values, 20)
    for cut, words in zip(cuts, bounds(cuts), strict=True):
        conditions += [(f"{name} ≤ {words}", values <= cut), (f"{name} > {words}", values > cut)]
    return conditions
