"""Losses of a predicted number."""

from collections.abc import Callable

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.attribution.losses.base import Loss, midpoints, secant
from monitor.models.stages import LOG_MEAN, SMALLEST_MEAN


class SquaredError(Loss):
    name = "squared_error"
    smooth = canonical = True

    def prediction(self, margin: Floats) -> Floats:
        return margin

    def margin(self, prediction: Floats) -> Floats:
        return prediction

    def value(self, margin: Floats, target: Floats) -> Floats:
        return np.square(margin - target)[..., 0]

    def residual(self, margin: Floats, target: Floats) -> Floats:
        return 2 * (target - margin)

    def residual_scale(self, margin: Floats) -> Floats:
        return np.ones_like(margin)

    def slopes(self, margin: Floats, background: Floats, target: Floats) -> Floats:
        return ((margin - target).T + (background - target.T))[None]

    def mean_over(self, background: Floats) -> Callable[[Floats], Floats]:
        mean, variance = background.mean(), background.var()
        return lambda target: np.square(target[:, 0] - mean) + variance


class Quantile(Loss):
    """The pinball loss. The absolute error is twice that of the median."""

    quantile: float

    def __init__(self, name: str, quantile: float, factor: float = 1.0) -> None:
        self.name, self.quantile, self.factor = name, quantile, factor

    def prediction(self, margin: Floats) -> Floats:
        return margin

    def margin(self, prediction: Floats) -> Floats:
        return prediction

    def value(self, margin: Floats, target: Floats) -> Floats:
        error = (target - margin)[..., 0]
        return self.factor * np.maximum(self.quantile * error, (self.quantile - 1) * error)

    def residual(self, margin: Floats, target: Floats) -> Floats:
        sign = np.sign(target - margin)
        return self.factor * (sign / 2 + np.abs(sign) * (self.quantile - 0.5))

    def residual_scale(self, margin: Floats) -> Floats:
        return np.full_like(margin, self.factor * np.sqrt(self.quantile * (1 - self.quantile)))

    def slopes(self, margin: Floats, background: Floats, target: Floats) -> Floats:
        # The share of the way between the two margins that lies above the label.
        low, high = np.minimum(margin.T, background), np.maximum(margin.T, background)
        level = np.broadcast_to(np.heaviside(margin - target, self.quantile).T, low.shape)
        above = secant(high - np.clip(target.T, low, high), high - low, lambda close: level[close], 0.0)
        return (self.factor * (above - self.quantile))[None]


class Deviance(Loss):
    """The Tweedie deviance of a log margin. Power 1 is Poisson's and power 2 the gamma's."""

    smooth = True

    def __init__(self, name: str, power: float) -> None:
        self.name, self.power, self.canonical = name, power, power == 1
        self.domain = "above 0" if power >= 2 else "0 or more"

    def accepts(self, labels: Floats) -> Flags:
        return np.isfinite(labels) & (labels > 0 if self.power >= 2 else labels >= 0)

    def prediction(self, margin: Floats) -> Floats:
        return np.exp(margin)

    def margin(self, prediction: Floats) -> Floats:
        return LOG_MEAN.forward(prediction)

    def value(self, margin: Floats, target: Floats) -> Floats:
        return self._from_moments(_power(margin, 2 - self.power), _power(margin, 1 - self.power), target)[..., 0]

    def residual(self, margin: Floats, target: Floats) -> Floats:
        residual: Floats = 2 * (target - np.exp(margin)) * np.exp((1 - self.power) * margin)
        return residual

    def residual_scale(self, margin: Floats) -> Floats:
        scale: Floats = 2 * np.exp((1 - self.power / 2) * margin)
        return scale

    def slopes(self, margin: Floats, background: Floats, target: Floats) -> Floats:
        run = margin.T - background
        first, second = (np.exp(k * background) * _exprel(k * run) for k in (2 - self.power, 1 - self.power))
        slopes: Floats = 2 * (first - target.T * second)[None]
        return slopes

    def mean_over(self, background: Floats) -> Callable[[Floats], Floats]:
        first, second = (_power(background, k).mean(axis=0) for k in (2 - self.power, 1 - self.power))
        return lambda target: self._from_moments(first, second, target)[:, 0]

    def _from_moments(self, first: Floats, second: Floats, target: Floats) -> Floats:
        if self.power == 1:
            own = target * (np.log(np.where(target == 0, 1, target)) - 1)
        elif self.power == 2:
            own = -np.log(target) - 1
        else:
            own = target ** (2 - self.power) / ((1 - self.power) * (2 - self.power))
        deviance: Floats = 2 * (own + first - target * second)
        return deviance


def _exprel(values: Floats) -> Floats:
    ratios: Floats = np.divide(np.expm1(values), values, out=np.ones_like(values), where=values != 0)
    return ratios


def _power(margin: Floats, exponent: float) -> Floats:
    """The integral of exp(exponent · margin)."""
    return np.exp(exponent * margin) / exponent if exponent else margin


class Relinked(Loss):
    """A loss for a model whose margin is on the other scale, such as the deviance of a forest's mean."""

    def __init__(self, inner: Loss, margin_is_log: bool) -> None:
        self.inner, self.margin_is_log = inner, margin_is_log
        self.name, self.domain, self.quantile = inner.name, inner.domain, inner.quantile

    def _inner(self, margin: Floats) -> Floats:
        return np.exp(margin) if self.margin_is_log else np.log(np.maximum(margin, SMALLEST_MEAN))

    def _stretch(self, margin: Floats) -> Floats:
        return np.exp(margin) if self.margin_is_log else (margin > SMALLEST_MEAN) / np.maximum(margin, SMALLEST_MEAN)

    def accepts(self, labels: Floats) -> Flags:
        return self.inner.accepts(labels)

    def prediction(self, margin: Floats) -> Floats:
        return self.inner.prediction(self._inner(margin))

    def margin(self, prediction: Floats) -> Floats:
        return LOG_MEAN.forward(prediction) if self.margin_is_log else prediction

    def value(self, margin: Floats, target: Floats) -> Floats:
        return self.inner.value(self._inner(margin), target)

    def residual(self, margin: Floats, target: Floats) -> Floats:
        return self.inner.residual(self._inner(margin), target)

    def residual_scale(self, margin: Floats) -> Floats:
        return self.inner.residual_scale(self._inner(margin))

    def slopes(self, margin: Floats, background: Floats, target: Floats) -> Floats:
        own, other = self._inner(margin), self._inner(background)
        near = 1e-7 if self.margin_is_log else 1e-7 * np.abs(background)
        stretch = secant(
            own.T - other, margin.T - background, lambda at: self._stretch(midpoints(margin.T, background, at)), near
        )
        return self.inner.slopes(own, other, target) * stretch

    def mean_over(self, background: Floats) -> Callable[[Floats], Floats]:
        return self.inner.mean_over(self._inner(background))
