"""The database: transactions, locks, and its failures in one sentence."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection
from sqlalchemy.exc import DBAPIError

from monitor.errors import MonitorError
from monitor.files import create_private
from monitor.store import engines, locks, migrating

_GRANT = "have an administrator run GRANT USAGE, CREATE ON SCHEMA public TO the monitor's role in this database,"
_FIXES = {
    "statement timeout": "raise MONITOR_STATEMENT_TIMEOUT",
    "permission denied for schema public": _GRANT,
    "no schema has been selected to create in": _GRANT,
    "permission denied for schema": "have an administrator run GRANT USAGE ON SCHEMA, for that schema and this role,",
    "query_wait_timeout": "give the pooler more connections, since each lock takes one,",
}


class _HeldLocks(threading.local):
    def __init__(self) -> None:
        self.by_name: dict[str, Connection | None] = {}


class Database:
    """Postgres or SQLite. Nothing connects before the first use."""

    def __init__(self, url: URL) -> None:
        self.engine = engines.create(url)
        self.place = engines.place_of(url)
        self.is_postgres = self.engine.dialect.name == "postgresql"
        self._held = _HeldLocks()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection whose queries all see the same moment."""
        with self._plain_errors(), self.engine.connect() as connection:
            if self.is_postgres:
                connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
            with connection.begin():
                yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that commits whole, or not at all."""
        with self._plain_errors(), self.engine.connect() as connection:
            connection.execution_options(writes=True)
            with connection.begin():
                yield connection
                # The pool reconnects after a restart of the server, but the locks are gone: commit nothing then.
                for holder in filter(None, self._held.by_name.values()):
                    if holder.invalidated:
                        raise self._failure("the connection was lost")
                    holder.exec_driver_sql("SELECT 1")

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Wait until no other thread or process holds `name`. A holder that dies frees it. It may be nested.

        A wait that lasts longer than MONITOR_LOCK_TIMEOUT is an error that names the holder.
        """
        if name in self._held.by_name:
            yield
            return
        with ExitStack() as stack:
            with self._plain_errors(), self._plain_file_errors():
                holder = stack.enter_context(self.engine.connect()) if self.is_postgres else None
                lock = locks.AdvisoryLock(holder, name) if holder else locks.LockFile(self.place, name)
                locks.wait_for(lock, name)
            stack.callback(lock.release)
            self._held.by_name[name] = holder
            stack.callback(self._held.by_name.pop, name)
            with self._plain_errors():
                yield

    def migrate(self) -> None:
        """Bring the tables up to this release. A database from a newer release is refused."""
        if not self.is_postgres:
            with self._plain_file_errors():
                create_private(Path(self.place))  # SQLite gives its other files the same mode
        with self.read() as connection:
            if migrating.is_current(connection, self.place):
                return
        with self.lock("migrate"):
            if not self.is_postgres:
                self._use_write_ahead_log()
            with self.write() as connection:
                if not migrating.is_current(connection, self.place):
                    migrating.upgrade(connection)

    def close(self) -> None:
        self.engine.dispose()

    def _use_write_ahead_log(self) -> None:
        """Lets readers go on during a write. The file remembers it, and it cannot be set inside a transaction."""
        with self._plain_errors(), self.engine.connect() as connection:
            connection.connection.cursor().execute("PRAGMA journal_mode = WAL").close()

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        kinds = DBAPIError, self.engine.dialect.loaded_dbapi.Error
        try:
            yield
        except kinds as error:
            first = error
            while isinstance(first.__context__, kinds):  # the rollback after a lost connection fails too
                first = first.__context__
            lines = str(getattr(first, "orig", first)).strip().splitlines() or ["the connection was lost"]
            raise self._failure(" ".join(lines[0].split())) from error

    @contextmanager
    def _plain_file_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._failure(error.strerror or str(error)) from error

    def _failure(self, cause: str) -> MonitorError:
        fix = next((fix for sign, fix in _FIXES.items() if sign in cause), "mend that")
        return MonitorError(f"The database at {self.place} failed ({cause}); {fix} and run the command again.")


def open_database(folder: Path, url: str | None = None) -> Database:
    """The database at `url`, else at MONITOR_DATABASE_URL, else a SQLite file in `folder`/.monitor."""
    if url := url or os.environ.get("MONITOR_DATABASE_URL"):
        return Database(engines.parse_url(url, "MONITOR_DATABASE_URL"))
    return Database(URL.create("sqlite", database=str(folder.resolve() / ".monitor" / "monitor.db")))
