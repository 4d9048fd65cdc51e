"""The steps between the sums inside a model and its output, each with its slopes between two rows.

Values are (lines, rows). Slopes are (…, lines, background, rows): times the differences between a row's values and
a background row's, they add up to the difference in whatever follows. Passing them back through one stage after
another is the rescale rule (Shrikumar et al. 2017; Chen, Lundberg and Lee 2022).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from monitor.arrays import Floats

SMALLEST_PROBABILITY = float(np.finfo(float).eps)  # where scikit-learn's log_loss clips
SMALLEST_MEAN = 1e-12  # a deviance is infinite at a predicted mean of 0
ROUNDING = 1e-13  # a sum of many leaves misses 0 or 1 by this much


class Stage(Protocol):
    @property
    def smooth(self) -> bool:
        """Whether it is analytic, so that a few terms give its slopes."""

    def forward(self, values: Floats) -> Floats: ...

    def backward(self, slopes: Floats, own: Floats, other: Floats) -> Floats:
        """The slopes of its inputs from those of its outputs. `own` and `other` are the two rows' inputs."""


@dataclass(frozen=True)
class Affine:
    """A weighted sum for each output."""

    weights: Floats  # (outputs, inputs)
    bias: Floats
    smooth = True

    @classmethod
    def of(cls, weights: Any, bias: Any = 0.0) -> "Affine":
        weights = np.atleast_2d(np.asarray(weights, dtype=float))
        return cls(weights, np.broadcast_to(np.ravel(bias).astype(float), len(weights)))

    def forward(self, values: Floats) -> Floats:
        # Unlike BLAS, einsum rounds a row alike in any batch.
        outputs: Floats = np.einsum("oi,ir->or", self.weights, values) + self.bias[:, None]
        return outputs

    def backward(self, slopes: Floats, own: Floats, other: Floats) -> Floats:
        *channels, outputs, others, rows = slopes.shape
        return (self.weights.T @ slopes.reshape(*channels, outputs, -1)).reshape(*channels, -1, others, rows)


@dataclass(frozen=True)
class Curve:
    """One function of each value alone. Without a `derivative`, it is found by a central difference."""

    function: Callable[[Floats], Floats]
    derivative: Callable[[Floats], Floats] | None = None
    smooth: bool = True

    def forward(self, values: Floats) -> Floats:
        return self.function(values)

    def backward(self, slopes: Floats, own: Floats, other: Floats) -> Floats:
        ours = self.function(own)
        run, rise = own[:, None] - other[..., None], ours[:, None] - self.function(other)[..., None]
        close = np.abs(run) <= 1e-9 * np.abs(own[:, None])  # there the quotient would be rounding noise
        if close.any():
            close &= np.abs(rise) <= 1e-8 * (1 + np.abs(ours[:, None]))
            np.copyto(rise, self._tangent(own)[:, None], where=close)
            run[close] = 1
        rise /= run
        return slopes * rise

    def _tangent(self, values: Floats) -> Floats:
        if self.derivative:
            return self.derivative(values)
        step = 1e-6 * np.maximum(np.abs(values), 1e-3)
        return np.nan_to_num((self.function(values + step) - self.function(values - step)) / (2 * step))


class LogSoftmax:
    """Scores less their log-sum-exp, whose change is shared out by `class_weights`."""

    smooth = False

    def forward(self, values: Floats) -> Floats:
        shifted = values - values.max(axis=0)
        logs: Floats = shifted - np.log(np.exp(shifted).sum(axis=0))
        return logs

    def backward(self, slopes: Floats, own: Floats, other: Floats) -> Floats:
        passed: Floats = slopes - slopes.sum(axis=-3, keepdims=True) * self.class_weights(own, other)
        return passed

    def class_weights(self, own: Floats, other: Floats) -> Floats:
        """The logarithmic mean of each class's two probabilities, scaled so that the weights sum to 1."""
        means = EXP.backward(np.ones(1), self.forward(own), self.forward(other))
        means /= means.sum(axis=0)
        return means


@dataclass(frozen=True)
class SideBySide:
    """Chains of stages, each on its own lines."""

    chains: tuple[tuple[Stage, ...], ...]
    widths: tuple[int, ...]  # of each chain's input
    smooth = False

    def forward(self, values: Floats) -> Floats:
        return np.concatenate([forward(*pair) for pair in zip(self.chains, self._split(values), strict=True)])

    def backward(self, slopes: Floats, own: Floats, other: Floats) -> Floats:
        passed, start = [], 0
        for chain, ours, theirs in zip(self.chains, self._split(own), self._split(other), strict=True):
            stop = start + len(forward(chain, theirs[:, :1]))
            passed.append(backward(chain, slopes[..., start:stop, :, :], ours, theirs))
            start = stop
        return np.concatenate(passed, axis=-3)

    def _split(self, values: Floats) -> list[Floats]:
        return np.split(values, np.cumsum(self.widths)[:-1])


def forward(stages: Sequence[Stage], values: Floats) -> Floats:
    for stage in stages:
        values = stage.forward(values)
    return values


def backward(stages: Sequence[Stage], slopes: Floats, own: Floats, other: Floats) -> Floats:
    if not stages:
        return slopes
    first, *rest = stages
    if rest:
        slopes = backward(rest, slopes, first.forward(own), first.forward(other))
    return first.backward(slopes, own, other)


def widest(stages: Sequence[Stage], values: Floats) -> int:
    """The most lines that the values have on their way."""
    most = len(values)
    for stage in stages:
        if isinstance(stage, SideBySide):
            most = max(most, *map(widest, stage.chains, stage._split(values)))
        values = stage.forward(values)
        most = max(most, len(values))
    return most


def _expit(values: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -values))


def _log_share(shares: Floats) -> Floats:
    return np.log(np.where(shares < ROUNDING, SMALLEST_PROBABILITY, shares))


def _log_share_slope(shares: Floats) -> Floats:
    return (shares >= ROUNDING) / np.maximum(shares, ROUNDING)  # flat where it is clipped


def _logit_slope(shares: Floats) -> Floats:
    return _log_share_slope(shares) * _log_share_slope(1 - shares)


EXP = Curve(np.exp, np.exp)
EXPM1 = Curve(np.expm1, np.exp)
EXPIT = Curve(_expit, lambda values: _expit(values) * _expit(-values))
LOGIT = Curve(lambda shares: _log_share(shares) - _log_share(1 - shares), _logit_slope, smooth=False)
LOG_SHARE = Curve(_log_share, _log_share_slope, smooth=False)
LOG_MEAN = Curve(
    lambda means: np.log(np.maximum(means, SMALLEST_MEAN)),
    lambda means: (means > SMALLEST_MEAN) / np.maximum(means, SMALLEST_MEAN),
    smooth=False,
)
LOG_SOFTMAX = LogSoftmax()
