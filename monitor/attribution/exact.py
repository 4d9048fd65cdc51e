"""Exact values for a model whose structure is known."""

from collections.abc import Sequence

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.attribution.linear import LinearKernel
from monitor.attribution.losses.base import Loss
from monitor.attribution.results import Weighed
from monitor.attribution.terms import separate
from monitor.attribution.trees.kernel import TreeKernel
from monitor.models.ensemble import Ensemble
from monitor.models.model import Linear


def block_rows(lines: int) -> int:
    """How many rows to take at a time, so that an array with this many lines stays near 16 MB."""
    return int(np.clip(2**21 // max(lines, 1) // 64 * 64, 64, 4096))


class ExactKernel:
    """Weighs each pair of a row and a background row by the loss's slope between them."""

    def __init__(
        self, form: Ensemble | Linear, player_of_column: Ints, players: int, background: Floats, loss: Loss
    ) -> None:
        self.loss, self.background_margin = loss, form.margin(background)
        bounds = form.bounds() if isinstance(form, Ensemble) else (-np.inf, np.inf)
        self.terms = separate(loss, self.background_margin, *bounds)
        weights = None if self.terms is None else self.terms.weights
        shared = (player_of_column, players, background, weights)
        self.outputs: Sequence[TreeKernel | LinearKernel] = (
            [TreeKernel(trees, *shared) for trees in form.outputs]
            if isinstance(form, Ensemble)
            else [LinearKernel(factors, *shared) for factors in form.weights]
        )
        # A block's largest arrays have a line for each column, or for each slope that a row needs.
        lines = max(len(background), players * len(self.outputs)) // 2
        if self.terms is None:
            lines = max(lines, self.background_margin.size)
        self.block_rows = block_rows(lines)

    def weigh(self, encoded: Floats, margin: Floats, targets: Sequence[Floats], plain: bool) -> Weighed:
        if self.terms is None:
            slopes = [self.loss.slopes(margin, self.background_margin, target) for target in targets]
            width = len(self.background_margin)
        else:
            slopes = [self.terms.coefficients(self.loss, margin, target) for target in targets]
            width = len(self.terms.anchors)
        terms = np.array([width] * len(targets) + [1] * plain)
        coefficients = np.zeros((len(terms), width, len(margin)))
        coefficients[len(targets) :, 0] = 1
        parts = []
        for output, kernel in enumerate(self.outputs):
            for channel, slope in enumerate(slopes):
                coefficients[channel] = slope[output]
            parts.append(kernel.weigh(encoded, coefficients, terms))
        values = [sum((part[k] for part in parts[1:]), parts[0][k]).T for k in range(len(targets))]
        return Weighed(values, np.stack([part[-1].T for part in parts], axis=-1) if plain else None)
