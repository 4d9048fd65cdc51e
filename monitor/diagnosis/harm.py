"""The one estimator of what a fault costs: the loss as it was, less the loss as it should have been.

Every other known fault is repaired on both sides, so that a page carries its own harm and no other's. Without labels
the right prediction stands in for the label, which for a calibrated model gives the divergence between the two.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.detection.sample import Sample
from monitor.diagnosis.causes.serving import as_served
from monitor.diagnosis.causes.worse_version import as_logged
from monitor.diagnosis.daily_means import DailyMeans
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.label_errors import StruckRows
from monitor.diagnosis.scoring import Scored
from monitor.incidents.incident import Harm, Hypothesis

_EXAMPLES = 5
_EARLY_ROWS = 50
_GUESSES = 8  # for each lost value
_MOST_ROWS = 24_000  # that are asked whether the fault struck them


@dataclass(frozen=True)
class Counterfactual:
    """The rows that a fault struck, as they were predicted and as they should have been."""

    struck: Flags  # among the rows that were asked about
    actual: Scored
    guesses: Floats  # (guesses, struck rows, outputs): the right margins, of which there are several for a lost value


def counterfactual(
    parts: Sequence[Hypothesis], evidence: Evidence, rows: Sample, most: int | None = None
) -> Counterfactual:
    """`rows` have the other faults repaired. Of more than `most` struck rows, a fair part is scored."""
    lead = parts[0]
    struck = np.any([evidence.on_days_of(each, rows) & rows.meet(each.rows) for each in parts], axis=0)
    if lead.is_break:
        repaired, struck, copies = replace(rows, guessed=np.zeros(len(rows), bool)), np.zeros(len(rows), bool), 1
        for part in (each for each in parts if each.repair):
            repaired, own = evidence.repaired(part, repaired)
            struck |= own
            copies = _GUESSES if part.repair and part.repair.guesses else copies
        chosen = struck & (rows.draw < (most or np.inf) / max(struck.sum(), 1) / (1 if copies == 1 else 4))
        actual, right = evidence.score(rows.take(chosen)), repaired.take(chosen)
        if copies > 1 and chosen.any():
            right = Sample.concat([actual.rows] * copies)
            for part in (each for each in parts if each.repair):
                right = evidence.repaired(part, right, copies)[0]
        margins = evidence.recent.scorer.margins(right) if chosen.any() else np.zeros((0, rows.offset.shape[1]))
        return Counterfactual(
            struck, actual, margins.reshape(-1, *actual.margin.shape) if chosen.any() else margins[None]
        )
    if lead.origin == "serving":
        own = evidence.score(rows)
        differs, served = as_served(own, evidence)
        struck &= np.isnan(rows.served) if lead.witness == "unanswered" else differs
        return Counterfactual(struck, evidence.score_at(own, served).take(struck), own.margin[None, struck])
    if lead.origin == "model":
        struck &= rows.version != lead.values[1]
    actual = evidence.score(rows.take(struck & (rows.draw < (most or np.inf) / max(struck.sum(), 1))))
    right = actual.rows
    for part in parts:
        right = evidence.undo(part, evidence, right)
    return Counterfactual(struck, actual, evidence.score(right).margin[None])


def estimate_harm(parts: Sequence[Hypothesis], evidence: Evidence, confirmed: bool) -> Harm | None:
    """`confirmed` says that labels have shown the harm on an earlier day. None if there are no rows to go by."""
    parameters, lead = evidence.parameters, parts[0]
    if lead.origin in ("serving", "model"):  # these lie further along the chain than the inputs
        evidence = as_logged(evidence)
    rows = evidence.rows(lead.since, min(evidence.today, max(part.calm or evidence.today + 1 for part in parts) - 1))
    rows = rows.take(np.any([evidence.on_days_of(part, rows) for part in parts], axis=0)).thinned(_MOST_ROWS)
    if not rows.weight.sum():
        return None
    first, last = int(rows.day.min()), int(rows.day.max())
    if lead.origin == "label":
        return _of_labels(lead, evidence, rows)
    found = counterfactual(parts, evidence, rows, parameters.scored_rows)
    actual, own = found.actual, found.actual.rows
    if lead.witness == "unanswered":
        return Harm(None, first, last, earned=True, measured_on=evidence.today, example_ids=tuple(own.id[:_EXAMPLES]))
    if not own.weight.sum():
        return Harm(0.0, first, last, measured_on=evidence.today)
    scale = float(rows.weight[found.struck].sum() / rows.weight.sum() / evidence.reference.mean_loss)
    right, divergence, spread = _against_guesses(found, evidence)
    estimate, estimate_error = (scale * each for each in _mean(divergence, own))
    floor = parameters.min_added_loss * (1 if lead.is_exact else parameters.unnamed_floor)
    floor = parameters.min_added_loss * parameters.guessed_floor if lead.is_break and not lead.is_exact else floor
    sure = any(part.sure for part in parts)
    earned = bool(sure and estimate - estimate_error >= parameters.min_added_loss * parameters.guessed_floor)
    blind = Harm(estimate, first, last, estimate=estimate if lead.origin != "world" else None, earned=earned)
    counts, selective = _usable_labels(right, len(found.guesses) == 1, evidence)
    counts &= (
        ~(right.loss > evidence.absurd_loss)
        if np.sum(right.loss > evidence.absurd_loss) <= max(2, len(own) // 1000)
        else True
    )
    telling = np.where(counts, actual.loss - right.loss, -np.inf) if counts.any() else divergence
    worst = np.argsort(-telling, kind="stable")[:_EXAMPLES]
    struck = StruckRows(lead, rows, found.struck, actual, right, worst, evidence)
    blind = replace(blind, selective_labels=selective, example_ids=tuple(own.id[worst].tolist()))
    blind = replace(blind, measured_on=evidence.today, errors=struck.estimated(found.guesses))
    if counts.sum() < 2:
        return blind if lead.origin != "world" else None

    gain, error = (scale * each for each in _mean(np.where(counts, actual.loss - right.loss, np.nan), own))
    # A best guess misses too, and that much of the harm no repair takes away.
    measured = gain + scale * _mean(np.where(counts, spread, np.nan), own)[0]
    left, left_error = (scale * each for each in _left_over(lead, right.take(counts), evidence))
    if lead.origin == "world" and left > parameters.confirm_z * left_error and not evidence.lasting:
        # The rows' loss rose by more than one offset takes away. What the other rows' did too is not its doing.
        measured += max(left - max(scale * _elsewhere(lead, rows.take(~found.struck), evidence)[0], 0), 0)
    if lead.is_break and not lead.is_exact:  # guesses may be off, so the loss must have risen by about as much
        rise, rise_error = (scale * each for each in _left_over(lead, actual.take(counts), evidence))
        if rise + parameters.confirm_z * rise_error < measured / 2:
            measured, error = rise, rise_error
        measured = float(np.clip(measured, rise - 2 * rise_error, rise + 2 * rise_error))
    z = parameters.confirm_z - 1 if sure else parameters.confirm_z
    proven = measured - error >= floor and (measured > z * error or lead.origin == "world" or lead.witness == "labels")
    if not sure and lead.is_break:  # guesses gain by their spread alone, and a repair that helps must mend a rise
        proven = proven and gain > error and gain + left >= gain / 3
    highest = measured + parameters.confirm_z * error
    refuted = bool(
        highest < floor or (lead.is_break and not confirmed and highest < estimate / 4 and gain + left < estimate / 4)
    )
    # After a week, labels have had their chance: a page without harm ends, and an estimate that they belie is dropped.
    if len(np.unique(own.day[counts])) >= parameters.lasting_days:
        refuted |= bool(measured < floor / 2)
        confirmed |= bool(measured + 2 * error < estimate)
    if not (proven or refuted or confirmed):
        return replace(blind, earned=blind.earned and measured + error / 2 >= floor)
    days = own.day[counts]
    harm = replace(
        blind, added_loss=measured, confirmed=not refuted, refuted=refuted, earned=bool(proven) and not refuted
    )
    harm = replace(harm, errors=struck.measured(counts))
    if not evidence.is_judged(rows).all():
        harm = replace(harm, first=int(days.min()), last=int(days.max()))
    if lead.repair and lead.repair.action != "impute" and not refuted and gain > left_error:
        # What the repair leaves is judged on all rows too, as it may have found only a part of the fault.
        beyond, beyond_error = _elsewhere(lead, rows.take(~found.struck), evidence)
        beyond *= (beyond > parameters.confirm_z * beyond_error) * (1 / evidence.reference.mean_loss - scale)
        harm = replace(harm, removed=gain / (gain + max(left, 0.0) + beyond))
    return harm


def _of_labels(fault: Hypothesis, evidence: Evidence, rows: Sample) -> Harm | None:
    """What broken labels do to the loss that is shown. Either way they hide the true one, which earns a page."""
    after = evidence.score(evidence.labelled(rows).thinned(evidence.parameters.scored_rows))
    before = evidence.comparable(fault.onset, fault.onset)[1]
    if not len(after.loss) or not len(before.loss):
        return None
    added = (_mean(after.loss, after.rows)[0] - _mean(before.loss, before.rows)[0]) / evidence.reference.mean_loss
    examples = tuple(after.rows.id[np.argsort(-after.loss, kind="stable")[:_EXAMPLES]].tolist())
    days = int(after.rows.day.min()), int(after.rows.day.max())
    return Harm(added, *days, confirmed=True, earned=True, measured_on=evidence.today, example_ids=examples)


def _against_guesses(found: Counterfactual, evidence: Evidence) -> tuple[Scored, Floats, Floats]:
    """The best guess of the right prediction, and what the actual one and that guess are expected to lose."""
    actual, scorer = found.actual, evidence.recent.scorer
    right = evidence.score_at(actual, found.guesses.mean(axis=0))
    lost = np.zeros((2, len(actual.loss)))
    for guess in found.guesses:
        losses = scorer.loss(
            actual.rows, np.stack([actual.margin, right.margin, guess]), evidence.score_at(actual, guess).prediction
        )
        lost += np.maximum(losses[:2] - losses[2], 0) / len(found.guesses)
    return right, lost[0], lost[1]


def _left_over(fault: Hypothesis, after: Scored, evidence: Evidence, outside: bool = False) -> tuple[float, float]:
    """How much more some rows lose than such rows did before the fault, and the standard error of that."""
    before = evidence.comparable(fault.onset, fault.onset)[1]
    if not len(before.loss):
        before = evidence.score(evidence.labelled(evidence.frozen)).plausible(evidence.absurd_loss)
    alike = before.rows.meet(fault.rows) != outside
    if alike.sum() >= _EARLY_ROWS / 2 and (fault.origin == "world" or fault.kind == "swap" or not fault.rows.any_of):
        before = before.take(alike)
    now, then = (DailyMeans.of(each.loss, each.rows, weighted=True) for each in (after, before))
    return now.rise_from(then)


def _elsewhere(fault: Hypothesis, rows: Sample, evidence: Evidence) -> tuple[float, float]:
    """`_left_over` of the rows that the fault did not strike."""
    scored = evidence.score(evidence.labelled(rows).thinned(evidence.parameters.scored_rows))
    return _left_over(fault, scored.plausible(evidence.absurd_loss), evidence, outside=True)


def _mean(values: Floats, rows: Sample) -> tuple[float, float]:
    daily = DailyMeans.of(values, rows, weighted=True)
    return daily.mean, daily.error() if daily.rows > 1 else abs(daily.mean)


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
