"""Reads logged predictions as the model's margins, so that every loss can be that of what was served."""

from functools import cached_property

import numpy as np
import pandas as pd

from monitor.arrays import Flags, Floats, Ints
from monitor.attribution.explainer import LossExplainer
from monitor.attribution.results import Scores
from monitor.baseline.frozen import Baseline
from monitor.baseline.last_steps import tolerance
from monitor.baseline.logged_predictions import MAX_DIFFERING, mismatches
from monitor.traffic.rows import Rows

_LARGEST = 1e18  # an infinite prediction counts as this one, whose loss can still be squared
_TRIED_ROWS = 500
_MOSTLY = 0.75  # not all, as another version may have served the reference


class ServedPredictions:
    """What one version's logged predictions stand for. A logged NaN means that none was logged."""

    def __init__(self, explainer: LossExplainer, baseline: Baseline, threshold: float) -> None:
        self._explainer, self._baseline, self._threshold = explainer, baseline, threshold

    def differing(self, logged: Floats, own_prediction: Floats) -> Flags:
        """Which logged predictions are not the model's own, as the service finishes them."""
        return self._mismatches(logged, own_prediction) & ~self._finished(logged, own_prediction)

    def _finished(self, logged: Floats, own_prediction: Floats) -> Flags:
        return self._baseline.last_steps.explain(logged, own_prediction, self._baseline.prediction_spread)

    def _mismatches(self, logged: Floats, own_prediction: Floats) -> Flags:
        spread, classes = self._baseline.prediction_spread, self._explainer.classes
        classifies = classes is not None
        found = mismatches(logged, own_prediction, spread, classifies, classes, self._threshold, self._may_log_classes)
        if own_prediction.shape[1] > 1 and self._logs_likeliest:  # then a 0 is not some class's rounded probability
            found |= (self._class_of(logged) >= 0) & ~self._is_likeliest(logged, own_prediction)
        return found

    def margin(self, logged: Floats, own_margin: Floats) -> Floats:
        """(rows, outputs): the model's own margin, unless the log differs from it. Its loss is always finite."""
        loss = self._explainer.loss
        own = loss.prediction(own_margin)
        differing, finished = self._mismatches(logged, own), self._finished(logged, own)
        finished &= np.abs(logged - own[:, 0]) > tolerance(own[:, 0], self._baseline.prediction_spread)
        # A mean or a probability that was rounded to the end of its range is no certainty, and has no finite margin.
        objective = self._explainer.objective
        has_margin = (objective.link == "identity") | ((logged > 0) & ((objective.link == "log") | (logged < 1)))
        differing = np.where(finished, has_margin, differing)
        if not differing.any():
            return own_margin
        margin = own_margin.copy()
        margin[differing] = loss.margin(self._prediction(logged[differing], own[differing]))
        return margin

    def scores(self, rows: Rows, own: Scores, logged: Floats | None = None) -> Scores:
        """The scores of what was served: `own` itself if nothing differs. `logged` replaces the rows' predictions."""
        margin = self.margin(rows.log["prediction"].to_numpy(dtype=float) if logged is None else logged, own.margin)
        if margin is own.margin:
            return own
        return self._explainer.scores_at(margin, self._explainer.targets(rows.log["label"], len(rows)))

    def decided(self, prediction: Floats) -> Ints:
        """The position of the class that a classifier decides for."""
        return (
            prediction.argmax(axis=1) if prediction.shape[1] > 1 else (prediction[:, 0] > self._threshold).astype(int)
        )

    def as_logged(self, prediction: Floats) -> Floats:
        """Predictions in the form in which the reference logged them: (rows,)."""
        if self._explainer.classes is None:
            return prediction[:, 0]
        is_binary = prediction.shape[1] == 1
        if self._may_log_classes if is_binary else self._logs_likeliest:
            place, numbers = self.decided(prediction), self._class_numbers
            return place.astype(float) if np.isnan(numbers).any() else numbers[place]
        return prediction.max(axis=1) if is_binary or self._logged_class is None else prediction[:, self._logged_class]

    def _prediction(self, logged: Floats, own: Floats) -> Floats:
        if self._explainer.classes is None:
            return np.clip(logged, -_LARGEST, _LARGEST)[:, None]
        place, chance = self._class_of(logged), np.clip(logged, 0, 1)
        if own.shape[1] == 1:
            return np.where(place >= 0, _mirrored(own[:, 0], self._threshold), chance)[:, None]
        found, is_class = np.empty_like(own), place >= 0
        found[is_class] = _with_top(own[is_class], place[is_class])
        if not is_class.all():
            found[~is_class] = _with_chance(own[~is_class], self._logged_class, chance[~is_class])
        return found

    def _class_of(self, logged: Floats) -> Ints:
        """The position of the class that each value names, by its number or else its position; −1 if it names none."""
        numbers, place = self._class_numbers, np.full(len(logged), -1)
        if self._may_log_classes:
            for k, name in [*enumerate(range(len(numbers))), *enumerate(numbers)]:
                place[logged == name] = k
        return place

    def _is_likeliest(self, logged: Floats, own: Floats) -> Flags:
        place = self._class_of(logged)
        found: Flags = (place >= 0) & (own[np.arange(len(own)), place] >= own.max(axis=1) - 1e-6)
        return found

    @cached_property
    def _class_numbers(self) -> Floats:
        """NaN for a class whose name is no number."""
        return np.array(pd.to_numeric(np.array(self._explainer.classes or (), dtype=object), errors="coerce"), float)

    @cached_property
    def _reference(self) -> tuple[Floats, Floats]:
        """Some of the reference's logged predictions, and the model's own."""
        sample = self._baseline.sample
        rows = sample.take(np.flatnonzero(sample.log["prediction"].notna())[:_TRIED_ROWS])
        return rows.log["prediction"].to_numpy(dtype=float), self._explainer.score(rows.features).prediction

    @cached_property
    def _logs_likeliest(self) -> bool:
        agreeing = self._is_likeliest(*self._reference)
        return bool(agreeing.sum() > _MOSTLY * len(agreeing))

    @cached_property
    def _may_log_classes(self) -> bool:
        """Not where the reference logged probabilities: there a 0 is one too, as a fallback might serve it."""
        logged = self._baseline.sample.log["prediction"].dropna().to_numpy(dtype=float)
        return bool(((logged > 0) & (logged < 1)).sum() <= MAX_DIFFERING * len(logged))

    @cached_property
    def _logged_class(self) -> int | None:
        """Of many classes, the one whose probability the reference logged; None for each row's likeliest."""
        logged, own = self._reference
        nearest = int(np.abs(np.column_stack([own.max(axis=1), own]) - logged[:, None]).sum(axis=0).argmin())
        return nearest - 1 if nearest else None


