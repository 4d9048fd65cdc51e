"""An input has broken, in whatever way. The repair that fits best undoes it, and names it only as far as it proves."""

from dataclasses import replace

import numpy as np

from monitor.arrays import Floats
from monitor.detection.alarm import Alarm, Signal
from monitor.detection.sample import Sample
from monitor.detection.support import Tally
from monitor.diagnosis import break_words
from monitor.diagnosis.accounts import Inquiry, Verdict, label_signal
from monitor.diagnosis.base import RowDiagnosis
from monitor.diagnosis.daily_means import DailyMeans
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.label_model import LabelModel
from monitor.incidents.incident import Hypothesis
from monitor.incidents.selection import Condition, Selection
from monitor.repairs.mending import mended
from monitor.repairs.past import Past
from monitor.stats.feature_slices import MAX_CATEGORIES

_SUPPORT = ("far", "outside", "unseen")
_SHARES = (*_SUPPORT, "missing", "recurring", "value", "converted")
_NEW_VALUES = 0.4  # of the rows; beyond it, a number's unseen values are no new customers'


class InputBreak(RowDiagnosis):
    """Its `witness` is the signal of the series that alarmed, or a sharper one that follows from the repair."""

    name, origin = "input", "input"
    signals = (*(each for each in Signal if each <= Signal.RELATION), Signal.RESIDUAL, Signal.EXCESS)

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        by_labels = alarm.signal >= Signal.RESIDUAL
        if alarm.gradual or not alarm.columns or evidence.today - alarm.onset >= 2 * evidence.parameters.compared_days:
            return None
        witness = "labels" if by_labels else "value" if alarm.signal == Signal.SPIKE else alarm.signal.name.lower()
        strength = (
            max(each.strength for each in (alarm, *evidence.alarms) if _is_input_alarm_of(each, alarm))
            if not by_labels
            else 0.0
        )
        figures = {"alarm": strength, "alarm_signal": float(alarm.signal), "usual": alarm.usual, "rise": alarm.effect}
        columns = _block_of(alarm.columns, evidence) if alarm.signal >= Signal.RELATION else alarm.columns
        places = [None, *(_declared_segments(evidence) if by_labels and evidence.is_code(columns[0]) else ())]
        for within in places:
            found = self.new(columns, alarm.onset, witness=witness, figures=figures, rows=Selection(within=within))
            if (explained := self._explained(found, evidence)) and self._stands(explained, evidence):
                break
        else:
            return None
        fitted = self.fit(explained, evidence)
        if fitted and (fitted.onset, fitted.rows.within) != (explained.onset, explained.rows.within):
            again = self._explained(fitted, evidence)
            fitted = self.fit(again, evidence, redate=False) if again and self._stands(again, evidence) else fitted
        return fitted

    def review(self, hypothesis: Hypothesis, evidence: Evidence, calm_days: int) -> Hypothesis:
        found = super().review(hypothesis, evidence, calm_days)
        week, age = evidence.parameters.lasting_days, evidence.age(found.since)
        waited = evidence.age(int(found.figures.get("fitted_on", 0)))
        due = age <= week or (waited >= week and evidence.today - found.since <= evidence.parameters.settling_days)
        if found.calm is None and (due or not found.repair or found.rows.within != hypothesis.rows.within):
            if (again := self._explained(found, evidence)) and again.fit > 0:
                changed = (again.witness, again.values, again.columns) != (found.witness, found.values, found.columns)
                again = replace(again, sure=found.sure or again.sure)
                again = self.calibrated(replace(again, peak=0.0), evidence) if changed else again
                found = self._measured(again, evidence)
        return found

    def is_share(self, hypothesis: Hypothesis) -> bool:
        return hypothesis.witness in _SHARES

    def signal(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
        past, repair, witness = self._past(hypothesis, evidence), hypothesis.repair, hypothesis.witness
        values, first = past.read(rows), np.zeros(len(rows), int)
        if witness == "missing":
            return 1.0 * np.isnan(values)
        if witness in _SUPPORT:
            return np.where(np.isnan(values), np.nan, getattr(past.support, witness)(values, first))
        if witness == "value":
            return 1.0 * np.isin(values, past.numbers(hypothesis.marks))
        if witness == "recurring":
            return _recurring(past, rows, evidence)
        if witness == "relation" or not repair:
            return -past.log_lift(rows)
        if witness == "converted":
            ratio = past.density.log_ratio(values, repair.factor, repair.offset)
            odds = np.clip(np.log((1.001 - hypothesis.share) / max(hypothesis.share, 1e-9)), 0, 3)
            return np.where(np.isnan(ratio), np.nan, ratio > odds)
        if witness == "likeness":
            repaired, struck = mended(repair, past, rows, np.ones(len(rows), bool), np.full(len(rows), 0.5))
            chances = np.column_stack([past.conditional.chances(rows), np.full(len(rows), np.nan)])
            true, logged = (chances[np.arange(len(rows)), past.cells.of(past.read(each))] for each in (repaired, rows))
            return np.where(struck, np.log(true / logged), np.nan)
        signal, counts = np.full(len(rows), np.nan), evidence.counts(rows)
        model = LabelModel(evidence.comparable(hypothesis.onset, hypothesis.onset)[1], evidence.reference.calibration)
        own = rows.take(counts).with_version(evidence.pinned(hypothesis), rows.day[counts] >= hypothesis.onset)
        signal[counts] = np.minimum(
            label_signal(repair, past, own, model, evidence, evidence.parameters.scored_rows), 4
        )
        return signal

    def calibrated(self, hypothesis: Hypothesis, evidence: Evidence) -> Hypothesis:
        found = super().calibrated(hypothesis, evidence)
        # The days before are what the past was learned from, so they flatter it.
        if hypothesis.witness == "relation":
            return replace(found, usual=max(found.usual or 0.0, -self._past(found, evidence).conditional.usual))
        if hypothesis.witness in _SUPPORT:
            usual = hypothesis.figures.get("usual", 0.0)
            return replace(found, usual=usual, row_variance=usual * (1 - usual), day_variance=usual * (1 - usual) / 50)
        return found

    def sized(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Hypothesis:
        return break_words.with_figures(hypothesis, self._past(hypothesis, evidence), rows, evidence)

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        return break_words.clause(hypothesis, past)

    def _past(self, hypothesis: Hypothesis, evidence: Evidence) -> Past:
        return evidence.past(
            hypothesis.repair.read if hypothesis.repair else hypothesis.columns,
            hypothesis.onset,
            hypothesis.rows.within,
        )

    def _explained(self, hypothesis: Hypothesis, evidence: Evidence) -> Hypothesis | None:
        """With the account that fits its days best."""
        within, signal = hypothesis.rows.within, Signal(int(hypothesis.figures.get("alarm_signal", Signal.RELATION)))
        rows = evidence.rows(hypothesis.since)
        rows = rows.take(evidence.on_days_of(hypothesis, rows) & (rows.meet(within) if within else True))
        if not len(rows):
            return None
        columns = hypothesis.repair.read if hypothesis.repair else hypothesis.columns
        if hypothesis.repair and hypothesis.repair.action == "swap_columns":
            columns = _block_of(columns, evidence)
        past = evidence.past(columns, hypothesis.onset, within)
        inquiry = Inquiry(past, rows, hypothesis.onset, _worth(columns[0], signal, evidence), evidence)
        verdict = inquiry.verdict(signal)
        if not verdict or (len(columns) > 1 and verdict.account.repair.action == "impute"):
            return None
        account, repair = verdict.account, verdict.account.repair
        figures = hypothesis.figures | {
            "fitted_on": evidence.today,
            "by_inputs": verdict.by_inputs,
            "by_labels": verdict.by_labels,
        }
        named = repair.values[::2] if len(columns) > 1 and repair.action == "recode" else repair.columns
        witness, marks = _witness(signal, verdict, inquiry, evidence)
        return replace(
            hypothesis,
            kind=account.kind,
            columns=named,
            repair=repair,
            values=break_words.values_of(repair),
            rows=Selection(break_words.conditions_of(repair), within),
            witness=witness,
            marks=marks,
            share=account.share,
            sure=_is_sure(hypothesis, verdict, past, evidence),
            fit=verdict.by_inputs + verdict.by_labels,
            figures=figures,
        )

    def _stands(self, found: Hypothesis, evidence: Evidence) -> bool:
        """Whether it is worth an incident: the inputs prove it, or plainly show something, or the labels prove it."""
        shown = found.figures["alarm"] >= 1 and found.kind in ("missing", "stuck", "new_category")
        if found.sure or (shown and found.figures["by_inputs"] > -evidence.parameters.evidence):
            return True
        if found.fit < evidence.parameters.evidence or found.figures["by_labels"] < evidence.parameters.evidence / 3:
            return False
        return self._labels_prove(found, evidence)

    def _labels_prove(self, found: Hypothesis, evidence: Evidence) -> bool:
        """A model that is out of season gains from many a repair, and did so before the onset too."""
        assert found.repair
        past, parameters = self._past(found, evidence), evidence.parameters
        sides = evidence.comparable(found.onset, found.onset)
        if found.rows.within:
            sides = (
                sides[0].take(sides[0].rows.meet(found.rows.within)),
                sides[1].take(sides[1].rows.meet(found.rows.within)),
            )
        model = LabelModel(sides[1], evidence.reference.calibration)
        signals = [
            np.minimum(label_signal(found.repair, past, s.rows, model, evidence, parameters.scored_rows), 4)
            for s in sides
        ]
        after, before = (DailyMeans.of(signal, side.rows) for signal, side in zip(signals, sides, strict=True))
        struck = np.isfinite(signals[0])
        if not after.rows or after.mean <= 0:
            return False
        if before.rows:
            rise, error = after.rise_from(before)
            if before.mean > -after.mean / 4 or rise < parameters.step_z * error:
                return False
        # The rows must fit worse than such rows did, by a good part of what the repair gains.
        usual = np.isfinite(signals[1]) if before.rows else np.ones(len(signals[1]), bool)
        fits = model.log_density(sides[0]), model.log_density(sides[1])
        lost = fits[1][usual].mean() - fits[0][struck].mean() if usual.any() else np.inf
        few_days = len(after.days) < 2 and found.figures["by_inputs"] < parameters.evidence / 3
        return bool(lost >= after.mean / 3) and not few_days


def _is_input_alarm_of(other: Alarm, alarm: Alarm) -> bool:
    return other.columns == alarm.columns and other.signal <= Signal.RELATION and other.onset == alarm.onset


def _is_sure(hypothesis: Hypothesis, verdict: Verdict, past: Past, evidence: Evidence) -> bool:
    """Whether no state of the world would give these values, so that it may page before labels come."""
    figures, account = hypothesis.figures, verdict.account
    signal, limit = figures.get("alarm_signal"), evidence.parameters.evidence
    if account.kind == "new_category" and account.repair.action == "impute" and not account.repair.sources:
        return False  # new codes come all the time; only a renaming is surely a fault
    if figures.get("alarm", 0) < 1:
        return figures.get("alarm", 0) > 0 and account.kind in ("units", "swap") and verdict.by_inputs >= 2 * limit
    plain = signal in (Signal.MISSING, Signal.FAR) or (
        signal == Signal.UNSEEN and past.is_ordered and figures["rise"] >= _NEW_VALUES
    )
    return bool(plain or verdict.by_inputs >= limit / 2)


def _worth(column: str, signal: Signal, evidence: Evidence) -> float:
    """How many observations a row is. A value that cannot occur says much, however many rows share it."""
    traits, position = evidence.recent.traits, evidence.recent.codebook.position[column]
    if signal in (Signal.OUTSIDE, Signal.RELATION) or signal >= Signal.RESIDUAL:
        return 1 / float(traits.level_effect[position])
    effect = float(traits.tie_effect[position])
    return 1 / (min(effect, max(traits.rows_a_day / 4, 1)) if signal in (Signal.MISSING, Signal.FAR) else effect)


def _witness(signal: Signal, verdict: Verdict, inquiry: Inquiry, evidence: Evidence) -> tuple[str, tuple[str, ...]]:
    """The signal by which to follow a fault, and the values that it counts."""
    repair, trial = verdict.account.repair, inquiry.trial
    if repair.missing:
        return "missing", ()
    if repair.values and repair.action in ("impute", "rename"):
        return "value", repair.values[:: 2 if repair.action == "rename" else 1]
    if verdict.account.kind == "units":
        return "converted", ()
    if signal >= Signal.RELATION and verdict.by_inputs < min(evidence.parameters.evidence, verdict.by_labels / 2):
        return "labels", ()
    if repair.action in ("recode", "swap_values") or (repair.action == "swap_columns" and len(trial.past.columns) > 1):
        return "likeness", ()
    if signal == Signal.SPIKE and len(trial.known):
        tally = Tally.of(trial.known[:, None])
        z = trial.past.support.spikes(tally, len(trial.values), np.ones(1))
        return "value", (trial.past.text(tally.values[z.argmax()]),)
    return ("relation" if signal >= Signal.SPIKE else signal.name.lower()), ()


def _recurring(past: Past, rows: Sample, evidence: Evidence) -> Floats:
    signal, days = np.full(len(rows), np.nan), evidence.recent.samples
    for eve, day in zip(days, list(days)[1:], strict=False):
        if (own := rows.day == day).any():
            signal[own] = np.isin(past.read(rows.take(own)), past.read(days[eve]))
    return signal


def _block_of(columns: tuple[str, ...], evidence: Evidence) -> tuple[str, ...]:
    """A flag with the flags that are never set together with it, as those of a one-hot code are; or else itself."""
    frozen, traits = evidence.recent.frozen, evidence.recent.traits
    if len(columns) > 1 or not traits.is_flag[frozen.codebook.position[columns[0]]]:
        return columns if all(traits.is_flag[frozen.codebook.position[name]] for name in columns) else columns[:1]
    is_set, taken, block = frozen.values == 1, frozen[columns[0]] == 1, [columns[0]]
    apart = traits.is_flag & ~is_set[taken].any(axis=0) & is_set.any(axis=0)
    own = frozen.codebook.position[columns[0]]
    for k in sorted(np.flatnonzero(apart).tolist(), key=lambda k: abs(k - own))[:MAX_CATEGORIES]:
        if not (is_set[:, k] & taken).any() and frozen.codebook.columns[k] in evidence.recent.model_columns:
            taken |= is_set[:, k]
            block.append(frozen.codebook.columns[k])
    return tuple(sorted(block, key=frozen.codebook.columns.index)) if len(block) > 2 else columns


def _declared_segments(evidence: Evidence) -> list[Condition]:
    rows, found = evidence.rows(evidence.today), []
    for name in evidence.recent.segment_columns:
        values, counts = np.unique(rows[name][np.isfinite(rows[name])], return_counts=True)
        found += [(-n, name, rows.codebook.text(name, value)) for value, n in zip(values, counts, strict=True)]
    return [Condition(name, (text,)) for _, name, text in sorted(found)[:8]]
