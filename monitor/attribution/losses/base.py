"""What every loss offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from monitor.arrays import Flags, Floats


class Loss(ABC):
    """A loss as a function of the margin.

    Margins and targets have the outputs on their last axis. A target is the label, or its one-hot row if there are
    many classes. A prediction can stand in for the target, which gives the expected part of the values.
    """

    name: str
    domain = "a finite number"  # what a label must be
    smooth = False  # a few terms give its slopes, so tables can hold them
    canonical = False  # its slopes depend on the label through −residual alone
    quantile: float | None = None  # of the label, that a prediction aims at; None for its mean

    def accepts(self, labels: Floats) -> Flags:
        return np.isfinite(labels)

    @abstractmethod
    def prediction(self, margin: Floats) -> Floats: ...

    @abstractmethod
    def margin(self, prediction: Floats) -> Floats:
        """The inverse of `prediction`. One that the loss cannot judge, such as a certainty, gets the nearest."""

    @abstractmethod
    def value(self, margin: Floats, target: Floats) -> Floats:
        """The loss, without the last axis."""

    @abstractmethod
    def residual(self, margin: Floats, target: Floats) -> Floats: ...

    @abstractmethod
    def residual_scale(self, margin: Floats) -> Floats: ...

    @abstractmethod
    def slopes(self, margin: Floats, background: Floats, target: Floats) -> Floats:
        """(outputs, background, rows). Times the differences in margin, they add up to the difference in loss."""

    def mean_over(self, background: Floats) -> Callable[[Floats], Floats]:
        """The base value: a function from targets to the background's mean loss on each."""

        def mean(target: Floats) -> Floats:
            parts = np.array_split(target, 1 + target.size * len(background) // 2**20)
            return np.concatenate([self.value(background, part[:, None]).mean(axis=1) for part in parts])

        return mean


def secant(rise: Floats, run: Floats, tangent: Callable[[Flags], Floats], near: float | Floats) -> Floats:
    """rise / run, but the tangent where the run is so short that the quotient would be rounding noise."""
    close = np.abs(run) <= near
    with np.errstate(divide="ignore", invalid="ignore"):
        slope = rise / run
    if close.any():
        slope[close] = tangent(close)
    return slope


def midpoints(first: Floats, second: Floats, chosen: Flags) -> Floats:
    return (np.broadcast_to(first, chosen.shape)[chosen] + np.broadcast_to(second, chosen.shape)[chosen]) / 2
