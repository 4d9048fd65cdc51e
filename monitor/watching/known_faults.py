"""Stored incidents as faults, each with the days that it lasted."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date
from typing import Any

from monitor.incidents import records
from monitor.incidents.incident import Hypothesis, Incident, State


def incident_of(row: Mapping[str, Any]) -> Incident:
    """From its record. Parts that still showed when it was closed end with that day."""
    incident = records.from_record(row)
    if not row["resolved_on"]:
        return incident
    end = incident.recovered or row["resolved_on"].toordinal() + 1
    return replace(incident, parts=tuple(replace(part, calm=min(part.calm or end, end)) for part in incident.parts))


def proven_faults(incidents: Iterable[Incident]) -> list[Hypothesis]:
    """The faults that have paged, or that the inputs prove, unless labels have shown that they do no harm."""
    standing = (each for each in incidents if each.state != State.WITHDRAWN and not (each.harm and each.harm.refuted))
    return [part for each in standing for part in each.parts if part.is_fault and (each.is_page or part.sure)]


def input_breaks(stored: Iterable[Mapping[str, Any]]) -> list[Hypothesis]:
    """The faults of the inputs that have paged, from the records of incidents."""
    pages = (row for row in stored if (row["severity"], row["origin"]) == ("page", "input"))
    return [each for each in proven_faults(incident_of(row) for row in pages) if each.is_break]


def breaks_on(day: date, breaks: Iterable[Hypothesis]) -> list[Hypothesis]:
    return [each for each in breaks if each.covers(day.toordinal())]


def can_repair(day: date, breaks: Iterable[Hypothesis]) -> bool:
    """Whether the day has broken inputs, and a repair for each."""
    return bool(own := breaks_on(day, breaks)) and all(each.repair for each in own)
