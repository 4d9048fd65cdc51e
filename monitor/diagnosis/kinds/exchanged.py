"""Two whole columns of numbers have traded places."""

from dataclasses import replace

import numpy as np

from monitor.arrays import Floats
from monitor.detection.alarm import Alarm, Signal
from monitor.detection.sample import Sample
from monitor.diagnosis.base import RowDiagnosis, place_words
from monitor.diagnosis.evidence import Evidence
from monitor.incidents.incident import Hypothesis
from monitor.incidents.repair import Repair
from monitor.incidents.sentence import WHEN
from monitor.wording import listed

_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
_MISFIT = 0.15  # of the distance between the two columns' old quantiles
_MOST_PARTNERS = 8


class Exchanged(RowDiagnosis):
    """One column rose and another fell on the same day, and each now has the other's quantiles."""

    name, role, signals, is_share = "exchanged", "break", (Signal.RISE,), True

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        fallen = [each for each in evidence.alarms if each.signal == Signal.FALL and abs(each.onset - alarm.onset) <= 1]
        for other in sorted(fallen, key=lambda each: -each.strength)[:_MOST_PARTNERS]:
            pair = (*alarm.columns, *other.columns)
            if any(map(evidence.is_code, pair)):
                continue
            old, new = (_quantiles(rows, pair) for rows in (evidence.before(alarm.onset), evidence.rows(alarm.onset)))
            if np.abs(new - old[::-1]).sum(axis=1).max() < _MISFIT * np.abs(old[0] - old[1]).sum():
                found = self.new(pair, alarm.onset, kind="swap", repair=Repair("swap_columns", pair), sure=True)
                fitted = self.fit(found, evidence)
                return fitted if fitted and self.stands_out(fitted, evidence) else None
        return None

    def signal(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
        """Whether the row's two numbers are in the order that is the rarer one on the reference."""
        first, second = hypothesis.columns
        usually_above = np.sum(evidence.frozen[first] > evidence.frozen[second]) > len(evidence.frozen) / 2
        gap = (rows[first] - rows[second]) * (-1 if usually_above else 1)
        return np.where(gap == gap, gap > 0, np.nan)

    def sized(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Hypothesis:
        return replace(hypothesis, share=1.0)

    def undo(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Sample:
        first, second = hypothesis.columns
        return rows.with_values({first: rows[second], second: rows[first]}, self.struck(hypothesis, rows))

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        return f"{listed(hypothesis.columns)} {'looked' if past else 'look'} swapped{place_words(hypothesis)} {WHEN}"


def _quantiles(rows: Sample, columns: tuple[str, ...]) -> Floats:
    known = [rows[column][np.isfinite(rows[column])] for column in columns]
    quantiles: Floats = np.arcsinh([np.quantile(own if len(own) else [np.nan], _QUANTILES) for own in known])
    return quantiles
