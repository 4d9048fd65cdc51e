"""Adds up scored rows into `PerformanceSums`."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.arrays import Flags, Floats, Ints
from monitor.attribution.explainer import LossExplainer
from monitor.attribution.results import Scores
from monitor.baseline.frozen import Baseline
from monitor.baseline.served import ServedPredictions
from monitor.config.settings import ModelSettings
from monitor.performance.harm import added_errors
from monitor.performance.histogram import EMPTY, ScoreHistogram, keys_of
from monitor.performance.loss_model import LossModel
from monitor.performance.segments import ALL_ROWS, MOST_VALUES, SegmentValue, segment_values
from monitor.performance.sums import GroupSums, PerformanceSums, Quantity, Tally
from monitor.traffic.rows import Rows


@dataclass(frozen=True)
class RepairedRows:
    """A batch as it would have been with sound inputs."""

    features: pd.DataFrame
    struck: Flags
    margins: Floats  # (guesses, struck rows, outputs); there are several guesses for a lost value


class PerformanceMeter:
    """Measures the rows of one version of a model."""

    def __init__(
        self, explainer: LossExplainer, baseline: Baseline, settings: ModelSettings, score: Callable[[Rows], Scores]
    ) -> None:
        """`score` gives the model's own scores."""
        self._score = score
        self._explainer, self._baseline, self._settings = explainer, baseline, settings
        self._served = ServedPredictions(explainer, baseline, settings.threshold)

    def sums(
        self, rows: Rows, codes: Ints, own: Scores, served: Scores, repaired: RepairedRows | None = None
    ) -> dict[date, PerformanceSums]:
        """The sums of each day in a batch. `codes` are the slices of the rows, once `repaired`.

        What was `served` is measured. Estimates take the right prediction as their belief about the label: the
        model's `own`, or for a broken input that of the `repaired` row.
        """
        if not len(rows):
            return {}
        days, weights = rows.log["day"].to_numpy().astype("datetime64[D]"), rows.log["weight"].to_numpy(dtype=float)
        targets = self._explainer.targets(rows.log["label"], len(rows))
        guesses = list(self._guesses(own, repaired, targets))
        belief = own.prediction + np.mean([each.prediction - own.prediction for each in guesses], axis=0)
        forecast = added = cells = None
        if self._explainer.classes is None:
            forecast = np.full((len(rows), len(Quantity)), np.nan)
            if self._settings.columns.label:
                forecast = self._loss_model.predict(codes, belief[:, 0])
            added = np.mean([added_errors(self._explainer.loss, each, served, forecast) for each in guesses], axis=0)
            forecast[days <= self._fitted_through] = np.nan  # the loss model has seen these days' labels
        else:
            cells = row_cells(served.prediction, targets, weights, self._settings.threshold, belief)
        struck = repaired.struck if repaired else None
        columns = row_totals(served.prediction, targets, served.loss, weights, forecast, added, struck, belief)
        segments = {name: segment_values(rows.features[name]) for name in self._settings.segments}
        return add_up(days, segments, columns, cells, self._explainer.loss_name)

    def score_and_sum(self, rows: Rows, repaired: RepairedRows | None = None) -> dict[date, PerformanceSums]:
        """The same, for rows that have not been scored yet."""
        own = self._score(rows)
        codes = self._baseline.slicing.codes((repaired or rows).features)
        return self.sums(rows, codes, own, self._served.scores(rows, own), repaired)

    def _guesses(self, own: Scores, repaired: RepairedRows | None, targets: Floats) -> Iterator[Scores]:
        """Of the right predictions."""
        if repaired is None:
            yield own
            return
        for guess in repaired.margins:
            margin = own.margin.copy()
            margin[repaired.struck] = guess
            yield self._explainer.scores_at(margin, targets)

    @cached_property
    def _fitted_through(self) -> np.datetime64:
        return np.datetime64(self._baseline.sample.log["day"].max(), "D")

    @cached_property
    def _loss_model(self) -> LossModel:
        sample = self._baseline.sample
        usable = (sample.log["label"].notna() & (sample.log["weight"] > 0)).to_numpy()
        rows = sample if usable.all() else sample.take(usable)
        scores = self._score(rows)
        targets = self._explainer.targets(rows.log["label"], len(rows))
        return LossModel.fit(
            self._baseline.sample_codes[usable],
            len(self._baseline.slicing),
            scores.prediction[:, 0],
            quantities(scores.prediction, targets, scores.loss).T,
            rows.log["weight"].to_numpy(dtype=float),
        )


def quantities(prediction: Floats, targets: Floats, loss: Floats) -> Floats:
    """Each `Quantity` of a regressor's rows: (quantities, rows)."""
    error = (prediction - targets)[:, 0]
    return np.array([loss, np.abs(error), error**2, error])


