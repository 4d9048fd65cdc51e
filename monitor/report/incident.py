"""An incident as the report reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Self

from monitor.errors import InputError
from monitor.incidents.repair import Repair
from monitor.incidents.selection import Selection
from monitor.report.subject import Entry

BREAKS = ("stuck", "missing", "units", "new_category", "scrambled")  # the logged values no longer say what a row is


@dataclass(frozen=True)
class ReportedIncident:
    """A row of `incidents`, with its details unpacked."""

    id: int
    is_page: bool
    kind: str
    summary: str
    blamed: list[str]
    echoes: list[str]
    values: list[str]
    rows: Selection
    started_on: date
    measured_from: date  # the first day behind the figures of its summary
    opened_on: date
    recovered_on: date | None
    resolved_on: date | None
    confirmed: bool
    repair: Repair | None
    loss_removed: float | None  # by the repair, as a share of the added loss
    example_ids: list[str]
    actions: list[dict[str, Any]]

    @classmethod
    def from_stored(cls, row: Entry) -> Self:
        details = row["details"]
        repair, recovered, measured = (details.get(key) for key in ("repair", "recovered_on", "measured"))
        return cls(
            **{key: row[key] for key in ("id", "kind", "summary", "started_on", "opened_on", "resolved_on")},
            is_page=row["severity"] == "page",
            blamed=list(details["at_fault"]),
            echoes=[name for name in row["features"] if name not in details["at_fault"]],
            values=list(row["category_values"]),
            # A worse model concerns all rows; the stored ones are only where it is worst.
            rows=Selection.from_json(None if row["kind"] == "performance" else details.get("rows")),
            measured_from=date.fromisoformat(measured["first"]) if measured else row["started_on"],
            recovered_on=date.fromisoformat(recovered) if recovered else None,
            confirmed=details.get("confirmed", row["added_loss"] is not None),
            repair=Repair.from_json(repair) if repair else None,
            loss_removed=repair.get("loss_removed") if repair else None,
            example_ids=details.get("example_ids", []),
            actions=row.get("actions", []),
        )

    @property
    def is_open(self) -> bool:
        return self.resolved_on is None

    @property
    def is_withdrawn(self) -> bool:
        return not self.is_open and self.summary.startswith("Withdrawn")

    @property
    def ended_on(self) -> date | None:
        """The first day that is no longer part of it."""
        return self.recovered_on or self.resolved_on

    @property
    def groups(self) -> list[Selection]:
        """Its rows: the two sides of a swap, which err in opposite directions, or else all of them as one."""
        sides = [replace(each, values=(value,)) for each in self.rows.any_of for value in each.values]
        if self.kind == "swap" and len(sides) == 2:
            return [Selection((side,), self.rows.within) for side in sides]
        return [self.rows]

    def covers(self, day: date) -> bool:
        return day == self.started_on or self.started_on < day < (self.ended_on or date.max)

    def tense(self, present: str, past: str) -> str:
        return past if self.ended_on else present


def numbered(incidents: Sequence[ReportedIncident], name: str, incident_id: int) -> ReportedIncident:
    for incident in incidents:
        if incident.id == incident_id:
            return incident
    raise InputError(f"Model {name!r} has no incident {incident_id}; `monitor incidents` lists them.")
