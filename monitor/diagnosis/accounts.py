"""Tries every repair on a column, and ranks them by the inputs and the labels together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.arrays import Floats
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

_TRIED_ROWS = 2000
_SCORED_ROWS = 2400  # for one repair, all guesses together
_CODE_ROWS = 12_000  # to try every code in the place of every other
_GUESSES = 4
_FINALISTS = 4
_NUMBERS = 40
_ROW_BOUND = 4.0  # of the evidence that one label gives


@dataclass(frozen=True)
class Verdict:
    """The best account of a column, with its evidence over "nothing broke" from the inputs and from the labels."""

    account: Account
    by_inputs: float
    by_labels: float


class Inquiry:
    """One column, or one block of flags, on the days from `onset` on."""

    def __init__(self, past: Past, rows: Sample, onset: int, worth: float, evidence: Evidence) -> None:
        self._past, self._onset, self._evidence = past, onset, evidence
        self.trial = Trial(past, rows.thinned(_TRIED_ROWS), worth)
        labelled = evidence.labelled(rows)
        self._labelled = labelled.take(~labelled.guessed)

    def verdict(self, signal: Signal) -> Verdict | None:
        trial, evidence, recent = self.trial, self._evidence, self._evidence.recent
        led_by_labels = signal >= Signal.RESIDUAL
        if not self._past.cells.count:
            return None
        position, is_flag = recent.codebook.position, recent.traits.is_flag | recent.codebook.is_category
        numbers = [name for name in recent.model_columns if not is_flag[position[name]]][:_NUMBERS]
        accounts = [
            *impute.accounts(trial),
            *rescale.accounts(trial),
            *recode.accounts(trial, self._code_evidence),
            *exchange.accounts(trial, numbers),
            *(() if evidence.is_daily(self._past.columns[0]) else remap.accounts(trial)),
        ]
        # An account must be of what alarmed.
        accounts = [
            each for each in accounts if each.repair.missing == (signal == Signal.MISSING) or each.kind == "swap"
        ]
        if not accounts:
            return None
        volume, error = evidence.volume_change(self._onset)
        rival = trial.crowd(volume, float(np.exp(max(2 * error, 0.15))))
        accounts.sort(key=lambda each: -each.fit)
        # Labels can make up only so much.
        reach = 10 + len(self._labelled) * (2 if led_by_labels else 0.5)
        accounts = [each for each in accounts if each.fit >= accounts[0].fit - reach]
        if not led_by_labels:
            accounts = accounts[:_FINALISTS]
        labels: dict[Repair, float] = {}
        for each in accounts:
            if each.repair not in labels:
                labels[each.repair] = self._label_evidence(each.repair)
        best = max(accounts, key=lambda each: each.fit + labels[each.repair])
        return Verdict(best, best.fit - rival, labels[best.repair])

    @cached_property
    def _labels(self) -> tuple[LabelModel, float]:
        """The labels' model, and what one row's label is worth, as a day's rows share their luck."""
        healthy = self._evidence.comparable(self._onset, self._onset)[1]
        daily = DailyMeans.of(healthy.residual[:, 0], healthy.rows)
        shared = daily.day_variance / max(daily.row_variance, 1e-9)
        rows_a_day = len(self._labelled) / max(len(np.unique(self._labelled.day)), 1)
        return LabelModel(healthy, self._evidence.reference.calibration), 1 / np.sqrt(1 + shared * rows_a_day)

    def _label_evidence(self, repair: Repair) -> float:
        if not len(self._labelled):
            return 0.0
        model, worth = self._labels
        rows = self._labelled.thinned(4 * _TRIED_ROWS)
        signal = label_signal(repair, self._past, rows, model, self._evidence, _SCORED_ROWS)
        struck = np.isfinite(signal)
        return float(signal[struck].sum() * worth)

    def _code_evidence(self, codes: Floats) -> Floats:
        past, cells = self._past, self._past.cells.points
        found, values = np.zeros((len(codes), len(cells))), past.read(self._labelled)
        most = max(_CODE_ROWS // len(cells) // len(codes), 1)
        members = [np.flatnonzero(values == code) for code in codes]
        chosen = [own[np.argsort(self._labelled.draw[own], kind="stable")[:most]] for own in members]
        if not sum(map(len, chosen)):
            return found
        (model, worth), evidence = self._labels, self._evidence
        logged = evidence.score(self._labelled.take(np.concatenate(chosen)))
        tiled = logged.take(np.tile(np.arange(len(logged.loss)), len(cells)))
        tried = past.write(tiled.rows, np.repeat(cells, len(logged.loss)), np.ones(len(tiled.loss), bool))
        other = evidence.score_at(tiled, evidence.recent.scorer.margins(tried))
        gains = model.log_density(other).reshape(len(cells), -1) - model.log_density(logged)
        np.add.at(
            found, np.repeat(np.arange(len(codes)), list(map(len, chosen))), gains.T.clip(-_ROW_BOUND, _ROW_BOUND)
        )
        return found * worth


def label_signal(repair: Repair, past: Past, rows: Sample, model: LabelModel, evidence: Evidence, most: int) -> Floats:
    """Each labelled row's log-likelihood ratio for a repair; NaN where the repair changes nothing, or past `most`."""
    signal, everywhere = np.full(len(rows), np.nan), np.ones(len(rows), bool)
    repaired, struck = mended(repair, past, rows, everywhere, quantiles(rows, 0))
    copies = _GUESSES if (repaired.guessed & ~rows.guessed).any() else 1
    chosen = np.flatnonzero(struck & (rows.draw < most / copies / max(struck.sum(), 1)))
    if len(chosen):
        logged = evidence.score(rows.take(chosen))
        gain = model.log_density(_best_guess(repair, past, logged, copies, evidence)) - model.log_density(logged)
        signal[chosen] = gain.clip(-_ROW_BOUND, _ROW_BOUND) if copies > 1 else np.maximum(gain, -_ROW_BOUND)
    return signal


def _best_guess(repair: Repair, past: Past, logged: Scored, copies: int, evidence: Evidence) -> Scored:
    tiled = Sample.concat([logged.rows] * copies)
    repaired = mended(repair, past, tiled, np.ones(len(tiled), bool), quantiles(logged.rows, 0, copies))[0]
    margins = evidence.recent.scorer.margins(repaired).reshape(copies, *logged.margin.shape)
    return evidence.score_at(logged, margins.mean(axis=0))
