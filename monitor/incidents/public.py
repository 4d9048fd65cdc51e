"""An incident as users and their programs see it. Listing incidents imports nothing numerical."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from monitor.incidents.impact import Impact


def public(row: Mapping[str, Any], actions: Iterable[Mapping[str, Any]] = ()) -> dict[str, Any]:
    """A row with the fields of `incidents --json`."""
    details, muted_until = row["details"], row["muted_until"]
    muted = muted_until and muted_until.replace(tzinfo=muted_until.tzinfo or UTC) > datetime.now(UTC)
    return {
        **{key: row[key] for key in ("id", "model", "version", "severity", "origin", "kind", "features")},
        "values": row["category_values"],
        "segment": details["segment"],
        **{key: row[key] for key in ("started_on", "opened_on", "resolved_on", "added_loss")},
        "impact": row.get("impact") or asdict(Impact()),
        "cause": row.get("cause") or row["id"],
        "confirmed": details["confirmed"],
        "withdrawn": details["withdrawn"],
        "summary": row["summary"],
        "recovered_on": details["recovered_on"],
        "repair": details["repair"],
        "example_ids": details["example_ids"],
        "acknowledged_by": row["acknowledged_by"],
        "muted_until": muted_until if muted else None,
        "actions": [
            {"action": a["action"], "by": a["actor"], "at": a["acted_at"], "until": a["expires_at"], "note": a["note"]}
            for a in actions
        ],
    }
