"""The labels have broken: they are in other units, defaulted, flipped, copied from the prediction, or other rows'.

Each is a channel from the true label to the logged one, and must fit better than a world that has merely moved.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from monitor.arrays import Floats
from monitor.detection.alarm import Alarm
from monitor.detection.sample import Sample
from monitor.diagnosis.base import RowDiagnosis, place_words
from monitor.diagnosis.daily_means import DailyMeans
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.label_model import LabelModel, as_classes, log_t
from monitor.diagnosis.scoring import Scored
from monitor.incidents.incident import Hypothesis
from monitor.incidents.sentence import WHEN
from monitor.repairs.conversions import KNOWN
from monitor.wording import listed, number, percent

_SHARES = np.array([0.02, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 0.9, 0.999])
_ODD_Z = 3.0  # of a day's loss or mean residual, for its rows to get a look
_ROWS = 1500
_ROW_BOUND = 5.0  # of the evidence that one label gives
_SLOPES = (0.6, 0.8, 1.0, 1.4)  # of the labels on the predictions, in a world that has merely moved
_WORLD_FACTORS = (0.05, 4.0)  # a storm or a rush can do this much
_STRANGERS = 48
_RIVAL = 0.1  # of the evidence for broken labels; a model that rests on one feature gives that one a little anyway
_MOST, _BAD_DAYS = 0.8, 3
_GROSS = np.log(5)  # times the loss before
_KINDS = {"copied": "changed"}


class LabelBreak(RowDiagnosis):
    """Its `witness` names the channel."""

    name, origin = "label", "label"

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        if not evidence.day.judged or any(each.origin == "label" for each in evidence.lasting):
            return None
        if (onset := _odd_since(evidence)) is None or abs(
            evidence.loss_change(onset)
        ) < evidence.parameters.loss_rise / 2:
            return None
        rows = evidence.labelled(evidence.rows(onset))
        if not len(rows := rows.take(~rows.guessed)):
            return None
        after, limit = evidence.score(rows.thinned(_ROWS)), evidence.parameters.evidence
        # The reference is at hand, and settles most days without the versions of the last weeks.
        frozen = evidence.score(evidence.labelled(evidence.frozen).thinned(_ROWS // 3))
        if self._best_channel(onset, after, frozen, evidence)[0].fit < limit:
            return None
        before = evidence.comparable(onset, onset)[1]
        if not len((before := before.take(before.rows.draw < 2 * _ROWS / max(len(before.loss), 1))).loss):
            return None
        best, model = self._best_channel(onset, after, before, evidence)
        if best.fit < limit:
            return None
        now, usual = (DailyMeans.of(_bounded(best, each, model), each.rows) for each in (after, before))
        dispersion = 1 + usual.day_variance / max(usual.row_variance, now.row_variance, 1e-9) * now.rows / len(now.days)
        record = np.sort(usual.means * usual.counts)[-len(now.days) :].clip(0).sum()
        shown, beyond = now.mean * now.rows - record, best.fit - _moved_world(after, model)
        # One odd day can turn a classifier's labels against it.
        needed = limit if model.classifies and len(now.days) < 2 else limit / 3
        if shown < limit * np.sqrt(dispersion) or (beyond < needed * np.sqrt(dispersion) and best.witness != "outside"):
            return None
        # On one bad day many labels miss; and a label in other units is one that no row had before.
        if best.witness in ("scrambled", "swap") and best.share < _MOST and len(now.days) < _BAD_DAYS:
            return None
        if best.witness == "units" and _are_usual(after.target[_log_ratio(best, after, model) > 0], before.target):
            return None
        if best.witness in ("scrambled", "swap") and _one_feature_fits_better(after, evidence) > _RIVAL * best.fit:
            return None
        found = self.fit(replace(best, sure=True), evidence)
        # Where one value of a feature holds them all, that feature is the likelier culprit.
        return (
            None if found and found.rows.within and found.rows.within.column in evidence.recent.model_columns else found
        )

    def signal(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
        signal, counts = np.full(len(rows), np.nan), evidence.counts(rows)
        model = LabelModel.before(hypothesis.onset, evidence)
        own = rows.take(counts).with_version(evidence.pinned(hypothesis), rows.day[counts] >= hypothesis.onset)
        signal[counts] = _bounded(hypothesis, evidence.score(own), model) if len(own) else 0.0
        return signal

    def sized(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Hypothesis:
        scored = evidence.score(evidence.labelled(rows).thinned(evidence.parameters.scored_rows))
        if not len(scored.loss):
            return hypothesis
        model = LabelModel.before(hypothesis.onset, evidence)
        ratio = _log_ratio(hypothesis, scored, model)
        if hypothesis.witness == "units":
            seen = float(np.mean(ratio > np.log((1.001 - hypothesis.share) / hypothesis.share)))
        else:
            seen = float(np.mean(np.isfinite(ratio)))
        found = _shared(hypothesis, scored, model) if evidence.age(hypothesis.since) <= 7 else hypothesis
        return replace(found, figures=hypothesis.figures | {"seen": seen})

    def undo(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Sample:
        return rows.without_labels(self.struck(hypothesis, evidence, rows))

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        figures, are = hypothesis.figures, "were" if past else "are"
        seen = figures.get("seen", 1.0)
        share = "" if seen > 0.995 else f" in {percent(seen)} of rows"
        low, high = (number(figures.get(end, 0.0)) for end in ("low", "high"))
        what = {
            "stuck": f"{are} {listed(hypothesis.values)}{share}",
            "copied": f"{'equalled' if past else 'equal'} the predictions{share}",
            "units": f"{are} in other units (× {figures.get('factor', 1):.4g}){share.replace(' in ', ' in about ')}",
            "outside": f"{are} outside their usual range of {low} to {high}{share}",
            "swap": f"{'looked' if past else 'look'} flipped" + " in some rows" * (hypothesis.share < 0.8),
            "scrambled": f"{'looked' if past else 'look'} joined to other rows" + " in part" * (hypothesis.share < 0.8),
        }[hypothesis.witness]
        return f"Labels {what}{place_words(hypothesis)} {WHEN}"

    def _best_channel(
        self, onset: int, after: Scored, before: Scored, evidence: Evidence
    ) -> tuple[Hypothesis, LabelModel]:
        model = LabelModel(before, evidence.reference.calibration)
        tried = [_shared(each, after, model) for each in self._channels(onset, after, before, model, evidence)]
        best = max(tried, key=lambda each: each.fit)
        if model.classifies or evidence.loss_change(onset) < _GROSS:
            return best, model
        if best.fit - _moved_world(after, model) >= evidence.parameters.evidence:
            return best, model
        # No channel is better than a moved world, but no world moves most labels out of their range at once.
        usual = np.append(before.target, evidence.score(evidence.labelled(evidence.frozen)).target)
        bounds = {"low": float(usual.min()), "high": float(usual.max()), "chance": 1 / len(usual)}
        outside = self.new((), onset, kind="changed", witness="outside", figures=bounds)
        outside = _shared(outside, after, model)
        return (outside if outside.share >= _MOST else best), model

    def _channels(
        self, onset: int, after: Scored, before: Scored, model: LabelModel, evidence: Evidence
    ) -> Iterator[Hypothesis]:
        def channel(name: str, values: tuple[str, ...] = (), **figures: float) -> Hypothesis:
            return self.new((), onset, kind=_KINDS.get(name, name), witness=name, values=values, figures=figures)

        yield channel("scrambled")
        if model.classifies:
            classes = evidence.recent.scorer.model_of(evidence.day.version).classes or ()
            yield channel("copied")
            yield from (channel("stuck", (name,), value=float(k)) for k, name in enumerate(classes[:20]))
            yield from [channel("swap")] * (len(classes) == 2)
            return
        labels, usual = after.target[:, 0], before.target[:, 0]
        step = float(not (usual % 1).any())
        close = max(1e-3 * float(np.median(model.scale(after))), 0.5 * float(not (labels % 1).any()))
        copies = np.mean(np.abs(usual - before.prediction[:, 0]) <= close)
        yield channel("copied", close=close, chance=float(copies) + 1 / len(usual))
        levels, counts = np.unique(labels, return_counts=True)
        value = float(levels[counts.argmax()])
        yield channel(
            "stuck", (number(value),), value=value, step=step, chance=float(np.mean(usual == value)) + 1 / len(usual)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.log(np.abs(labels / model.expected(after)))
        factors = np.array([f for f, offset in KNOWN if not offset and not _WORLD_FACTORS[0] < f < _WORLD_FACTORS[1]])
        if (odd := ratios[np.isfinite(ratios) & (np.abs(ratios) > np.log(_WORLD_FACTORS[1]))]).size:
            nearest = np.argsort(np.abs(np.log(factors) - np.median(odd)) + 0.1 * (np.log10(factors).round(6) % 1 != 0))
            yield channel("units", factor=float(factors[nearest[0]]))


def _log_ratio(fault: Hypothesis, scored: Scored, model: LabelModel) -> Floats:
    """How much likelier each label is if it went through the channel."""
    figures, expected, healthy = fault.figures, model.expected(scored), model.log_density(scored)
    if model.classifies:
        label = as_classes(scored.target).argmax(axis=1)
        chances: dict[str, Callable[[], Floats]] = {
            "scrambled": lambda: expected.mean(axis=0)[label],
            "swap": lambda: 1 - np.exp(healthy),
            "stuck": lambda: label == figures["value"],
            "copied": lambda: label == as_classes(scored.prediction).argmax(axis=1),
        }
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(1.0 * chances[fault.witness]()) - healthy)
    labels, scale = scored.target[:, 0], model.scale(scored)
    if fault.witness == "units":
        return log_t(labels - figures["factor"] * expected, figures["factor"] * scale) - healthy
    if fault.witness == "scrambled":
        others = np.argsort(expected)[np.linspace(0, len(labels) - 1, _STRANGERS).astype(int)]
        anywhere = logsumexp(log_t(labels[:, None] - expected[others], scale[others]), axis=1) - np.log(_STRANGERS)
        return np.asarray(anywhere - healthy)
    if fault.witness == "outside":
        return np.where((labels < figures["low"]) | (labels > figures["high"]), -np.log(figures["chance"]), -np.inf)
    if fault.witness == "copied":
        return np.where(
            np.abs(labels - scored.prediction[:, 0]) <= figures["close"], -np.log(figures["chance"]), -np.inf
        )
    # Where labels are whole numbers, the prediction says how likely the value was anyway.
    anyway = np.maximum(np.exp(healthy - 1) * figures["step"], figures["chance"] * (1 - figures["step"] * 0.9))
    return np.where(labels == figures["value"], np.maximum(-np.log(anyway), -healthy - np.log(scale)), -np.inf)


def _are_usual(labels: Floats, usual: Floats) -> bool:
    whole = not (usual % 1).any()
    return bool(np.mean((labels < usual.min()) | (labels > usual.max()) | (whole & (labels % 1 != 0))) < 0.5)


def _mixed(log_ratio: Floats, share: Floats | float) -> Floats:
    mixed: Floats = np.logaddexp(np.log1p(-share), np.log(share) + log_ratio)
    return mixed


def _bounded(fault: Hypothesis, scored: Scored, model: LabelModel) -> Floats:
    return _mixed(_log_ratio(fault, scored, model), fault.share).clip(-_ROW_BOUND, _ROW_BOUND)


def _shared(fault: Hypothesis, scored: Scored, model: LabelModel) -> Hypothesis:
    """With the likeliest share of struck labels, and its evidence."""
    fits = _mixed(_log_ratio(fault, scored, model)[:, None], _SHARES).sum(axis=0) - 2.0 * (_SHARES[-1] > _SHARES)
    if fault.witness in ("scrambled", "swap"):  # a few labels that miss are what any bad day has
        fits[_SHARES < 0.3] = -np.inf
    return replace(fault, share=float(_SHARES[fits.argmax()]), fit=float(fits.max()))


def _moved_world(scored: Scored, model: LabelModel) -> float:
    """The evidence for labels that still follow the predictions, with another level, slope and noise."""
    expected, healthy = model.expected(scored), model.log_density(scored).sum()
    if model.classifies:
        outcomes, fits = as_classes(scored.target), []
        for slope in _SLOPES:
            logits = slope * np.log(expected)
            for _ in range(6):
                logits = logits + np.log((outcomes.mean(axis=0) + 0.01) / (softmax(logits, axis=1).mean(axis=0) + 0.01))
            fits.append(np.log((softmax(logits, axis=1) * outcomes).sum(axis=1)).sum())
        return max(float(max(fits) - healthy - 3), 0.0)
    labels, scale = scored.target[:, 0], model.scale(scored)
    factor = np.clip(labels.sum() / (expected.sum() or 1), *_WORLD_FACTORS)
    misses = [own - np.median(own) for own in (labels - slope * expected for slope in _SLOPES)]
    fits = [
        log_t(miss, width * spread).sum() - 2 * np.log(width) ** 2
        for miss in (*misses, labels - factor * expected)
        for spread in (scale, np.full(len(scale), np.median(scale)))
        for width in [max(float(np.median(np.abs(miss / spread))) / 0.741, 0.1)]
    ]
    return max(float(max(fits) - healthy - 3), 0.0)


def _one_feature_fits_better(scored: Scored, evidence: Evidence) -> float:
    """The evidence that the residuals go against one feature's SHAP values, not against those of all together."""
    shap = evidence.recent.scorer.attribute(scored.rows, evidence.day.version)[1].shap
    pushes = np.concatenate([shap, shap.sum(axis=1, keepdims=True)], axis=1)
    pushes, errors = pushes - pushes.mean(axis=0), scored.target - scored.prediction
    errors = errors - errors.mean(axis=0)
    against = np.maximum(-np.einsum("rfo,ro->f", pushes, errors), 0)
    left = np.maximum((errors**2).sum() - against**2 / ((pushes**2).sum(axis=(0, 2)) + 1e-300), 1e-300)
    return float(len(errors) / 2 * np.log(left[-1] / left[:-1].min()))


def _odd_since(evidence: Evidence) -> int | None:
    """The first of the newest days whose loss or mean residual stands out, if they do."""
    days, week = evidence.fits, evidence.parameters.lasting_days
    chosen = list(days)[-5 * week :]
    series = np.array([days[day] for day in chosen])
    tested = min(week, sum(day in evidence.recent.measured for day in chosen), len(chosen) - 1)
    past = series[: len(chosen) - tested]
    centre = np.median(past, axis=0)
    z = (series[::-1][:tested] - centre) / (1.5 * np.median(np.abs(past - centre), axis=0) + 1e-3)
    sums = np.abs(np.cumsum(z, axis=0)).max(axis=1) / np.sqrt(np.arange(1, tested + 1))
    odd = tested and sums.max() >= _ODD_Z and np.abs(z[0]).max() >= 1
    return chosen[-1 - int(sums.argmax())] if odd else None
