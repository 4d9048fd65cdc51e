"""Named locks between processes. Each ends with the process that holds it, and says who that is."""

import hashlib
import logging
import os
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from sqlalchemy import Connection, func, select, text
from sqlalchemy.exc import DBAPIError

from monitor.errors import MonitorError
from monitor.store.engines import seconds_in

DEFAULT_WAIT_SECONDS = 3600
POLL_SECONDS = 0.1
SILENT_SECONDS = 2  # a shorter wait is not worth a word
_UNKNOWN_HOLDER = "another process"

# The transaction idles for as long as the lock is held, which the server must allow.
_MARK_AS_HOLDER = text("""
    SELECT set_config(name, CASE name WHEN 'application_name' THEN :holder ELSE '0' END, true) FROM pg_settings
    WHERE name IN ('application_name', 'idle_in_transaction_session_timeout', 'transaction_timeout')
""")
_FIND_HOLDER = text("""
    SELECT application_name || ' (server process ' || pid || ')' FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::int8 << 32 | objid::int8) = :key
      AND datname = current_database()
""")

logger = logging.getLogger(__name__)


class Lock(Protocol):
    """One named lock, on either engine."""

    def try_to_take(self) -> bool: ...

    def holder(self) -> str: ...

    def release(self) -> None: ...


class AdvisoryLock:
    """A Postgres lock that lasts as long as an open transaction on a connection of its own.

    A session's lock would not do: a pooler in transaction mode hands the session, with its locks, to other clients.
    """

    def __init__(self, connection: Connection, name: str) -> None:
        # At this level an idle transaction keeps no snapshot, so it does not hold up vacuuming.
        self._connection = connection.execution_options(isolation_level="READ COMMITTED")
        self._key = int.from_bytes(_digest(name), signed=True)

    def try_to_take(self) -> bool:
        if self._connection.scalar(select(func.pg_try_advisory_xact_lock(self._key))):
            self._connection.execute(_MARK_AS_HOLDER, {"holder": _this_process()})
            return True
        self._connection.rollback()  # give a pooler's connection back while waiting
        return False

    def holder(self) -> str:
        with self._connection.begin():
            return self._connection.scalar(_FIND_HOLDER, {"key": self._key}) or _UNKNOWN_HOLDER

    def release(self) -> None:
        with suppress(DBAPIError):  # a lost connection has freed the lock already
            self._connection.rollback()


class LockFile:
    """A lock on a file beside a SQLite database."""

    def __init__(self, database: str, name: str) -> None:
        from filelock import FileLock

        path = Path(f"{database}-locks") / _digest(name).hex()
        self._lock, self._note = FileLock(path), path.with_suffix(".holder")

    def try_to_take(self) -> bool:
        try:
            self._lock.acquire(blocking=False)
        except TimeoutError:
            return False
        with suppress(OSError):
            self._note.write_text(_this_process())
        return True

    def holder(self) -> str:
        with suppress(OSError):
            return self._note.read_text() or _UNKNOWN_HOLDER
        return _UNKNOWN_HOLDER

    def release(self) -> None:
        self._lock.release()


def wait_for(lock: Lock, name: str) -> None:
    """Take the lock, or give up after MONITOR_LOCK_TIMEOUT. It polls, since a run may outlast a statement's limit."""
    limit, started, told = seconds_in("MONITOR_LOCK_TIMEOUT", DEFAULT_WAIT_SECONDS), time.monotonic(), False
    while not lock.try_to_take():
        waited = time.monotonic() - started
        if waited > limit:
            raise MonitorError(
                f"After {limit:,} s the lock {name!r} is still held by {lock.holder()}; let it finish or end it, and "
                "run the command again. MONITOR_LOCK_TIMEOUT sets the wait."
            )
        if waited > SILENT_SECONDS and not told:
            logger.info("Waiting up to %s s for the lock %r, held by %s.", f"{limit:,}", name, lock.holder())
            told = True
        time.sleep(POLL_SECONDS)


def _digest(name: str) -> bytes:
    return hashlib.sha256(f"shap-loss-monitor {name}".encode()).digest()[:8]


def _this_process() -> str:
    return f"monitor process {os.getpid()} on {socket.gethostname()}"
