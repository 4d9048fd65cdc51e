"""Log loss, for margins that are logits and for margins that are probabilities."""

from collections.abc import Callable

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.attribution.losses.base import Loss, midpoints, secant
from monitor.models.stages import EXPIT, LOG_SHARE, LOG_SOFTMAX, LOGIT, ROUNDING, SMALLEST_PROBABILITY


class LogLoss(Loss):
    """What the kinds share. Each is linear in the target."""

    name = "log_loss"
    domain = "between 0 and 1"

    def accepts(self, labels: Floats) -> Flags:
        return (labels >= 0) & (labels <= 1)

    def log_probabilities(self, margin: Floats) -> Floats:
        """Of every class, so of two for one output."""
        raise NotImplementedError

    def value(self, margin: Floats, target: Floats) -> Floats:
        loss: Floats = -(_every_class(target) * self.log_probabilities(margin)).sum(axis=-1)
        return loss

    def residual(self, margin: Floats, target: Floats) -> Floats:
        return target - self.prediction(margin)

    def residual_scale(self, margin: Floats) -> Floats:
        probability = self.prediction(margin)
        return np.sqrt(np.maximum(probability * (1 - probability), SMALLEST_PROBABILITY))

    def mean_over(self, background: Floats) -> Callable[[Floats], Floats]:
        mean = self.log_probabilities(background).mean(axis=0)
        return lambda target: -(_every_class(target) * mean).sum(axis=-1)


def _every_class(shares: Floats) -> Floats:
    return np.concatenate([1 - shares, shares], axis=-1) if shares.shape[-1] == 1 else shares


class Logistic(LogLoss):
    smooth = canonical = True

    def prediction(self, margin: Floats) -> Floats:
        return EXPIT.forward(margin)

    def margin(self, prediction: Floats) -> Floats:
        return LOGIT.forward(prediction)

    def log_probabilities(self, margin: Floats) -> Floats:
        logs: Floats = -np.logaddexp(0, np.concatenate([margin, -margin], axis=-1))
        return logs

    def slopes(self, margin: Floats, background: Floats, target: Floats) -> Floats:
        rise = np.logaddexp(0, margin.T) - np.logaddexp(0, background)
        mean = secant(rise, margin.T - background, lambda at: EXPIT.forward(midpoints(margin.T, background, at)), 1e-4)
        return (mean - target.T)[None]


class Softmax(LogLoss):
    """Each class weighs in by the logarithmic mean of its two probabilities, scaled so that the weights sum to 1.

    That splits the change of log-sum-exp exactly, ignores a shift of all margins, and is `Logistic` for two classes.
    """

    canonical = True

    def prediction(self, margin: Floats) -> Floats:
        return np.exp(self.log_probabilities(margin))

    def margin(self, prediction: Floats) -> Floats:
        return LOG_SHARE.forward(prediction)

    def log_probabilities(self, margin: Floats) -> Floats:
        return LOG_SOFTMAX.forward(margin.T).T

    def slopes(self, margin: Floats, background: Floats, target: Floats) -> Floats:
        means = LOG_SOFTMAX.class_weights(np.ascontiguousarray(margin.T), np.ascontiguousarray(background.T))
        means -= target.T[:, None, :]
        return means


class Probability(LogLoss):
    """For a forest, whose trees add up to the probability itself."""

    def prediction(self, margin: Floats) -> Floats:
        return np.clip(margin, 0, 1)

    def margin(self, prediction: Floats) -> Floats:
        return prediction

    def _shares(self, margin: Floats) -> Floats:
        shares = _every_class(margin)
        return np.where(shares < ROUNDING, 0, shares)

    def log_probabilities(self, margin: Floats) -> Floats:
        return np.log(np.clip(self._shares(margin), SMALLEST_PROBABILITY, 1))

    def slopes(self, margin: Floats, background: Floats, target: Floats) -> Floats:
        own, other = self._shares(margin).T[:, None, :], self._shares(background).T[:, :, None]
        rise = self.log_probabilities(margin).T[:, None, :] - self.log_probabilities(background).T[:, :, None]

        def tangent(at: Flags) -> Floats:
            middle = midpoints(own, other, at)
            return (middle > 0) / np.maximum(middle, SMALLEST_PROBABILITY)  # the clipped loss is flat at 0

        slopes = -_every_class(target).T[:, None, :] * secant(rise, own - other, tangent, 1e-6 * other)
        return slopes[1:] - slopes[:1] if margin.shape[1] == 1 else slopes
