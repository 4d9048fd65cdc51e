"""Brings the stored incidents in line with a replay, keeping their ids and what people did about them."""

from dataclasses import asdict
from datetime import date
from typing import Any

from sqlalchemy import Connection

from monitor.incidents.incident import Incident
from monitor.incidents.wording import summary
from monitor.pipeline.replay import Replay
from monitor.stats.slice_index import Slicing
from monitor.store.results import baselines, incidents

_WITHDRAWN = "Withdrawn, as the recomputed days no longer show it: "


def reconcile(connection: Connection, replay: Replay) -> None:
    record, slicing = replay.period.record, replay.watch.scene.slicing
    superseded = {each.id for each in baselines.of_model(connection, record.model) if each.superseded}
    # What was over before the replay's first day is settled, whether or not the detector still recalls it.
    live = [
        each
        for each in replay.watch.ledger.incidents
        if day_of(each.resolved or date.max.toordinal()) >= replay.first_day
    ]
    relapsed = {day_of(each.noticed) for each in live if each.relapsed}
    unmatched = [
        row
        for row in incidents.find(connection, record.model)
        if (row["baseline_id"] in superseded and row["version"] == record.version)
        or (
            row["baseline_id"] == record.id
            and (row["details"]["open_through"] >= replay.first_day.isoformat() or row["noticed_on"] in relapsed)
        )
    ]
    actions = incidents.actions_on(connection, [row["id"] for row in unmatched])
    fresh: list[dict[str, Any]] = [
        columns_of(each, slicing) | {"model": record.model, "baseline_id": record.id} for each in live
    ]
    matches: dict[int, incidents.Stored] = {}
    for same in (_is_identical, _is_same_cause):
        for position, columns in enumerate(fresh):
            if position not in matches and (row := next((row for row in unmatched if same(row, columns)), None)):
                matches[position] = row
                unmatched.remove(row)

    for position, columns in enumerate(fresh):
        row = matches.get(position)
        if _was_over_unseen(columns, replay) and (row is None or row["resolved_on"]):
            continue
        if row:
            if any(action["action"] == "accept" for action in actions[row["id"]]):
                columns["resolved_on"] = row["resolved_on"]
            if row["severity"] == "page" and row["feature"] in columns["features"]:
                columns["feature"] = row["feature"]  # the alert's identity
            if any(row[key] != value for key, value in columns.items()):
                incidents.change(connection, row["id"], columns)
        recovered = columns["details"]["recovered_on"]
        points = {"onset": columns["started_on"], "recovery": recovered and date.fromisoformat(recovered)}
        incidents.set_change_points(connection, row["id"] if row else incidents.add(connection, columns), points)

    for row in unmatched:
        settled = row["details"]["open_through"] < replay.first_day.isoformat()
        if settled or _was_over_unseen(row, replay) or (row["baseline_id"] != record.id and row["resolved_on"]):
            continue  # history
        if row["severity"] == "notice" and not actions[row["id"]]:
            incidents.remove(connection, row["id"])
        elif not row["summary"].startswith(_WITHDRAWN):
            withdrawn = {"summary": _WITHDRAWN + row["summary"], "resolved_on": row["resolved_on"] or row["opened_on"]}
            incidents.change(connection, row["id"], withdrawn)


def columns_of(incident: Incident, slicing: Slicing) -> dict[str, Any]:
    """An incident as a row of `incidents`, less its model and baseline."""
    at_fault = [slicing.names[feature] for feature in incident.features]
    echoes = [slicing.names[feature] for feature in incident.echoes if feature not in incident.features]
    repair = incident.repair and {
        **asdict(incident.repair),
        "columns": list(incident.repair.columns),
        "values": list(incident.repair.values),
        "loss_removed": incident.repaired_share,
    }
    return {
        "severity": "page" if incident.is_page else "notice",
        "kind": "swap" if incident.kind == "exchanged" else incident.kind,
        "feature": at_fault[0] if at_fault else "",
        "features": at_fault + echoes,
        "category_values": incident.values,
        "started_on": day_of(incident.started),
        "noticed_on": day_of(incident.noticed),
        "opened_on": day_of(incident.paged or incident.noticed),
        "resolved_on": day_of(incident.resolved) if incident.resolved else None,
        "added_loss": None if incident.added_loss is None else float(f"{incident.added_loss:.4g}"),
        "summary": summary(incident, slicing),
        "details": {
            "at_fault": at_fault,
            "slices": incident.slices,
            # As the detector sees it; `accept` and a change of version close the row sooner.
            "open_through": (day_of(incident.resolved) if incident.resolved else date.max).isoformat(),
            "recovered_on": day_of(incident.recovered).isoformat() if incident.recovered else None,
            "repair": repair,
            "example_ids": incident.example_ids,
        },
    }


def day_of(ordinal: int) -> date:
    return date.fromordinal(ordinal)


def _was_over_unseen(columns: incidents.Stored, replay: Replay) -> bool:
    """What was concluded while the rows were there is better than what a replay without them can say."""
    return bool(columns["resolved_on"] and columns["noticed_on"] <= replay.blind_through)


def _is_identical(row: incidents.Stored, columns: dict[str, Any]) -> bool:
    return all(row[key] == columns[key] for key in ("baseline_id", "noticed_on", "feature", "kind"))


def _is_same_cause(row: incidents.Stored, columns: dict[str, Any]) -> bool:
    """On the same feature at overlapping times."""
    overlap = max(row["started_on"], columns["started_on"]) <= min(
        row["resolved_on"] or date.max, columns["resolved_on"] or date.max
    )
    if not row["feature"] or not columns["feature"]:
        traced = row["severity"] == columns["severity"] == "page" and row["opened_on"] == columns["opened_on"]
        return bool(overlap and (traced or row["kind"] == columns["kind"]))
    return bool(overlap and row["feature"] in columns["details"]["at_fault"])
