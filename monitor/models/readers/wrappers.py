"""Estimators that are made of others: calibration, a transformed target, voting, stacking and bagging.

Each says which members it has, what it asks of them, and what it then does with their answers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from monitor.arrays import Floats
from monitor.models.forms import Linear
from monitor.models.model import Model
from monitor.models.stages import EXP, EXPIT, LOG_SHARE, LOG_SOFTMAX, Affine, Curve, SideBySide, Stage

Read = Callable[..., Model]


class UnreadableError(Exception):
    """This wrapper is set up in a way that leaves it a black box."""


@dataclass(frozen=True)
class Member:
    """An estimator inside a wrapper. A binary classifier answers with one number, that of its second class."""

    native: Any  # None stands for the wrapper's own columns
    scores: bool = False  # it is asked for its decision_function, not its prediction or probabilities
    after: tuple[Stage, ...] = ()
    columns: Sequence[int] | None = None  # of the wrapper's; by default all


@dataclass(frozen=True)
class Recipe:
    """The members, and the stages that make one output of all their answers."""

    members: Sequence[Member]
    stages: tuple[Stage, ...] = ()


def calibrated(native: Any, scores: bool, read: Read) -> Recipe:
    members = []
    for fold in native.calibrated_classifiers_:
        if len(fold.estimator.classes_) < len(native.classes_):
            raise UnreadableError
        has_scores = hasattr(fold.estimator, "decision_function")
        members.append(Member(fold.estimator, has_scores, _calibration(fold, _width(native), has_scores)))
    return Recipe(members, (_mean(np.ones(len(members)), _width(native)),))


def transformed_target(native: Any, scores: bool, read: Read) -> Recipe:
    def inverse(values: Floats) -> Floats:
        column = native.transformer_.inverse_transform(values.reshape(-1, 1).copy())
        return np.asarray(column, dtype=float).reshape(values.shape)

    return Recipe([Member(native.regressor_)], _recognised(inverse))


def voting(native: Any, scores: bool, read: Read) -> Recipe:
    weights = [1] * len(native.estimators) if native.weights is None else native.weights
    kept = [weight for weight, (_, one) in zip(weights, native.estimators, strict=True) if one != "drop"]
    return Recipe([Member(one) for one in native.estimators_], (_mean(kept, _width(native)),))


def bagging(native: Any, scores: bool, read: Read) -> Recipe:
    members = []
    for one, columns in zip(native.estimators_, native.estimators_features_, strict=True):
        after: tuple[Stage, ...] = ()
        if hasattr(native, "classes_") and not scores:
            if not hasattr(one, "predict_proba"):
                raise UnreadableError
            if len(one.classes_) < len(native.classes_):  # its bag lacked a class
                placed = np.eye(len(native.classes_))[:, one.classes_]
                after = (*([_BOTH_CLASSES] if len(one.classes_) == 2 else []), Affine.of(placed))
        members.append(Member(one, scores, after, columns.tolist()))
    return Recipe(members, (_mean(np.ones(len(members)), _width(native)),))


def stacking(native: Any, scores: bool, read: Read) -> Recipe:
    methods = [method for method in native.stack_method_ if method != "drop"]
    last = read(native.final_estimator_, scores=scores)
    votes = hasattr(native, "classes_") and "predict" in methods
    if votes or type(native.final_estimator_).__name__ == "Pipeline" or not last.structure:
        raise UnreadableError
    if not isinstance(form := last.structure.form, Linear):
        raise UnreadableError
    members = [Member(one, how == "decision_function") for one, how in zip(native.estimators_, methods, strict=True)]
    stages = (Affine.of(form.weights, form.bias), *(() if scores else last.to_prediction(form.width)))
    return Recipe(members + [Member(None)] * native.passthrough, stages)


RECIPES: dict[str, Callable[[Any, bool, Read], Recipe]] = {
    "Bagging": bagging,
    "CalibratedClassifierCV": calibrated,
    "Stacking": stacking,
    "TransformedTarget": transformed_target,
    "Voting": voting,
}
_BOTH_CLASSES = Affine.of([[-1], [1]], [1, 0])


def _width(native: Any) -> int:
    classes = len(getattr(native, "classes_", ()))
    return classes if classes > 2 else 1


def _mean(weights: Any, width: int) -> Affine:
    return Affine.of(np.kron(np.divide(weights, np.sum(weights)), np.eye(width)))


def _calibration(fold: Any, width: int, has_scores: bool) -> tuple[Stage, ...]:
    stages: tuple[Stage, ...]
    if fold.method == "temperature":
        beta = float(fold.calibrators[0].beta_)
        logs = () if has_scores else (Curve(lambda shares: np.log(np.maximum(shares, 0) + 1e-12), smooth=False),)
        if width > 1:
            return (*logs, Affine.of(beta * np.eye(width)), LOG_SOFTMAX, EXP)
        return (Affine.of(2 * beta), EXPIT) if has_scores else (_BOTH_CLASSES, *logs, Affine.of([-beta, beta]), EXPIT)
    if fold.method == "sigmoid":
        stages = Affine.of(np.diag([-one.a_ for one in fold.calibrators]), [-one.b_ for one in fold.calibrators]), EXPIT
    else:
        curves = tuple((_isotonic(one.X_thresholds_, one.y_thresholds_),) for one in fold.calibrators)
        stages = curves[0] if width == 1 else (SideBySide(curves, (1,) * width),)
    # Each class is calibrated against the rest, and the results are scaled to add up to 1.
    return stages if width == 1 else (*stages, LOG_SHARE, LOG_SOFTMAX, EXP)


def _isotonic(knots: Floats, heights: Floats) -> Curve:
    """A score that the library took in float32 is at a knot if it is within rounding of one: at 0 and 1 that counts."""
    reach = 4 * np.finfo(knots.dtype).eps * np.maximum(np.abs(knots), np.abs(knots).max() / 4)
    knots, heights = knots.astype(float), heights.astype(float)
    gaps = np.diff(knots, prepend=-np.inf, append=np.inf)
    reach = np.minimum(reach, np.minimum(gaps[:-1], gaps[1:]) / 3)
    around, levels = np.column_stack([knots - reach, knots + reach]).ravel(), heights.repeat(2)
    return Curve(lambda values: np.interp(values, around, levels), smooth=False)


def _recognised(function: Callable[[Floats], Floats]) -> tuple[Stage, ...]:
    """The stages of a function. It counts as smooth if it is a line, or a line of an exponential, however written."""
    grid = np.concatenate([np.linspace(-8, 16, 97), [-30, 30, -1e6, 1e6]])[None]
    with np.errstate(all="ignore"):
        try:
            found, (below, at, above) = function(grid), function(np.array([[-1.0, 0.0, 1.0]]))[0]
        except ValueError:
            return (Curve(function, smooth=False),)
        if np.allclose(found, at + (above - at) * grid, rtol=1e-9, atol=1e-9 * abs(at)):
            return (Affine.of(above - at, at),)
        rate = np.log((above - at) / (at - below))
        factor = (above - at) / np.expm1(rate)
        shift = 0.0 if abs(at - factor) < 1e-12 else at - factor
        if np.allclose(found, factor * np.exp(rate * grid) + shift, rtol=1e-9, atol=1e-12):
            return Affine.of(rate), EXP, Affine.of(round(factor, 12) if abs(factor - 1) < 1e-12 else factor, shift)
    return (Curve(function, smooth=False),)
