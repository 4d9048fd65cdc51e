"""Adds up a batch of rows into `Sums`: one, or one for each run of rows, such as a day."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.attribution.results import Attribution, Scores
from monitor.attribution.trees.vectors import add_scaled
from monitor.models.compiled import outer_loop
from monitor.stats.calibration import Calibration
from monitor.stats.sums import ByFeature, BySlice, Sums, Total

Targets = Sums | Sequence[tuple[Sums, slice]]  # all rows go into one, or each range of rows into its own


def add_scores(
    targets: Targets,
    codes: Ints,
    scores: Scores,
    served_loss: Floats,
    weights: Floats,
    mismatched: Flags,
    calibration: Calibration,
) -> None:
    """Add what needs no attribution. Every row goes through here. The residuals are of the model's own `scores`."""
    residuals = calibration.residuals(scores)
    labelled, ones = ~np.isnan(scores.loss), np.ones(len(codes))
    weight = np.where(labelled, weights, 0.0)
    values, capped_loss = np.nan_to_num(residuals.values), np.nan_to_num(np.minimum(served_loss, calibration.loss_cap))
    totals = {
        Total.ROWS: ones,
        Total.LABELLED: labelled,
        Total.MISMATCHED: mismatched,
        Total.LOSS: weight * np.where(labelled, served_loss, 0.0),
        Total.CAPPED_LOSS_SQUARED: weight * capped_loss**2,
    }
    plain = {
        BySlice.ROWS: ones,
        BySlice.WEIGHT: weight,
        BySlice.WEIGHT_SQUARED: weight**2,
        BySlice.CAPPED_LOSS: weight * capped_loss,
        BySlice.RESIDUAL_SQUARED: weight * (values**2).sum(axis=1),
    }
    for_totals = np.stack(list(totals.values()))
    columns = [*plain.values(), *(weight * values.T), *(weight**2 * residuals.variances.T)]
    for_slices = np.zeros((len(codes), -(-len(columns) // 4) * 4))  # in whole vectors
    for_slices[:, : len(columns)] = np.array(columns).T
    total_places, slice_places, outputs = np.array(list(totals)), np.array(list(plain)), values.shape[1]
    for sums, rows in _ranges(targets):
        sums.total[total_places] += for_totals[:, rows].sum(axis=1)
        added = np.zeros((sums.by_slice.shape[1], for_slices.shape[1]))
        _sum_by_slice(codes[rows], for_slices[rows], added)
        sums.by_slice[slice_places] += added.T[: len(plain)]
        sums.residual[:] += added.T[len(plain) : len(plain) + outputs]
        sums.residual_variance[:] += added.T[len(plain) + outputs : len(columns)]


def add_attribution(
    targets: Targets, codes: Ints, attribution: Attribution, weights: Floats, calibration: Calibration
) -> None:
    """Add the SHAP values of explained rows. If rows were sampled, `weights` makes up for the others."""
    scores = attribution.scores
    residuals = calibration.residuals(scores)
    labelled, squares = ~np.isnan(scores.loss), weights**2
    # An absurd label's excess is scaled down to that of a loss at the cap.
    beyond = scores.loss > calibration.loss_cap
    damping = np.sqrt(np.divide(calibration.loss_cap, scores.loss, out=np.ones(len(codes)), where=beyond))
    by_row: tuple[Any, ...] = (
        codes,
        np.ascontiguousarray(attribution.shap, dtype=float),
        np.ascontiguousarray(attribution.shap_loss, dtype=float),
        np.ascontiguousarray(attribution.expected, dtype=float),
        scores.prediction.argmax(axis=1),
        np.array(weights, dtype=float),
        labelled,
        damping,
        np.ascontiguousarray(residuals.values, dtype=float),
        np.ascontiguousarray(residuals.variances, dtype=float),
    )
    for sums, rows in _ranges(targets):
        sums.total[Total.EXPLAINED_WEIGHT_SQUARED] += squares[rows].sum()
        sums.total[Total.JUDGED_WEIGHT_SQUARED] += squares[rows][labelled[rows]].sum()
        arguments: list[Any] = [*(array[rows] for array in by_row), sums.by_slice, sums.by_feature, sums.judged_shap]
        _add_shap_values(*arguments)


def _ranges(targets: Targets) -> Sequence[tuple[Sums, slice]]:
    return [(targets, slice(None))] if isinstance(targets, Sums) else targets


@outer_loop
def _sum_by_slice(codes: Ints, columns: Floats, sums: Floats) -> None:
    width = columns.shape[1]
    for row in range(codes.shape[0]):
        for feature in range(codes.shape[1]):
            add_scaled(sums, codes[row, feature] * width, columns, row * width, 1.0, width)


@outer_loop
def _add_shap_values(
    codes: Ints,
    shap: Floats,
    shap_loss: Floats,
    expected: Floats,
    predicted_output: Ints,
    weights: Floats,
    labelled: Flags,
    damping: Floats,
    residuals: Floats,
    variances: Floats,
    by_slice: Floats,
    by_feature: Floats,
    judged_shap: Floats,
) -> None:
    for row in range(codes.shape[0]):
        weight, judged, damped, predicted = weights[row], labelled[row], damping[row], np.uint32(predicted_output[row])
        for feature in range(shap.shape[1]):
            code, plain, mean = np.uint32(codes[row, feature]), shap[row, feature, predicted], expected[row, feature]
            by_slice[BySlice.EXPLAINED_WEIGHT.value, code] += weight
            by_slice[BySlice.SHAP.value, code] += weight * plain
            by_slice[BySlice.EXPECTED.value, code] += weight * mean
            by_feature[ByFeature.SHAP_SQUARED.value, feature] += weight * plain * plain
            by_feature[ByFeature.EXPECTED_SQUARED.value, feature] += weight * mean * mean
        for feature in range(shap.shape[1] * judged):
            code, own, mean = np.uint32(codes[row, feature]), shap_loss[row, feature], expected[row, feature]
            capped = mean + damped * (own - mean)
            by_slice[BySlice.JUDGED_WEIGHT.value, code] += weight
            by_slice[BySlice.SHAP_LOSS.value, code] += weight * own
            by_slice[BySlice.EXCESS.value, code] += weight * (own - mean)
            by_feature[ByFeature.CAPPED_SHAP_LOSS.value, feature] += weight * capped
            by_feature[ByFeature.CAPPED_SHAP_LOSS_SQUARED.value, feature] += weight * capped * capped
        for output in range(shap.shape[2] * judged):
            residual, variance = residuals[row, output], variances[row, output]
            for feature in range(shap.shape[1]):
                push = weight * shap[row, feature, output]
                judged_shap[output, feature] += push
                by_feature[ByFeature.MISLEADING.value, feature] -= push * residual
                by_feature[ByFeature.MISLEADING_VARIANCE.value, feature] += push * push * variance
