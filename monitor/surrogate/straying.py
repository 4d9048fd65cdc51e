"""Tells a fault of the service from a retraining, where logged predictions have left the surrogate.

A retrained model is another function of the inputs, and not far from the last. A fault is no such function, or is far.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.surrogate.boosting import CORRECTION, explained_share
from monitor.surrogate.fidelity import POOR

FAR_SIGMAS = 4  # of the surrogate's usual error
LEAST_ROWS = 10
_LEAST_FAR_ROWS = 5
_LARGE, _UNUSUAL = 0.1, 8  # a day's squared error, over the predictions' variance and over the usual error
_BEYOND_RECORD = 4  # times the worst recent day's error
_FALLBACK_SHARE = 0.02
_FITTED_ROWS = 100  # from which a day can show whether it is a function of the inputs
_LABELLED_ROWS, _NO_WORSE = 20, 1.2


@dataclass(frozen=True)
class Departure:
    """One version's rows of one day, of the kind that the surrogate knows. All is on the scale of the margin."""

    encoded: Floats  # the inputs, and the time, since a new version may take over during a day
    logged: Floats
    given: Floats  # by the surrogate
    label_errors: Floats  # (2, labelled rows): the squared errors of the logged predictions and of the surrogate's
    usual: float  # the surrogate's squared error on a recent day
    variance: float  # of the reference's predictions

    @cached_property
    def error(self) -> float:
        return float(np.mean((self.logged - self.given) ** 2))

    @cached_property
    def _far(self) -> Flags:
        return np.asarray(np.abs(self.logged - self.given) > FAR_SIGMAS * np.sqrt(self.usual))

    def is_fault(self, commonest_share: float, record: float | None) -> bool:
        """`record` is the worst recent error, if a column vouches that the version is still the same."""
        is_poor = self.usual > (1 - POOR) * self.variance
        if is_poor or self._far.sum() < _LEAST_FAR_ROWS or self._is_vouched_for():
            return False
        if self._has_fallback(commonest_share):
            return True
        if self.error < max(_LARGE * self.variance, _UNUSUAL * self.usual):
            return False
        if record is not None:
            return self.error > _BEYOND_RECORD * record
        return self.error > self.variance or (len(self.logged) >= _FITTED_ROWS and not self._is_function())

    def _is_vouched_for(self) -> bool:
        """Whether the labels show that the logged predictions are no worse than the surrogate's."""
        logged, given = self.label_errors.sum(axis=1)
        return bool(self.label_errors.shape[1] >= _LABELLED_ROWS and logged <= _NO_WORSE * given)

    def _has_fallback(self, commonest_share: float) -> bool:
        """Whether rows that should differ have one and the same prediction, more often than any had before."""
        values, counts = np.unique(self.logged[self._far], return_counts=True)
        share, own = counts.max() / len(self.logged), self._far & (self.logged == values[counts.argmax()])
        is_common = counts.max() >= _LEAST_FAR_ROWS and share >= max(_FALLBACK_SHARE, 2 * commonest_share)
        return bool(is_common and self.given[own].var() > FAR_SIGMAS * self.usual)

    def _is_function(self) -> bool:
        return explained_share(self.encoded, self.logged - self.given, CORRECTION) > 0.5
