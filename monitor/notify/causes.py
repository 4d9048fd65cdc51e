"""One message for the pages that share a cause. It is queued for one of them, and `covers` the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from monitor.config.settings import Settings
from monitor.incidents.public import public
from monitor.store.results import incidents, outbox
from monitor.store.results.outbox import StoredMessage

Page = Mapping[str, Any]  # in its public form


@dataclass(frozen=True)
class SharedCause:
    """The pages of one cause whose models send to the same people, each with the newest message on it."""

    pages: Mapping[int, Page]
    last: Mapping[int, StoredMessage]

    @classmethod
    def of(cls, connection: Connection, page: Page, settings: Settings) -> "SharedCause":
        variable = settings.model_named(page["model"]).notify_env
        models = {name for name, own in settings.models.items() if own.notify_env == variable}
        rows = [row for row in incidents.find(connection, cause=page["cause"]) if row["model"] in models]
        rows = [row for row in rows if row["severity"] == "page"]
        pages = {row["id"]: public(row) for row in rows} | {page["id"]: page}
        return cls(pages, outbox.last_on_incidents(connection, pages))

    def is_covered(self, number: int) -> bool:
        """Whether an open alert names it. A message that its own page's mute or ack may hold back does not count."""
        return any(
            number in (message.covers or ()) and (message.delivered_to or not _is_known(self.pages[own]))
            for own, message in self.last.items()
        )

    def untold(self) -> list[Page]:
        """The open pages that nobody knows of."""
        told = {number for number, message in self.last.items() if message.event == "page"}
        return [
            page
            for number, page in self.pages.items()
            if not (page["resolved_on"] or _is_known(page) or number in told or self.is_covered(number))
        ]

    def covered_by(self, message: StoredMessage) -> list[Page]:
        return [self.pages[number] for number in message.covers or () if number in self.pages]


def _is_known(page: Page) -> bool:
    return bool(page["muted_until"] or page["acknowledged_by"])
