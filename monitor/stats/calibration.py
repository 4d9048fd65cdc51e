"""Turns a model's errors into residuals that are centred, evenly scaled and bounded on the reference.

A model trained with class weights is off by a known amount, and a price model errs more on dear items.
Taking both out, as functions of the prediction, keeps a change of customers from looking like harm.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from monitor.arrays import Floats
from monitor.attribution.results import Scores

CLIP = 4.0  # standard deviations; no single label can count for more
_ROWS_PER_BIN = 250
_MAX_BINS = 10
_LOSS_QUANTILE = 0.995
_SHIFTS = np.linspace(-CLIP, CLIP, 33)  # of the labels, in standard deviations


@dataclass(frozen=True)
class Residuals:
    """Rows' calibrated residuals; NaN where a row has no label."""

    values: Floats  # (rows, outputs); positive where labels are higher than on the reference
    variances: Floats  # (rows, outputs); of `values`, if nothing has changed


@dataclass(frozen=True)
class Calibration:
    """A regressor's error by prediction (`knots`, `centres`, `scales`), or a classifier's Platt lines."""

    loss_cap: float
    knots: tuple[float, ...] = ()
    centres: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()
    label_spreads: tuple[float, ...] = ()  # like `scales`, in the label's own unit
    response: tuple[float, ...] = ()  # the mean residual after each of _SHIFTS, where it is only a sign
    intercepts: tuple[float, ...] = ()
    slopes: tuple[float, ...] = ()
    skews: tuple[float, ...] = ()  # for each output, the residuals' third moment over their second
    assumed_loss: float | None = None  # stands in for the reference's mean loss, where there are never any labels

    @property
    def classifies(self) -> bool:
        return bool(self.slopes)

    def residuals(self, scores: Scores) -> Residuals:
        if self.classifies:
            chance = self.chance(scores.prediction)
            return Residuals(_outcomes(scores) - chance, chance * (1 - chance))
        centre, scale = (np.interp(scores.margin, self.knots, curve) for curve in (self.centres, self.scales))
        values = np.clip((scores.residual / scores.residual_scale - centre) / scale, -CLIP, CLIP)
        return Residuals(values, np.ones_like(values))

    def shift(self, prediction: Floats, margin: Floats, truer: Floats) -> Floats:
        """The mean residual that rows have if `truer`, not `prediction`, is the right prediction for them."""
        if self.classifies:
            return self.chance(truer) - self.chance(prediction)
        moved = (truer - prediction) / np.interp(margin, self.knots, self.label_spreads)
        return np.interp(moved, _SHIFTS, self.response or _SHIFTS)

    def chance(self, prediction: Floats) -> Floats:
        chance: Floats = expit(np.array(self.intercepts) + np.array(self.slopes) * _log_odds(prediction))
        return chance


def fit_calibration(scores: Scores, labels: Floats | None) -> Calibration:
    """Fit on labelled rows of the reference. `labels` is None for a classifier."""
    loss_cap = float(4 * np.quantile(scores.loss, _LOSS_QUANTILE))
    calibration = _fit_lines(scores, loss_cap) if labels is None else _fit_curves(scores, labels, loss_cap)
    values = calibration.residuals(scores).values
    values = values - values.mean(axis=0)
    skews = (values**3).mean(axis=0) / np.maximum((values**2).mean(axis=0), 1e-12)
    return replace(calibration, skews=tuple(skews.tolist()))


def _fit_lines(scores: Scores, loss_cap: float) -> Calibration:
    lines = [_platt_line(x, y) for x, y in zip(_log_odds(scores.prediction).T, _outcomes(scores).T, strict=True)]
    intercepts, slopes = zip(*lines, strict=True)
    return Calibration(loss_cap, intercepts=intercepts, slopes=slopes)


def _fit_curves(scores: Scores, labels: Floats, loss_cap: float) -> Calibration:
    margin, errors = scores.margin[:, 0], (scores.residual / scores.residual_scale)[:, 0]
    count = int(np.clip(len(margin) // _ROWS_PER_BIN, 1, _MAX_BINS))
    bins = np.searchsorted(np.quantile(margin, np.arange(1, count) / count), margin, side="right")
    members = [bins == index for index in np.unique(bins)]
    centres, scales = np.array([_robust_moments(errors[member]) for member in members]).T
    spreads = np.array([_robust_moments((labels - scores.prediction[:, 0])[member])[1] for member in members])
    # A perfect fit in one bin must not make every later error there infinite.
    scales, spreads = (np.maximum(each, max(0.05 * float(np.median(each)), 1e-12)) for each in (scales, spreads))
    noise = scales**2 / [member.sum() for member in members]
    common = np.average(centres, weights=1 / noise)
    trust = 1 - (len(members) - 1) / max(np.sum((centres - common) ** 2 / noise), len(members) - 1, 1e-12)
    response = []
    if len(np.unique(errors)) <= 3:  # the quantile losses see only on which side a label lies
        apart = (labels - scores.prediction[:, 0]) / spreads[np.searchsorted(np.unique(bins), bins)]
        above = (apart > -_SHIFTS[:, None]).mean(axis=1) - (apart > 0).mean()
        response = (above * np.ptp(errors) / np.median(scales)).tolist()
    return Calibration(
        loss_cap,
        response=tuple(response),
        knots=tuple(float(np.median(margin[member])) for member in members),
        centres=tuple((common + trust * (centres - common)).tolist()),
        scales=tuple(scales.tolist()),
        label_spreads=tuple(spreads.tolist()),
    )


def _robust_moments(errors: Floats) -> tuple[float, float]:
    """Mean and standard deviation after clipping as `residuals` will."""
    tamed = np.clip(errors, *np.quantile(errors, [0.02, 0.98]))
    for _ in range(5):
        tamed = np.clip(errors, tamed.mean() - CLIP * tamed.std(), tamed.mean() + CLIP * tamed.std())
    return float(tamed.mean()), float(tamed.std() or errors.std())


def _log_odds(prediction: Floats) -> Floats:
    log_odds: Floats = logit(np.clip(prediction, 1e-4, 1 - 1e-4))
    return log_odds


def _outcomes(scores: Scores) -> Floats:
    happened = np.where(scores.residual == 0, scores.prediction > 0.5, scores.residual > 0)
    return np.where(np.isnan(scores.residual), np.nan, happened)


def _platt_line(log_odds: Floats, outcomes: Floats) -> tuple[float, float]:
    """Logistic regression with a weak pull to the identity, which also copes with one class only."""
    from scipy.optimize import minimize  # slow to import, and only classifiers need it

    design, identity = np.column_stack([np.ones_like(log_odds), log_odds]), np.array([0.0, 1.0])

    def cost(line: Floats) -> tuple[float, Floats]:
        fitted, away = design @ line, line - identity
        value = np.sum(np.logaddexp(0, fitted) - outcomes * fitted) + away @ away / 4
        return float(value), design.T @ (expit(fitted) - outcomes) + away / 2

    intercept, slope = minimize(cost, identity, jac=True, method="L-BFGS-B").x
    return float(intercept), float(slope)
