"""Adds up a batch of rows into `Sums`."""

import numpy as np
from numba import njit

from monitor.arrays import Flags, Floats, Ints
from monitor.attribution.results import Attribution, Scores
from monitor.stats.calibration import Calibration
from monitor.stats.sums import ByFeature, BySlice, Sums, Total


def add_scores(
    sums: Sums, codes: Ints, scores: Scores, weights: Floats, mismatched: Flags, calibration: Calibration
) -> None:
    """Add what needs no attribution. Every row goes through here."""
    residuals = calibration.residuals(scores)
    labelled = ~np.isnan(scores.loss)
    weight = np.where(labelled, weights, 0.0)
    values, capped_loss = np.nan_to_num(residuals.values), np.nan_to_num(residuals.capped_loss)
    sums.total[Total.ROWS] += len(codes)
    sums.total[Total.LABELLED] += labelled.sum()
    sums.total[Total.MISMATCHED] += mismatched.sum()
    sums.total[Total.LOSS] += np.sum(weight[labelled] * scores.loss[labelled])
    sums.total[Total.CAPPED_LOSS_SQUARED] += np.sum(weight * capped_loss**2)
    plain = {
        BySlice.ROWS: np.ones(len(codes)),
        BySlice.WEIGHT: weight,
        BySlice.WEIGHT_SQUARED: weight**2,
        BySlice.CAPPED_LOSS: weight * capped_loss,
        BySlice.RESIDUAL_SQUARED: weight * (values**2).sum(axis=1),
    }
    columns = [*plain.values(), weight[:, None] * values, weight[:, None] ** 2 * residuals.variances]
    added = _sum_by_slice(codes, np.column_stack(columns), sums.by_slice.shape[1]).T
    by_slice, residual, variance = np.split(added, [len(plain), len(plain) + values.shape[1]])
    sums.by_slice[list(plain)] += by_slice
    sums.residual[:] += residual
    sums.residual_variance[:] += variance


def add_attribution(
    sums: Sums, codes: Ints, attribution: Attribution, weights: Floats, calibration: Calibration
) -> None:
    """Add the SHAP values of explained rows. If rows were sampled, `weights` makes up for the others."""
    scores = attribution.scores
    residuals = calibration.residuals(scores)
    labelled = ~np.isnan(scores.loss)
    sums.total[Total.EXPLAINED_WEIGHT_SQUARED] += np.sum(weights**2)
    sums.total[Total.JUDGED_WEIGHT_SQUARED] += np.sum(weights[labelled] ** 2)
    # An absurd label's excess is scaled down to that of a loss at the cap.
    beyond = scores.loss > calibration.loss_cap
    damping = np.sqrt(np.divide(calibration.loss_cap, scores.loss, out=np.ones(len(codes)), where=beyond))
    _add_shap_values(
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
        sums.by_slice,
        sums.by_feature,
        sums.judged_shap,
    )


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _sum_by_slice(codes: Ints, columns: Floats, slices: int) -> Floats:
    sums = np.zeros((slices, columns.shape[1]))
    for row in range(codes.shape[0]):
        for code in codes[row]:
            for column in range(columns.shape[1]):
                sums[code, column] += columns[row, column]
    return sums


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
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
        weight = weights[row]
        for feature in range(shap.shape[1]):
            code, plain, mean = codes[row, feature], shap[row, feature, predicted_output[row]], expected[row, feature]
            by_slice[BySlice.EXPLAINED_WEIGHT.value, code] += weight
            by_slice[BySlice.SHAP.value, code] += weight * plain
            by_slice[BySlice.EXPECTED.value, code] += weight * mean
            by_feature[ByFeature.SHAP_SQUARED.value, feature] += weight * plain**2
            by_feature[ByFeature.EXPECTED_SQUARED.value, feature] += weight * mean**2
            if not labelled[row]:
                continue
            excess = shap_loss[row, feature] - mean
            capped = mean + damping[row] * excess
            by_slice[BySlice.JUDGED_WEIGHT.value, code] += weight
            by_slice[BySlice.SHAP_LOSS.value, code] += weight * shap_loss[row, feature]
            by_slice[BySlice.EXCESS.value, code] += weight * excess
            by_feature[ByFeature.CAPPED_SHAP_LOSS.value, feature] += weight * capped
            by_feature[ByFeature.CAPPED_SHAP_LOSS_SQUARED.value, feature] += weight * capped**2
            for output in range(shap.shape[2]):
                push = weight * shap[row, feature, output]
                judged_shap[output, feature] += push
                by_feature[ByFeature.MISLEADING.value, feature] -= push * residuals[row, output]
                by_feature[ByFeature.MISLEADING_VARIANCE.value, feature] += push**2 * variances[row, output]
