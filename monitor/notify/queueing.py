"""Compares what is true of a model with what people were last told, and puts the difference in the outbox.

It reads states, not events, so it may run at any time after a kill and as often as one likes.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from monitor.config.settings import ModelSettings, Settings
from monitor.incidents.public import public
from monitor.notify import messages
from monitor.notify.causes import SharedCause
from monitor.notify.messages import Message
from monitor.store.results import days, incidents, outbox, paging, states
from monitor.store.results.outbox import CLOSING, StoredMessage
from monitor.store.results.paging import PagingState

# The alert rules hold pages back from the same backlog on, and warn of it after the same time.
_LONGEST_BACKLOG, _LONGEST_BACKFILL = timedelta(days=2), timedelta(hours=12)
# Traffic that ended before this is history being tried out, not a service that has stopped.
_RECENT_TRAFFIC = timedelta(days=30)


@dataclass(frozen=True)
class _Subject:
    """The messages on one incident, or on the model's state. Each thread has an opening and, once over, a closing."""

    connection: Connection
    model: str
    incident_id: int | None
    last: StoredMessage | None

    @property
    def opening(self) -> StoredMessage | None:
        """The first message of the thread that is open."""
        return self.last if self.last and self.last.event not in CLOSING else None

    def open(self, message: Message, covers: Sequence[int] = ()) -> "_Subject":
        # In the old thread a paging service would take a page for a repeat of its notice, and wake nobody.
        self.close(messages.on_replacement(message))
        added = outbox.add(self.connection, self.model, self.incident_id, **vars(message), covers=covers)
        return replace(self, last=added)

    def close(self, message: Message) -> None:
        if self.opening:
            outbox.add(self.connection, self.model, self.incident_id, **vars(message), thread=self.opening.thread)


def queue_messages(connection: Connection, name: str, config: Settings, state: PagingState) -> tuple[PagingState, int]:
    """The model's new paging state, and how many pages and notices are held back because a backfill is under way."""
    run, settings = states.by_model(connection, name).get(name), config.model_named(name)
    if run is None:
        return state, 0
    found = {row["id"]: public(row) for row in incidents.find(connection, name)}
    if _is_behind(connection, name):
        missed, state = set(), replace(state, behind_since=state.behind_since or datetime.now(UTC))
    else:
        missed = _note_pages(connection, name, found.values(), state.tested_through)
        tested = _tested_through(run, settings) or state.tested_through
        state = replace(state, behind_since=None, tested_through=tested, was_ok=state.was_ok or run["state"] == "ok")
    if not state.urls:
        return state, 0
    told, held = outbox.last_messages(connection, name), 0
    for number in sorted({*found, *filter(None, told)}):
        subject, incident = _Subject(connection, name, number, told.get(number)), found.get(number)
        if incident and incident["resolved_on"] is None and _is_for_people(incident):
            if (subject.last and subject.last.event == incident["severity"]) or incident["muted_until"]:
                continue
            if state.behind_since:
                held += 1
            elif subject.last or not incident["acknowledged_by"]:  # an ack means it is known
                _open(subject, incident, config)
        elif incident and number in missed:
            subject.open(messages.on_missed(incident)).close(messages.on_end(name, number, incident))
        else:
            _end(subject, number, incident, config)
    _tell_state(_Subject(connection, name, None, told.get(None)), run, settings, state)
    return state, held


def _is_behind(connection: Connection, name: str) -> bool:
    reached, run = outbox.checked_through(connection, name), states.by_model(connection, name).get(name)
    newest = run and run["newest_traffic_day"]
    return bool(reached and newest and newest - reached > _LONGEST_BACKLOG)


def _open(subject: _Subject, incident: Mapping[str, Any], config: Settings) -> None:
    cause = SharedCause.of(subject.connection, incident, config)
    if cause.is_covered(incident["id"]):
        return
    others = [
        each for each in cause.untold() if each is not incident and not _is_behind(subject.connection, each["model"])
    ]
    message = messages.on_cause([incident, *others]) if others else messages.on_incident(incident)
    subject.open(message, [each["id"] for each in others])


