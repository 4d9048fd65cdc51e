"""Changes that are worth knowing of and wake nobody: other customers, or another volume."""

from dataclasses import replace

import numpy as np

from monitor.detection.alarm import Alarm, Signal
from monitor.diagnosis.base import Diagnosis
from monitor.diagnosis.daily_means import DailyMeans
from monitor.diagnosis.evidence import Evidence
from monitor.incidents.incident import Hypothesis
from monitor.incidents.sentence import WHEN
from monitor.wording import listed

_MOST_COLUMNS = 8
_SAME_VOLUME = 1.2


class InputShift(Diagnosis):
    """The mean rank of some columns has stepped and stayed. It ends when they are back, or have become the normal."""

    name, origin, signals = "input_shift", "input", (Signal.MOVED,)

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        if any(each.diagnosis == self.name for each in evidence.known) or not self._has_moved(alarm, evidence):
            return None
        moved = [each for each in evidence.alarms if each.signal in self.signals and self._has_moved(each, evidence)]
        moved.sort(key=lambda each: -abs(each.effect))
        return self.new(tuple(each.columns[0] for each in moved)[:_MOST_COLUMNS], moved[0].onset, vague=True)

    def review(self, hypothesis: Hypothesis, evidence: Evidence, calm_days: int) -> Hypothesis:
        relations, is_normal = evidence.recent.relations, _is_normal(hypothesis, evidence)
        if hypothesis.columns[0] not in relations.columns:
            return replace(hypothesis, ended=is_normal)
        rows = evidence.rows(hypothesis.onset), evidence.before(hypothesis.onset)
        after, before = (DailyMeans.of(relations.ranks(each, hypothesis.columns[0]), each) for each in rows)
        moved, days = after.means - before.mean, evidence.parameters.lasting_days
        if len(moved) > days and abs(moved[-days:].mean()) < abs(size := moved[:days].mean()) / 4:
            last = after.days[np.cumsum(moved / size - 0.5).argmax()]
            return replace(hypothesis, calm=int(last) + 1, ended=True)
        return replace(hypothesis, ended=is_normal)

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        return f"The values of {listed(hypothesis.columns)} {'had' if past else 'have'} moved {WHEN}"

    def _has_moved(self, alarm: Alarm, evidence: Evidence) -> bool:
        parameters, column = evidence.parameters, alarm.columns[0]
        lasting = alarm.strength >= 1.5 and evidence.age(alarm.onset) + 1 >= parameters.lasting_days
        broken = any(column in each.columns and each.is_break and not each.ended for each in evidence.known)
        far = abs(alarm.effect) >= parameters.moved_spread
        return lasting and far and not broken and not evidence.is_clumped(column)


class Volume(Diagnosis):
    """The number of rows has stepped and stayed."""

    name, origin = "volume", "world"

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        parameters, sizes = evidence.parameters, evidence.recent.sizes
        days = list(sizes)[-parameters.lasting_days :]
        if any(each.diagnosis == self.name for each in evidence.known) or days[0] not in evidence.recent.measured:
            return None
        change, error = evidence.volume_change(days[0])
        if abs(np.log(change)) < max(np.log(parameters.volume_factor), parameters.input_z * error):
            return None
        # Each of the days must show it, the first too.
        daily = np.log([evidence.volume_change(days[0], day, day)[0] for day in days]) / np.log(change)
        return self.new((), days[0], level=change) if daily.min() >= 0.4 else None

    def review(self, hypothesis: Hypothesis, evidence: Evidence, calm_days: int) -> Hypothesis:
        first = list(evidence.recent.sizes)[-evidence.parameters.lasting_days :][0]
        change = evidence.volume_change(hypothesis.onset, first)[0]
        if first > hypothesis.onset and abs(np.log(change)) < np.log(_SAME_VOLUME):
            return replace(hypothesis, calm=first, ended=True)
        return replace(hypothesis, ended=_is_normal(hypothesis, evidence))

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        return f"Traffic {'was at' if past else 'is at'} {hypothesis.level:.0%} of its usual volume {WHEN}"


def _is_normal(hypothesis: Hypothesis, evidence: Evidence) -> bool:
    return evidence.today - hypothesis.onset >= evidence.parameters.compared_days
