"""The labels of some rows, or of all, have moved away from the predictions, in a step or gradually."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from monitor.arrays import Flags, Floats
from monitor.detection.alarm import Alarm, Signal
from monitor.detection.sample import Sample
from monitor.diagnosis.base import RowDiagnosis
from monitor.diagnosis.daily_means import DailyMeans
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.recalibration import best_step
from monitor.diagnosis.scoring import Scored
from monitor.incidents.incident import Hypothesis
from monitor.incidents.selection import Condition, Selection
from monitor.incidents.sentence import WHEN
from monitor.wording import listed, number

_OUTSIDE = 0.4  # of the rows' own move; if the other rows moved more, the change is not theirs
_NEWEST_DAYS = 14
_NAMED_VALUES = 8
_ALL = 0.9
_GROWN_BIAS = 0.5  # of a bias that the rows had before; a smaller move is more of the same
_GROWN = 1.5  # times its first size, at which a step has turned out to be a drift
_ROW_Z, _ROW_Z_BESIDE_FAULTS = 3.0, 6.0  # beside a fault, the alarm itself may be its echo


class Shift(RowDiagnosis):
    """A slice's residuals have left their forecast, and those rows' loss really is up."""

    name, origin, comes_and_goes = "shift", "world", False
    signals: ClassVar[tuple[Signal, ...]] = (Signal.RESIDUAL,)

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        near = evidence.parameters.near_onset
        level = [
            each for each in evidence.alarms if each.signal == Signal.LEVEL and abs(each.onset - alarm.onset) <= near
        ]
        if not alarm.rows or max(each.strength for each in (alarm, *level)) < 1:
            return None
        found = [self._shifted(alarm, rows, sign, evidence) for rows, sign in _either_side(alarm.rows, evidence)]
        return max(filter(None, found), key=lambda each: each.fit, default=None)

    def signal(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
        signal, chosen = (
            np.full(len(rows), np.nan),
            evidence.counts(rows) & rows.meet(Selection(hypothesis.rows.any_of)),
        )
        residual = evidence.score(rows.take(chosen)).residual[:, int(hypothesis.figures.get("output", 0))]
        signal[chosen] = residual * hypothesis.figures["direction"]
        return signal

    def review(self, hypothesis: Hypothesis, evidence: Evidence, calm_days: int) -> Hypothesis:
        if "direction" not in hypothesis.figures:
            residual = _scored(hypothesis.rows, evidence.rows(hypothesis.onset), evidence).residual.sum(axis=0)
            if not residual.any():
                return hypothesis
            output = int(np.abs(residual).argmax())
            hypothesis = replace(hypothesis, figures={"direction": float(np.sign(residual[output])), "output": output})
        return super().review(hypothesis, evidence, calm_days)

    def sized(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Hypothesis:
        within = hypothesis.rows.within
        if within and rows.meet(hypothesis.rows).mean() >= _ALL:  # then the segment alone names its rows
            kind = "drift" if hypothesis.kind == "drift" else "shift"
            hypothesis = replace(
                hypothesis, diagnosis=Shift.name, kind=kind, columns=(), values=(), rows=Selection(within=within)
            )
            if within.column in evidence.recent.model_columns:
                hypothesis = replace(
                    hypothesis, columns=(within.column,), values=within.values, rows=Selection((within,))
                )
        figures, after = dict(hypothesis.figures), _scored(hypothesis.rows, rows, evidence)
        figures["error"], figures["offset"] = _error_and_offset(after, int(figures["output"]), evidence)
        if "error_before" not in figures or evidence.today - hypothesis.onset <= evidence.parameters.settling_days:
            before = _scored(hypothesis.rows, evidence.before(hypothesis.onset), evidence)
            figures["error_before"], figures["offset_before"] = _error_and_offset(
                before, int(figures["output"]), evidence
            )
        classes = evidence.recent.scorer.model_of(evidence.day.version).classes or ()
        note = classes[int(figures["output"])] if len(classes) > 2 else ""
        earlier = evidence.rows(hypothesis.onset, evidence.today - evidence.parameters.compared_days)
        first = self.daily(hypothesis, evidence, earlier) if hypothesis.kind == "shift" and len(earlier) else None
        growing = (
            first and len(first.days) >= evidence.parameters.lasting_days and hypothesis.level > _GROWN * first.mean
        )
        kind = "drift" if growing and hypothesis.kind == "shift" else hypothesis.kind
        return replace(hypothesis, kind=kind, figures=figures, note=note, usual=max(hypothesis.usual or 0.0, 0.0))

    def undo(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Sample:
        figures, offset = hypothesis.figures, rows.offset.copy()
        now, before = figures.get("offset", 0.0), figures.get("offset_before", 0.0)
        step = now - before if now * before > 0 else now
        offset[self.struck(hypothesis, evidence, rows), int(figures.get("output", 0))] += step
        return replace(rows, offset=offset)

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        figures, drifts = hypothesis.figures, hypothesis.kind == "drift"
        error, before, up = figures["error"], figures["error_before"], figures["error"] > figures["error_before"]
        subject = f"Labels of class {listed([hypothesis.note])}" if hypothesis.note else "Labels"
        if (error > 0) == up:
            verb = ("drifted" if drifts else "were") if past else "have been" + " drifting" * drifts
            moved = f"{verb} {'above' if up else 'below'}"
        else:  # as for a quantile, which labels mostly lie on one side of
            moved = f"{'' if past else 'have '}moved {'up' if up else 'down'} against"
        where = f" where {hypothesis.rows}" if hypothesis.rows.conditions else ""
        size = f"(label − prediction: {number(error, signed=True)} on average, {number(before, signed=True)} before)"
        return f"{subject} {moved} the predictions{where} {WHEN} {size}"

    def _shifted(self, alarm: Alarm, rows: Selection, sign: float, evidence: Evidence) -> Hypothesis | None:
        direction, parameters = sign * float(np.sign(alarm.effect)), evidence.parameters
        first = max(alarm.onset, evidence.today - _NEWEST_DAYS + 1) if alarm.gradual else alarm.onset
        after, before = evidence.comparable(first, alarm.onset)
        if not len(after.loss) or any(
            rows.any_of
            and each.is_break
            and not each.is_exact
            and after.rows.guessed.any()
            and rows.any_of[0].column in each.columns
            for each in evidence.known
        ):
            return None
        for known in evidence.lasting:  # one offset does not mend all of a shift's rows, so they are left out
            if known.diagnosis == Shift.name and abs(known.onset - alarm.onset) <= parameters.near_onset:
                after, before = (each.take(~each.rows.meet(known.rows)) for each in (after, before))
        inside = [each.rows.meet(rows) for each in (after, before)]

        def rise(values: list[Floats], outside: bool = False) -> tuple[float, float, DailyMeans]:
            now, then = (
                DailyMeans.of(np.where(own != outside, value, np.nan), each.rows, weighted=True)
                for value, own, each in zip(values, inside, (after, before), strict=True)
            )
            return *now.rise_from(then), then

        residuals = [each.residual[:, alarm.output] * direction for each in (after, before)]
        moved, error, then = rise(residuals)
        # A bias that merely changes sides does no new harm.
        bias, old_bias = _bias(after, inside[0]), _bias(before, inside[1])
        if not moved > 0 or bias < min(old_bias + parameters.loss_rise / 4, 3 * old_bias):
            return None
        if moved < _GROWN_BIAS * then.mean:
            return None
        elsewhere, elsewhere_error, _ = rise(residuals, outside=True)
        if rows.conditions:
            # Most rows must not be blamed for what the few did, nor a mere suspect for what the others did too.
            if (
                elsewhere > _OUTSIDE * moved
                or elsewhere_error == np.inf
                or (alarm.strength < 1 and elsewhere > _ROW_Z * elsewhere_error)
                or (inside[0].mean() > 0.5 and -elsewhere > moved)
            ):
                return None
            if not evidence.is_daily(rows.conditions[0].column):  # the day's other rows share its luck
                error = rise(
                    [_less_the_others(*each) for each in zip(residuals, inside, (after, before), strict=True)]
                )[1]
        added, _, usual = rise([after.loss, before.loss])
        felt = added >= parameters.loss_rise * usual.mean and added + usual.mean >= _reference_loss(rows, evidence)
        if not felt or moved < error * (_ROW_Z_BESIDE_FAULTS if evidence.lasting else _ROW_Z):
            return None
        columns = tuple(each.column for each in rows.any_of)
        kind = "model_wide" if not rows.conditions else "drift" if alarm.gradual else "shift"
        values = tuple(text for each in rows.any_of for text in _values_of(each, evidence))
        share = float(inside[0].mean())
        found = self.new(
            columns, alarm.onset, kind=kind, values=values, rows=rows, vague=True,
            fit=share * (1 - share) * (moved - elsewhere) ** 2,
            figures={"direction": direction, "output": alarm.output},
        )  # fmt: skip
        fitted = self.fit(found, evidence, redate=False)
        if not fitted or fitted.rows == rows:
            return fitted
        # Confined to a segment, it explains more, and those rows date it better than the alarm's did.
        fitted = replace(fitted, fit=fitted.fit * share / max(float(after.rows.meet(fitted.rows).mean()), 1e-9))
        return fitted if alarm.gradual else self.fit(fitted, evidence)


class ModelWide(Shift):
    """A step in the mean residual of all rows. A gradual one is ageing, which the performance notice tells of."""

    name, signals = "model_wide", (Signal.LEVEL,)

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        if alarm.strength < 1 or alarm.gradual or evidence.today - alarm.onset > evidence.parameters.settling_days:
            return None
        return self._shifted(alarm, Selection(), 1, evidence)

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        return f"{super().describe(hypothesis, past)}, with no one feature at fault"


def _either_side(rows: Condition, evidence: Evidence) -> Iterator[tuple[Selection, float]]:
    """A series compares a slice with the other rows, so it also moves when those do."""
    if rows.column not in evidence.recent.model_columns:
        yield Selection(within=rows), 1
        return
    yield Selection((rows,)), 1
    if (rows.low is None) != (rows.high is None):
        yield Selection((replace(rows, low=rows.high, high=rows.low),)), -1
    elif rows.values and len(levels := np.unique(evidence.frozen[rows.column], equal_nan=True)) == 2:
        texts = {evidence.recent.codebook.text(rows.column, level) for level in levels[~np.isnan(levels)]}
        for other in texts - set(rows.values):
            yield Selection((Condition(rows.column, (other,)),)), -1


def _values_of(rows: Condition, evidence: Evidence) -> tuple[str, ...]:
    """The values themselves where a range holds only a few, as one can look those up."""
    frozen = evidence.recent.frozen
    values = np.unique(frozen[rows.column][frozen.meet(rows)])
    if rows.values or rows.missing or not 0 < len(values) <= min(_NAMED_VALUES, frozen.meet(rows).sum() / 10):
        return rows.values or (rows.range_words,)
    return tuple(frozen.codebook.text(rows.column, value) for value in values)


def _bias(scored: Scored, inside: Flags) -> float:
    """The share of some rows' squared error that is bias, for the output where that is largest."""
    errors = (scored.target - scored.prediction)[inside]
    return float(np.max(errors.mean(axis=0) ** 2 / (np.mean(errors**2, axis=0) + 1e-300))) if len(errors) else 0.0


