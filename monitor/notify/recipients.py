"""The recipients behind a variable's Apprise URLs. URLs are secrets: nothing here prints, logs or stores one."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from apprise import Apprise, NotifyType, OverflowMode
from apprise.plugins.email import NotifyEmail
from apprise.utils.parse import parse_urls

from monitor.notify import pagers, transport
from monitor.notify.formatting import title_and_body
from monitor.notify.messages import OutgoingMessage
from monitor.notify.transport import Failure
from monitor.store.results.outbox import CLOSING

UNUSABLE = "it is no URL that Apprise can use"
_LEVELS = {"page": NotifyType.FAILURE, "test": NotifyType.INFO} | dict.fromkeys(CLOSING, NotifyType.SUCCESS)
# The attributes in which Apprise's services list whom they send to.
_TARGET_LISTS = (
    *("targets", "channels", "rooms", "users", "dm_users", "members", "groups", "topics", "devices", "phone"),
    *("events", "subreddits", "target_phones", "target_contacts", "target_groups"),
)


@dataclass(frozen=True)
class Recipient:
    """One address, channel or webhook. Apprise fails a whole URL for one of them, so each gets a call of its own."""

    name: str  # for people, by its place
    digest: str  # for the outbox; it outlasts changes to the URL's other targets
    url_digest: str  # under which release 0.2.0 stored deliveries
    service: Any = field(repr=False)  # shared with the URL's other recipients; None if the URL is unusable
    targets: dict[str, list[Any]] = field(default_factory=dict, repr=False)

    @property
    def is_keyed(self) -> bool:
        return pagers.is_keyed(self.service)

    @property
    def cannot_close(self) -> bool:
        return pagers.cannot_close(self.service)

    def send(self, message: OutgoingMessage) -> Failure | None:
        service = self.service
        if service is None:
            return Failure("refused", UNUSABLE)
        _aim(service, self.targets)
        pagers.set_alert(service, message.thread, message.event in CLOSING)
        title, body = title_and_body(service, message)
        content = {"title": title, "body": body, "notify_type": _LEVELS.get(message.event, NotifyType.WARNING)}
        if message.attachment and service.attachment_support:
            # Chats post the text and then the file, and mark each part that has arrived.
            parts: list[Any] = []
            service.mark_delivered = lambda key, **_: parts.append(key[0] if isinstance(key, tuple) and key else key)
            failure = transport.notify(service, attach=str(message.attachment), **content)
            if "message" in parts or "body" in parts:
                return None
            if failure is None or failure.kind != "refused":  # who refuses the report should still get the page
                return failure
        return transport.notify(service, **content)


@dataclass(frozen=True)
class Destination:
    """One URL."""

    name: str
    recipients: list[Recipient]
    is_whole: bool  # false if Apprise has left out a part of it, such as a mistyped address


def urls_in(variable: str) -> list[str]:
    """URLs are parted by spaces or commas."""
    text = os.environ.get(variable, "").strip().strip("\"'")  # Docker's --env-file keeps quotes
    return list(dict.fromkeys(parse_urls(text)))  # type: ignore[no-untyped-call]


def destinations_in(variable: str) -> list[Destination]:
    return [_destination(f"URL {place} in {variable}", url) for place, url in enumerate(urls_in(variable), start=1)]


def recipients_in(variable: str) -> list[Recipient]:
    """One that is named twice counts once."""
    found: dict[str, Recipient] = {}
    for destination in destinations_in(variable):
        for recipient in destination.recipients:
            found.setdefault(recipient.digest, recipient)
    return list(found.values())


def _destination(name: str, url: str) -> Destination:
    with transport.library_log() as log:
        service: Any = Apprise.instantiate(url)
    if service is None:
        return Destination(name, [Recipient(name, _digest(url), _digest(url), None)], False)
    _set_up(service, url)
    name, parts = f"{name} ({service.service_name})", list(_parts(service))
    recipients = [
        Recipient(
            f"recipient {place} of {name}" if len(parts) > 1 else name,
            _digest(repr((service.url_identifier or url, [each for each in targets.items() if each[1]]))),
            _digest(url),
            service,
            targets,
        )
        for place, targets in enumerate(parts, start=1)
    ]
    return Destination(name, recipients or [Recipient(name, _digest(url), _digest(url), service)], not log.warnings)


def _set_up(service: Any, url: str) -> None:
    # `optional` would report a failure as success, and `retry` repeat what may have arrived.
    service.optional, service.retry = False, 0
    if service.overflow_mode == OverflowMode.UPSTREAM:
        service.overflow_mode = OverflowMode.TRUNCATE
    if not re.search(r"[?&]rto=", url):
        service.socket_read_timeout = transport.ANSWER_SECONDS
    if isinstance(service, NotifyEmail):
        if not re.search(r"[?&]cto=", url):  # for mail it is the limit of every wait
            service.socket_connect_timeout = service.socket_read_timeout
        # One refused copy would fail the mail for all who are on it.
        service.targets += [
            (service.names.get(address, False), address) for address in sorted(service.cc | service.bcc)
        ]
        service.cc, service.bcc = set(), set()
    pagers.join_responders(service)


def _parts(service: Any) -> Iterator[dict[str, list[Any]]]:
    """For each target, lists that hold it alone. Nothing if the service does not make one request for each."""
    lists = {name: found for name in _TARGET_LISTS if isinstance(found := vars(service).get(name), list) and found}
    if sum(map(len, lists.values())) == len(service):
        for name, targets in lists.items():
            yield from ({other: [] for other in lists} | {name: [target]} for target in targets)


def _aim(service: Any, targets: dict[str, list[Any]]) -> None:
    for name, own in targets.items():
        setattr(service, name, list(own))


@cache
def _digest(secret: str) -> str:
    """The hash is slow, because a password in a URL may be easy to guess."""
    return hashlib.scrypt(secret.encode(errors="replace"), salt=b"outbox", n=2**14, r=8, p=1, dklen=8).hex()
