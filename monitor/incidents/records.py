"""An incident's stored forms: the detector's state, and a row of the `incidents` table."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from datetime import date
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from monitor.errors import require_format
from monitor.incidents.incident import Harm, Hypothesis, Incident, State
from monitor.incidents.repair import Repair
from monitor.incidents.selection import Condition, Selection
from monitor.incidents.sentence import WHEN, summary

FORMAT = 3  # a migration turns 2 into 3; 1 does not state its format, and holds no hypotheses

Stored = dict[str, Any]


@cache
def _adapter() -> TypeAdapter[list[Incident]]:
    return TypeAdapter(list[Incident])


def to_state(incidents: Iterable[Incident]) -> Stored:
    return {"format": FORMAT, "incidents": _adapter().dump_python(list(incidents), mode="json", exclude_defaults=True)}


def from_state(state: Mapping[str, Any]) -> list[Incident]:
    """Format 1 gives none: its open pages are read from their rows."""
    require_format("A detector state", form := state.get("format", 1), 1, FORMAT)
    return _adapter().validate_python(state.get("incidents", [])) if form == FORMAT else []


def columns_of(incident: Incident) -> Stored:
    """An incident as a row of `incidents`, less its model and baseline."""
    lead, harm = incident.lead, incident.harm
    features = list(dict.fromkeys(name for part in incident.parts for name in part.features))
    is_one_hot = lead.rows.any_of and lead.rows.any_of[0].column not in lead.features and lead.values in ((), ("1",))
    repair: Stored | None = asdict(lead.repair) | {"loss_removed": harm and harm.removed} if lead.repair else None
    for part in incident.parts[1:]:  # columns that need the same repair share it
        if repair and part.repair and part.is_exact and replace(part.repair, columns=lead.columns) == lead.repair:
            repair["columns"] += part.repair.columns if part.repair.action != "swap_columns" else ()
    within = lead.rows.within
    return {
        "severity": "page" if incident.is_page else "notice",
        "origin": lead.origin,
        "kind": lead.kind,
        "feature": features[0] if features else "",
        "features": features,
        "category_values": list(lead.columns if is_one_hot else lead.values),
        "started_on": _date(incident.started),
        "noticed_on": _date(incident.noticed),
        "opened_on": _date(incident.paged or incident.noticed),
        "resolved_on": _date(incident.resolved),
        "added_loss": _rounded(harm.added_loss) if harm else None,
        "summary": summary(incident),
        "details": _as_json(
            {
                "at_fault": features,
                "rows": asdict(lead.rows),
                "segment": within and {within.column: within.range_words if not within.values else within.values[0]},
                "withdrawn": incident.state == State.WITHDRAWN,
                "confirmed": bool(harm and harm.confirmed),
                "estimated_added_loss": _rounded(harm.estimate) if harm else None,
                "measured": harm and {"first": _date(harm.first), "last": _date(harm.last)},
                # As the detector sees it; `accept` closes the row sooner.
                "open_through": _date(incident.resolved) or date.max,
                "recovered_on": _date(incident.recovered),
                "repair": repair,
                "example_ids": harm.example_ids if harm else (),
                "state": to_state([replace(incident, id=None, due=None)]),
            }
        ),
    }


def from_row(row: Mapping[str, Any], columns_of_feature: Mapping[str, tuple[str, ...]]) -> Incident:
    """A stored incident, as the detector last had it."""
    if state := row["details"].get("state"):
        return replace(from_state(state)[0], id=row["id"])
    details, started = row["details"], row["started_on"].toordinal()
    parts = [_old_hypothesis(row, name, columns_of_feature.get(name, (name,))) for name in details["at_fault"]]
    if row["kind"] in ("swap", "input_shift") or not parts:
        whole = tuple(details["repair"]["columns"] if details["repair"] else details["at_fault"])
        parts = [replace(_old_hypothesis(row, "", whole), features=tuple(details["at_fault"]))]
    recovered, through = details["recovered_on"], date.fromisoformat(details["open_through"])
    return Incident(
        tuple(parts),
        started,
        row["noticed_on"].toordinal(),
        row["version"],
        None if row["added_loss"] is None else Harm(row["added_loss"], started, started, confirmed=True),
        paged=row["opened_on"].toordinal() if row["severity"] == "page" else None,
        recovered=recovered and date.fromisoformat(recovered).toordinal(),
        resolved=None if through == date.max else through.toordinal(),
        state=State.OPEN if through == date.max else State.RESOLVED,
        id=row["id"],
    )


def _old_hypothesis(row: Mapping[str, Any], feature: str, columns: tuple[str, ...]) -> Hypothesis:
    """Reads format 1. What it lacks, the diagnosis fits on the rows at its first review."""
    kind, values, started = row["kind"], tuple(row["category_values"]), row["started_on"].toordinal()
    repair = row["details"]["repair"] and Repair.from_json(row["details"]["repair"])
    diagnosis, any_of = kind, tuple(_old_condition(columns, value) for value in values)
    if feature not in ("", row["feature"]):  # it broke on the same day, in a way that was not stored
        values, any_of = (), ()
    if repair and repair.action == "swap_columns":
        diagnosis, values = "swap" if row["details"]["slices"] else "exchanged", ()
        any_of = tuple(Condition(column, ("1",)) for column in repair.columns if diagnosis == "swap")
    elif kind in ("shift", "drift"):
        diagnosis = "shift"
    elif kind == "missing":
        any_of = (Condition(columns[0], missing=True),)
    if kind in ("shift", "drift", "stuck", "new_category") and not (any_of and all(each.column for each in any_of)):
        diagnosis, any_of = "unnamed", ()
    if kind == "units":
        diagnosis, repair = ("units", replace(repair, columns=columns[:1])) if repair else ("unnamed", None)
    changes, notices = ("shift", "drift", "model_wide"), ("input_shift", "volume", "prediction_mismatch")
    text = row["summary"].rpartition(" since ")[0] + f" {WHEN}"
    return Hypothesis(
        diagnosis, kind, "change" if kind in changes else "notice" if kind in notices else "break",
        tuple(dict.fromkeys(each.column for each in any_of)) or columns, started, started, (feature,), values,
        Selection(any_of), repair, vague=kind in changes, version=row["version"], present_tense=text, past_tense=text,
    )  # fmt: skip


def _old_condition(columns: tuple[str, ...], label: str) -> Condition:
    """From a slice's label; one without a column stands for a slice that no condition names."""
    low, _, high = label.partition(" to ")
    if label in columns and len(columns) > 1:
        return Condition(label, ("1",))
    if label == "(missing)":
        return Condition(columns[0], missing=True)
    try:
        return Condition(columns[0], low=float(low), high=float(high))
    except ValueError:
        return Condition("" if label in ("(other)", "(unseen)", "(none)") else columns[0], (label,))


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    return value.isoformat() if isinstance(value, date) else value


def _date(ordinal: int | None) -> date | None:
    return date.fromordinal(ordinal) if ordinal else None


def _rounded(share: float | None) -> float | None:
    return None if share is None else float(f"{share:.4g}")
