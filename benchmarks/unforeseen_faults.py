"""Ten faults that were written after the detector. docs/figures.md says what has been mended with them in view."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Target:
    """The healthy rows from the onset on, with `prediction`, and the four weeks before them."""

    rows: pd.DataFrame
    past: pd.DataFrame
    numbers: list[str]  # the features with over twelve values, the most important first
    code: str  # the most important feature with fewer, or of text
    rng: np.random.Generator

    @property
    def values(self) -> pd.Series:
        return self.rows[self.numbers[0]]

    def quantile(self, share: float) -> float:
        return float(self.past[self.numbers[0]].quantile(share))


@dataclass(frozen=True)
class Fault:
    """`strike` gives the new values of the most important number, of the label or of the prediction."""

    origin: str
    strike: Callable[[Target], pd.Series]
    kinds: tuple[str, ...] = ()  # the names that would be true of it


def _leading_digit(target: Target) -> pd.Series:
    """A parser stops at the first separator."""
    size = target.values.abs()
    return np.sign(target.values) * (size // 10 ** np.floor(np.log10(size.mask(size == 0, 1))))


def _sorted_alone(target: Target) -> pd.Series:
    """One column of each day's file is sorted without the others; downwards, as the rows may be in its order."""
    return target.values.groupby(target.rows["day"]).transform(lambda own: np.sort(own.to_numpy())[::-1])


def _copy_of_another(target: Target) -> pd.Series:
    others = [
        name for name in target.rows.select_dtypes(float) if name not in (target.numbers[0], "label", "prediction")
    ]
    return target.rows[[*target.numbers[1:], *others][0]]


def _unfinished_labels(target: Target) -> pd.Series:
    """Outcomes are read before they are complete: amounts are half as high, and two events in three are yet to come."""
    labels = target.rows["label"]
    return labels * (target.rng.random(len(labels)) < 1 / 3) if labels.isin([0, 1]).all() else labels / 2


def _short_cache_key(target: Target) -> pd.Series:
    """The service caches its answers for a day, under one code alone."""
    return target.rows.groupby(["day", target.code], observed=True, dropna=False)["prediction"].transform("first")


FAULTS = {
    "negated": Fault("input", lambda t: -t.values, ("units",)),
    "wrapped around": Fault("input", lambda t: t.values % t.quantile(0.7)),
    "leading digit": Fault("input", _leading_digit, ("units",)),
    "counted up to three times": Fault("input", lambda t: t.values * t.rng.integers(1, 4, len(t.rows)), ("units",)),
    "running total": Fault("input", lambda t: t.values.groupby(t.rows["day"]).cumsum()),
    "sorted alone": Fault("input", _sorted_alone, ("scrambled",)),
    "copy of another": Fault("input", _copy_of_another),
    "high values refused": Fault("input", lambda t: t.values.mask(t.values > t.quantile(0.7)), ("missing",)),
    "unfinished labels": Fault("label", _unfinished_labels, ("units", "stuck")),
    "short cache key": Fault("serving", _short_cache_key),
}
