"""Measures a fault's harm in the label's own units, on the very rows on which its added loss is measured."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.detection.sample import Sample
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.scoring import Scored
from monitor.incidents.incident import Hypothesis
from monitor.incidents.label_errors import NEARLY_ALL, Bias, LabelErrors
from monitor.incidents.selection import Selection

Measure = Literal["distance", "wrong", "chance"]

_LEAST_ROWS = 5  # for a mean to be told
_LIKE_ROWS = 25  # before the fault, for the usual error to be theirs and not that of all rows
_SIGMAS = 2
_ONE_WAY = 0.7  # of the mean distance must the mean shift be, for a direction to be told
_FEW_FLIPS = 0.01


@dataclass(frozen=True)
class StruckRows:
    """`struck` marks some of `rows`. `actual` is a fair part of those as predicted, and `right` as put right."""

    fault: Hypothesis
    rows: Sample
    struck: Flags
    actual: Scored
    right: Scored
    examples: Ints  # places in `actual`
    evidence: Evidence

    def estimated(self, guesses: Floats) -> LabelErrors:
        """From the right margins alone: (guesses, rows, outputs)."""
        served, weight = self.actual.prediction, self.actual.rows.weight
        rights = [self.evidence.score_at(self.actual, each).prediction for each in guesses]
        distance = np.mean([np.abs(served - each).max(axis=1) for each in rights], axis=0)
        measure: Measure = "distance"
        size = _mean(distance, weight)
        if self._classes:
            flips = _mean(np.mean([self._decided(served) != self._decided(each) for each in rights], axis=0), weight)
            measure, size = ("wrong", flips) if flips >= _FEW_FLIPS else ("chance", size)
        biases = []
        for where, own in self._sides(weight > 0):
            prediction, truth = (_mean(each[own, 0], weight[own]) for each in (served, np.mean(rights, axis=0)))
            if abs(prediction - truth) > _ONE_WAY * _mean(distance[own], weight[own]):
                biases.append(Bias(where, prediction, truth))
        return replace(self._common(measure, size, len(weight)), is_estimate=True, biases=tuple(biases))

    def measured(self, counts: Flags) -> LabelErrors:
        """From the labels of the rows in `counts`."""
        actual, right = self.actual.take(counts), self.right.take(counts)
        measure: Measure = "distance"
        if self._classes:
            rise = _errors(actual, "wrong", self.evidence) - _errors(right, "wrong", self.evidence)
            measure = "wrong" if rise.mean() > _SIGMAS * rise.std() / np.sqrt(len(rise)) else "chance"
            measure = "wrong" if _mean_error(actual, measure, self.evidence) is None else measure  # no positive row
        served, repaired = (_mean_error(each, measure, self.evidence) for each in (actual, right))
        # The clause of a change in the world gives its direction, in these very units.
        is_told = self.fault.origin == "world" and not self._classes
        biases = [] if is_told else [self._bias(where, own) for where, own in self._sides(counts)]
        # The right prediction for a change in the world is fitted to these very labels, so it proves nothing.
        return replace(
            self._common(measure, served or 0.0, len(actual.loss)),
            repaired=None if self.fault.origin == "world" else repaired,
            biases=tuple(filter(None, biases)),
        )

    def _common(self, measure: Measure, served: float, count: int) -> LabelErrors:
        fault, rows, classes, right = self.fault, self.rows, self._classes, self.right.prediction[self.examples]
        share = float(rows.weight[self.struck].sum() / rows.weight.sum())
        named = rows.meet(fault.rows)
        is_named = share < NEARLY_ALL and np.sum(named & self.struck) >= NEARLY_ALL * np.sum(named | self.struck)
        return LabelErrors(
            measure,
            self.evidence.reference.label,
            is_estimate=False,
            rows=count,
            share=_rounded(share),
            served=served,
            usual=_mean_error(self._before, measure, self.evidence),
            where=f"where {fault.rows}" if is_named else "",
            positive=classes[1] if classes and len(classes) == 2 else None,
            examples=tuple(map(_rounded, right.argmax(axis=1) if right.shape[1] > 1 else right[:, 0])),
        )

    def _sides(self, among: Flags) -> list[tuple[str, Flags]]:
        """The rows that may err in one direction: the two sides of a swap, or else all. Many classes have none."""
        if self.actual.prediction.shape[1] > 1:
            return []
        sides = sides_of(self.fault)
        found = [(str(side), among & self.actual.rows.meet(side)) for side in sides] or [("", among)]
        return [(where, own) for where, own in found if own.sum() >= _LEAST_ROWS]

    def _bias(self, where: str, own: Flags) -> Bias | None:
        """Only if errors in one direction are new, and the larger part of what is wrong."""
        actual, weight = self.actual.take(own), self.actual.rows.weight[own]
        prediction, truth = _mean(actual.prediction[:, 0], weight), _mean(actual.target[:, 0], weight)
        errors, before = (actual.prediction - actual.target)[:, 0], self._before
        usual = _mean((before.prediction - before.target)[:, 0], before.rows.weight) if len(before.loss) else 0.0
        rarer = max(min(rate, 1 - rate) for rate in (prediction, truth))
        large = rarer / 4 if self._classes else _ONE_WAY * _mean(np.abs(errors), weight)
        bias, noise = _mean(errors, weight), _SIGMAS * errors.std() / np.sqrt(len(errors))
        is_new = abs(bias - usual) > max(noise, abs(bias) / 2)
        return Bias(where, prediction, truth) if is_new and abs(bias) > max(large, abs(usual)) else None

    @cached_property
    def _before(self) -> Scored:
        """The labelled rows of the weeks before; only those like the struck ones, where a break leaves that known."""
        evidence, fault = self.evidence, self.fault
        rows = evidence.labelled(evidence.before(fault.onset))
        rows = rows.take(~rows.guessed)
        rows = rows if len(rows) >= _LIKE_ROWS else evidence.labelled(evidence.frozen)
        tells = not fault.is_break or fault.kind == "swap"
        alike = rows.meet(fault.rows if tells else Selection(within=fault.rows.within))
        rows = rows.take(alike) if alike.sum() >= _LIKE_ROWS else rows
        return evidence.score(rows.thinned(evidence.parameters.scored_rows)).plausible(evidence.absurd_loss)

    @property
    def _classes(self) -> tuple[str, ...] | None:
        return self.evidence.recent.scorer.model_of(self.evidence.day.version).classes

    def _decided(self, prediction: Floats) -> Ints:
        return decided(prediction, self.evidence.reference.threshold)


def sides_of(fault: Hypothesis) -> list[Selection]:
    """The two sides of a swap of values, which err in opposite directions; nothing for any other fault."""
    sides = [replace(each, values=(value,)) for each in fault.rows.any_of for value in each.values]
    is_swap = (fault.origin, fault.kind) == ("input", "swap") and len(sides) == 2
    return [Selection((side,), fault.rows.within) for side in sides] if is_swap else []


def decided(prediction: Floats, threshold: float) -> Ints:
    """The position of the class that a classifier decides for."""
    return prediction.argmax(axis=1) if prediction.shape[1] > 1 else (prediction[:, 0] > threshold).astype(int)


def mean_error(rows: Sample, evidence: Evidence) -> float | None:
    """The absolute error of the rows, or their share of wrong decisions. None if a version that served them is gone."""
    if not all(map(evidence.can_score, set(rows.version.tolist()))):
        return None
    scored = evidence.score(evidence.labelled(rows).thinned(4 * evidence.parameters.scored_rows))
    measure: Measure = "wrong" if evidence.reference.calibration.classifies else "distance"
    return _mean_error(scored.plausible(evidence.absurd_loss), measure, evidence)


def _errors(scored: Scored, measure: Measure, evidence: Evidence) -> Floats:
    """Each row's figure; NaN for a negative row, where the chance given to positive ones is asked for."""
    prediction, target = scored.prediction, scored.target
    if measure == "distance":
        distance: Floats = np.abs(prediction - target)[:, 0]
        return distance
    if measure == "wrong":
        return np.where(decided(prediction, evidence.reference.threshold) == decided(target, 0.5), 0.0, 1.0)
    return np.where(target.any(axis=1), (prediction * target).sum(axis=1), np.nan)


def _mean_error(scored: Scored, measure: Measure, evidence: Evidence) -> float | None:
    errors = _errors(scored, measure, evidence)
    known = np.isfinite(errors)
    return _mean(errors[known], scored.rows.weight[known]) if known.any() else None


def _mean(values: Floats, weight: Floats) -> float:
    return _rounded(values @ weight / weight.sum())


def _rounded(value: float) -> float:
    """So that a night and a replay, which add in other orders, store the same."""
    return float(f"{value:.9g}")
