"""The signal by which a break of the inputs is followed: that of its alarm, or a sharper one that its repair gives."""

import numpy as np

from monitor.arrays import Floats
from monitor.detection.alarm import Signal
from monitor.detection.sample import Sample
from monitor.detection.support import Tally
from monitor.diagnosis.accounts import Verdict, label_signal
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.label_model import LabelModel
from monitor.incidents.incident import Hypothesis
from monitor.repairs.likelihood import Trial
from monitor.repairs.mending import mended
from monitor.repairs.past import Past

OF_SUPPORT = ("far", "outside", "unseen")
SHARES = (*OF_SUPPORT, "missing", "recurring", "moved", "value", "converted")  # these are 1 for a row that looks struck


def chosen(signal: Signal, verdict: Verdict, trial: Trial, evidence: Evidence) -> tuple[str, tuple[str, ...]]:
    """A witness, and the values that it counts."""
    repair = verdict.account.repair
    if repair.missing:
        return "missing", ()
    if repair.values and repair.action in ("impute", "rename"):
        return "value", repair.values[:: 2 if repair.action == "rename" else 1]
    if verdict.account.kind == "units":
        return "converted", ()
    if (
        signal >= Signal.RELATION
        and signal != Signal.MOVED
        and verdict.by_inputs < min(evidence.parameters.evidence, verdict.by_labels / 2)
    ):
        return "labels", ()
    if repair.action in ("recode", "swap_values") or len(trial.past.columns) > 1:
        return "likeness", ()
    if signal == Signal.SPIKE and len(trial.known):
        tally = Tally.of(trial.known[:, None])
        z = trial.past.support.spikes(tally, len(trial.values), np.ones(1))
        return "value", (trial.past.text(tally.values[z.argmax()]),)
    return ("relation" if signal >= Signal.SPIKE and signal != Signal.MOVED else signal.name.lower()), ()


def signal_of(fault: Hypothesis, past: Past, rows: Sample, evidence: Evidence) -> Floats:
    """For each row a number that the fault raises; NaN if the row says nothing."""
    repair, witness, values = fault.repair, fault.witness, past.read(rows)
    if witness == "missing":
        return 1.0 * np.isnan(values)
    if witness in OF_SUPPORT:
        return np.where(np.isnan(values), np.nan, getattr(past.support, witness)(values, np.zeros(len(rows), int)))
    if witness == "value":
        return 1.0 * np.isin(values, past.numbers(fault.marks))
    if witness == "moved":
        return np.where(np.isnan(values), np.nan, (values - np.median(past.values)) * fault.figures["rise"] > 0)
    if witness == "recurring":
        return _recurring(past, rows, evidence)
    if witness == "relation" or not repair:
        return -past.log_lift(rows)
    if witness == "converted":
        ratio = past.density.log_ratio(values, repair.factor, repair.offset)
        odds = np.clip(np.log((1.001 - fault.share) / max(fault.share, 1e-9)), 0, 3)
        return np.where(np.isnan(ratio), np.nan, ratio > odds)
    if witness == "likeness":
        repaired, struck = mended(repair, past, rows, np.ones(len(rows), bool), np.full(len(rows), 0.5))
        chances = np.column_stack([past.conditional.chances(rows), np.full(len(rows), np.nan)])
        true, logged = (chances[np.arange(len(rows)), past.cells.of(past.read(each))] for each in (repaired, rows))
        return np.where(struck, np.log(true / logged), np.nan)
    signal, counts = np.full(len(rows), np.nan), evidence.counts(rows)
    own = rows.take(counts).with_version(evidence.pinned(fault), rows.day[counts] >= fault.onset)
    signal[counts] = label_signal(repair, past, own, LabelModel.before(fault.onset, evidence), evidence)[0]
    return signal


def _recurring(past: Past, rows: Sample, evidence: Evidence) -> Floats:
    signal, days = np.full(len(rows), np.nan), evidence.recent.samples
    for eve, day in zip(days, list(days)[1:], strict=False):
        if (own := rows.day == day).any():
            signal[own] = np.isin(past.read(rows.take(own)), past.read(days[eve]))
    return signal
