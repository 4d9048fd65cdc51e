"""What a service does to a prediction before it logs it: clipping and rounding, as the reference shows them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from monitor.arrays import Flags, Floats

Rounding = Literal["nearest", "down", "up", "toward zero"]
_ROUND: dict[Rounding, Callable[[Floats], Floats]] = {
    "nearest": np.round,
    "down": np.floor,
    "up": np.ceil,
    "toward zero": np.trunc,
}
_STEPS = sorted((size * 10.0**power for power in range(-2, 7) for size in (1, 2, 2.5, 5)), reverse=True)
_MIN_CLIPPED_ROWS = 3
_MIN_FREE_ROWS = 10  # predictions that no bound has clipped; only such rows show which model served
_MOSTLY = 0.95


@dataclass(frozen=True)
class LastSteps:
    """Predictions are rounded to multiples of `step`, and kept from `low` to `high`. None is a step not taken."""

    low: float | None = None
    high: float | None = None
    step: float | None = None
    rounding: Rounding = "nearest"

    def __bool__(self) -> bool:
        return self != LastSteps()

    def apply(self, own: Floats) -> Floats:
        rounded = _ROUND[self.rounding](own / self.step) * self.step if self.step else own
        low, high = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        return np.asarray(np.clip(rounded, low, high))

    def explain(self, logged: Floats, own: Floats, spread: float) -> Flags:
        """Which logged predictions these steps make of the model's `own`, which are (rows, outputs)."""
        if not self or own.shape[1] > 1:
            return np.zeros(len(logged), bool)
        slack = tolerance(own[:, 0], spread)
        hair = 1e-6 * np.abs(logged)
        return (self.apply(own[:, 0] - slack) - hair <= logged) & (logged <= self.apply(own[:, 0] + slack) + hair)


def tolerance(own: Floats, spread: float) -> Floats:
    """How far a logged prediction may be from the model's own by float32 and the like."""
    return 1e-3 * spread + 1e-5 * np.abs(own)


def find_last_steps(logged: Floats, own: Floats) -> LastSteps:
    """The steps that lead from the model's `own` predictions to the logged ones (NaN: none), if any do."""
    known = np.isfinite(logged) & np.isfinite(own).all(axis=1)
    logged, own = logged[known], own[known]
    if own.shape[1] > 1 or len(np.unique(logged)) < 3:  # a log of two values holds classes
        return LastSteps()
    spread, low, high = float(own.std()), float(logged.min()), float(logged.max())
    free = (low < logged) & (logged < high)
    if free.sum() < _MIN_FREE_ROWS:
        return LastSteps()
    steps = _rounding(logged[free], own[free], spread)
    if steps is None:
        return LastSteps()
    unclipped, slack = steps.apply(own[:, 0]), tolerance(own[:, 0], spread)
    is_floor = ((logged == low) & (unclipped < low - slack)).sum() >= _MIN_CLIPPED_ROWS
    is_cap = ((logged == high) & (unclipped > high + slack)).sum() >= _MIN_CLIPPED_ROWS
    # A floor at 0 is so usual that it needs no proof: the model may not have gone below it yet.
    return replace(steps, low=low if is_floor else 0.0 if low >= 0 else None, high=high if is_cap else None)


def _rounding(logged: Floats, own: Floats, spread: float) -> LastSteps | None:
    """None if the logged predictions are not the model's, however rounded."""
    for step in (step for step in _STEPS if 0.01 * spread < step <= 2 * spread):
        if np.isclose(logged, (logged / step).round() * step, rtol=1e-6, atol=0).mean() >= _MOSTLY:
            for steps in (LastSteps(step=step, rounding=how) for how in _ROUND):
                if steps.explain(logged, own, spread).mean() >= _MOSTLY:
                    return steps
    is_close = np.abs(logged - own[:, 0]) <= 0.01 * spread + tolerance(own[:, 0], spread)
    return LastSteps() if is_close.mean() >= _MOSTLY else None
