"""Incidents in the form that users and their programs see."""

from datetime import UTC, datetime
from typing import Any

from monitor.project.project import Project
from monitor.store.results import incidents


def list_incidents(project: Project, model: str | None = None, only_open: bool = False) -> list[dict[str, Any]]:
    if model is not None:
        project.settings.model_named(model)
    with project.database.read() as connection:
        found = incidents.find(connection, model, only_open=only_open)
        actions = incidents.actions_on(connection, [row["id"] for row in found])
    return [_public(row, actions[row["id"]]) for row in found]


def _public(row: incidents.Stored, actions: list[dict[str, Any]]) -> dict[str, Any]:
    details, muted_until = row["details"], row["muted_until"]
    muted = muted_until and muted_until.replace(tzinfo=muted_until.tzinfo or UTC) > datetime.now(UTC)
    return {
        **{key: row[key] for key in ("id", "model", "version", "severity", "kind", "features")},
        "values": row["category_values"],
        **{key: row[key] for key in ("started_on", "opened_on", "resolved_on", "added_loss", "summary")},
        "recovered_on": details.get("recovered_on"),
        "repair": details.get("repair"),
        "example_ids": details.get("example_ids", []),
        "acknowledged_by": row["acknowledged_by"],
        "muted_until": muted_until if muted else None,
        "actions": [
            {"action": a["action"], "by": a["actor"], "at": a["acted_at"], "until": a["expires_at"], "note": a["note"]}
            for a in actions
        ],
    }
