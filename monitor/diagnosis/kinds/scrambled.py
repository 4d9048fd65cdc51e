"""A column's values look as usual but belong to other rows, as after a join on the wrong key."""

from dataclasses import replace

import numpy as np

from monitor.arrays import Floats
from monitor.detection.alarm import Alarm, Signal
from monitor.detection.sample import Sample
from monitor.diagnosis.base import RowDiagnosis, place_words
from monitor.diagnosis.daily_means import DailyMeans
from monitor.diagnosis.evidence import Evidence
from monitor.incidents.incident import Hypothesis
from monitor.incidents.sentence import WHEN
from monitor.wording import listed

_CORRELATED = 0.2
_SHUFFLED_ROWS = 2000  # few rows are shuffled several times, up to this many in all
_SIGNIFICANT = 3.0
_ONE_VALUE = 0.8  # of the added loss; if one code's rows hold more, their labels have shifted


class Scrambled(RowDiagnosis):
    """The column has lost its relation to the other columns, or shuffling it once more no longer raises the loss."""

    name, role, signals = "scrambled", "break", (Signal.RELATION, Signal.EXCESS)

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        if alarm.effect <= 0 or alarm.gradual or evidence.today - alarm.onset >= evidence.parameters.compared_days:
            return None
        if not _varies_as_before(alarm, evidence):
            return None
        found, limit = self.new(alarm.columns, alarm.onset), evidence.parameters.step_z
        related = len(_correlations(found, evidence)[0]) > 0
        by_inputs, input_z = self._lost(replace(found, figures={"seen_in_inputs": 1.0}), evidence, related)
        if related and not by_inputs:
            return None
        by_labels, label_z = self._lost(
            found, evidence, len(set(evidence.labelled(evidence.rows(alarm.onset)).day)) > 1
        )
        twice_seen = input_z >= _SIGNIFICANT and np.hypot(input_z, label_z) >= limit
        harmful = by_labels and label_z >= _SIGNIFICANT and self._raises_the_loss(by_labels, twice_seen, evidence)
        surprising = any(
            each.signal == Signal.RELATION and each.columns == alarm.columns and each.strength >= 1
            for each in evidence.alarms
        )
        if by_inputs and surprising and input_z >= limit and (by_labels or label_z != label_z):
            return replace(
                by_inputs, sure=True, fit=(1 - by_inputs.figures["retained"]) * 100 + label_z * bool(harmful)
            )
        if by_labels and harmful and (input_z >= _SIGNIFICANT or alarm.strength >= 1):
            return replace(by_labels, sure=True, fit=label_z + input_z * related)
        return None

    def signal(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
        """Its mean is below zero on healthy rows, and zero on scrambled ones."""
        if hypothesis.figures.get("seen_in_inputs"):
            others, weights = _correlations(hypothesis, evidence)
            scores = _scores(hypothesis, evidence, rows)
            own = evidence.inputs.relations.columns.index(hypothesis.columns[0])
            agreement: Floats = scores[:, own] * (np.nan_to_num(scores[:, others]) @ weights)
            return -agreement
        signal, chosen = np.full(len(rows), np.nan), evidence.counts(rows)
        chosen &= rows.draw < evidence.parameters.scored_rows / max(len(rows), 1) / 2
        if chosen.any():
            own_rows = rows.take(chosen).with_version(evidence.pinned(hypothesis))
            times = int(np.clip(_SHUFFLED_ROWS // len(own_rows), 1, 8))
            shuffled = evidence.score(self.inject(hypothesis, Sample.concat([own_rows] * times))).loss
            signal[chosen] = evidence.score(own_rows).loss - shuffled.reshape(times, -1).mean(axis=0)
        return signal

    def inject(self, hypothesis: Hypothesis, rows: Sample) -> Sample:
        order = np.random.default_rng(0).permutation(len(rows))
        return rows.with_values({name: rows[name][order] for name in hypothesis.columns}, np.ones(len(rows), bool))

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        verb, whose = ("looked", "belonged") if past else ("looks", "belong")
        place = place_words(hypothesis)
        return (
            f"{listed(hypothesis.columns[:1])} {verb} scrambled{place} {WHEN}, as if its values {whose} to other rows"
        )

    def _lost(self, found: Hypothesis, evidence: Evidence, possible: bool) -> tuple[Hypothesis | None, float]:
        """The hypothesis, if little of the relation is left, and the z of its loss; NaN if there is no telling."""
        if not possible:
            return None, np.nan if not found.figures else 0.0
        fitted = self.fit(found, evidence, redate=False)
        if not fitted or (fitted.usual or 0) >= 0:
            return None, 0.0
        rows = evidence.rows(fitted.onset), evidence.before(fitted.onset)
        after, before = (self._daily(fitted, evidence, each) for each in rows)
        rise, error = after.rise_from(before)
        retained = after.mean / before.mean
        lost = -1 < retained <= evidence.parameters.retained
        return replace(fitted, figures=fitted.figures | {"retained": retained}) if lost else None, rise / error

    def _raises_the_loss(self, found: Hypothesis, twice_seen: bool, evidence: Evidence) -> bool:
        """By about what the column was worth, while the rest of the model still works."""
        rows = [evidence.labelled(each) for each in (evidence.rows(found.onset), evidence.before(found.onset))]
        rows = [each.take(each.meet(found.rows)).thinned(evidence.parameters.scored_rows) for each in rows]
        after, before = (evidence.score(each) for each in rows)
        rise, error = DailyMeans.of(after.loss, after.rows).rise_from(DailyMeans.of(before.loss, before.rows))
        if len(found.columns) == 1 and evidence.is_code(found.columns[0]) and len(after.loss):
            member = np.unique(after.rows[found.columns[0]], return_inverse=True)[1]
            added = np.bincount(member, after.loss - before.loss.mean())
            if added.max() > _ONE_VALUE * added.sum():
                return False
        worth = -(found.usual or 0.0)
        clear = rise >= (1 if twice_seen else _SIGNIFICANT) * error
        return bool(clear and 0.5 * worth <= rise + error and rise - 2 * error <= 2 * worth)


def _varies_as_before(alarm: Alarm, evidence: Evidence) -> bool:
    """Other rows' values change from row to row, as often as any two of the earlier days' differ."""
    after, before = (rows[alarm.columns[0]] for rows in (evidence.rows(alarm.onset), evidence.before(alarm.onset)))
    strangers = np.random.default_rng(0).permutation(before)
    if min(len(after), len(before)) < 2:
        return False
    share = 0.25 if evidence.is_daily(alarm.columns[0]) else 0.5  # a segment's rows may be the only ones
    return bool(np.mean(after[1:] != after[:-1]) > share * np.mean(strangers[1:] != strangers[:-1]))


def _scores(hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
    """The columns' scores, standardised within each day, so that no season moves them together."""
    scores = evidence.placed(rows)
    known = scores == scores
    if evidence.is_daily(hypothesis.columns[0]) or not len(rows):
        return scores
    starts = np.flatnonzero(np.append(True, rows.day[1:] != rows.day[:-1]))
    sizes = np.diff(np.append(starts, len(rows)))

    def by_day(values: Floats) -> Floats:
        totals = np.add.reduceat(np.where(known, values, 0), starts)
        return np.repeat(totals / np.maximum(np.add.reduceat(known, starts, dtype=int), 1), sizes, axis=0)

    centred = scores - by_day(scores)
    spread = np.sqrt(by_day(centred**2))
    return centred / np.where(spread > 1e-6, spread, np.nan)


def _correlations(hypothesis: Hypothesis, evidence: Evidence) -> tuple[list[int], Floats]:
    """The columns that went with this one before the onset, and how strongly."""
    columns, before = evidence.inputs.relations.columns, evidence.before(hypothesis.onset)
    if len(hypothesis.columns) > 1 or hypothesis.columns[0] not in columns:
        return [], np.zeros(0)
    own, scores = columns.index(hypothesis.columns[0]), np.nan_to_num(_scores(hypothesis, evidence, before))
    correlations = scores[:, own] @ scores / len(scores)
    broken = {column for each in evidence.known if each.role == "break" for column in each.columns}
    least = max(_CORRELATED, 4 / np.sqrt(len(scores)))
    others = [k for k in np.flatnonzero(np.abs(correlations) >= least).tolist() if k != own]
    others = [k for k in others if k >= len(columns) or columns[k] not in broken]
    return others, correlations[others]
