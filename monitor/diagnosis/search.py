"""Takes the hypothesis that explains most, removes its effect, and looks again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from monitor.detection.alarm import Alarm, Signal
from monitor.diagnosis.base import Diagnosis
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.registry import DIAGNOSES
from monitor.diagnosis.scoring import VersionUnavailableError
from monitor.incidents.incident import Hypothesis
from monitor.incidents.tracker import same_cause

_MOST_ROUNDS = 3  # of one diagnosis in a day, where its findings bear on each other
_MOST_TRIALS = 4  # in one round
_MOST_COLUMNS = 40  # whose own values are looked into in a day; the most important ones


def search(evidence: Evidence, residual_alarms: Sequence[Alarm]) -> list[Hypothesis]:
    """The hypotheses that today calls for beyond the known ones."""
    before, inputs, blank = len(evidence.known), DIAGNOSES["input"], [Alarm(Signal.DAILY, (), evidence.today, 0.0)]
    evidence = _with_input_alarms(evidence, residual_alarms)
    # What one column's own values show, no other column's fault explains.
    order = {name: rank for rank, name in enumerate(evidence.recent.model_columns)}
    marginal = _strongest([each for each in evidence.alarms if each.signal.is_marginal])
    for alarm in sorted(marginal, key=lambda each: order[each.columns[0]])[:_MOST_COLUMNS]:
        evidence = _look_into(inputs, [alarm], evidence)
    if len(evidence.known) > before:
        evidence = _with_input_alarms(evidence, residual_alarms)
    evidence = _look_into(inputs, [each for each in evidence.alarms if each.signal == Signal.RELATION], evidence)
    evidence = _look_into(inputs, [each for each in evidence.alarms if each.signal == Signal.MOVED], evidence)
    for name in ("serving", "worse_version", "label"):
        evidence = _look_into(DIAGNOSES[name], blank, evidence)
    evidence = _look_into(inputs, residual_alarms, evidence)
    for diagnosis in (each for each in DIAGNOSES.values() if each.origin == "world" or each.name == "input_shift"):
        evidence = _look_into(diagnosis, [*evidence.alarms, *blank], evidence)
    return list(evidence.known[before:])


def worded(hypothesis: Hypothesis, evidence: Evidence) -> Hypothesis:
    describe = DIAGNOSES[hypothesis.diagnosis].describe
    if hypothesis.origin != "model":
        hypothesis = replace(hypothesis, features=tuple(evidence.reference.players_of(hypothesis.columns)))
    return replace(hypothesis, present_tense=describe(hypothesis, False), past_tense=describe(hypothesis, True))


def _with_input_alarms(evidence: Evidence, others: Sequence[Alarm]) -> Evidence:
    watched = set(evidence.recent.model_columns)
    # A baseline that was begun after a change has taken it in.
    accepted = max(evidence.reference.days).toordinal()
    found = [each for each in evidence.recent.panel.alarms(evidence.days) if each.onset > accepted]
    return replace(evidence, alarms=[*(each for each in found if each.columns[0] in watched), *others])


def _look_into(diagnosis: Diagnosis, alarms: Sequence[Alarm], evidence: Evidence) -> Evidence:
    """The evidence with what the diagnosis makes of its alarms added to the known faults."""
    alarms = _strongest([each for each in alarms if each.signal in diagnosis.signals], diagnosis.origin == "world")
    for _ in range(_MOST_ROUNDS):
        alarms = [alarm for alarm in alarms if not any(_explains(each, alarm, evidence) for each in evidence.known)]
        new = sorted(_proposals(diagnosis, alarms[:_MOST_TRIALS], evidence), key=lambda pair: -pair[1].fit)
        if not new:
            break
        evidence, alarms = evidence.given([*evidence.known, worded(new[0][1], evidence)]), [a for a, _ in new[1:]]
    return evidence


def _proposals(diagnosis: Diagnosis, alarms: Sequence[Alarm], evidence: Evidence) -> Iterator[tuple[Alarm, Hypothesis]]:
    for alarm in alarms:
        try:
            found = diagnosis.propose(alarm, evidence)
        except VersionUnavailableError:  # the other diagnoses may still do without it
            continue
        if found and not any(same_cause(each, found) and _is_followed(each, found) for each in evidence.known):
            yield alarm, found


def _is_followed(known: Hypothesis, found: Hypothesis) -> bool:
    """Whether the known hypothesis will see for itself what was found."""
    return not known.ended and (known.calm is None or not known.is_break or known.kind == found.kind)


def _explains(known: Hypothesis, alarm: Alarm, evidence: Evidence) -> bool:
    """Whether an alarm is a known fault's doing. Those of other columns are tried on the repaired rows."""
    if not known.is_fault or known.ended or not set(known.columns) & set(alarm.columns) or known.origin == "serving":
        return False
    parameters = evidence.parameters
    began_with_it = any(abs(alarm.onset - day) <= parameters.near_onset for day in (known.onset, known.since))
    if not known.is_break:
        return began_with_it and alarm.signal >= Signal.RESIDUAL
    if known.calm is not None and alarm.onset >= known.calm:
        return False
    # While it is young, its repair is fitted again each day.
    young = known.calm is None and evidence.age(known.since) <= parameters.lasting_days
    guessed = known.calm is None and not known.is_exact and not (known.repair and known.repair.partial)
    overlooked = Signal.FAR <= alarm.signal <= Signal.UNSEEN and alarm.effect < parameters.left_over * known.share
    overlooked &= known.calm is None and bool(known.repair and known.repair.partial)  # a few rows that it left
    return began_with_it or young or overlooked or (guessed and alarm.signal != Signal.MISSING)


def _strongest(alarms: Sequence[Alarm], by_slice: bool = False) -> list[Alarm]:
    """One alarm of each column or slice: the plainest of those that are over their limit, or else the strongest."""
    strongest: dict[object, Alarm] = {}
    for alarm in sorted(alarms, key=lambda each: (each.signal > Signal.FAR or each.strength < 1, -each.strength)):
        strongest.setdefault((alarm.columns, by_slice and alarm.rows), alarm)
    return list(strongest.values())
