"""A column repeats one value: a default, or the last one that its source sent."""

from dataclasses import replace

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

_ALL = 0.97  # of rows, allowing for a first day that was partly healthy


class Stuck(RowDiagnosis):
    """A number has a new spike, or a code has no other value left. A code that is merely more common is not stuck."""

    name, role, signals, is_share = "stuck", "break", (Signal.REPEATED, Signal.RUN), True
    repeats = True

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        column, rows = alarm.columns[0], evidence.rows(alarm.onset)
        values, counts = np.unique(rows[column][rows[column] == rows[column]], return_counts=True)
        if not len(values) or (evidence.is_daily(column) and alarm.signal != Signal.RUN):
            return None
        if not evidence.is_code(column) and len(counts) > 1 and counts.max() < 2 * np.sort(counts)[-2]:
            return None  # coarser values, with no one spike
        text = rows.codebook.text(column, values[counts.argmax()])
        found = self.new(alarm.columns, alarm.onset, values=(text,), rows=Selection((Condition(column, (text,)),)))
        if not (fitted := self.fit(found, evidence, redate=alarm.signal != Signal.RUN)):
            return None
        if alarm.signal == Signal.RUN:
            return replace(fitted, sure=True) if alarm.strength >= 1 else None
        if (evidence.is_code(column) and fitted.level < _ALL) or not self.stands_out(fitted, evidence):
            return None
        return replace(fitted, sure=_is_plain(fitted, evidence))

    def signal(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
        return rows.meet(hypothesis.rows.any_of[0]).astype(float)

    def inject(self, hypothesis: Hypothesis, rows: Sample) -> Sample:
        value = rows.codebook.number(hypothesis.columns[0], hypothesis.values[0])
        return rows.with_values({hypothesis.columns[0]: value}, np.ones(len(rows), bool))

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        share = "" if hypothesis.level > 0.995 else f" in {percent(hypothesis.level)} of rows"
        state = f"stuck at {listed(hypothesis.values)}{share}{place_words(hypothesis)}"
        return f"{listed(hypothesis.columns)} {'was' if past else 'is'} {state} {WHEN}"


def _is_plain(found: Hypothesis, evidence: Evidence) -> bool:
    """Whether no true state of the world would give these values: a ward that closed, or a price at its cap."""
    column, within = found.columns[0], found.rows.within
    if evidence.volume_change(found.onset) <= (1 + (found.usual or 0.0) / found.level) / 2:
        return False
    if evidence.is_code(column):
        return not within or within.column not in evidence.recent.model_columns
    return found.level >= 0.5 or float(found.values[0]).is_integer()