def _mirrored(chance: Floats, threshold: float) -> Floats:
    """As far across the threshold, as a share of that side: the other decision, made as surely as the model's own."""
    above = chance > threshold
    room = np.where(above, 1 - threshold, threshold)
    sureness: Floats = np.clip(np.abs(chance - threshold) / np.maximum(room, 1e-9), 1e-6, 1)
    return np.where(above, threshold * (1 - sureness), threshold + (1 - threshold) * sureness)


def _with_top(own: Floats, place: Ints) -> Floats:
    """The served class trades probabilities with the likeliest."""
    rows, top = np.arange(len(own)), own.argmax(axis=1)
    found: Floats = own.copy()
    found[rows, top], found[rows, place] = own[rows, place], own[rows, top] * (1 + 1e-9)  # which breaks a tie
    return found


def _with_chance(own: Floats, place: int | None, chance: Floats) -> Floats:
    """One class gets the logged probability, and the others share the rest as the model does."""
    chosen = np.arange(own.shape[1]) == (own.argmax(axis=1)[:, None] if place is None else place)
    others = np.where(chosen, 0, np.maximum(own, 1e-300))
    rest = (1 - chance[:, None]) * (others / others.sum(axis=1, keepdims=True))
    return np.where(chosen, chance[:, None], rest)
