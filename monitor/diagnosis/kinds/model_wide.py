"""All labels have moved at once, or have stopped following the predictions."""

import numpy as np

from monitor.arrays import Floats
from monitor.detection.alarm import Alarm, Signal
from monitor.detection.sample import Sample
from monitor.diagnosis.base import RowDiagnosis, place_words
from monitor.diagnosis.daily_means import DailyMeans
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.kinds.shift import Shift
from monitor.incidents.incident import Hypothesis
from monitor.incidents.selection import Selection
from monitor.incidents.sentence import WHEN


class ModelWide(Shift):
    """A step in the mean residual of all rows. A gradual one is ageing, which the performance notice tells of."""

    name, signals = "model_wide", (Signal.LEVEL,)

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        if alarm.strength < 1 or alarm.gradual or evidence.today - alarm.onset > evidence.parameters.settling_days:
            return None
        return self._shifted(alarm, Selection(), 1, evidence)

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        return f"{super().describe(hypothesis, past)}, with no one feature at fault"


class Detached(RowDiagnosis):
    """Labels no longer rise with the predictions, as when they are joined to the wrong rows."""

    name, role, signals = "detached", "change", (Signal.SLOPE,)

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        if alarm.strength < 1 or alarm.gradual or alarm.effect <= 0:
            return None
        found = self.fit(self.new((), alarm.onset, kind="model_wide", vague=True), evidence, redate=False)
        if not found:
            return None
        rows = evidence.rows(found.onset), evidence.before(found.onset)
        after, before = (self._daily(found, evidence, each) for each in rows)
        rise, error = after.rise_from(before)
        lost = before.mean < 0 and after.mean >= evidence.parameters.retained * before.mean
        return found if lost and rise >= evidence.parameters.step_z * error else None

    def signal(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
        """Less than zero where a label and its prediction lie on the same side of the day's middle."""
        signal, chosen = np.full(len(rows), np.nan), evidence.counts(rows)
        scored = evidence.score(rows.take(chosen))
        sides = np.ones(scored.target.shape)
        for values in (scored.target, scored.prediction):
            for output, own in enumerate(values.T):
                daily = DailyMeans.of(own, scored.rows)
                sides[:, output] *= np.sign(own - daily.means[daily.days.searchsorted(scored.rows.day)])
        signal[chosen] = -sides.mean(axis=1)
        return signal

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        verb = "hardly followed" if past else "have hardly followed"
        return f"Labels {verb} the predictions{place_words(hypothesis)} {WHEN}, with no one feature at fault"
