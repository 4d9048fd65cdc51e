"""A new version is worse than the one before it, as after a bad training run."""

from dataclasses import replace

import numpy as np

from monitor.arrays import Floats
from monitor.detection.alarm import Alarm
from monitor.detection.sample import Sample
from monitor.diagnosis.base import RowDiagnosis
from monitor.diagnosis.daily_means import DailyMeans
from monitor.diagnosis.evidence import Evidence
from monitor.incidents.incident import Hypothesis
from monitor.incidents.sentence import WHEN
from monitor.wording import listed, percent

_TESTED_DAYS = 14  # of a version's first
_MOST_VERSIONS = 4  # that are new at once


class WorseVersion(RowDiagnosis):
    """Both versions score the very same rows, so neither the season nor a canary's customers can favour one."""

    name, role, confinable = "worse_version", "change", False

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        first_days: dict[str, int] = {}
        for day, measured in evidence.recent.measured.items():
            first_days = {version: day for each in measured for version in each.by_version} | first_days
        today = [version for each in evidence.recent.measured[evidence.today] for version in each.by_version]
        young = [version for version in sorted(today) if 0 < evidence.today - first_days[version] < _TESTED_DAYS]
        found = [self._compared(version, first_days[version], evidence) for version in young[:_MOST_VERSIONS]]
        return max(filter(None, found), key=lambda each: each.fit, default=None)

    def signal(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
        """The loss as served less that of the good version, for the rows of the bad one and of any after it."""
        signal, chosen = np.full(len(rows), np.nan), evidence.counts(rows) & (rows.day >= hypothesis.onset)
        own = rows.take(chosen)
        signal[chosen] = evidence.score(own).loss - evidence.score(own.with_version(hypothesis.values[1])).loss
        return signal

    def review(self, hypothesis: Hypothesis, evidence: Evidence, calm_days: int) -> Hypothesis:
        """A fault upstream is no excuse, nor a charge: both versions get the rows as logged."""
        if not evidence.can_score(hypothesis.values[1]):
            return hypothesis
        return super().review(hypothesis, evidence.given(()), calm_days)

    def sized(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Hypothesis:
        new, old = hypothesis.values
        own = evidence.labelled(rows.take(rows.version == new))
        losses = [float(evidence.score(each).loss @ own.weight) for each in (own, own.with_version(old))]
        return replace(hypothesis, figures={"worse": losses[0] / losses[1] - 1}) if losses[1] else hypothesis

    def undo(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Sample:
        return rows.with_version(hypothesis.values[1], self.struck(hypothesis, rows))

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        new, old = (listed([version]) for version in hypothesis.values)
        size = f"({percent(hypothesis.figures['worse'])} more loss on the same rows)"
        return f"Version {new} {'was' if past else 'is'} worse than version {old} {WHEN} {size}"

    def _compared(self, new: str, first_day: int, evidence: Evidence) -> Hypothesis | None:
        old, logged = evidence.version_before(first_day), evidence.given(())
        old = evidence.recent.predecessor if old == new else old
        bad = [each.values for each in evidence.known if each.diagnosis == self.name]
        if old == new or bad or not evidence.day.judged or not evidence.can_score(old):
            return None
        rows = logged.labelled(logged.rows(first_day))
        served = logged.score(rows.take(rows.version == new).thinned(evidence.parameters.scored_rows)).plausible(
            logged.absurd_loss
        )
        loss = DailyMeans.of(served.loss, served.rows, weighted=True)
        if len(loss.days) < 2:
            return None
        gap = DailyMeans.of(served.loss - logged.score(served.rows.with_version(old)).loss, served.rows, weighted=True)
        # Few days cannot show how much days differ, and an ordinary version wins some and loses some.
        usual = (evidence.parameters.version_rise * (loss.mean - gap.mean)) ** 2
        error = gap.error(max(usual, float(np.var(gap.means, ddof=1)) - gap.row_variance * np.mean(1 / gap.counts)))
        if gap.mean < evidence.parameters.step_z * error or not _worse_without_breaks(new, old, first_day, evidence):
            return None
        found = self.fit(self.new((), first_day, values=(new, old), fit=gap.mean / error), logged, redate=False)
        return found and replace(found, version=old)


def _worse_without_breaks(new: str, old: str, first_day: int, evidence: Evidence) -> bool:
    """Two good versions may answer a broken input very differently, so the new one must lose on sound rows too."""
    breaks = [each for each in evidence.known if each.role == "break" and (each.calm or np.inf) > first_day]
    if not breaks:
        return True
    mendable = all(map(evidence.given(breaks).can_undo, breaks))
    rows = evidence.given(breaks).rows(first_day) if mendable else evidence.before(min(each.onset for each in breaks))
    rows = evidence.labelled(rows).thinned(evidence.parameters.scored_rows)
    losses = [evidence.score(rows.with_version(version)).loss @ rows.weight for version in (new, old)]
    return bool(losses[0] >= (1 + evidence.parameters.version_rise) * losses[1])
