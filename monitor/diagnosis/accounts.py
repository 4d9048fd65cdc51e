"""Tries every repair on a column, and ranks them by the inputs and the labels together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.detection.alarm import Signal
from monitor.detection.sample import Sample
from monitor.diagnosis.daily_means import DailyMeans
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.label_model import LabelModel
from monitor.diagnosis.scoring import Scored
from monitor.incidents.repair import Repair
from monitor.repairs import exchange, impute, recode, remap, rescale
from monitor.repairs.likelihood import Account, Trial
from monitor.repairs.mending import mended, quantiles
from monitor.repairs.past import Past

_TRIED_ROWS = 1500
_SCORED_ROWS = 1200  # for one repair, all guesses together
_OFF_Z = 4.5  # of two codes' residuals together; less cannot make the evidence for a swap
_FEW_CODES = 5
_MANY_OFF = 2.5  # mean z² of all codes but two
_PAIR_EVIDENCE = 6.0  # from the labels, for a pair of codes to get a full trial
_CODE_ROWS = 8000  # to try every code in the place of every other
_GUESSES = 4
_USUAL = 0.85
RELATED = 0.01  # nats a row that the other columns must say of this one, for their silence to mean anything
_FINALISTS = 3
_NAMED = 0.1  # of the labels' evidence, by which a name may explain less than a free repair
_NUMBERS = 40
ABRUPT_DAYS = 14  # batches; what the labels take longer to show is a break only if it is a swap
_ROW_BOUND = 4.0  # of the evidence that one label gives


@dataclass(frozen=True)
class Verdict:
    """The best account of a column, with its evidence over "nothing broke" from the inputs and from the labels."""

    account: Account
    by_inputs: float
    by_labels: float
    retained: float  # the share that is left of what the other columns said of this one
    is_usual: bool  # every row has the value that nearly all rows had before
    mixes_a_day: bool  # a day has several values


class Inquiry:
    """One column, or one block of flags, on the days from `onset` on. `signal` is the series that alarmed."""

    def __init__(self, past: Past, rows: Sample, onset: int, signal: Signal, evidence: Evidence) -> None:
        self._past, self._onset, self._signal, self._evidence = past, onset, signal, evidence
        self._rows = rows
        labelled = evidence.labelled(rows)
        self._labelled = labelled.take(~labelled.guessed)

    @cached_property
    def trial(self) -> Trial:
        worth = _worth(self._past.columns[0], self._signal, self._evidence)
        coarse = self._evidence.is_clumped(self._past.columns[0]) and self._signal not in (
            Signal.SPIKE,
            Signal.RECURRING,
        )
        return Trial(self._past, self._rows.thinned(_TRIED_ROWS), worth, coarse and not self._past.is_code)

    def verdict(self, codes_only: bool) -> Verdict | None:
        evidence, past = self._evidence, self._past
        if not past.cells.count or (evidence.is_daily(past.columns[0]) and past.follows_the_week(self._rows)):
            return None
        if codes_only and self._signal >= Signal.RESIDUAL:
            gains = np.maximum(self._code_evidence, 0)
            best_pair = (gains + gains.T)[np.minimum(gains, gains.T) > 0].max(initial=0)
            if best_pair < _PAIR_EVIDENCE and gains.max(axis=1).sum() < 4 * _PAIR_EVIDENCE:
                return None
        if not (accounts := self._accounts(codes_only)):
            return None
        trial = self.trial
        volume, error = evidence.volume_change(self._onset)
        # Other customers do not bring another weekday.
        is_daily = evidence.is_daily(past.columns[0]) and past.conditional.is_certain
        rival = trial.fit(trial.unchanged) if is_daily else trial.crowd(volume, float(np.exp(max(2 * error, 0.15))))
        accounts.sort(key=lambda each: -each.merit)
        # Labels can make up only so much, and nothing unless the loss is up or the inputs have a case.
        led_by_labels = self._signal >= Signal.RESIDUAL
        reach = 5 + len(self._labelled) * (2 if led_by_labels else 0.1)
        close = [each for each in accounts if each.merit >= accounts[0].merit - reach]
        unseen = [
            each
            for each in close[_FINALISTS:]
            if led_by_labels and (each.kind in ("scrambled", "swap") or each.repair.action == "recode")
        ]
        finalists, labels = close[:_FINALISTS] + unseen, dict.fromkeys((each.repair for each in accounts), 0.0)
        has_a_case = accounts[0].fit - rival >= evidence.parameters.evidence / 3
        if led_by_labels or has_a_case or evidence.loss_change(self._onset) >= evidence.parameters.loss_rise:
            labels = {
                repair: self._label_evidence(repair) for repair in dict.fromkeys(each.repair for each in finalists)
            }
        best = max(
            finalists,
            key=lambda each: (
                each.merit + labels[each.repair] + _NAMED * (each.kind != "changed") * abs(labels[each.repair])
            ),
        )
        lifts = past.log_lift(trial.rows)
        retained = np.nansum(lifts) / len(lifts) / past.conditional.usual if past.conditional.usual > RELATED else 1.0
        is_usual = bool(np.all(past.prior[past.cells.of(trial.values)] > _USUAL))
        pairs = np.unique(np.column_stack([trial.rows.day, np.nan_to_num(trial.values)]), axis=0)
        mixes = len(pairs) > len(np.unique(pairs[:, 0])) and evidence.recent.traits.is_one_a_day(past.columns[0])
        return Verdict(best, best.fit - rival, labels[best.repair], float(retained), is_usual, mixes)

    def _accounts(self, codes_only: bool) -> list[Account]:
        trial, recent = self.trial, self._evidence.recent
        accounts = list(recode.accounts(trial, self._code_evidence)) if self._past.is_code else []
        if not codes_only:
            is_number = ~(recent.traits.is_flag | recent.codebook.is_category)
            numbers = [name for name in recent.model_columns if is_number[recent.codebook.position[name]]][:_NUMBERS]
            daily = {name for name in numbers if self._evidence.is_daily(name)}
            accounts += [*impute.accounts(trial), *rescale.accounts(trial), *exchange.accounts(trial, numbers, daily)]
            accounts += () if self._evidence.is_daily(self._past.columns[0]) else remap.accounts(trial)
        elif self._evidence.age(self._onset) >= ABRUPT_DAYS:
            accounts = [each for each in accounts if each.kind == "swap"]
        # An account must be of what alarmed.
        is_missing = self._signal == Signal.MISSING
        return [each for each in accounts if each.repair.missing == is_missing or each.kind == "swap"]

    @cached_property
    def _labels(self) -> tuple[LabelModel, float]:
        """The labels' model, and what one row's label is worth, as a day's rows share their luck."""
        healthy = self._evidence.comparable(self._onset, self._onset)[1]
        daily = DailyMeans.of(healthy.residual[:, 0], healthy.rows)
        shared = daily.day_variance / max(daily.row_variance, 1e-9)
        rows_a_day = len(self._labelled) / max(len(np.unique(self._labelled.day)), 1)
        return LabelModel.before(self._onset, self._evidence), 1 / np.sqrt(1 + shared * rows_a_day)

    def _label_evidence(self, repair: Repair) -> float:
        if not len(self._labelled):
            return 0.0
        model, worth = self._labels
        rows = self._labelled.thinned(2 * _TRIED_ROWS)
        struck = mended(repair, self._past, rows, np.ones(len(rows), bool), quantiles(rows, 0))[1]
        signal = label_signal(repair, self._past, rows.take(struck), model, self._evidence, _SCORED_ROWS, np.inf)[0]
        return float(np.nanmean(signal) * struck.sum() * worth) if np.isfinite(signal).any() else 0.0

    @cached_property
    def _code_evidence(self) -> Floats:
        """(logged cells, true cells): what the labels say for one code's rows having been another's."""
        past, evidence, count = self._past, self._evidence, self._past.cells.count
        found = np.zeros((count, count))
        logged = evidence.score(self._labelled.take(past.cells.of(past.read(self._labelled)) >= 0))
        if not len(logged.loss) or not len(tried := self._codes_that_are_off(logged)):
            return found
        cells, most = past.cells.of(past.read(logged.rows)), max(_CODE_ROWS // len(tried) ** 2, 1)
        order = np.argsort(logged.rows.draw, kind="stable")
        chosen = np.concatenate([order[cells[order] == cell][:most] for cell in tried])
        (model, worth), tiled = self._labels, logged.take(np.tile(chosen, len(tried)))
        others = past.write(
            tiled.rows, np.repeat(past.cells.points[tried], len(chosen)), np.ones(len(tiled.loss), bool)
        )
        gains = model.log_density(evidence.score_at(tiled, evidence.recent.scorer.margins(others))) - model.log_density(
            tiled
        )
        np.add.at(
            found,
            (np.tile(cells[chosen], len(tried)), np.repeat(tried, len(chosen))),
            gains.clip(-_ROW_BOUND, _ROW_BOUND),
        )
        return found * worth

    def _codes_that_are_off(self, logged: Scored) -> Ints:
        """The one whose residuals are furthest off, and a few that are off the other way; or all, if many are."""
        cells, count = self._past.cells.of(self._past.read(logged.rows)), self._past.cells.count
        sizes = np.bincount(cells, minlength=count)
        totals, variances = (
            np.array([np.bincount(cells, own, count) for own in each.T]) for each in (logged.residual, logged.variance)
        )
        if count > _FEW_CODES:  # what all codes share is no one's doing
            totals -= sizes * np.median((totals / np.maximum(sizes, 1))[:, sizes > 0], axis=1, keepdims=True)
        z = totals / np.sqrt(variances + 1e-9)
        z = z[np.abs(z).max(axis=1).argmax()]
        anchor = int(np.abs(z).argmax())
        if count <= _FEW_CODES or np.sort(z[sizes > 0] ** 2)[:-2].sum() > _MANY_OFF * (np.sum(sizes > 0) + 4):
            return np.arange(count)
        partners = np.argsort(z * np.sign(z[anchor]), kind="stable")[: _FEW_CODES - 1]
        partners = partners[(z[partners] * z[anchor] < 0) & (np.hypot(z[partners], z[anchor]) >= _OFF_Z)]
        return np.union1d(partners, [anchor]) if len(partners) else partners


def _worth(column: str, signal: Signal, evidence: Evidence) -> float:
    """How many observations a row is. A value that cannot occur says much, however many rows share it."""
    traits, position = evidence.recent.traits, evidence.recent.codebook.position[column]
    of_ties, of_levels = float(traits.tie_effect[position]), float(traits.level_effect[position])
    if signal in (Signal.MISSING, Signal.FAR):
        return 1 / min(of_levels, max(traits.rows_a_day / 4, 1))
    # New digits, or repeated ones, say only half as much of the level.
    return 1 / (float(np.sqrt(of_ties * of_levels)) if Signal.UNSEEN <= signal <= Signal.SPIKE else of_levels)


def label_signal(
    repair: Repair,
    past: Past,
    rows: Sample,
    model: LabelModel,
    evidence: Evidence,
    most: int = 3000,
    bound: float = _ROW_BOUND,
) -> tuple[Floats, Flags]:
    """Each labelled row's log-likelihood ratio for a repair, and whether the repair raises its prediction.

    The former is NaN where the repair changes nothing, and beyond the `most` rows that are scored.
    """
    signal, raised = np.full(len(rows), np.nan), np.zeros(len(rows), bool)
    repaired, struck = mended(repair, past, rows, ~raised, quantiles(rows, 0))
    copies = _GUESSES if (repaired.guessed & ~rows.guessed).any() else 1
    chosen = np.flatnonzero(struck & (rows.draw < most / copies / max(struck.sum(), 1)))
    if len(chosen):
        logged = evidence.score(rows.take(chosen))
        best = _best_guess(repair, past, logged, copies, evidence)
        gain = model.log_density(best) - model.log_density(logged)
        signal[chosen] = gain.clip(-_ROW_BOUND, _ROW_BOUND if copies > 1 else bound)
        raised[chosen] = best.prediction[:, 0] > logged.prediction[:, 0]
    return signal, raised


def _best_guess(repair: Repair, past: Past, logged: Scored, copies: int, evidence: Evidence) -> Scored:
    tiled = Sample.concat([logged.rows] * copies)
    repaired = mended(repair, past, tiled, np.ones(len(tiled), bool), quantiles(logged.rows, 0, copies))[0]
    margins = evidence.recent.scorer.margins(repaired).reshape(copies, *logged.margin.shape)
    return evidence.score_at(logged, margins.mean(axis=0))
