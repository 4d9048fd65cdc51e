"""The Apprise URLs in an environment variable. They are secrets: nothing here prints, logs or stores one."""

import hashlib
import html
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from apprise import Apprise, NotifyFormat, NotifyType
from apprise.utils.parse import parse_urls

_TIMEOUT_SECONDS = 60
_LEVELS = {"page": NotifyType.FAILURE, "resolved": NotifyType.SUCCESS, "test": NotifyType.INFO}
_MENTION = re.compile(r"@(?=(?:all|channel|everyone|here)\b)")


@contextmanager
def _apprise_log() -> Iterator[list[str]]:
    """Keeps Apprise's log from every handler, since it masks only the parts of a URL that it takes for secrets."""
    lines: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        lines.append(record.getMessage())
        return False

    logger = logging.getLogger("apprise")
    logger.addFilter(keep)
    try:
        yield lines
    finally:
        logger.removeFilter(keep)


@dataclass(frozen=True)
class OutgoingMessage:
    """A message as it is sent, in plain text."""

    event: str
    thread: str  # the same for a page and its resolution
    title: str
    body: str
    attachment: Path | None = None


@dataclass
class Destination:
    """One URL, which people know by its place in its variable."""

    variable: str
    place: int
    url: str = field(repr=False)

    def __str__(self) -> str:
        service = f" ({self._service.service_name})" if self._service else ""
        return f"URL {self.place} in {self.variable}{service}"

    @cached_property
    def digest(self) -> str:
        """Its name in the outbox. The hash is slow, because a password in a URL may be easy to guess."""
        return hashlib.scrypt(self.url.encode(errors="replace"), salt=b"outbox", n=2**14, r=8, p=1, dklen=8).hex()

    @cached_property
    def _service(self) -> Any:
        with _apprise_log():
            return Apprise.instantiate(self.url)

    def send(self, outgoing: OutgoingMessage) -> str | None:
        """None once it is delivered; else the cause."""
        if self._service is None:
            return "it is no URL that Apprise can use"
        service, content = self.addressed(outgoing)
        sender, level = Apprise(service), _LEVELS.get(outgoing.event, NotifyType.WARNING)
        options = {"notify_type": level, "body_format": NotifyFormat.TEXT, "timeout": _TIMEOUT_SECONDS, **content}
        attached = outgoing.attachment and service.attachment_support
        with _apprise_log() as lines:
            # A receiver that refuses the report should still get the page.
            if (attached and sender.notify(attach=str(outgoing.attachment), **options)) or sender.notify(**options):
                return None
        status = re.search(r"error=(\d{3})\b", " ".join(lines))
        return f"it answered with status {status[1]}" if status else "it could not be reached, or refused the message"

    def addressed(self, outgoing: OutgoingMessage) -> tuple[Any, dict[str, Any]]:
        """The service set up for this message, and a title and body that it will show as they are."""
        service = self._service
        title, body = (_MENTION.sub("@\N{WORD JOINER}", text) for text in (outgoing.title, outgoing.body))
        if service.service_name == "Slack" and service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.TEXT:
            body = html.escape(body, quote=False)  # Slack reads <!channel> and <url|words> in plain text too
        if service.service_name == "Pager Duty":  # by default a resolution would open a second incident there
            service.action, service.dedup = "map", outgoing.thread
        return service, {"title": title, "body": body}


def destinations_in(variable: str) -> list[Destination]:
    """URLs are parted by spaces or commas."""
    text = os.environ.get(variable, "").strip().strip("\"'")  # Docker's --env-file keeps quotes
    urls = dict.fromkeys(parse_urls(text))  # type: ignore[no-untyped-call]
    return [Destination(variable, place, url) for place, url in enumerate(urls, start=1)]
