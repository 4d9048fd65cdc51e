"""A new version is worse than the one before it, as after a bad training run."""

from dataclasses import replace

import numpy as np
import pandas as pd

from monitor.arrays import Floats
from monitor.detection.alarm import Alarm
from monitor.detection.sample import Sample
from monitor.diagnosis.base import RowDiagnosis
from monitor.diagnosis.daily_means import DailyMeans
from monitor.diagnosis.evidence import Evidence
from monitor.incidents.incident import Hypothesis
from monitor.incidents.sentence import WHEN
from monitor.wording import listed, percent

_TESTED_DAYS = 14  # of a version's first batches
_MOST_VERSIONS = 4  # that are new at once
_ROWS, _EXPLAINED_ROWS = 3000, 600
_NAMED_SHARE = 0.2  # of the rise in SHAP loss


class WorseVersion(RowDiagnosis):
    """Both versions score the very same rows, so neither the season nor a canary's customers can favour one.

    The test is on the roots of the losses, which a heavy tail cannot drown; the harm is of the losses themselves.
    """

    name, origin, comes_and_goes = "worse_version", "model", False

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        if any(each.origin == "model" for each in evidence.lasting):
            return None
        first_days: dict[str, int] = {}
        for day, measured in evidence.recent.measured.items():
            first_days = {version: day for each in measured for version in each.by_version} | first_days
        today = [version for each in evidence.recent.measured[evidence.today] for version in each.by_version]
        young = [version for version in sorted(today) if evidence.age(first_days[version]) < _TESTED_DAYS]
        found = [self._compared(version, first_days[version], evidence) for version in young[:_MOST_VERSIONS]]
        return max(filter(None, found), key=lambda each: each.fit, default=None)

    def signal(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
        """How much worse than the good version each row was served; without its label, whether by the bad one."""
        if hypothesis.witness == "served":
            return np.where(rows.day >= hypothesis.onset, rows.version == hypothesis.values[0], np.nan)
        signal, chosen = np.full(len(rows), np.nan), evidence.counts(rows) & (rows.day >= hypothesis.onset)
        own = rows.take(chosen)
        served, good = (np.sqrt(evidence.score(each).loss) for each in (own, own.with_version(hypothesis.values[1])))
        signal[chosen] = served - good
        return signal

    def review(self, hypothesis: Hypothesis, evidence: Evidence, calm_days: int) -> Hypothesis:
        """A fault upstream is no excuse, nor a charge: both versions get the inputs as logged."""
        if not evidence.can_score(hypothesis.values[1]):
            return hypothesis
        if hypothesis.witness == "served" and evidence.day.judged:
            hypothesis = replace(hypothesis, witness="", peak=0.0)
        return super().review(hypothesis, as_logged(evidence), calm_days)

    def is_confinable(self, hypothesis: Hypothesis) -> bool:
        return False

    def sized(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Hypothesis:
        new, old = hypothesis.values
        own = evidence.labelled(rows.take(rows.version == new))
        losses = [float(evidence.score(each).loss @ own.weight) for each in (own, own.with_version(old))]
        return replace(hypothesis, figures={"worse": losses[0] / losses[1] - 1}) if losses[1] else hypothesis

    def undo(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Sample:
        return rows.with_version(hypothesis.values[1], self.struck(hypothesis, evidence, rows))

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        new, old = (listed([version]) for version in hypothesis.values)
        rows = "the rows of the weeks before" if "earlier" in hypothesis.figures else "the same rows"
        where = f", most of it in the SHAP loss of {listed(hypothesis.features)}" if hypothesis.features else ""
        size = f"({percent(hypothesis.figures['worse'])} more loss on {rows}{where})"
        return f"Version {new} {'was' if past else 'is'} worse than version {old} {WHEN} {size}"

    def _compared(self, new: str, first_day: int, evidence: Evidence) -> Hypothesis | None:
        old, parameters = evidence.version_before(first_day), evidence.parameters
        old = evidence.recent.predecessor if old == new else old
        if old == new or not evidence.can_score(old):
            return None
        own = evidence.labelled(evidence.rows(first_day))
        own = own.take((own.version == new) & ~own.guessed).thinned(_ROWS)
        worse, z = _gap(own, new, old, evidence)
        # It may have been trained on the rows before it, so to lose on those too says much.
        earlier = evidence.labelled(evidence.before(first_day)) or evidence.labelled(evidence.frozen)
        earlier = earlier.take(~earlier.guessed).thinned(_ROWS)
        # A surrogate only comes near its version, so what was served must also have lost more than before.
        imitated = evidence.reference.fidelity is not None
        if imitated and evidence.loss_change(first_day) < parameters.version_rise:
            return None
        if len(own) and (worse < parameters.version_rise or z < parameters.confirm_z / 2):
            return None
        if not len(own) and evidence.age(first_day):
            return None  # nothing is new since its first night
        worse_before, z_before = _gap(earlier, new, old, evidence)
        proven_before = not imitated and worse_before >= parameters.version_rise and z_before >= parameters.step_z
        if not proven_before and not (z >= parameters.step_z and len(np.unique(own.day)) >= 2):
            return None
        found = self.new(
            (), first_day, values=(new, old), features=_blamed(own or earlier, new, old, evidence),
            fit=max(z, z_before), sure=proven_before, witness="" if len(own) else "served",
            figures={"worse": worse} if len(own) else {"worse": worse_before, "earlier": 1.0},
        )  # fmt: skip
        logged = as_logged(evidence)
        found = self.measured(self.calibrated(found, logged), logged)
        return replace(found, version=old) if found.peak > 0 else None


def as_logged(evidence: Evidence) -> Evidence:
    """With no fault taken out but broken labels."""
    return evidence.given([each for each in evidence.known if each.origin == "label"])


def _gap(rows: Sample, new: str, old: str, evidence: Evidence) -> tuple[float, float]:
    """By what share the new version's loss is the higher, and the z of that."""
    if not len(rows):
        return 0.0, 0.0
    good = evidence.score(rows.with_version(old)).plausible(evidence.absurd_loss)
    bad, weight = evidence.score(good.rows.with_version(new)), good.rows.weight
    gap = DailyMeans.of(np.sqrt(bad.loss) - np.sqrt(good.loss), good.rows, weighted=True)
    # Few days cannot show how much days differ, and an ordinary version wins some and loses some.
    least = float(evidence.parameters.version_rise / 2 * np.sqrt(good.loss).mean()) ** 2
    seen = float(np.var(gap.means, ddof=1) - gap.row_variance * np.mean(1 / gap.counts)) if len(gap.days) > 1 else 0.0
    worse = float(bad.loss @ weight) / max(float(good.loss @ weight), 1e-300) - 1
    return worse, gap.mean / (gap.error(max(least, seen)) + 1e-300)


def _blamed(rows: Sample, new: str, old: str, evidence: Evidence) -> tuple[str, ...]:
    """The features whose SHAP loss rose most from the old version to the new, on the same rows."""
    rows = rows.thinned(_EXPLAINED_ROWS)
    means = []
    for version in (new, old):
        features, found = evidence.recent.scorer.attribute(rows, version)
        means.append(pd.Series(rows.weight @ found.shap_loss, list(features)))
    rise = means[0].sub(means[1], fill_value=0).clip(lower=0).sort_values(ascending=False, kind="stable")
    named = rise[(rise > 0) & (rise >= _NAMED_SHARE * rise.sum())]
    return tuple(named.index) if named.sum() > rise.sum() / 2 else ()
