"""Takes the hypothesis that explains most, removes its effect, and looks again."""

from collections.abc import Sequence
from dataclasses import replace

from monitor.detection.alarm import Alarm, Signal
from monitor.diagnosis.base import Diagnosis
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.registry import DIAGNOSES
from monitor.diagnosis.scoring import VersionUnavailableError
from monitor.incidents.incident import Hypothesis
from monitor.incidents.tracker import same_cause

_MOST_ROUNDS = 3  # of one diagnosis in a day, where its findings bear on each other
_MOST_TRIALS = 6  # in one round, where they need the model


def search(evidence: Evidence) -> list[Hypothesis]:
    """The hypotheses that today's alarms call for beyond the known ones."""
    known, found = list(evidence.known), []
    for diagnosis in DIAGNOSES.values():
        alarms = _alarms_for(diagnosis, evidence)
        for _ in range(_MOST_ROUNDS if alarms else 0):
            evidence = evidence.given(known)
            alarms = [alarm for alarm in alarms if not any(explains(each, alarm, evidence) for each in known)]
            costly = any(alarm.signal >= Signal.RELATION for alarm in alarms)
            tried = [
                (alarm, _proposal(diagnosis, alarm, evidence)) for alarm in alarms[: _MOST_TRIALS if costly else None]
            ]
            new = [(alarm, each) for alarm, each in tried if each and not any(same_cause(k, each) for k in known)]
            new.sort(key=lambda pair: -pair[1].fit)
            # What one column's own series show, no other column's fault explains.
            for alarm, hypothesis in new[: 1 if costly else None]:
                if not any(explains(each, alarm, evidence) or same_cause(each, hypothesis) for each in known):
                    found.append(worded(hypothesis, evidence))
                    known.append(found[-1])
            if not costly or len(new) < 2:
                break
            alarms = [alarm for alarm, _ in new[1:]]
    return found


def worded(hypothesis: Hypothesis, evidence: Evidence) -> Hypothesis:
    describe, features = DIAGNOSES[hypothesis.diagnosis].describe, evidence.reference.players_of(hypothesis.columns)
    return replace(
        hypothesis,
        features=tuple(features),
        present_tense=describe(hypothesis, False),
        past_tense=describe(hypothesis, True),
    )


def explains(known: Hypothesis, alarm: Alarm, evidence: Evidence) -> bool:
    """Whether an alarm is a known fault's doing.

    A fault that can be undone explains only its own columns' alarms: the rest are tried on the mended rows.
    """
    near, own = evidence.parameters.near_onset, bool(set(known.columns) & set(alarm.columns))
    began_with_it = any(abs(alarm.onset - day) <= near for day in (known.onset, known.since, known.calm or 0))
    if known.role == "notice" or alarm.signal == Signal.VOLUME:
        return False
    if alarm.signal < Signal.RELATION or alarm.signal == Signal.RUN:
        return own and began_with_it and known.role == "break"
    return (own and began_with_it) or ((began_with_it or alarm.onset < known.since) and not evidence.can_undo(known))


def _proposal(diagnosis: Diagnosis, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
    try:
        return diagnosis.propose(alarm, evidence)
    except VersionUnavailableError:  # the other diagnoses may still do without it
        return None


def _alarms_for(diagnosis: Diagnosis, evidence: Evidence) -> Sequence[Alarm]:
    """The strongest alarm of each column or slice. One that has no series of its own gets a blank one."""
    if not diagnosis.signals:
        watched = any(each.diagnosis == diagnosis.name for each in evidence.known)
        return [] if watched else [Alarm(Signal.VOLUME, (), evidence.today, 0.0)]
    ranked = sorted((each for each in evidence.alarms if each.signal in diagnosis.signals), key=lambda a: -a.strength)
    strongest: dict[object, Alarm] = {}
    for alarm in ranked:
        strongest.setdefault(
            (alarm.columns, diagnosis.role == "change" and alarm.rows, alarm.signal >= Signal.RESIDUAL), alarm
        )
    return list(strongest.values())
