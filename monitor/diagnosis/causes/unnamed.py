"""A page of release 0.1.0 whose stored row does not say which values were at fault."""

import numpy as np

from monitor.arrays import Floats
from monitor.detection.alarm import Alarm
from monitor.detection.sample import Sample
from monitor.diagnosis.base import RowDiagnosis
from monitor.diagnosis.evidence import Evidence
from monitor.incidents.incident import Hypothesis


class Unnamed(RowDiagnosis):
    """It is never proposed. It lasts until the loss is back to what it was before."""

    name, origin, signals, comes_and_goes = "unnamed", "world", (), False

    def propose(self, alarm: Alarm, evidence: Evidence) -> None:
        return None

    def signal(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
        loss = np.minimum(evidence.score(rows).loss, evidence.reference.calibration.loss_cap)
        return np.where(evidence.counts(rows), loss, np.nan)

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        return hypothesis.present_tense
