"""An incident as the report reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Self

from monitor.errors import InputError
from monitor.incidents.repair import Repair
from monitor.incidents.selection import Selection
from monitor.report.subject import Entry

_REPEATABLE = ("rescale", "swap_values", "swap_columns", "rename", "recode")  # repairs that their stored form defines


@dataclass(frozen=True)
class ReportedIncident:
    """A row of `incidents`, with its details unpacked."""

    id: int
    is_page: bool
    origin: str
    kind: str
    summary: str
    blamed: list[str]  # broken, or misread by the service; of a worse version, those whose SHAP loss rose
    companions: list[str]  # those of the blamed that broke on the same day, each in its own way
    echoes: list[str]
    values: list[str]
    rows: Selection
    started_on: date
    measured_from: date  # the first day behind the figures of its summary
    spared_days: frozenset[date]  # within its span, on which it did not show
    opened_on: date
    recovered_on: date | None
    resolved_on: date | None
    is_withdrawn: bool
    confirmed: bool
    has_added_loss: bool
    is_partial: bool  # only some rows have the fault, and no condition on the columns tells which
    repair: Repair | None  # of the inputs, if the report can make it
    loss_removed: float | None  # by the repair, as a share of the added loss
    example_ids: list[str]
    actions: list[dict[str, Any]]

    @classmethod
    def from_stored(cls, row: Entry) -> Self:
        details = row["details"]
        repair, recovered, measured = (details.get(key) for key in ("repair", "recovered_on", "measured"))
        blamed = details.get("at_fault", row["features"]) if row["origin"] in ("input", "world") else row["features"]
        is_repeatable = repair and row["origin"] == "input" and repair["action"] in _REPEATABLE
        # A worse model concerns all rows; the stored ones are only where it is worst.
        rows = Selection.from_json(None if row["kind"] == "performance" else details.get("rows"))
        is_marked = repair and repair["action"] == "impute" and rows.any_of  # overwritten values tell their own rows
        return cls(
            **{key: row[key] for key in ("id", "origin", "kind", "summary", "started_on", "opened_on", "resolved_on")},
            is_page=row["severity"] == "page",
            blamed=list(blamed),
            companions=details.get("broke_with_it", []),
            echoes=[name for name in row["features"] if name not in blamed],
            values=list(row["category_values"]),
            rows=rows,
            measured_from=date.fromisoformat(measured["first"]) if measured else row["started_on"],
            spared_days=frozenset(map(date.fromisoformat, details.get("spared_days", ()))),
            recovered_on=date.fromisoformat(recovered) if recovered else None,
            is_withdrawn=details.get("withdrawn", False),
            confirmed=details.get("confirmed", row["added_loss"] is not None),
            has_added_loss=row["added_loss"] is not None,
            is_partial=bool(repair and repair.get("partial") and not is_marked),
            repair=Repair.from_json(repair) if is_repeatable else None,
            loss_removed=repair.get("loss_removed") if repair else None,
            example_ids=details.get("example_ids", []),
            actions=row.get("actions", []),
        )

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
    def is_open(self) -> bool:
        return self.resolved_on is None

    @property
    def ended_on(self) -> date | None:
        """The first day that is no longer part of it."""
        return self.recovered_on or self.resolved_on

    @property
    def groups(self) -> list[Selection]:
        """Its rows: the two sides of a swap, which err in opposite directions, or else all of them as one."""
        sides = [replace(each, values=(value,)) for each in self.rows.any_of for value in each.values]
        if (self.origin, self.kind) == ("input", "swap") and len(sides) == 2:
            return [Selection((side,), self.rows.within) for side in sides]
        return [self.rows]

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
