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
        scored = evidence.score(rows)
        differs, served = as_served(scored, evidence)
        struck &= np.isnan(rows.served) if lead.witness == "unanswered" else differs
        return Counterfactual(struck, evidence.score_at(scored, served).take(struck), scored.margin[None, struck])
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
    own = found.actual.rows
    if lead.witness == "unanswered":
        return Harm(None, first, last, earned=True, measured_on=evidence.today, example_ids=tuple(own.id[:_EXAMPLES]))
    if not own.weight.sum():
        return Harm(0.0, first, last, measured_on=evidence.today)
    return _Weighing(parts, rows, found, evidence).harm(confirmed)


class _Weighing:
    """A fault's rows against their right predictions. Its figures are shares of the reference's loss, over all rows."""

    def __init__(self, parts: Sequence[Hypothesis], rows: Sample, found: Counterfactual, evidence: Evidence) -> None:
        self._lead, self._rows, self._found, self._evidence = parts[0], rows, found, evidence
        self._sure, self._actual = any(part.sure for part in parts), found.actual
        self._is_proved = self._lead.is_exact and not self._sure and not self._lead.vague  # by labels
        self._scale = float(rows.weight[found.struck].sum() / rows.weight.sum() / evidence.reference.mean_loss)
        self._right, self._divergence, self._spread = _against_guesses(found, evidence)
        usable, self._selective = _usable_labels(self._right, len(found.guesses) == 1, evidence)
        self._counts = usable & self._right.is_plausible(evidence.absurd_loss)

    def harm(self, confirmed: bool) -> Harm | None:
        """The measured harm where labels prove or refute it, and else the estimate."""
        parameters, lead, own = self._evidence.parameters, self._lead, self._actual.rows
        gains = np.where(self._counts, self._actual.loss - self._right.loss, np.nan)
        telling = np.nan_to_num(gains, nan=-np.inf) if self._counts.any() else self._divergence
        worst = np.argsort(-telling, kind="stable")[:_EXAMPLES]
        struck = StruckRows(lead, self._rows, self._found.struck, self._actual, self._right, worst, self._evidence)
        estimate, estimate_error = self._scaled(_mean(self._divergence, own))
        times = parameters.unnamed_floor if self._is_proved else parameters.guessed_floor
        blind = Harm(
            estimate,
            int(self._rows.day.min()),
            int(self._rows.day.max()),
            earned=(self._sure or self._is_proved) and estimate - estimate_error >= parameters.min_added_loss * times,
            measured_on=self._evidence.today,
            estimate=estimate if lead.origin != "world" else None,
            selective_labels=self._selective,
            example_ids=tuple(own.id[worst].tolist()),
        )
        if self._counts.sum() < 2:
            return replace(blind, errors=struck.estimated(self._found.guesses)) if lead.origin != "world" else None

        gain, gain_error = self._scaled(_mean(gains, own))
        left, left_error = self._scaled(_left_over(lead, self._right.take(self._counts), self._evidence))
        measured, error = self._measured(gain, gain_error, left, left_error)
        floor, days = self._floor(), own.day[self._counts]
        by_labels = lead.origin == "world" or lead.witness == "labels" or self._is_proved
        z = 0 if by_labels else parameters.confirm_z - self._sure  # what labels have proved needs no second proof
        proven = measured - error >= floor and measured > z * error
        if lead.is_break and not self._sure:  # guesses gain by their spread alone, so the repair must mend a rise
            proven = proven and gain > error and gain + left >= gain / 3
        highest = measured + parameters.confirm_z * error
        refuted = highest < floor or (lead.is_break and not confirmed and max(highest, gain + left) < estimate / 4)
        if len(np.unique(days)) >= parameters.lasting_days:  # labels have had their chance
            is_belied = measured + 2 * error < estimate
            refuted |= measured < floor / 2 and (is_belied or not self._sure or estimate < floor)
            confirmed |= is_belied
        if not (proven or refuted or confirmed):
            earned = blind.earned and measured + error / 2 >= floor
            return replace(blind, earned=earned, errors=struck.estimated(self._found.guesses))
        harm = replace(blind, added_loss=measured, confirmed=not refuted, refuted=refuted)
        harm = replace(harm, earned=proven and not refuted, errors=struck.measured(self._counts))
        if not self._evidence.is_judged(self._rows).all():
            harm = replace(harm, first=int(days.min()), last=int(days.max()))
        is_mended = lead.repair and lead.repair.action != "impute" and not refuted and gain > left_error
        return replace(harm, removed=self._removed(gain, left)) if is_mended else harm

    def _floor(self) -> float:
        """The least measured harm that earns a page."""
        parameters, lead = self._evidence.parameters, self._lead
        times = 1 if lead.is_exact else parameters.guessed_floor if lead.is_break else parameters.unnamed_floor
        return parameters.min_added_loss * times

    def _measured(self, gain: float, error: float, left: float, left_error: float) -> tuple[float, float]:
        """The harm and its standard error, from what the repair gains and from the rise in loss that it leaves."""
        evidence, lead, limit = self._evidence, self._lead, self._evidence.parameters.confirm_z
        # A best guess misses too, and that much of the harm no repair takes away.
        measured = gain + self._scaled(_mean(np.where(self._counts, self._spread, np.nan), self._actual.rows))[0]
        if lead.origin == "world" and left > limit * left_error and not evidence.lasting:
            # The rows' loss rose by more than one offset takes away. What the other rows' did too is not its doing.
            measured += max(left - max(self._scaled(self._elsewhere())[0], 0), 0)
        if lead.is_break and not lead.is_exact:  # guesses may be off, so the loss must have risen by about as much
            rise, rise_error = self._scaled(_left_over(lead, self._actual.take(self._counts), evidence))
            # Values that are plainly lost cost what their repair gains, even while a season lowers the loss.
            is_plain = self._sure and lead.kind in ("stuck", "missing") and gain > limit * error
            least = min(gain, self._scaled(_mean(self._divergence, self._actual.rows))[0]) if is_plain else -np.inf
            if rise + limit * rise_error < measured / 2 and not is_plain:
                return rise, rise_error
            measured = max(float(np.clip(measured, rise - 2 * rise_error, rise + 2 * rise_error)), least)
        return measured, error

    def _removed(self, gain: float, left: float) -> float:
        """The repair's share of the rise in all rows, as it may have found only a part of the fault."""
        beyond, error = self._elsewhere()
        beyond *= beyond > self._evidence.parameters.confirm_z * error
        return gain / (gain + max(left, 0.0) + beyond * (1 / self._evidence.reference.mean_loss - self._scale))

    def _elsewhere(self) -> tuple[float, float]:
        """`_left_over` of the rows that the fault did not strike."""
        evidence, rows = self._evidence, self._rows.take(~self._found.struck)
        scored = evidence.score(evidence.labelled(rows).thinned(evidence.parameters.scored_rows))
        return _left_over(self._lead, scored.plausible(evidence.absurd_loss), evidence, outside=True)

    def _scaled(self, of_struck_rows: tuple[float, float]) -> tuple[float, float]:
        return float(self._scale * of_struck_rows[0]), float(self._scale * of_struck_rows[1])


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
