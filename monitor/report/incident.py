"""An incident as the report reads it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Self

from monitor.errors import InputError
from monitor.incidents.incident import Repair
from monitor.project.project import Project
from monitor.store.results import incidents


@dataclass(frozen=True)
class Reported:
    id: int
    baseline_id: int
    is_page: bool
    kind: str
    summary: str
    blamed: list[str]
    echoes: list[str]
    values: list[str]
    slices: list[int]  # its rows are those in any of these; none: all rows
    started_on: date
    opened_on: date
    recovered_on: date | None
    resolved_on: date | None
    added_loss: float | None
    repair: Repair | None
    loss_removed: float | None  # by the repair, as a share of the added loss
    example_ids: list[str]
    actions: list[dict[str, Any]]

    @classmethod
    def from_stored(cls, row: incidents.Stored, actions: list[dict[str, Any]]) -> Self:
        details = row["details"]
        repair = dict(details["repair"] or {})
        loss_removed = repair.pop("loss_removed", None)
        return cls(
            **{key: row[key] for key in ("id", "baseline_id", "kind", "summary", "added_loss")},
            **{key: row[key] for key in ("started_on", "opened_on", "resolved_on")},
            is_page=row["severity"] == "page",
            blamed=details["at_fault"],
            echoes=[name for name in row["features"] if name not in details["at_fault"]],
            values=row["category_values"],
            slices=details["slices"],
            recovered_on=details["recovered_on"] and date.fromisoformat(details["recovered_on"]),
            repair=Repair(**repair) if repair else None,
            loss_removed=loss_removed,
            example_ids=details["example_ids"],
            actions=actions,
        )

    @property
    def is_open(self) -> bool:
        return self.resolved_on is None

    @property
    def ended_on(self) -> date | None:
        """The first day that is no longer part of it."""
        return self.recovered_on or self.resolved_on

    def covers(self, day: date) -> bool:
        return day == self.started_on or self.started_on < day < (self.ended_on or date.max)

    def overlaps(self, others: Sequence[Self], days: Sequence[date]) -> list[Self]:
        """The other pages of its baseline that were going on during some of the days."""
        pages = [
            each for each in others if each.is_page and each.baseline_id == self.baseline_id and each.id != self.id
        ]
        return [page for page in pages if any(map(page.covers, days))]

    def blamed_besides(self, others: Sequence[Self], days: Sequence[date]) -> list[str]:
        return [name for page in self.overlaps(others, days) for name in page.blamed]


def incidents_of(project: Project, name: str) -> list[Reported]:
    """Most urgent first: pages before notices, open before resolved, then the newest."""
    project.settings.model_named(name)
    with project.database.read() as connection:
        rows = incidents.find(connection, name)
        actions = incidents.actions_on(connection, {row["id"] for row in rows})
    found = [Reported.from_stored(row, actions[row["id"]]) for row in rows]
    return sorted(found, key=lambda each: (each.is_page, each.is_open, each.opened_on, each.id), reverse=True)


def numbered(incidents: list[Reported], name: str, incident_id: int) -> Reported:
    for incident in incidents:
        if incident.id == incident_id:
            return incident
    raise InputError(f"Model {name!r} has no incident {incident_id}; `monitor incidents` lists them.")