def _is_for_people(incident: Mapping[str, Any]) -> bool:
    return bool(incident["severity"] == "page" or incident["kind"] == "performance")


def _tested_through(run: Mapping[str, Any], settings: ModelSettings) -> date | None:
    """The day through which every kind of fault has had its chance to show. Labels may yet show one in later days."""
    if run["newest_day"] is None:
        return None
    final: date = run["newest_day"] - timedelta(days=settings.labels_final_after_days)
    return min(final, run["judged_through"] or final)


def _note_pages(
    connection: Connection, name: str, found: Collection[Mapping[str, Any]], tested_through: date | None
) -> set[int]:
    """Mark pages as seen, and return the missed ones. What a first run or new config finds in old days is history."""
    seen, missed = paging.seen(connection, name), set()
    for page in found:
        number, resolved_on = page["id"], page["resolved_on"]
        if page["severity"] != "page" or (number in seen and seen[number] == resolved_on):
            continue
        if resolved_on and tested_through and resolved_on > tested_through and _went_unseen(page, seen):
            missed.add(number)
        paging.mark_seen(connection, number, resolved_on, number in missed)
    return missed


def _went_unseen(page: Mapping[str, Any], seen: Mapping[int, date | None]) -> bool:
    """Whether a closed page had bad days, or a relapse, that no run saw it open for."""
    if page["muted_until"] or not page["recovered_on"]:  # as when it was withdrawn or accepted
        return False
    recovered_on = date.fromisoformat(page["recovered_on"])
    if page["id"] in seen:
        return recovered_on > (seen[page["id"]] or date.max)
    return bool(recovered_on > page["started_on"] and not page["acknowledged_by"])


def _end(subject: _Subject, number: int, incident: Mapping[str, Any] | None, config: Settings) -> None:
    opening = subject.opening
    if opening is None:
        return
    if incident and incident["muted_until"] and opening.done_at is None:
        outbox.save(subject.connection, opening, done=True)
        if not opening.may_have_arrived:
            outbox.remove(subject.connection, opening.id)
            return
    others = (
        SharedCause.of(subject.connection, incident, config).covered_by(opening) if incident and opening.covers else []
    )
    if not incident or not others:
        subject.close(messages.on_end(subject.model, number, incident))
    elif all(each["resolved_on"] for each in others):  # their alert is this one
        subject.close(messages.on_end_of_cause([incident, *others]))


def _tell_state(subject: _Subject, run: Mapping[str, Any], settings: ModelSettings, state: PagingState) -> None:
    told, trouble = subject.opening and subject.opening.event, _trouble(subject.connection, run, settings, state)
    if trouble and trouble != told:
        subject.open(messages.on_state(run["name"], trouble, run["detail"]))
    elif not trouble and run["state"] != told:
        subject.close(messages.on_recovery(run["name"], run["state"], run["detail"]))


def _trouble(connection: Connection, run: Mapping[str, Any], settings: ModelSettings, state: PagingState) -> str | None:
    """What keeps some kind of fault from paging, other than a new model's wait for its first tested day."""
    name: str = run["state"]
    if name == "failed":
        return name
    if state.behind_since:
        return "backlog" if datetime.now(UTC) - state.behind_since > _LONGEST_BACKFILL else None
    newest, gap = run["newest_traffic_day"], timedelta(days=days.usual_gap(connection, run["name"]) - 1)
    is_news = {
        "ok": False,
        "no_traffic": newest and settings.today() - newest < _RECENT_TRAFFIC + gap,
        "waiting_for_labels": state.was_ok or run["overdue_since"],
        "warming_up": state.was_ok,
    }
    return name if is_news.get(name, True) else None