def _less_the_others(residual: Floats, inside: Flags, scored: Scored) -> Floats:
    member = np.unique(scored.rows.day, return_inverse=True)[1]
    others = np.bincount(member, residual * ~inside) / np.maximum(np.bincount(member, ~inside), 1)
    contrast: Floats = residual - others[member]
    return contrast


def _scored(selection: Selection, rows: Sample, evidence: Evidence) -> Scored:
    own = evidence.labelled(rows.take(rows.meet(selection))).thinned(evidence.parameters.scored_rows)
    return evidence.score(own).plausible(evidence.absurd_loss)


def _reference_loss(selection: Selection, evidence: Evidence) -> float:
    """Of the selected rows, or of all rows if that is lower: rows that are merely back to normal are not harmed."""
    own = _scored(selection, evidence.frozen, evidence)
    loss = float(np.average(own.loss, weights=own.rows.weight)) if len(own.loss) else 0.0
    return (1 + evidence.parameters.loss_rise) * (loss if selection.conditions else evidence.reference.mean_loss)


def _error_and_offset(scored: Scored, output: int, evidence: Evidence) -> tuple[float, float]:
    if not len(scored.loss):
        return 0.0, 0.0
    direction = np.broadcast_to(np.arange(scored.margin.shape[1]) == output, scored.margin.shape).astype(float)
    error = np.average((scored.target - scored.prediction)[:, output], weights=scored.rows.weight)
    return float(error), best_step(scored, scored.margin, direction, evidence)
