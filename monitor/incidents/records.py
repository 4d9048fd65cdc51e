"""An incident's JSON. Its *record* has the fields that users see, and holds the `Incident` itself under `state`."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from datetime import date
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from monitor.errors import require_format
from monitor.incidents.incident import Incident, State
from monitor.incidents.public import Record
from monitor.incidents.sentence import summary

FORMAT = 3  # raise it only with a migration of the stored states
UNFINISHED_DAY = "unfinished_day"  # the field that dates a page which no night has tested yet


@cache
def _adapter() -> TypeAdapter[list[Incident]]:
    return TypeAdapter(list[Incident])


def to_state(incidents: Iterable[Incident]) -> dict[str, Any]:
    return {"format": FORMAT, "incidents": _adapter().dump_python(list(incidents), mode="json", exclude_defaults=True)}


def from_state(state: Mapping[str, Any]) -> list[Incident]:
    require_format("A detector state", state["format"], FORMAT)
    return _adapter().validate_python(state["incidents"])


def record_of(incident: Incident, model: str = "") -> Record:
    """Of an incident that nobody has acted on."""
    unset = dict.fromkeys(("impact", "cause", "acknowledged_by", "muted_until"))
    return {"id": incident.id, "model": model, "version": incident.version} | findings_of(incident) | unset


def findings_of(incident: Incident) -> Record:
    """The fields of a record that the detector decides."""
    lead, harm = incident.lead, incident.harm
    features = list(dict.fromkeys(name for part in incident.parts for name in part.features))
    is_one_hot = lead.rows.any_of and lead.rows.any_of[0].column not in lead.features and lead.values in ((), ("1",))
    repair: dict[str, Any] | None = (
        asdict(lead.repair) | {"loss_removed": harm and harm.removed} if lead.repair else None
    )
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
        "values": list(lead.columns if is_one_hot else lead.values),
        "started_on": _date(incident.started),
        "noticed_on": _date(incident.noticed),
        "opened_on": _date(incident.paged or incident.noticed),
        "resolved_on": _date(incident.resolved),
        "added_loss": _rounded(harm.added_loss) if harm else None,
        "summary": summary(incident),
        "segment": within and {within.column: within.range_words if not within.values else within.values[0]},
        "withdrawn": incident.state == State.WITHDRAWN,
        "confirmed": bool(harm and harm.confirmed),
        # The detector's `resolved_on`. It is later than the record's if a person has accepted the incident.
        "open_through": (_date(incident.resolved) or date.max).isoformat(),
        "recovered_on": date.fromordinal(incident.recovered).isoformat() if incident.recovered else None,
        "repair": repair and {key: _with_lists(value) for key, value in repair.items()},
        "example_ids": list(harm.example_ids) if harm else [],
        "state": to_state([replace(incident, id=None, due=None)]),
    }


def from_record(record: Mapping[str, Any]) -> Incident:
    """The incident as the detector last had it."""
    return replace(from_state(record["state"])[0], id=record["id"])


def _with_lists(value: Any) -> Any:
    """As JSON gives it back, so that an unchanged record equals its stored form."""
    return [_with_lists(each) for each in value] if isinstance(value, tuple) else value


def _date(ordinal: int | None) -> date | None:
    return date.fromordinal(ordinal) if ordinal else None


def _rounded(share: float | None) -> float | None:
    return None if share is None else float(f"{share:.4g}")
