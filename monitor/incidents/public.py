"""An incident as users and their programs see it. Listing incidents imports nothing numerical."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from monitor.incidents.impact import Impact

Record = dict[str, Any]  # see `records.py`

FIELDS = (
    "id", "model", "version", "severity", "origin", "kind", "features", "values", "segment", "started_on",
    "opened_on", "resolved_on", "added_loss", "impact", "cause", "confirmed", "withdrawn", "summary", "recovered_on",
    "repair", "example_ids", "acknowledged_by", "muted_until", "actions",
)  # fmt: skip


def public(record: Mapping[str, Any], actions: Iterable[Mapping[str, Any]] = ()) -> Record:
    """The `FIELDS` of a record, which are those of `incidents --json`."""
    muted_until = record["muted_until"]
    muted = muted_until and muted_until.replace(tzinfo=muted_until.tzinfo or UTC) > datetime.now(UTC)
    shown = {
        **record,
        "impact": record["impact"] or asdict(Impact()),
        "cause": record["cause"] or record["id"],
        "muted_until": muted_until if muted else None,
        "actions": [
            {"action": a["action"], "by": a["actor"], "at": a["acted_at"], "until": a["expires_at"], "note": a["note"]}
            for a in actions
        ],
    }
    return {key: shown[key] for key in FIELDS}
