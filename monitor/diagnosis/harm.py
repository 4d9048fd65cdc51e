"""The one estimator of what a fault costs, by the best means at hand.

A fault that can be undone is measured on its own rows, scored as logged and as mended. One that cannot is put into
the healthy rows before it, and that figure is weighed against the rise in loss. Without labels the mended prediction
stands in for the label, which for a calibrated model gives the divergence between the two predictions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.detection.sample import Sample
from monitor.diagnosis.daily_means import DailyMeans
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.registry import DIAGNOSES
from monitor.diagnosis.scoring import Scored
from monitor.incidents.incident import Harm, Hypothesis
from monitor.incidents.selection import Selection

_EXAMPLES = 5
_EARLY_ROWS = 50


@dataclass(frozen=True)
class _Figure:
    """A mean loss per row, with its standard error."""

    value: float = 0.0
    error: float = 0.0

    def __add__(self, other: "_Figure") -> "_Figure":
        return _Figure(self.value + other.value, float(np.hypot(self.error, other.error)))


def estimate_harm(parts: Sequence[Hypothesis], evidence: Evidence, confirmed: bool) -> Harm | None:
    """`confirmed` says that labels have shown the harm on an earlier day. None if there are no rows to go by."""
    parameters, lead, everything = evidence.parameters, parts[0], evidence.rows(parts[0].since)
    undone = [part for part in parts if evidence.undo(part, evidence, everything.take(slice(0))) is not None]
    lost = [part for part in parts if part not in undone]
    imitable = [part for part in lost if DIAGNOSES[part.diagnosis].inject(part, everything.take(slice(0))) is not None]

    def concerned(rows: Sample) -> Flags:
        chosen = [Selection(within=part.rows.within) if part in imitable else part.rows for part in parts]
        return np.asarray(np.any([rows.meet(each) for each in chosen], axis=0))

    def mended(rows: Sample) -> Sample:
        for part in undone:
            rows = evidence.undo(part, evidence, rows) or rows
        return rows

    inside, before = concerned(everything), evidence.before(lead.onset)
    if not everything.weight[inside].sum():
        return None
    scale = everything.weight[inside].sum() / everything.weight.sum() / evidence.reference.mean_loss
    rows = everything.take(inside).thinned(parameters.scored_rows)
    before = (before.take(concerned(before)) or before).thinned(parameters.scored_rows)
    logged, repaired = evidence.score(rows), evidence.score(mended(rows))
    divergence = _divergence(logged, repaired, evidence)
    simulated, simulated_blind = _simulated(imitable, before, evidence)
    estimate = _mean(divergence, rows).value + simulated.value

    counts, selective = _usable_labels(repaired, not lost, evidence)
    telling = divergence + rows.meet(lead.rows) * 1e-12
    days, added, refuted, removed = rows.day, estimate, False, None
    if len(set(rows.day[counts].tolist())) >= 2:
        kept = evidence.score(mended(rows.take(counts))).plausible(evidence.absurd_loss)
        own = counts & np.isin(rows.id, kept.rows.id) if len(kept.loss) < counts.sum() else counts
        gain = _mean(np.where(own, logged.loss - repaired.loss, np.nan), rows)
        usual = evidence.labelled(before) or evidence.labelled(evidence.frozen)
        # The reference's rows stand in for days before the onset, so the version of those days scores them.
        usual = usual.with_version(evidence.pinned(lead), usual.day <= max(evidence.reference.days).toordinal())
        earlier = evidence.score(usual).plausible(evidence.absurd_loss)
        left = _Figure(*_daily(kept).rise_from(_daily(earlier)))
        shown = gain + left if lost else gain
        measured = gain + _weighed(left, simulated) if imitable else shown
        if lead.diagnosis == "shift" and left.value > parameters.confirm_z * left.error:
            measured = gain + left  # the rows' loss rose by more than one offset takes away
        # A repair that helps while the loss is no higher than before proves nothing.
        really_up = gain.value + left.value + (left.error if lead.sure else 0) >= gain.value / 3
        proven = shown.value > (parameters.confirm_z - lead.sure) * shown.error or (lead.vague and not lost)
        confirmed = confirmed or (proven and really_up)
        ceiling = shown.value + parameters.confirm_z * shown.error
        if not lost:
            ceiling = min(ceiling, gain.value + left.value + parameters.confirm_z * left.error)
        refuted = not confirmed and ceiling < estimate / 2 and bool(evidence.counts(rows).any())
        if confirmed or refuted:
            added, days = measured.value, rows.day[counts]
        if confirmed and not lost and gain.value > left.error:
            removed = gain.value / (gain.value + max(left.value, 0.0))
        telling = np.where(own & rows.meet(lead.rows), logged.loss - (0 if lost else repaired.loss), -np.inf)
    elif lost and not imitable:
        return None
    examples = tuple(rows.id[np.argsort(-telling, kind="stable")[:_EXAMPLES]].tolist())
    blind = (_mean(divergence, rows).value + simulated_blind) * scale if lead.role == "break" else None
    first, last = int(days.min()), int(days.max())
    return Harm(float(added * scale), first, last, bool(confirmed), bool(refuted), blind, removed, selective, examples)


def _daily(scored: Scored) -> DailyMeans:
    return DailyMeans.of(scored.loss, scored.rows, weighted=True)


def _mean(values: Floats, rows: Sample) -> _Figure:
    daily = DailyMeans.of(values, rows, weighted=True)
    return _Figure(daily.mean, daily.error())


def _divergence(broken: Scored, healthy: Scored, evidence: Evidence) -> Floats:
    """What each row is expected to lose, if the healthy prediction is right on average."""
    margins = np.stack([broken.margin, healthy.margin])
    losses = evidence.recent.scorer.loss(broken.rows, margins, healthy.prediction)
    divergence: Floats = np.maximum(losses[0] - losses[1], 0)
    return divergence


def _simulated(parts: Sequence[Hypothesis], before: Sample, evidence: Evidence) -> tuple[_Figure, float]:
    """The harm of the same faults on the rows before them: by those rows' labels if they have any, and without."""
    if not parts:
        return _Figure(), 0.0
    broken = before
    for part in parts:
        broken = DIAGNOSES[part.diagnosis].inject(part, broken) or broken
    share, healthy, struck = max(part.share for part in parts), evidence.score(before), evidence.score(broken)
    blind = _mean(_divergence(struck, healthy, evidence), before)
    cap = evidence.absurd_loss
    counts = evidence.counts(before) & (healthy.loss < cap)
    found = _mean(np.where(counts, struck.loss - healthy.loss, np.nan), before) if counts.mean() > 0.5 else blind
    found = found if found.value > 2 * found.error else blind
    error = np.hypot(found.error, evidence.parameters.simulation_error * found.value)
    return _Figure(found.value * share, float(error) * share), blind.value * share