def row_totals(
    prediction: Floats,
    targets: Floats,
    loss: Floats,
    weights: Floats,
    forecast: Floats | None,
    added: Floats | None = None,
    repaired: Flags | None = None,
    belief: Floats | None = None,
) -> Floats:
    """What each row adds to a group's totals: (totals, rows).

    `forecast` is None for a classifier. `added` is what faults are expected to add to it. `belief` is the
    right prediction, where that is not `prediction`.
    """
    labelled = ~np.isnan(loss)
    weight = weights * labelled
    modelled = np.zeros((len(Quantity), len(loss))) if forecast is None else forecast.T
    values = np.vstack([loss, modelled[1:]]) if forecast is None else quantities(prediction, targets, loss)
    weighted = np.where(labelled, values * weight, 0)
    tallies = [
        np.ones(len(loss)),
        labelled,
        weights,
        weight,
        weight**2,
        np.zeros(len(loss)) if repaired is None else repaired,
    ]
    if forecast is None:
        tallies += [np.zeros(len(loss))] * (len(Tally) - len(tallies))
    else:
        size = np.where(labelled, np.abs(targets[:, 0]), 0) * weight
        expected = np.abs((prediction if belief is None else belief)[:, 0])
        tallies += [weight * (targets <= prediction)[:, 0], size, size**2, size * weighted[Quantity.ABSOLUTE_ERROR]]
        tallies += [weights * expected, weight * expected]
    forecasts = [modelled * weights, modelled * weight, np.zeros_like(modelled) if added is None else added.T * weights]
    return np.vstack([*tallies, weighted, weighted * weight, weighted**2, *forecasts])


def row_cells(
    prediction: Floats, targets: Floats, weights: Floats, threshold: float, belief: Floats | None = None
) -> tuple[Ints, Floats]:
    """What each row adds to a histogram: keys (rows, outputs) and weights (4, rows, outputs).

    `belief` is the chance of each class, where that is not `prediction`.
    """
    if prediction.shape[1] > 1:
        decided = prediction.argmax(axis=1)[:, None] == np.arange(prediction.shape[1])
    else:
        decided = prediction > threshold  # a tie is negative, as in the libraries' own `predict`
    surplus = np.zeros_like(prediction) if belief is None else belief - prediction
    shares = np.nan_to_num([np.ones_like(targets), targets, 1 - targets, surplus])
    return keys_of(prediction, decided), shares * weights[:, None]


def add_up(
    days: NDArray[np.datetime64],
    segments: dict[str, tuple[Ints, list[str]]],
    columns: Floats,
    cells: tuple[Ints, Floats] | None,
    loss_name: str,
) -> dict[date, PerformanceSums]:
    """Group what rows add by their day, and by their value of each segment."""
    outputs = cells[0].shape[1] if cells else 0
    distinct, day_of_row = np.unique(days, return_inverse=True)
    groups: dict[int, dict[SegmentValue, GroupSums]] = defaultdict(dict)
    complete: dict[int, list[str]] = defaultdict(list)
    for name, (codes, values) in {ALL_ROWS[0]: (np.zeros_like(day_of_row), [ALL_ROWS[1]]), **segments}.items():
        found, group_of_row = np.unique(day_of_row * len(values) + codes, return_inverse=True)
        fits = np.bincount(found // len(values)) <= MOST_VALUES
        if len(found) == 1:  # a batch of one big day, which this adds up ten times as fast
            totals = columns.sum(axis=1)[None]
        else:
            totals = np.column_stack([np.bincount(group_of_row, column) for column in columns])
        kept = np.flatnonzero(fits[found // len(values)])
        histograms = _histograms(group_of_row, kept, *cells) if cells else [EMPTY] * len(kept)
        for group, histogram in zip(kept.tolist(), histograms, strict=True):
            day, value = divmod(int(found[group]), len(values))
            groups[day][name, values[value]] = GroupSums(totals[group], histogram)
        for day in np.flatnonzero(fits).tolist() if name else ():
            complete[day].append(name)
    return {
        day: PerformanceSums(groups[index], tuple(complete[index]), outputs, loss_name)
        for index, day in enumerate(distinct.tolist())
    }


def _histograms(group_of_row: Ints, groups: Ints, keys: Ints, weights: Floats) -> Iterator[ScoreHistogram]:
    order, sizes = np.argsort(group_of_row, kind="stable"), np.bincount(group_of_row)
    ends = sizes.cumsum()
    for group in groups.tolist():
        own = order[ends[group] - sizes[group] : ends[group]]
        yield ScoreHistogram.of(keys[own].ravel(), weights[:, own].reshape(len(weights), -1), keys.shape[1])
