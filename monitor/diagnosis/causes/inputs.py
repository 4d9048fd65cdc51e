"""An input has broken, in whatever way. The repair that fits best undoes it, and names it only as far as it proves."""

from dataclasses import replace

import numpy as np

from monitor.arrays import Floats
from monitor.detection.alarm import Alarm, Signal
from monitor.detection.sample import Sample
from monitor.diagnosis import break_words, proof, witnesses
from monitor.diagnosis.accounts import ABRUPT_DAYS, Inquiry
from monitor.diagnosis.base import RowDiagnosis
from monitor.diagnosis.evidence import Evidence
from monitor.incidents.incident import Hypothesis
from monitor.incidents.selection import Condition, Selection
from monitor.repairs.past import Past
from monitor.stats.feature_slices import MAX_CATEGORIES

_MOST_SEGMENTS = 8
_AS_LIKELY = 0.75  # of another column's evidence; the more important of the two is then named
_JUMP = 0.5  # standard deviations of a column's ranks


class InputBreak(RowDiagnosis):
    """One that the inputs merely show is `vague`: a notice, until a repair or the labels prove it."""

    name, origin = "input", "input"
    signals = (*(each for each in Signal if each <= Signal.MOVED), Signal.RESIDUAL, Signal.EXCESS)

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        by_labels, is_code = alarm.signal >= Signal.RESIDUAL, bool(alarm.columns and evidence.is_code(alarm.columns[0]))
        if by_labels and (alarm.gradual or evidence.today - alarm.onset >= 2 * evidence.parameters.compared_days):
            return None
        if by_labels and not (is_code or self._misleads(alarm, evidence)):
            return None
        faults = (each for each in (*evidence.known, *evidence.aside) if each.is_fault and not each.vague)
        if by_labels and alarm.strength < 1 and any(0 <= alarm.onset - each.onset <= 1 for each in faults):
            return None  # a mere suspect, of a jump in loss that has its cause
        age = evidence.age(alarm.onset)
        if by_labels and alarm.strength < 1 and age >= ABRUPT_DAYS and evidence.today // evidence.parameters.pace % 7:
            return None  # an old suspect gets a look once a week
        if alarm.signal == Signal.MOVED and not self._has_jumped(alarm, evidence):
            return None
        figures = self._figures(alarm, evidence)
        block = _block_of(alarm.columns, evidence) if alarm.signal >= Signal.SPIKE else alarm.columns
        places = [(block, within) for within in (None, *_segments_to_try(alarm, evidence))]
        for columns, within in dict.fromkeys([*places, *[(alarm.columns[:1], None)] * (not by_labels)]):
            found = self.new(columns, alarm.onset, figures=figures, rows=Selection(within=within))
            if standing := self._standing(found, evidence):
                if alarm.signal == Signal.RELATION and standing.sure and not standing.is_exact:
                    standing = self._likeliest(standing, evidence)
                # A value that a whole day has by nature says nothing of when it got stuck.
                fitted = self.fit(standing, evidence, redate=not evidence.is_daily(standing.columns[0]))
                if not fitted or (fitted.onset, fitted.rows.within) == (standing.onset, standing.rows.within):
                    return fitted
                if proof.is_new_crowd(fitted, evidence):
                    return None
                # In fewer rows it is fitted better, but they prove no more than all did.
                again = self._standing(fitted, evidence)
                again = again and replace(again, sure=standing.sure, vague=standing.vague)
                return self.fit(again, evidence, redate=False) if again else fitted
        return None

    def review(self, hypothesis: Hypothesis, evidence: Evidence, calm_days: int) -> Hypothesis:
        found = super().review(hypothesis, evidence, calm_days)
        week, age = evidence.parameters.lasting_days, evidence.age(found.since)
        waited = evidence.age(int(found.figures.get("fitted_on", 0)))
        due = age <= week or (waited >= week and evidence.today - found.since <= evidence.parameters.settling_days)
        due = due or not found.repair or found.rows.within != hypothesis.rows.within
        if found.calm is not None or not due or not (again := self._explained(found, evidence)):
            return found
        # Once it has kept a name for a week, what else happens to the column is another fault.
        renamed = age > week and found.kind not in ("changed", again.kind)
        if found.repair and (again.fit <= 0 or renamed):
            return replace(found, figures=found.figures | {"fitted_on": evidence.today})
        sure = found.sure or (again.sure and not found.rows.within)
        again = replace(again, sure=sure, vague=found.vague and not sure)
        if again.kind == "swap" and evidence.is_daily(again.columns[0]):
            again = replace(again, gaps=())  # those days merely lacked its values
        if (again.witness, again.marks, again.columns) != (
            found.witness,
            found.marks,
            found.columns,
        ) or again.gaps != found.gaps:
            again = self.calibrated(replace(again, peak=0.0), evidence)
        return self.measured(again, evidence)

    def is_share(self, hypothesis: Hypothesis) -> bool:
        return hypothesis.witness in witnesses.SHARES

    def signal(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
        past = _past(hypothesis, evidence)
        key = (
            id(rows),
            past,
            hypothesis.witness,
            hypothesis.marks,
            hypothesis.repair,
            hypothesis.share,
            hypothesis.onset,
        )
        # The rows are kept with it, so that no others can get their id.
        return evidence.once(key, lambda: (witnesses.signal_of(hypothesis, past, rows, evidence), rows))[0]

    def calibrated(self, hypothesis: Hypothesis, evidence: Evidence) -> Hypothesis:
        found = super().calibrated(hypothesis, evidence)
        # The days before are what the past was learned from, so they flatter it.
        if hypothesis.witness == "relation":
            return replace(found, usual=max(found.usual or 0.0, -_past(found, evidence).conditional.usual))
        if hypothesis.witness in witnesses.OF_SUPPORT:
            usual = hypothesis.figures.get("usual", 0.0)
            return replace(found, usual=usual, row_variance=usual * (1 - usual), day_variance=usual * (1 - usual) / 50)
        return found

    def sized(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Hypothesis:
        return break_words.with_figures(hypothesis, _past(hypothesis, evidence), rows, evidence)

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        return break_words.clause(hypothesis, past)

    def is_confinable(self, hypothesis: Hypothesis) -> bool:
        """A witness may see only a part of the rows that a repair needs, and that part is no segment."""
        repair = hypothesis.repair
        return (
            bool(hypothesis.rows.within)
            or not repair
            or repair.partial
            or hypothesis.witness in ("likeness", "labels")
            or repair.action == "rename"
        )

    def _figures(self, alarm: Alarm, evidence: Evidence) -> dict[str, float]:
        """What a hypothesis keeps of its alarm."""
        by_labels = alarm.signal >= Signal.RESIDUAL
        together = [each for each in evidence.alarms if (each.columns, each.onset) == (alarm.columns, alarm.onset)]
        strength = max((each.strength for each in together if each.signal <= Signal.RELATION), default=0.0)
        return {
            "alarm": 0.0 if by_labels else max(strength, alarm.strength),
            "alarm_signal": float(alarm.signal),
            "usual": alarm.usual,
            "rise": alarm.effect,
            "codes_only": float(by_labels and not self._misleads(alarm, evidence)),
        }

    def _likeliest(self, found: Hypothesis, evidence: Evidence) -> Hypothesis:
        """A relation breaks at both its ends. The labels say which is at fault, or else the inputs."""
        suspects, order = [found], evidence.recent.model_columns
        for alarm in evidence.alarms:
            is_near = abs(alarm.onset - found.onset) <= evidence.parameters.near_onset
            if (
                alarm.signal == Signal.RELATION
                and is_near
                and alarm.columns != found.columns
                and not evidence.is_daily(alarm.columns[0])
            ):
                other = self._explained(
                    self.new(alarm.columns, found.onset, figures=self._figures(alarm, evidence)), evidence
                )
                suspects += [other] if other and max(other.fit, other.figures["by_labels"]) > 0 else []
        by_labels = max(each.figures["by_labels"] for each in suspects) >= evidence.parameters.evidence
        scores = [each.figures["by_labels"] if by_labels else each.fit for each in suspects]
        close = [each for each, score in zip(suspects, scores, strict=True) if score >= _AS_LIKELY * max(scores)]
        # The end whose own values have moved too is the broken one.
        odd = {
            each.columns
            for each in evidence.alarms
            if Signal.FAR <= each.signal <= Signal.UNSEEN or each.signal == Signal.MOVED
        }
        close = [each for each in suspects if each.columns in odd and not by_labels] or close
        return replace(min(close or [found], key=lambda each: order.index(each.columns[0])), sure=True)

    def _has_jumped(self, alarm: Alarm, evidence: Evidence) -> bool:
        """Whether a number that does not wander by nature has moved far, within its range."""
        column, codebook = alarm.columns[0], evidence.recent.codebook
        is_number = not codebook.is_category[codebook.position[column]] and not evidence.is_clumped(column)
        return is_number and alarm.strength >= 1 and abs(alarm.effect) >= _JUMP

    def _misleads(self, alarm: Alarm, evidence: Evidence) -> bool:
        """Whether a feature's SHAP values have lately begun to point away from the labels."""
        if alarm.signal != Signal.EXCESS or alarm.effect <= 0 or evidence.age(alarm.onset) >= ABRUPT_DAYS:
            return False
        return evidence.loss_change(alarm.onset) >= evidence.parameters.loss_rise / (4 if alarm.strength >= 1 else 0.5)

    def _standing(self, hypothesis: Hypothesis, evidence: Evidence) -> Hypothesis | None:
        """With its best account, if that is worth an incident."""
        found = self._explained(hypothesis, evidence)
        if not found or found.sure or proof.labels_prove(found, _past(found, evidence), evidence):
            return found
        return replace(found, vague=True) if proof.is_shown(found, evidence) else None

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
        inquiry = Inquiry(past, rows, hypothesis.onset, signal, evidence)
        if not (verdict := inquiry.verdict(codes_only=bool(hypothesis.figures.get("codes_only")) or len(columns) > 1)):
            return None
        account, repair = verdict.account, verdict.account.repair
        witness, marks = witnesses.chosen(signal, verdict, inquiry.trial, evidence)
        shown = {"fitted_on": evidence.today, "by_inputs": verdict.by_inputs, "by_labels": verdict.by_labels}
        return replace(
            hypothesis,
            kind=account.kind,
            columns=repair.values[::2] if len(columns) > 1 and repair.action == "recode" else repair.columns,
            repair=repair,
            values=break_words.values_of(repair),
            rows=Selection(break_words.conditions_of(repair), within),
            witness=witness,
            marks=marks,
            share=account.share,
            sure=bool(proof.inputs_prove(hypothesis, verdict, past, evidence)),
            fit=verdict.by_inputs + verdict.by_labels,
            figures=hypothesis.figures | shown,
        )


def _past(fault: Hypothesis, evidence: Evidence) -> Past:
    columns = fault.repair.read if fault.repair else fault.columns
    if fault.witness == "likeness" and fault.repair and fault.repair.action == "swap_columns":
        columns = _block_of(columns, evidence)
    return evidence.past(columns, fault.onset, fault.rows.within)


def _block_of(columns: tuple[str, ...], evidence: Evidence) -> tuple[str, ...]:
    """A flag with the flags that are never set together with it, as those of a one-hot code are; or else itself."""
    frozen, is_flag = evidence.recent.frozen, evidence.recent.traits.is_flag
    names, own = frozen.codebook.columns, frozen.codebook.position[columns[0]]
    if len(columns) > 1 or not is_flag[own]:
        return columns if all(is_flag[frozen.codebook.position[name]] for name in columns) else columns[:1]
    is_set, taken, block = frozen.values == 1, frozen[columns[0]] == 1, [own]
    apart = is_flag & ~is_set[taken].any(axis=0) & is_set.any(axis=0)
    for k in sorted(np.flatnonzero(apart).tolist(), key=lambda k: abs(k - own))[:MAX_CATEGORIES]:
        if not (is_set[:, k] & taken).any() and names[k] not in evidence.recent.segment_columns:
            taken |= is_set[:, k]
            block.append(k)
    return tuple(names[k] for k in sorted(block)) if len(block) > 2 else columns


def _segments_to_try(alarm: Alarm, evidence: Evidence) -> list[Condition]:
    """A fault in one segment is diluted in all rows: a swap shows only in the labels, and a stuck value as a crowd."""
    if alarm.strength < 1 or alarm.signal not in (Signal.RESIDUAL, Signal.SPIKE):
        return []
    segments, rows = _declared_segments(evidence), evidence.rows(alarm.onset)
    if alarm.signal == Signal.RESIDUAL:
        return segments
    return [each for each in segments if len(np.unique(rows[alarm.columns[0]][rows.meet(each)])) == 1]


def _declared_segments(evidence: Evidence) -> list[Condition]:
    """Their commonest values."""
    rows, found = evidence.rows(evidence.today), []
    for name in evidence.recent.segment_columns:
        values, counts = np.unique(rows[name][np.isfinite(rows[name])], return_counts=True)
        found += [(-n, name, rows.codebook.text(name, value)) for value, n in zip(values, counts, strict=True)]
    return [Condition(name, (text,)) for _, name, text in sorted(found)[:_MOST_SEGMENTS]]
