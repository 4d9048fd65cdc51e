"""The slope of the loss in each of a model's sums, between a row and a background row."""

from collections.abc import Sequence

import numpy as np

from monitor.arrays import Floats
from monitor.attribution.losses.base import Loss
from monitor.models.forms import Composition
from monitor.models.stages import backward, widest

CELLS_AT_ONCE = 2**16  # few enough to stay in the processor's cache


class Slopes:
    """The loss's own slopes, passed back through the model's head."""

    def __init__(self, form: Composition, loss: Loss) -> None:
        self.head, self.margin, self.loss = form.head, form.finish, loss
        self.smooth = loss.smooth and len(form.mix.bias) == 1 and all(stage.smooth for stage in form.head)
        with np.errstate(all="ignore"):
            self._widest = widest(form.head, form.mix.bias[:, None])

    def between(self, sums: Floats, background: Floats, targets: Sequence[Floats], plain: bool) -> Floats:
        """(channels, sums, background, rows), with a channel for each set of targets.

        With `plain`, one follows for each margin, unless there is no head: then the margins are the sums.
        """
        margin, others = self.margin(sums), self.margin(background)
        outputs = margin.shape[1]
        units = np.eye(outputs)[: outputs * (plain and bool(self.head)), :, None, None]
        slopes = np.empty((len(targets) + len(units), *background.T.shape, len(sums)))
        step = max(8, CELLS_AT_ONCE // (self._widest * len(background)))
        for rows in (slice(start, start + step) for start in range(0, len(sums), step)):
            outer = [self.loss.slopes(margin[rows], others, target[rows]) for target in targets]
            stacked = np.stack(np.broadcast_arrays(*outer, *units))
            slopes[..., rows] = backward(self.head, stacked, np.ascontiguousarray(sums[rows].T), background.T)
        return slopes
