"""Brings the stored incidents in line with a replay, keeping their ids and what people did about them."""

from datetime import date

from sqlalchemy import Connection

from monitor.incidents.incident import Incident
from monitor.incidents.public import Record
from monitor.incidents.records import UNFINISHED_DAY, findings_of, from_record
from monitor.incidents.sentence import WITHDRAWN
from monitor.pipeline.replay import Replay
from monitor.store.results import incidents


def reconcile(connection: Connection, replay: Replay) -> None:
    """Store the replay's incidents. A stored page that the replay never reached stays as it is."""
    if replay.detector is None or replay.detector.today < replay.first_day.toordinal():
        return
    tracker, first = replay.detector.tracker, replay.first_day.toordinal()
    # What was over before the replay's first day is settled, unless it has come back.
    settled = {k for k, each in enumerate(tracker.incidents) if each.resolved and each.resolved < first}
    returned = {date.fromordinal(each.noticed) for each in tracker.incidents if each.relapsed}
    rows = [
        row
        for row in incidents.find(connection, replay.model)
        if row["open_through"] >= replay.first_day.isoformat() or row["noticed_on"] in returned
    ]
    actions = incidents.actions_on(connection, [row["id"] for row in rows])
    taken = set(settled)
    for row in sorted(rows, key=lambda row: row["severity"] != "page"):
        accepted = any(action["action"] == "accept" for action in actions[row["id"]])
        if (index := tracker.find(from_record(row), taken)) is not None:
            taken.add(index)
            if (row.get(UNFINISHED_DAY) or "") <= date.fromordinal(replay.detector.today).isoformat():
                _update(connection, row, tracker.incidents[index], accepted)
        elif row["severity"] == "page" or row["open_through"] < replay.first_day.isoformat():
            continue
        elif row["noticed_on"] <= replay.untested_through:  # its days were not replayed: close it, but keep it
            if not row["resolved_on"]:
                ended = max(replay.first_day, row["opened_on"])
                incidents.change(
                    connection, row["id"], {"resolved_on": ended, "open_through": replay.first_day.isoformat()}
                )
        elif not actions[row["id"]]:
            incidents.remove(connection, row["id"])
        elif not row["withdrawn"]:
            withdrawn = {"summary": WITHDRAWN + row["summary"], "withdrawn": True}
            incidents.change(connection, row["id"], withdrawn | {"resolved_on": row["resolved_on"] or row["opened_on"]})
    for index, incident in enumerate(tracker.incidents):
        if index not in taken and incident.id is None:
            fields = findings_of(incident) | {"model": replay.model, "baseline_id": _baseline_of(incident, replay)}
            _set_change_points(connection, incidents.add(connection, fields), fields)


def _update(connection: Connection, row: Record, incident: Incident, accepted: bool) -> None:
    fields = findings_of(incident)
    if accepted:  # it stays as the person saw it
        fields = {key: fields[key] for key in ("open_through", "state")}
    elif row["severity"] == "page" and row["feature"] in fields["features"]:
        fields["feature"] = row["feature"]  # it labels the alert, which must not seem to be a new one
    if row.get(UNFINISHED_DAY):
        fields[UNFINISHED_DAY] = None
    if any(row[key] != value for key, value in fields.items()):
        incidents.change(connection, row["id"], fields)
        _set_change_points(connection, row["id"], row | fields)


def _set_change_points(connection: Connection, incident_id: int, fields: Record) -> None:
    recovered = fields["recovered_on"]
    points = {"onset": fields["started_on"], "recovery": recovered and date.fromisoformat(recovered)}
    incidents.set_change_points(connection, incident_id, points)


def _baseline_of(incident: Incident, replay: Replay) -> int:
    """The id of the baseline of the version that served when the incident was noticed."""
    periods = [period for family in replay.families for period in family.members.values()]
    day = date.fromordinal(incident.noticed)
    return max(periods, key=lambda each: (each.record.version == incident.version, each.in_force(day))).record.id
