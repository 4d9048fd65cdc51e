"""An incident's stored forms: the detector's state, and a row of the `incidents` table."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from datetime import date
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from monitor.errors import require_format
from monitor.incidents.incident import Incident, State
from monitor.incidents.sentence import summary

FORMAT = 3  # raise it only with a migration of the stored states

Stored = dict[str, Any]


@cache
def _adapter() -> TypeAdapter[list[Incident]]:
    return TypeAdapter(list[Incident])


def to_state(incidents: Iterable[Incident]) -> Stored:
    return {"format": FORMAT, "incidents": _adapter().dump_python(list(incidents), mode="json", exclude_defaults=True)}


def from_state(state: Mapping[str, Any]) -> list[Incident]:
    require_format("A detector state", state["format"], FORMAT)
    return _adapter().validate_python(state["incidents"])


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
                "broke_with_it": [name for name in features if name not in lead.features],
                "rows": asdict(lead.rows),
                "segment": within and {within.column: within.range_words if not within.values else within.values[0]},
                "withdrawn": incident.state == State.WITHDRAWN,
                "confirmed": bool(harm and harm.confirmed),
                "estimated_added_loss": _rounded(harm.estimate) if harm else None,
                "measured": harm and {"first": _date(harm.first), "last": _date(harm.last)},
                # The detector's `resolved_on`. It is later than the row's if a person has accepted the incident.
                "open_through": _date(incident.resolved) or date.max,
                "recovered_on": _date(incident.recovered),
                "spared_days": [_date(day) for day in lead.gaps if not any(e.covers(day) for e in incident.parts)],
                "repair": repair,
                "example_ids": harm.example_ids if harm else (),
                "state": to_state([replace(incident, id=None, due=None)]),
            }
        ),
    }


def from_row(row: Mapping[str, Any]) -> Incident:
    """A stored incident, as the detector last had it."""
    return replace(from_state(row["details"]["state"])[0], id=row["id"])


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
