"""Compares logged predictions with the model's own, and looks for the reason where they differ."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from monitor.arrays import Flags, Floats
from monitor.attribution.explainer import LossExplainer
from monitor.attribution.results import Scores
from monitor.baseline.last_steps import LastSteps, find_last_steps, tolerance
from monitor.config.settings import ModelSettings
from monitor.errors import InputError
from monitor.traffic.rows import Rows

MAX_DIFFERING = 0.05  # of the rows; beyond it the model is not the one that served
TRIED_ROWS = 200
MISSING_MARKS = (0, -1, -99, -999, -9999, -99999, 999, 9999)
_MAX_DECIMALS = 6

OtherNumbers = Callable[[list[str]], pd.DataFrame]  # from row ids to the log's numeric columns, indexed by id


def mismatches(
    logged: Floats,
    own: Floats,
    spread: float,
    classifies: bool,
    classes: Sequence[str] | None = None,
    threshold: float | None = None,
    may_be_classes: bool = True,
) -> Flags:
    """Which logged predictions (NaN: none) are not the model's `own`, allowing for rounding and float32.

    A classifier may log its predicted class, or that class's position; one of many classes, any one's probability.
    """
    wanted, slack = logged[:, None], tolerance(own, spread)
    agrees = (np.abs(own - wanted) <= slack).any(axis=1) | np.isnan(logged)
    if classifies and may_be_classes:
        cut = 0.5 if threshold is None else threshold
        tops = [own.argmax(axis=1)] if own.shape[1] > 1 else [own[:, 0] > cut + hair for hair in (-1e-6, 1e-6)]
        numbers = pd.to_numeric(np.array(classes or ["none"], dtype=object), errors="coerce")
        for top in tops:
            agrees |= logged == top
            if not np.isnan(numbers).any():
                agrees |= logged == numbers[top.astype(int)]
    for decimals in range(2 if classifies else 0, _MAX_DECIMALS + 1):
        if agrees.all():
            break
        is_rounded = np.isclose(wanted, wanted.round(decimals), rtol=1e-7, atol=0)
        agrees |= (is_rounded & (np.abs(own - wanted) <= 0.5 * 10.0**-decimals + slack)).any(axis=1)
    differs: Flags = ~agrees
    return differs


def check_reference(
    explainer: LossExplainer,
    rows: Rows,
    logged: Floats,
    settings: ModelSettings,
    where: str,
    others: OtherNumbers | None = None,
) -> tuple[LastSteps, str | None]:
    """Refuse a model that did not serve the labelled reference rows.

    Returns how the service finishes its predictions, and a warning if nothing shows that the model served.
    """
    scores, count = explainer.score(rows.features, rows.log["label"]), np.isfinite(logged).sum()
    if not count:
        return LastSteps(), _worse_than_a_constant(explainer, rows, scores, where) if settings.columns.label else None
    differing = _differing(explainer, settings, logged, scores.prediction)
    if differing.sum() <= MAX_DIFFERING * count:
        return find_last_steps(logged, scores.prediction), None
    row = int(differing.argmax())
    raise InputError(
        f"The logged predictions of {where} differ from the model's own in {differing.sum() / count:.0%} of rows (row "
        f"{rows.log['id'][row]}: logged {logged[row]:.6g}, the model gives {scores.prediction[row].max():.6g}). "
        + explain_difference(explainer, rows, logged, settings, others)
    )


def explain_difference(
    explainer: LossExplainer, rows: Rows, logged: Floats, settings: ModelSettings, others: OtherNumbers | None = None
) -> str:
    """A sentence with the first explanation that gives the logged predictions, and its remedy."""
    differing = _differing(explainer, settings, logged, explainer.score(rows.features).prediction)
    # An explanation must mend the rows that differ, and leave the others alone.
    groups = [np.flatnonzero(flags)[: TRIED_ROWS // 2] for flags in (differing, ~differing & np.isfinite(logged))]
    tried = np.concatenate(groups)
    rows, logged = rows.take(tried), logged[tried]
    with np.errstate(all="ignore"):
        for predictions, sentence in _explanations(explainer, rows, logged, settings, others):
            wrong = _differing(explainer, settings, logged, predictions) | ~np.isfinite(predictions).all(axis=1)
            if wrong.sum() <= MAX_DIFFERING * len(groups[0]):
                return sentence
    return (
        "No declared step explains that (a transformed label, an offset, a value for missing, clipping or rounding), "
        "so either this is not the model that served or its features are not logged as it got them; name the right "
        "file, list another model under `versions`, or name a module:function that does all that the service does."
    )


def _differing(explainer: LossExplainer, settings: ModelSettings, logged: Floats, own: Floats) -> Flags:
    classes, spread = explainer.classes, float(np.std(np.nan_to_num(own, posinf=0, neginf=0))) if len(own) else 0.0
    if classes is None and np.isfinite(logged).any():
        spread = min(spread, float(np.nanstd(logged)))  # absurd predictions must not widen their own tolerance
    differing = mismatches(logged, own, spread, classes is not None, classes, settings.threshold)
    return differing & ~find_last_steps(logged, own).explain(logged, own, spread)


def _explanations(
    explainer: LossExplainer, rows: Rows, logged: Floats, settings: ModelSettings, others: OtherNumbers | None
) -> Iterator[tuple[Floats, str]]:
    """What would have been logged under each explanation."""
    scores = explainer.score(rows.features)
    own, is_binary = scores.prediction, explainer.objective.task == "binary"
    transforms: list[tuple[str | None, Floats]] = [(settings.target_transform, own)]
    if explainer.classes is None:
        plain = {None: own, "log": np.log(own), "log1p": np.log1p(own)}[settings.target_transform]
        transforms += [(None, plain), ("log1p", np.expm1(plain)), ("log", np.exp(plain))]
        # Large predictions are all but the same under both, so the nearer comes first.
        for name, predictions in sorted(transforms[1:], key=lambda pair: np.median(abs(pair[1][:, 0] - logged))):
            if name:
                yield predictions, f"The model was trained on the {name} of the label; set `target_transform: {name}`."
            else:
                yield predictions, "They are what the model gives without a transform; remove `target_transform`."
    if is_binary and explainer.classes:
        first, second = explainer.classes
        yield 1 - own, (
            f"They are the probability of class {first!r}, and that of the model's second class, {second!r}, "
            "is needed; name a column that holds it."
        )  # fmt: skip
        if (cut := _decision_threshold(own[:, 0], logged)) is not None:
            yield logged[:, None], f"They are classes, decided at about {cut:.3g}; set `threshold` to the service's."
    if explainer.model.other_rounds and explainer.model.objective.link is not None:
        sentence, added = explainer.model.other_rounds
        margin = scores.margin + added(explainer.cells(rows.features)).reshape(scores.margin.shape)
        yield explainer.loss.prediction(margin), sentence
    if settings.missing_value is None:
        numbers = rows.features.select_dtypes("number")
        for mark in (mark for mark in MISSING_MARKS if (numbers == mark).any(axis=None)):
            with suppress(InputError):  # a model that takes no missing values
                marked = explainer.score(rows.features.assign(**numbers.mask(numbers == mark))).prediction
                yield (
                    marked,
                    f"The service read {mark} as missing, as sparse rows do with 0; set `missing_value: {mark}`.",
                )
    if explainer.model.objective.link is not None and own.shape[1] == 1 and not settings.columns.offset:
        yield from _offsets(explainer, rows, scores, others)
    if explainer.classes is not None:
        if is_binary and not ((logged >= 0) & (logged <= 1)).all():
            raw = np.where(np.isclose(scores.margin, logged[:, None], 1e-3, 1e-3), logged[:, None], np.nan)
            yield raw, "They are the model's log-odds; log the probability or the class."
        percent = np.where(np.isclose(100 * own, logged[:, None], atol=0.51).any(axis=1), logged, np.nan)
        yield percent[:, None], "They are percentages; log the probability itself."


def _offsets(
    explainer: LossExplainer, rows: Rows, scores: Scores, others: OtherNumbers | None
) -> Iterator[tuple[Floats, str]]:
    columns = dict(rows.features.select_dtypes("number").items())
    if others:
        ids = rows.log["id"].tolist()
        found = others(ids)
        columns |= dict(found[~found.index.duplicated()].reindex(ids).items())
    margin, predict = scores.margin - explainer.model.base_margin, explainer.loss.prediction
    offsets = {name: column.to_numpy(dtype=float)[:, None] for name, column in columns.items()}
    for name, offset in offsets.items():
        yield predict(margin + offset), f"The service added {name!r} to the model's margin; set `columns.offset` to it."
    for name, offset in offsets.items():
        yield predict(margin + np.log(offset)), (
            f"The service added the logarithm of {name!r} to the model's margin; "
            "log that logarithm as a column, and set `columns.offset` to it."
        )  # fmt: skip


def _decision_threshold(probabilities: Floats, logged: Floats) -> float | None:
    """The probability that parts two logged classes, if one does."""
    values = np.unique(logged)
    if len(values) != 2 or (values != values.round()).any():
        return None
    low, high = probabilities[logged == values[0]].max(), probabilities[logged == values[1]].min()
    return float(low + high) / 2 if low < high else None


def _worse_than_a_constant(explainer: LossExplainer, rows: Rows, scores: Scores, where: str) -> str | None:
    targets, weights = explainer.targets(rows.log["label"], len(rows)), rows.log["weight"].to_numpy()
    objective, best = explainer.objective, np.average(targets, axis=0, weights=weights)
    if objective.loss in ("absolute_error", "quantile"):
        best = np.quantile(targets, objective.parameter or 0.5, axis=0)
    if objective.link != "identity":
        best = np.maximum(best, 1e-12)
        best = np.log(best / np.maximum(1 - best, 1e-12) if objective.task == "binary" else best)
    constant = explainer.loss.value(np.broadcast_to(best, targets.shape), targets)
    ours, theirs = (np.average(each, weights=weights) for each in (scores.loss, constant))
    if not ours > theirs:
        return None
    causes = "the order of `classes`, class weights in training" if explainer.classes else "`target_transform`"
    return (
        f"On the reference of {where} the model's mean loss is {ours:.4g}, worse than a constant's {theirs:.4g}, so "
        f"it may not be read as it served; check {causes}, `columns.offset` and `missing_value`, and name the logged "
        "predictions in columns.prediction, which settles it."
    )
