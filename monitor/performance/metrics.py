"""Metrics and their intervals, for many groups of rows at once. What is undefined is NaN."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from monitor.arrays import Floats
from monitor.performance import intervals
from monitor.performance.histogram import StackedHistograms
from monitor.performance.sums import GroupSums, Moment, Quantity, Tally, moments
from monitor.stats.means import ratio

TITLES = {
    "loss": "Loss",
    "mae": "Mean absolute error",
    "rmse": "Root mean squared error",
    "bias": "Bias (prediction − label)",
    "wape": "WAPE (absolute errors over absolute labels)",
    "coverage": "Coverage (labels at or below the prediction)",
    "roc_auc": "ROC AUC",
    "average_precision": "Average precision",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "calibration_error": "Calibration error",
}
OF_REGRESSION = ("loss", "mae", "rmse", "bias", "wape")  # the first four in the order of `Quantity`
OF_QUANTILE = (*OF_REGRESSION, "coverage")
OF_CLASSIFICATION = ("loss", *(name for name in TITLES if name not in OF_QUANTILE))
_CALIBRATION_BINS = 10


def measured(groups: Sequence[GroupSums], outputs: int) -> dict[str, Floats]:
    """Each metric on the labelled rows: (3, groups) for its value and the two ends of its interval."""
    totals = np.array([group.totals for group in groups])
    weight, squared = totals[:, Tally.LABELLED_WEIGHT], totals[:, Tally.LABELLED_WEIGHT_SQUARED]
    size, found = ratio(weight**2, squared), {}
    for quantity, name in zip(Quantity, OF_REGRESSION[: 1 if outputs else None], strict=False):
        wx, wwx, wwxx = (moments(totals, moment)[:, quantity] for moment in (Moment.WX, Moment.WWX, Moment.WWXX))
        mean = ratio(wx, weight)
        variance = ratio(wwxx - 2 * mean * wwx + mean**2 * squared, weight**2)
        found[name] = np.vstack([mean, intervals.of_mean(mean, variance, size, positive=quantity != Quantity.ERROR)])
    if not outputs:
        coverage = _share(ratio(totals[:, Tally.COVERED], weight) * size, size)
        return found | {"rmse": np.sqrt(found["rmse"]), "wape": _wape(totals, size), "coverage": coverage}
    cells = StackedHistograms.of([group.histogram for group in groups], outputs)
    rows_per_weight = np.nan_to_num(ratio(weight, squared))[cells.curve // outputs]
    return found | of_classes(cells, cells.weights[1] * rows_per_weight, cells.weights[2] * rows_per_weight)


def _wape(totals: Floats, size: Floats) -> Floats:
    """A ratio of two sums, whose variance is that of the delta method."""
    errors, squares = (moments(totals, moment)[:, Quantity.ABSOLUTE_ERROR] for moment in (Moment.WX, Moment.WWXX))
    labels, squared, mixed = totals[:, [Tally.LABEL_SIZE, Tally.LABEL_SIZE_SQUARED, Tally.LABEL_SIZE_BY_ERROR]].T
    wape = ratio(errors, labels)
    variance = ratio(squares - 2 * wape * mixed + wape**2 * squared, labels**2)
    return np.vstack([wape, intervals.of_mean(wape, variance, size, positive=True)])


def of_classes(cells: StackedHistograms, positive: Floats, negative: Floats) -> dict[str, Floats]:
    """A classifier's metrics, from each cell's number of rows of the class and of others.

    For many classes they are the means over the classes, each against the rest, and so are the intervals' ends.
    """
    positives, negatives = cells.total(positive), cells.total(negative)
    hits, false_alarms = cells.total(positive * cells.decided), cells.total(negative * cells.decided)
    auc, average_precision = _ranking(cells, positive, negative, positives, negatives)
    overlap = _share(hits, positives + false_alarms)
    by_class = {
        "roc_auc": np.array([auc, *intervals.of_auc(auc, positives, negatives)]),
        "average_precision": np.array([average_precision, *intervals.of_share(average_precision, positives)]),
        "precision": _share(hits, hits + false_alarms),
        "recall": _share(hits, positives),
        "f1": 2 * overlap / (1 + overlap),
        "calibration_error": _calibration_error(cells, positive, negative),
    }
    rows = (positives + negatives).mean(axis=1)
    if cells.shape[1] == 1:
        right = (hits + negatives - false_alarms)[:, 0]
    else:
        right, occurs = hits.sum(axis=1), positives + false_alarms > 0
        for name in ("precision", "recall"):  # as in scikit-learn, 0/0 is 0 for a class that occurs
            unknown = np.where(occurs, np.array([0.0, 0.0, 1.0])[:, None, None], np.nan)
            by_class[name] = np.where(np.isnan(by_class[name]), unknown, by_class[name])
    found = {name: ratio(np.nansum(each, axis=2), np.isfinite(each).sum(axis=2)) for name, each in by_class.items()}
    return found | {"accuracy": _share(right, rows)}


def _share(part: Floats, whole: Floats) -> Floats:
    share = np.clip(ratio(part, whole), 0, 1)
    return np.array([share, *intervals.of_share(share, whole)])


def _ranking(
    cells: StackedHistograms, positive: Floats, negative: Floats, positives: Floats, negatives: Floats
) -> tuple[Floats, Floats]:
    """ROC AUC and average precision, going down each curve from its highest probability. Equal ones tie."""
    order = np.lexsort([-cells.log_odds, cells.curve])
    starts = (np.diff(cells.curve[order], prepend=-1) != 0) | (np.diff(cells.log_odds[order], prepend=0) != 0)
    tie, curve = starts.cumsum() - 1, cells.curve[order][starts]
    first = np.searchsorted(curve, curve)

    def down_to(values: Floats) -> Floats:
        running = values.cumsum()
        within: Floats = running - (running - values)[first]
        return within

    def total(values: Floats) -> Floats:
        return np.bincount(curve, values, positives.size).astype(float).reshape(positives.shape)

    good, bad = (np.bincount(tie, each[order]).astype(float) for each in (positive, negative))
    found, reached = down_to(good), down_to(good + bad)
    auc = ratio(total(bad * (found - good / 2)), positives * negatives)
    average_precision = ratio(total(good * np.nan_to_num(ratio(found, reached))), positives)
    return np.clip(auc, 0, 1), np.clip(average_precision, 0, 1)


def _calibration_error(cells: StackedHistograms, positive: Floats, negative: Floats) -> Floats:
    """The mean gap between probability and outcome, over ten equally wide bins of the probability."""
    chance, rows = expit(cells.log_odds), positive + negative
    # A probability that is exactly on an edge, as a forest's may be, belongs to the bin below.
    bins = np.clip(np.ceil(chance * _CALIBRATION_BINS - 1e-7).astype(int) - 1, 0, _CALIBRATION_BINS - 1)
    gaps = np.abs(cells.binned(positive - rows * chance, bins, _CALIBRATION_BINS))
    variances = cells.binned(positive * (1 - chance) ** 2 + negative * chance**2, bins, _CALIBRATION_BINS)
    # Noise can only widen a gap on average, by up to 0.8 standard deviations in each bin.
    gap, half = gaps.sum(axis=2), intervals.Z * np.sqrt(variances.sum(axis=2))
    low = gap - half - np.sqrt(2 / np.pi * variances).sum(axis=2)
    error: Floats = np.clip(ratio(np.array([gap, low, gap + half]), cells.total(rows)), 0, 1)
    return error
