"""How well a surrogate gives the logged predictions of days that it has not been fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from monitor.arrays import Floats

POOR = 0.8
KEPT_DAYS = 14


@dataclass(frozen=True)
class HeldOutDay:
    """A day's logged margins, and the surrogate's mean squared error on them before it had seen them."""

    rows: int
    mean: float
    variance: float
    error: float

    @classmethod
    def of(cls, logged: Floats, given: Floats) -> Self:
        return cls(len(logged), float(logged.mean()), float(logged.var()), float(np.mean((logged - given) ** 2)))


@dataclass(frozen=True)
class Fidelity:
    """`share` is an R²: of the predictions' variance, what the surrogate explains on the median held-out day."""

    share: float
    days: int

    @classmethod
    def of(cls, days: Sequence[HeldOutDay]) -> Self:
        rows, means, variances, errors = np.array([(d.rows, d.mean, d.variance, d.error) for d in days]).T
        variance = np.average(variances + (means - np.average(means, weights=rows)) ** 2, weights=rows)
        return cls(round(max(1 - float(np.median(errors) / max(variance, 1e-300)), 0.0), 4), len(days))

    @property
    def is_poor(self) -> bool:
        return self.share < POOR

    def __str__(self) -> str:
        share = f"{np.floor(1000 * self.share) / 10:g}%"
        told = (
            f"SHAP values and repairs are those of a surrogate, which explains {share} of the variance of the logged "
            f"predictions on {self.days} held-out day{'s' * (self.days > 1)}."
        )
        if not self.is_poor:
            return told
        return (
            f"{told} That is poor, so serving faults are not watched, a broken input may not page before labels show "
            "its harm, and SHAP values are rough; list every input of the model under `features`, or give the model."
        )
