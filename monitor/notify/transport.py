"""One call to Apprise, and what came of it. Nothing that the libraries log meanwhile reaches a handler."""

import logging
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from apprise import Apprise, AppriseResultStatus, NotifyFormat
from requests import ReadTimeout, Timeout

ANSWER_SECONDS = 30
# Apprise masks only the parts of a URL that it takes for secrets, and urllib3 logs whole paths.
_LIBRARIES = ("apprise", "urllib3", "requests", "requests_oauthlib", "oauthlib", "slixmpp", "paho")


@dataclass(frozen=True)
class Failure:
    """Why a message is not known to have arrived. One that is `unanswered` was handed over whole, so it may have."""

    kind: Literal["refused", "timed_out", "unanswered"]
    cause: str


@dataclass
class LibraryLog:
    """What the libraries complained of. It may quote secrets."""

    warnings: list[str] = field(default_factory=list)
    errors: list[BaseException] = field(default_factory=list)


# Apprise hands the context on to its threads, so one that outlives its call stays silent too.
_log: ContextVar[LibraryLog | None] = ContextVar("library_log", default=None)


def _hold_back(record: logging.LogRecord) -> bool:
    if (log := _log.get()) is None:
        return True
    if record.levelno >= logging.WARNING:
        log.warnings.append(record.getMessage())
    # Apprise returns only False, but it logs from inside the `except` block.
    if error := sys.exception():
        log.errors.append(error)
    return False


@contextmanager
def library_log() -> Iterator[LibraryLog]:
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if isinstance(logger, logging.Logger) and name.partition(".")[0] in _LIBRARIES:
            logger.addFilter(_hold_back)
    log, apprise = LibraryLog(), logging.getLogger("apprise")
    token, level = _log.set(log), apprise.level
    apprise.setLevel(logging.DEBUG)  # a mail server's errors are logged at no other
    try:
        yield log
    finally:
        apprise.setLevel(level)
        _log.reset(token)


def notify(service: Any, **content: Any) -> Failure | None:
    """Send plain text through one of Apprise's services. None once the receiver has accepted it."""
    longest = 2 * sum(service.request_timeout)
    with library_log() as log:
        result = Apprise(service).notify(body_format=NotifyFormat.TEXT, timeout=longest, **content)
    if result:
        return None
    if result.status == AppriseResultStatus.TIMEOUT or any(map(_is_unanswered, log.errors)):
        return Failure("unanswered", "it did not answer in time")
    if any(isinstance(each, Timeout | TimeoutError) for error in log.errors for each in _chain(error)):
        return Failure("timed_out", "it could not be reached in time")
    if status := re.search(r"error=(\d{3})\b", " ".join(log.warnings)):
        return Failure("refused", f"it answered with status {status[1]}")
    return Failure("refused", "it could not be reached, or refused the message")


def _is_unanswered(error: BaseException) -> bool:
    """Whether the wait that ran out came after the message: not in a TLS handshake or a mail server's greeting."""
    chain = list(_chain(error))
    functions = {frame.f_code.co_name for each in chain for frame, _ in traceback.walk_tb(each.__traceback__)}
    if isinstance(error, ReadTimeout):
        return "do_handshake" not in functions
    return any(isinstance(each, TimeoutError) for each in chain) and {"sendmail", "data", "getreply"} <= functions


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__context__
