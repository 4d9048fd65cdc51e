"""Exact values for a model whose structure is known."""

from collections.abc import Sequence

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.attribution.linear import LinearKernel
from monitor.attribution.lookups import LookupKernel
from monitor.attribution.losses.base import Loss
from monitor.attribution.results import Weighed
from monitor.attribution.slopes import Slopes
from monitor.attribution.terms import separate
from monitor.attribution.trees.kernel import TreeKernel
from monitor.models.ensemble import Ensemble
from monitor.models.forms import Composition
from monitor.models.lookups import LookupTrees


def block_rows(lines: int) -> int:
    """How many rows to take at a time, so that an array with this many lines stays near 16 MB."""
    return int(np.clip(2**21 // max(lines, 1) // 64 * 64, 64, 4096))


class ExactKernel:
    """Weighs each part's Shapley values, for each pair of a row and a background row, by the slope between them."""

    def __init__(self, form: Composition, player_of_column: Ints, players: int, background: Floats, loss: Loss) -> None:
        self.form, self.players, self.slopes = form, players, Slopes(form, loss)
        self.background_sums = form.sums(background)
        self.terms = separate(self.slopes, self.background_sums, *form.bounds())
        weights = None if self.terms is None else self.terms.weights
        nodes = sum(len(trees.end) for one, _ in form.parts if isinstance(one, Ensemble) for trees in one.outputs)
        # One kernel for each output of each part, with the lines of the encoded columns that it reads.
        self.outputs: list[TreeKernel | LinearKernel | LookupKernel] = []
        self._lines: list[slice] = []
        for part, lines in form.parts:
            shared = (player_of_column[lines], players, background[lines], weights)
            if isinstance(part, Ensemble):
                self.outputs += [TreeKernel(trees, *shared, len(trees.end) / nodes) for trees in part.outputs]
            elif isinstance(part, LookupTrees):
                self.outputs += [LookupKernel(part, output, *shared) for output in range(part.width)]
            else:
                self.outputs += [LinearKernel(factors, *shared) for factors in part.weights]
            self._lines += [lines] * part.width
        # A block's largest arrays have a line for each column, or for each slope that a row needs.
        most = max(len(background), players * form.width) // 2
        self.block_rows = block_rows(max(most, self.background_sums.size) if self.terms is None else most)

    def weigh(self, encoded: Floats, sums: Floats, targets: Sequence[Floats], plain: bool) -> Weighed:
        if self.terms is None:
            slopes = self.slopes.between(sums, self.background_sums, targets, plain)
        else:
            slopes = self.terms.coefficients(self.slopes, sums, targets, plain)
        (channels, _, width, rows), unweighed = slopes.shape, plain and not self.form.head
        terms = np.array([width] * channels + [1] * unweighed)
        coefficients = np.zeros((len(terms), width, rows))
        coefficients[channels:, 0] = 1
        values = np.zeros((channels + unweighed * self.form.width, self.players, rows))
        for kernel, lines, mix in zip(self.outputs, self._lines, self.form.mix.weights.T, strict=True):
            fed = np.flatnonzero(mix)
            np.einsum("s,cstr->ctr", mix[fed], slopes[:, fed], out=coefficients[:channels])
            found = kernel.weigh(encoded[lines], coefficients, terms)
            values[:channels] += found[:channels]
            for output in fed if unweighed else ():
                values[channels + output] += mix[output] * found[-1]
        return Weighed([each.T for each in values[: len(targets)]], values[len(targets) :].T if plain else None)
