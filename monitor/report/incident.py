"""A stored incident as the report speaks of it: in dates, and with what people have done about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from monitor.diagnosis.label_errors import sides_of
from monitor.errors import InputError
from monitor.incidents.impact import Impact
from monitor.incidents.incident import Harm, Hypothesis, Incident, State
from monitor.incidents.label_errors import LabelErrors
from monitor.incidents.selection import Selection
from monitor.report.subject import Entry
from monitor.watching.known_faults import incident_of


@dataclass(frozen=True)
class ReportedIncident:
    """A view of a row of `incidents`. Every figure is the detector's."""

    row: Entry

    @cached_property
    def found(self) -> Incident:
        return incident_of(self.row)

    @property
    def lead(self) -> Hypothesis:
        return self.found.lead

    @property
    def id(self) -> int:
        return int(self.row["id"])

    @property
    def is_page(self) -> bool:
        return bool(self.row["severity"] == "page")

    @property
    def origin(self) -> str:
        return self.lead.origin

    @property
    def kind(self) -> str:
        return self.lead.kind

    @property
    def summary(self) -> str:
        return str(self.row["summary"])

    @property
    def blamed(self) -> list[str]:
        """Features that broke, or that the service misreads; of a worse version, those whose SHAP loss rose."""
        return list(dict.fromkeys(name for part in self.found.parts for name in part.features))

    @property
    def values(self) -> list[str]:
        return list(self.row["values"])

    @property
    def rows(self) -> Selection:
        """A model that has got worse concerns all rows; the detector's are only where it is worst."""
        return Selection() if self.kind == "performance" else self.lead.rows

    @property
    def groups(self) -> list[Selection]:
        """Its rows: the two sides of a swap, or else all of them as one."""
        return sides_of(self.lead) or [self.rows]

    @property
    def harm(self) -> Harm | None:
        return self.found.harm

    @property
    def impact(self) -> Impact:
        return Impact(**self.row.get("impact") or {})

    @property
    def errors(self) -> LabelErrors | None:
        return self.harm.errors if self.harm else None

    @property
    def confirmed(self) -> bool:
        return bool(self.harm and self.harm.confirmed)

    @property
    def has_added_loss(self) -> bool:
        return self.harm is not None and self.harm.added_loss is not None

    @property
    def is_withdrawn(self) -> bool:
        return self.found.state == State.WITHDRAWN

    @property
    def is_break(self) -> bool:
        """Whether the logged values no longer say what a row is."""
        return self.origin == "input" and self.kind not in ("swap", "input_shift")

    @property
    def versions(self) -> tuple[str, str] | None:
        """The worse version, and the one that it is worse than."""
        return (self.values[0], self.values[1]) if self.origin == "model" and len(self.values) > 1 else None

    @property
    def topic(self) -> str:
        """A word or two for it."""
        if self.origin in ("label", "serving"):
            return self.origin
        return self.blamed[0] if self.blamed and self.origin != "model" else self.kind.replace("_", " ")

    @property
    def started_on(self) -> date:
        return date.fromordinal(self.found.started)

    @property
    def opened_on(self) -> date:
        return date.fromordinal(self.found.paged or self.found.noticed)

    @property
    def recovered_on(self) -> date | None:
        return date.fromordinal(self.found.recovered) if self.found.recovered else None

    @property
    def resolved_on(self) -> date | None:
        """The row's, since `accept` closes an incident that the detector still follows."""
        resolved: date | None = self.row["resolved_on"]
        return resolved

    @property
    def is_open(self) -> bool:
        return self.resolved_on is None

    @cached_property
    def ended_on(self) -> date | None:
        """The first day that is no longer part of it."""
        return self.recovered_on or self.resolved_on

    @cached_property
    def spared_days(self) -> frozenset[date]:
        """Within its span, on which it did not show."""
        spared = (day for day in self.lead.gaps if not any(part.covers(day) for part in self.found.parts))
        return frozenset(map(date.fromordinal, spared))

    def spans(self, day: date) -> bool:
        return day == self.started_on or self.started_on < day < (self.ended_on or date.max)

    def covers(self, day: date) -> bool:
        return self.spans(day) and day not in self.spared_days

    def tense(self, present: str, past: str) -> str:
        return past if self.ended_on else present


def numbered(incidents: Sequence[ReportedIncident], name: str, incident_id: int) -> ReportedIncident:
    for incident in incidents:
        if incident.id == incident_id:
            return incident
    raise InputError(f"Model {name!r} has no incident {incident_id}; `monitor incidents` lists them.")
