"""Which recipient is still owed which of a model's waiting messages."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from monitor.store.results.outbox import CLOSING, StoredMessage

if TYPE_CHECKING:
    from monitor.notify.recipients import Recipient

# A page that went unanswered has probably arrived. If nobody has taken it by the next night, it probably has not.
_SECOND_TRY_AFTER = timedelta(hours=12)
_KEPT_AFTER_THE_END = timedelta(days=30)  # for a recipient that fails, if another has the message


@dataclass(frozen=True)
class Backlog:
    """The waiting messages of one model, with what decides their fate."""

    messages: Sequence[StoredMessage]
    incidents: Mapping[int, Mapping[str, Any]]  # in their public form
    newest_openings: Mapping[int | None, int]  # the message's id, by incident
    ends: Mapping[str, datetime]  # of the threads that are over

    def is_due(self, message: StoredMessage, recipient: "Recipient") -> bool:
        """Whether to send it now. A message waits for no other, except a closing for its own opening."""
        if not self._is_owed(message, recipient) or self._is_muted(message):
            return False
        if message.event in CLOSING:
            opening = self._openings.get(message.thread)
            return not (opening and self._is_owed(opening, recipient))
        attempts = message.attempts.get(recipient.digest)
        return not (attempts and attempts.unanswered) or datetime.now(UTC) - attempts.last_at > _SECOND_TRY_AFTER

    def is_done(self, message: StoredMessage, recipients: Collection["Recipient"], some_are_missing: bool) -> bool:
        if self._has_expired(message):
            return True
        if some_are_missing or (self._needs_a_taker(message) and not message.delivered_to):
            return False
        return not any(self._is_owed(message, recipient) for recipient in recipients)

    def _is_owed(self, message: StoredMessage, recipient: "Recipient") -> bool:
        if {recipient.digest, recipient.url_digest} & {*message.delivered_to} or self._has_expired(message):
            return False
        if recipient.is_keyed:
            return True
        if message.event == "replaced" or (message.event in CLOSING and recipient.cannot_close):
            return False
        # A message that arrives after a newer one on the same incident would be read as its present state.
        if message.id < self.newest_openings.get(message.incident_id, 0):
            return False
        attempts = message.attempts.get(recipient.digest)
        return not attempts or attempts.unanswered < (2 if self._needs_a_taker(message) else 1)

    def _needs_a_taker(self, message: StoredMessage) -> bool:
        incident = self.incidents.get(message.incident_id or 0, {})
        return message.event == "page" and message.thread not in self.ends and not incident.get("acknowledged_by")

    def _is_muted(self, message: StoredMessage) -> bool:
        return message.event not in CLOSING and bool(
            self.incidents.get(message.incident_id or 0, {}).get("muted_until")
        )

    @cached_property
    def _openings(self) -> dict[str, StoredMessage]:
        return {each.thread: each for each in self.messages if each.event not in CLOSING}

    def _has_expired(self, message: StoredMessage) -> bool:
        opening, end = self._openings.get(message.thread), self.ends.get(message.thread)
        is_known = opening is None or opening.may_have_arrived
        return bool(end and is_known and datetime.now(UTC) - end > _KEPT_AFTER_THE_END)
