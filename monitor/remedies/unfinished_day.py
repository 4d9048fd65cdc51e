"""Looks for a gross break in the rows of a day that is not over.

A few hours are no fair sample of a day, and a day has 24 such looks. So a page needs more than the night asks for: the
inputs alone must prove the fault, it must do much harm, and it must stand out from the same hours of earlier days.
Those days are read only once the detector, which holds samples of whole days, has found something.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import partial

import numpy as np

from monitor.diagnosis.detector import Detector
from monitor.diagnosis.history import sample_size
from monitor.incidents.incident import Incident
from monitor.remedies.trying import faults_shown, without_labels
from monitor.traffic.rows import Rows
from monitor.traffic.sampling import fair_part
from monitor.watching.detector_input import models_of, parameters_of
from monitor.watching.repairing import Watched

GROSS_HARM = 0.5  # of the usual loss, over all the day's rows so far
_EARLIER_DAYS, _LEAST_DAYS = 28, 7

Parts = Sequence[tuple[Watched, Rows]]


def gross_breaks(detector: Detector, day: date, parts: Parts, is_news: Callable[[Incident], bool]) -> list[Incident]:
    """The pages that each baseline's rows, which have no labels, call for.

    `detector` stands on the eve of the day, and stays there.
    """
    suspects = [each for each in faults_shown(detector, {day: parts}) if is_news(each) and _is_gross(each)]
    if not any(each.lead.is_break for each in suspects):  # a serving fault shows row by row, at any hour
        return suspects
    confirmed = _against_same_hours(detector, day, parts)
    return suspects if confirmed is None else list(_borne_out(suspects, confirmed, day))


def _is_gross(incident: Incident) -> bool:
    harm = incident.harm
    if harm is None or not any(part.sure for part in incident.parts):
        return False
    return harm.added_loss is None or harm.added_loss >= GROSS_HARM  # None: no prediction was served


def _borne_out(suspects: Sequence[Incident], confirmed: Sequence[Incident], day: date) -> Iterator[Incident]:
    """A break that began today is told as the same hours show it."""
    unused = list(confirmed)
    for suspect in suspects:
        if not suspect.lead.is_break:
            yield suspect
        elif alike := [each for each in unused if each.lead.is_break and {*each.columns} & {*suspect.columns}]:
            unused.remove(alike[0])
            yield alike[0] if suspect.started == day.toordinal() else suspect


def _against_same_hours(detector: Detector, day: date, parts: Parts) -> list[Incident] | None:
    """The gross faults for a new detector whose whole past is those hours. None if hardly any day had rows by then."""
    faults = [part for each in detector.current() if each.is_page for part in each.parts if part.is_break]
    now, narrowed = max(rows.log["at"].max() for _, rows in parts), []
    for watched, rows in parts:
        scorer, reference = watched.scorer, watched.reference()
        known = sorted(each for each in {*reference.days, *watched.days} if each < day)
        days = [each for each in known if not any(fault.covers(each.toordinal()) for fault in faults)][-_EARLIER_DAYS:]
        usual = float(np.median([each.rows for each in reference.days.values()]))
        one_in = math.ceil(usual / sample_size(len(scorer.baseline.inputs)))
        kept = []
        for batch in fair_part(partial(scorer.read_family, days[0], days[-1]), one_in, scorer.settings):
            own = batch.log["day"].to_numpy("datetime64[D]")
            is_earlier = batch.log["at"].to_numpy() + (np.datetime64(day) - own) <= now.to_datetime64()
            kept.append(batch.take(is_earlier & np.isin(own, np.array(days, "datetime64[D]"))))
        if not kept or (past := without_labels(Rows.concat(kept))).log["day"].nunique() < _LEAST_DAYS:
            return None
        versions = scorer.deployment.scoring_versions(scorer.version, past)
        hours = replace(reference, features=past.features, log=past.log, versions=versions)
        narrowed.append((replace(watched, reference=lambda hours=hours: hours), rows))  # type: ignore[misc]
    scorers = {version: own.scorer for own, rows in parts for version in set(own.scorer.versions_of(rows))}
    models = models_of(lambda version: scorers.get(version, parts[-1][0].scorer))
    fresh = Detector(models, parameters_of(parts[0][0].scorer.settings))
    return list(filter(_is_gross, faults_shown(fresh, {day: narrowed})))
