"""Changes that are worth knowing of and wake nobody: other customers, another volume, other predictions."""

from dataclasses import replace

import numpy as np
from scipy.special import bdtrc

from monitor.detection.alarm import Alarm, Signal
from monitor.diagnosis.base import Diagnosis
from monitor.diagnosis.daily_means import DailyMeans
from monitor.diagnosis.evidence import Evidence
from monitor.incidents.incident import Hypothesis
from monitor.incidents.sentence import WHEN
from monitor.stats.sums import Total
from monitor.wording import listed, percent

_MOST_COLUMNS = 8
_BY_CHANCE = 1e-4


class InputShift(Diagnosis):
    """The mean of some columns has stepped and stayed. It ends when they are back, or have become the normal."""

    name, role, signals = "input_shift", "notice", (Signal.RISE, Signal.FALL)

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        if any(each.diagnosis == self.name for each in evidence.known) or not self._has_moved(alarm, evidence):
            return None
        moved = [each for each in evidence.alarms if each.signal in self.signals and self._has_moved(each, evidence)]
        moved.sort(key=lambda each: -abs(each.effect) / self._spread(each, evidence))
        columns = tuple(dict.fromkeys(each.columns[0] for each in moved))[:_MOST_COLUMNS]
        return self.new(columns, moved[0].onset, vague=True)

    def review(self, hypothesis: Hypothesis, evidence: Evidence, calm_days: int) -> Hypothesis:
        rows = evidence.rows(hypothesis.onset), evidence.before(hypothesis.onset)
        after, before = (DailyMeans.of(evidence.inputs.placed(each, hypothesis.columns[0]), each) for each in rows)
        moved, days = after.means - before.mean, evidence.parameters.lasting_days
        if len(moved) > days and abs(moved[-days:].mean()) < abs(size := moved[:days].mean()) / 4:
            last = after.days[np.cumsum(moved / size - 0.5).argmax()]
            return replace(hypothesis, calm=int(last) + 1, ended=True)
        return replace(hypothesis, ended=evidence.today - hypothesis.onset >= evidence.parameters.compared_days)

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        return f"The values of {listed(hypothesis.columns)} {'had' if past else 'have'} moved {WHEN}"

    def _has_moved(self, alarm: Alarm, evidence: Evidence) -> bool:
        parameters, column = evidence.parameters, alarm.columns[0]
        lasting = alarm.strength >= 1.5 and evidence.today - alarm.onset + 1 >= parameters.lasting_days
        far = alarm.effect >= parameters.moved_spread * self._spread(alarm, evidence)
        broken = any(column in each.columns for each in evidence.known)
        return lasting and far and not broken and not evidence.is_clumped(column)

    def _spread(self, alarm: Alarm, evidence: Evidence) -> float:
        return max(float(evidence.inputs.spread[evidence.recent.codebook.position[alarm.columns[0]]]), 1e-9)


class Volume(Diagnosis):
    """The number of rows has stepped and stayed."""

    name, role, signals = "volume", "notice", (Signal.VOLUME,)

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        if alarm.strength < 1 or evidence.today - alarm.onset + 1 < evidence.parameters.lasting_days:
            return None
        change = evidence.volume_change(alarm.onset)
        far = abs(np.log(change)) >= np.log(evidence.parameters.volume_factor)
        return self.new((), alarm.onset, level=change) if far else None

    def review(self, hypothesis: Hypothesis, evidence: Evidence, calm_days: int) -> Hypothesis:
        days = evidence.parameters.lasting_days
        first = evidence.today - days + 1
        if first > hypothesis.onset and abs(np.log(evidence.volume_change(hypothesis.onset, first))) < np.log(1.2):
            return replace(hypothesis, calm=first, ended=True)
        return replace(hypothesis, ended=evidence.today - hypothesis.onset >= evidence.parameters.compared_days)

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        return f"Traffic {'was at' if past else 'is at'} {hypothesis.level:.0%} of its usual volume {WHEN}"


class PredictionMismatch(Diagnosis):
    """Logged predictions are not the model's own."""

    name, role = "prediction_mismatch", "notice"

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        limit, sums, whole = evidence.parameters.mismatched_share, evidence.day.sums, evidence.reference.whole
        share = _mismatched(evidence, evidence.today)
        # A steady trickle below the limit crosses it on some days by chance; `check` and the report tell of that.
        usual = min(whole.total[Total.MISMATCHED] / whole.rows, limit)
        if share <= limit or bdtrc(sums.total[Total.MISMATCHED] - 1, sums.rows, usual) > _BY_CHANCE:
            return None
        return self.new((), evidence.today, level=share)

    def review(self, hypothesis: Hypothesis, evidence: Evidence, calm_days: int) -> Hypothesis:
        days = [day for day in evidence.recent.measured if day >= hypothesis.onset]
        bad = [day for day in days if _mismatched(evidence, day) > evidence.parameters.mismatched_share]
        calm = [day for day in days if day > max(bad, default=0)]
        level = float(np.mean([_mismatched(evidence, day) for day in days if day not in calm] or hypothesis.level))
        return replace(hypothesis, level=level, calm=min(calm, default=None), ended=len(calm) >= calm_days - 1)

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        return (
            f"Logged predictions {'differed' if past else 'differ'} from the model's own "
            f"in {percent(hypothesis.level)} of rows {WHEN}: "
            "another model served those rows, or it got other features than were logged"
        )


def _mismatched(evidence: Evidence, day: int) -> float:
    sums = [each.sums for each in evidence.recent.measured[day]]
    return float(sum(each.total[Total.MISMATCHED] for each in sums) / sum(each.rows for each in sums))