def _weighed(first: _Figure, second: _Figure) -> _Figure:
    """Two figures of one thing, each by its precision."""
    weight = second.error**2 / (first.error**2 + second.error**2 + 1e-300)
    return _Figure(weight * first.value + (1 - weight) * second.value, first.error * np.sqrt(weight))


def _usable_labels(mended: Scored, wholly: bool, evidence: Evidence) -> tuple[Flags, bool]:
    """The rows whose labels count, with the early ones if they are a fair sample; and whether those are selective.

    Early labels are fair if their rows are predicted like the rest, and, once `wholly` mended, predicted rightly.
    """
    rows = mended.rows
    counts = evidence.counts(rows)
    early, waiting = rows.labelled & ~counts, ~rows.labelled & ~evidence.is_judged(rows)
    if early.sum() < _EARLY_ROWS:
        return counts, False
    limit, prediction = evidence.parameters.confirm_z, mended.prediction
    if waiting.sum() > 1:
        gap = prediction[early].mean(axis=0) - prediction[waiting].mean(axis=0)
        if np.any(gap**2 > limit**2 * prediction.var(axis=0) * (1 / early.sum() + 1 / waiting.sum())):
            return counts, True
    bias = mended.residual[early].sum(axis=0) ** 2 > limit**2 * mended.variance[early].sum(axis=0)
    return (counts, wholly) if bias.any() else (counts | early, False)
