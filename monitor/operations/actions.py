"""What the person on call can do about an incident."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta

from sqlalchemy import Connection

from monitor.config.section import Span
from monitor.errors import InputError
from monitor.incidents.public import Record
from monitor.project.periods import take_over
from monitor.project.project import Project
from monitor.store.results import days, incidents, states

ACCEPTED_REFERENCE_DAYS = (28, 90)  # at least, at most
_LEAST_BATCHES = 4  # of sparse traffic; fewer would not even show its pace


def acknowledge(project: Project, incident_id: int, actor: str, note: str, whole_cause: bool = False) -> list[int]:
    """Returns the ids that it covers: with `whole_cause`, also the open pages that share the incident's cause."""
    with project.database.write() as connection:
        for number in (covered := _covered(connection, incident_id, whole_cause)):
            incidents.change(connection, number, {"acknowledged_by": actor})
            _record(connection, number, "ack", actor, note)
    return covered


def mute(
    project: Project, incident_id: int, until: datetime | None, actor: str, note: str, whole_cause: bool = False
) -> list[int]:
    """Silence the incident's page for a while; None lifts the silence. Returns the ids, as `acknowledge` does."""
    with project.database.write() as connection:
        for number in (covered := _covered(connection, incident_id, whole_cause)):
            incidents.change(connection, number, {"muted_until": until})
            _record(connection, number, "mute" if until else "unmute", actor, note, until)
    return covered


def _covered(connection: Connection, incident_id: int, whole_cause: bool) -> list[int]:
    cause = find_incident(connection, incident_id)["cause"]
    others = incidents.find(connection, only_open=True, cause=cause) if whole_cause and cause else []
    return sorted({incident_id, *(each["id"] for each in others)})


def accept(project: Project, incident_ids: Sequence[int], actor: str, note: str) -> Span | None:
    """Close incidents as the new normal. Returns the reference of the baseline that will take over, if one does."""
    with project.database.read() as connection:
        model = find_incident(connection, incident_ids[0])["model"]
    with project.database.lock(f"model {model}"), project.database.write() as connection:
        accepted = [find_incident(connection, incident_id) for incident_id in dict.fromkeys(incident_ids)]
        _require_all_pages_of_one_model(connection, accepted)
        newest_day = states.by_model(connection)[model]["newest_day"] or accepted[0]["opened_on"]
        for incident in accepted:
            closing = {"resolved_on": max(newest_day, incident["opened_on"])}
            incidents.change(connection, incident["id"], closing)
            _record(connection, incident["id"], "accept", actor, note)
        # The baseline that is in force now, which need not be the one under which the incident began.
        served = days.newest_days(connection, model)
        reference = _new_reference(accepted, newest_day, days.usual_gap(connection, model))
        in_force = max(served, key=lambda key: (served[key], key == accepted[0]["baseline_id"]), default=None)
        has_successor = in_force is None or not take_over(connection, in_force, reference)
    return None if has_successor else reference


def _new_reference(accepted: Sequence[Record], newest_day: date, gap: int) -> Span:
    least, most = ACCEPTED_REFERENCE_DAYS
    shortest, longest = (timedelta(days=count - 1) for count in (max(least, _LEAST_BATCHES * gap), most * gap))
    # The early part of a drift is not the new normal.
    start = max(
        max(i["started_on"], newest_day - shortest) if i["kind"] == "drift" else i["started_on"] for i in accepted
    )
    end = max(start + shortest, newest_day)
    return Span(start=max(start, end - longest), end=end)


def _require_all_pages_of_one_model(connection: Connection, accepted: Sequence[Record]) -> None:
    if resolved := [incident["id"] for incident in accepted if incident["resolved_on"]]:
        raise InputError(f"Incident {resolved[0]} is resolved, so there is nothing to accept.")
    if len({incident["model"] for incident in accepted}) > 1:
        raise InputError("These incidents belong to different models; accept them one at a time.")
    ids = [incident["id"] for incident in accepted]
    others = [
        other["id"]
        for other in incidents.find(connection, accepted[0]["model"], only_open=True)
        if other["severity"] == "page" and other["id"] not in ids
    ]
    if others:
        raise InputError(
            f"A new baseline would also make page {others[0]} the new normal; mend that first, or accept "
            f"all together with `monitor accept {' '.join(map(str, ids + others))}`."
        )


def find_incident(connection: Connection, incident_id: int) -> Record:
    if found := 0 < incident_id < 2**31 and incidents.find(connection, incident_id=incident_id):
        return found[0]
    raise InputError(f"There is no incident {incident_id}; `monitor incidents` lists them.")


def _record(
    connection: Connection, incident_id: int, action: str, actor: str, note: str, until: datetime | None = None
) -> None:
    when = {"acted_at": datetime.now(UTC), "expires_at": until}
    incidents.record_action(connection, incident_id=incident_id, action=action, actor=actor, note=note, **when)
