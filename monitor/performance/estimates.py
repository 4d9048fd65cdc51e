"""Metrics estimated without the labels of their own days.

For a classifier, each row counts as positive with its recalibrated probability (confidence-based performance
estimation, as NannyML calls it). For a regressor, the loss model's forecasts are scaled by how they fared lately.
Both believe the model's own prediction, on repaired inputs where those were broken, and judge the one that was
served.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_expit

from monitor.arrays import Floats, Ints
from monitor.performance import metrics
from monitor.performance.histogram import StackedHistograms
from monitor.performance.recalibration import fit_corrections, recalibrated, reliability
from monitor.performance.sums import GroupSums, Moment, Quantity, Tally, moments
from monitor.stats.means import ratio

HISTORY_DAYS = 365  # labelled days that an estimate learns from
_AGE_OFFSET = 14  # days
_PRIOR_ROWS = 50  # a regressor's recent errors count as much as its loss model once there are this many


def recency(starts: Ints, labelled: Ints) -> Floats:
    """Each labelled day's weight for each period, from their ordinals: (periods, days). The newest earlier day has 1.

    Weights fall as 1 / age. So fresh labels count for most, but once all are old they count alike, since what was
    peculiar to the last of them has passed.
    """
    before, place = np.searchsorted(labelled, starts)[:, None], np.arange(len(labelled))
    age = np.maximum(starts[:, None] - labelled, 0) + _AGE_OFFSET
    weights = np.where((place < before) & (place >= before - HISTORY_DAYS), 1 / age, 0)
    return np.nan_to_num(ratio(weights, weights.max(axis=1, keepdims=True)))


@dataclass(frozen=True)
class PerformanceEstimator:
    """What one group's labelled days before each period say of its predictions."""

    outputs: int
    corrections: Floats  # a classifier's curves; or (periods, quantities): factors, and a shift for the error
    label_scale: Floats | float = 1.0  # a regressor's labels' size over its predictions', for each period

    @classmethod
    def fit(cls, history: Sequence[GroupSums], recent: Floats, outputs: int, of_all_rows: Self | None = None) -> Self:
        """`recent` weighs the days of `history` for each period. A segment starts from the fit of all rows."""
        totals = np.array([day.totals for day in history])
        prior = of_all_rows.corrections if of_all_rows else None
        if not outputs:
            usual = of_all_rows.label_scale if of_all_rows else 1.0
            return cls(outputs, _scale_forecasts(totals, recent, prior), _scale_labels(totals, recent, usual))
        pooled = recent @ totals[:, [Tally.LABELLED_WEIGHT, Tally.LABELLED_WEIGHT_SQUARED]]
        in_rows = recent * np.nan_to_num(ratio(pooled[:, 0], pooled[:, 1]))[:, None]
        tables = reliability(StackedHistograms.of([day.histogram for day in history], outputs))
        return cls(outputs, fit_corrections(np.tensordot(in_rows, tables, 1), prior))

    def estimate(self, periods: Sequence[GroupSums]) -> dict[str, Floats]:
        """Each metric for each period."""
        totals = np.array([period.totals for period in periods])
        if self.outputs:
            cells = StackedHistograms.of([period.histogram for period in periods], self.outputs)
            return _of_classifier(cells, recalibrated(cells, self.corrections), totals[:, Tally.WEIGHT])
        forecast, added = (ratio(moments(totals, each), totals[:, [Tally.WEIGHT]]) for each in (Moment.WM, Moment.WS))
        loss, absolute, squared, _ = np.maximum(forecast * self.corrections + added, 0).T
        bias = (forecast + self.corrections + added)[:, Quantity.ERROR]
        wape = ratio(absolute * totals[:, Tally.WEIGHT], totals[:, Tally.EXPECTED_SIZE] * self.label_scale)
        coverage = np.full(len(totals), np.nan)  # only labels show it
        return {
            "loss": loss,
            "mae": absolute,
            "rmse": np.sqrt(squared),
            "bias": bias,
            "wape": wape,
            "coverage": coverage,
        }


def _scale_labels(totals: Floats, recent: Floats, prior: Floats | float) -> Floats:
    known = np.where(np.isnan(totals[:, [Tally.LABEL_SIZE]]), 0, totals)
    actual, expected, rows = (recent @ known[:, [Tally.LABEL_SIZE, Tally.EXPECTED_SIZE_LABELLED, Tally.LABELLED]]).T
    scale: Floats = prior + np.nan_to_num((ratio(actual, expected) - prior) * rows / (rows + _PRIOR_ROWS))
    return scale


def _scale_forecasts(totals: Floats, recent: Floats, prior: Floats | None) -> Floats:
    if prior is None:
        prior = np.array([float(quantity != Quantity.ERROR) for quantity in Quantity])
    forecast_exists = ~np.isnan(moments(totals, Moment.WM_LABELLED)).any(axis=1, keepdims=True)
    # Where serving has doubled the loss, the errors say little about the model's own.
    is_own = (moments(totals, Moment.WS) <= moments(totals, Moment.WM))[:, [Quantity.LOSS]]
    added = moments(totals, Moment.WS) * np.nan_to_num(
        ratio(totals[:, [Tally.LABELLED_WEIGHT]], totals[:, [Tally.WEIGHT]])
    )
    pooled, added = (recent @ np.where(forecast_exists & is_own, each, 0) for each in (totals, added))
    actual, forecast = moments(pooled, Moment.WX) - added, moments(pooled, Moment.WM_LABELLED)
    weight = pooled[:, [Tally.LABELLED_WEIGHT]]
    seen = ratio(actual, forecast)
    seen[:, [Quantity.ERROR]] = ratio((actual - forecast)[:, [Quantity.ERROR]], weight)
    rows = ratio(weight**2, pooled[:, [Tally.LABELLED_WEIGHT_SQUARED]])
    corrections: Floats = prior + np.nan_to_num((seen - prior) * rows / (rows + _PRIOR_ROWS))
    return corrections


def _of_classifier(cells: StackedHistograms, chance: Floats, weight: Floats) -> dict[str, Floats]:
    rows, outputs = cells.weights[0], cells.shape[1]
    period = cells.curve // outputs
    if outputs > 1:  # each class was corrected by itself, but a row has exactly one
        chance = np.minimum(chance * np.nan_to_num(ratio(weight, cells.total(rows * chance).sum(axis=1)))[period], 1)
    losses = -chance * log_expit(cells.log_odds) - (outputs == 1) * (1 - chance) * log_expit(-cells.log_odds)
    loss = ratio(cells.total(rows * losses).sum(axis=1), weight)
    found = metrics.of_classes(cells, rows * chance, rows * (1 - chance))
    return {"loss": loss} | {name: each[0] for name, each in found.items()}
