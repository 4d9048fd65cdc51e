"""How likely a label is, given a prediction, as the healthy days show it."""

import numpy as np

from monitor.arrays import Floats
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.scoring import Scored
from monitor.stats.calibration import Calibration

_DEGREES = 4.0  # of Student's t, so that one odd label proves little
_DOUBT = 0.02  # of a classifier's probabilities
_MAD = 0.741  # the median |t| at those degrees of freedom


class LabelModel:
    """A regressor's errors follow a t distribution whose scale goes with the prediction."""

    def __init__(self, healthy: Scored, calibration: Calibration) -> None:
        self._calibration, self.classifies = calibration, calibration.classifies
        self._centre, self._width = 0.0, 1.0
        if not self.classifies and len(healthy.loss):
            errors = (healthy.target - healthy.prediction)[:, 0] / self.scale(healthy)
            self._centre = float(np.median(errors))
            self._width = max(float(np.median(np.abs(errors - self._centre))) / _MAD, 0.3 * float(errors.std()), 0.1)

    @classmethod
    def before(cls, onset: int, evidence: Evidence) -> "LabelModel":
        return evidence.once(
            ("label model", onset), lambda: cls(evidence.comparable(onset, onset)[1], evidence.reference.calibration)
        )

    def scale(self, scored: Scored) -> Floats:
        return np.interp(scored.margin[:, 0], self._calibration.knots, self._calibration.label_spreads) * self._width

    def expected(self, scored: Scored) -> Floats:
        """Each row's typical label; for a classifier, the chances of (rows, classes)."""
        if not self.classifies:
            return scored.prediction[:, 0] + self._centre / self._width * self.scale(scored)
        chances = as_classes(self._calibration.chance(scored.prediction))
        doubted: Floats = (1 - _DOUBT) * chances / chances.sum(axis=1, keepdims=True) + _DOUBT / chances.shape[1]
        return doubted

    def log_density(self, scored: Scored) -> Floats:
        if self.classifies:
            chance: Floats = (self.expected(scored) * as_classes(scored.target)).sum(axis=1)
            return np.log(chance)
        return log_t(scored.target[:, 0] - self.expected(scored), self.scale(scored))


def log_t(errors: Floats, scale: Floats | float) -> Floats:
    """The log density of errors, less a constant of about 1."""
    density: Floats = -(_DEGREES + 1) / 2 * np.log1p(np.minimum(np.abs(errors / scale), 1e100) ** 2 / _DEGREES)
    return density - np.log(scale)


def as_classes(outputs: Floats) -> Floats:
    """A binary model's one output as two."""
    return np.column_stack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs
