"""A column has turned null."""

import numpy as np

from monitor.arrays import Floats
from monitor.detection.alarm import Alarm, Signal
from monitor.detection.sample import Sample
from monitor.diagnosis.base import RowDiagnosis, place_words
from monitor.diagnosis.evidence import Evidence
from monitor.incidents.incident import Hypothesis
from monitor.incidents.selection import Condition, Selection
from monitor.incidents.sentence import WHEN
from monitor.wording import listed, percent


class Missing(RowDiagnosis):
    """The share of nulls has stepped up."""

    name, role, signals, is_share = "missing", "break", (Signal.MISSING,), True

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        rows = Selection((Condition(alarm.columns[0], missing=True),))
        found = self.fit(self.new(alarm.columns, alarm.onset, rows=rows, sure=True), evidence)
        return found if found and self.stands_out(found, evidence) else None

    def signal(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
        return np.isnan(rows[hypothesis.columns[0]]).astype(float)

    def inject(self, hypothesis: Hypothesis, rows: Sample) -> Sample:
        return rows.with_values({hypothesis.columns[0]: np.nan}, np.ones(len(rows), bool))

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        share = f"{percent(hypothesis.level)} of rows{place_words(hypothesis)}"
        return f"{listed(hypothesis.columns)} {'was' if past else 'is'} missing in {share} {WHEN}"
