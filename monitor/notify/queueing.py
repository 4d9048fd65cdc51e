"""Compares what is true of a model with what people were last told, and puts the difference in the outbox.

It reads states, not events, so it may run at any time after a kill and as often as one likes.
"""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from monitor.notify import messages
from monitor.notify.messages import Message
from monitor.project.project import Project
from monitor.store.results import incidents, outbox, states

# The alert rules hold pages back from the same backlog on.
_LONGEST_BACKLOG = timedelta(days=2)
# Traffic that ended before this is history being tried out, not a service that has stopped.
_RECENT_TRAFFIC = timedelta(days=30)


def queue_messages(connection: Connection, project: Project, name: str) -> int:
    """Returns how many new pages and notices are held back because a backfill is under way."""
    run, told, held = states.by_model(connection).get(name), outbox.last_messages(connection, name), 0
    if run is None:
        return 0
    reached, newest = outbox.checked_through(connection, name), run["newest_traffic_day"]
    backfilling = bool(reached and newest and newest - reached > _LONGEST_BACKLOG)
    found = {each["id"]: each for each in incidents.find(connection, name)}
    for number in sorted({*found, *filter(None, told)}):
        incident, last = found.get(number), told.get(number)
        is_told = last is not None and last.event != "resolved"
        if incident and incident["resolved_on"] is None and _is_for_people(incident):
            if (last and last.event == incident["severity"]) or is_muted(incident):
                continue
            if backfilling:
                held += 1
            elif last or not incident["acknowledged_by"]:  # else somebody knows already
                outbox.add(connection, name, number, **vars(messages.on_incident(incident)))
        elif last and is_told:
            if incident and is_muted(incident) and last.done_at is None:
                outbox.mark_done(connection, last.id)
                if not last.delivered_to:
                    outbox.remove(connection, last.id)
                    continue
            outbox.add(connection, name, number, **vars(messages.on_end(name, number, incident)))
    last_state = told[None].event if None in told else "resolved"
    stopped_lately = bool(newest and project.today(name) - newest < _RECENT_TRAFFIC)
    for message in _on_state(run, last_state, backfilling, stopped_lately):
        outbox.add(connection, name, None, **vars(message))
    return held


def is_muted(incident: Mapping[str, Any]) -> bool:
    until = incident["muted_until"]
    return bool(until and until.replace(tzinfo=until.tzinfo or UTC) > datetime.now(UTC))


def _is_for_people(incident: Mapping[str, Any]) -> bool:
    return bool(incident["severity"] == "page" or incident["kind"] == "performance")


def _on_state(run: Mapping[str, Any], last: str, backfilling: bool, stopped_lately: bool) -> Iterator[Message]:
    state = run["state"]
    if state == last:
        return
    if state == "failed" or (not backfilling and (state == "unwatched" or (state == "no_traffic" and stopped_lately))):
        yield messages.on_state(run["name"], state, run["detail"])
    elif last != "resolved":
        yield messages.on_recovery(run["name"], state, run["detail"])
