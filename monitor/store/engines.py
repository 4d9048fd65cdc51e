"""Turns a URL into an engine with time-outs, and says nothing of its password."""

import os
import re
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from monitor.errors import InputError

DEFAULT_TIMEOUT_SECONDS = 600
_POSTGRES_NAMES = {"postgres", "postgresql"}
# The keep-alive probes notice a server that vanished without closing the connection. The URL may override them all.
_POSTGRES_DEFAULTS = {
    "application_name": "shap-loss-monitor",
    "client_encoding": "utf8",
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}


def parse_url(text: str, variable: str) -> URL:
    """The URL in the environment variable `variable`. No error repeats the text, which may hold a password."""
    if text.count("@") > 1 or re.search(r"[?&]password=[^&]*@", text):
        raise InputError(f"{variable} has an @ in its user name or password; write it as %40.")
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise InputError(f"{variable} is no database URL; write it as postgresql://user:password@host/name.") from None
    if url.get_backend_name() in _POSTGRES_NAMES:
        return url.set(drivername="postgresql+psycopg2").update_query_dict({**_POSTGRES_DEFAULTS, **url.query})
    if url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:":
        return URL.create("sqlite", database=os.path.abspath(url.database))
    raise InputError(f"{variable} must begin with postgresql://, or with sqlite:/// and the path of a file.")


def place_of(url: URL) -> str:
    """Where the database is, for messages."""
    if url.get_backend_name() == "sqlite":
        return str(url.database)
    port = f":{url.port}" if url.port else ""
    return f"{url.host or url.query.get('host', 'localhost')}{port}/{url.database or ''}"


def timeout_seconds() -> int:
    """How long one statement may take, waiting for other writers included."""
    given = os.environ.get("MONITOR_STATEMENT_TIMEOUT") or str(DEFAULT_TIMEOUT_SECONDS)
    if not (given.isdecimal() and 1 <= int(given) <= 86_400):
        raise InputError(f"MONITOR_STATEMENT_TIMEOUT is {given!r}; give whole seconds from 1 to 86400.")
    return int(given)


def create(url: URL) -> Engine:
    return _sqlite(url) if url.get_backend_name() == "sqlite" else _postgres(url)


def _postgres(url: URL) -> Engine:
    engine = create_engine(url, pool_pre_ping=True, hide_parameters=True)
    seconds = timeout_seconds()

    @event.listens_for(engine, "begin")
    def configure(connection: Connection) -> None:
        # The server's own settings must not change how values are written as text. LOCAL, because behind a
        # pooler the session is shared with the user's application.
        if connection.get_execution_options().get("isolation_level") != "AUTOCOMMIT":
            connection.exec_driver_sql(
                f"SET LOCAL statement_timeout = '{seconds}s'; SET LOCAL TimeZone = 'UTC';"
                "SET LOCAL DateStyle = 'ISO'; SET LOCAL extra_float_digits = 3"
            )

    return engine


def _sqlite(url: URL) -> Engine:
    engine = create_engine(url, connect_args={"timeout": timeout_seconds()}, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(driver: Any, _record: Any) -> None:
        # Left to itself the driver opens no transaction for SELECT or CREATE.
        driver.isolation_level = None
        for pragma in ("foreign_keys = ON", "cache_size = -65536"):
            driver.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A writer that began as a reader would fail at once, not wait, if another had written meanwhile.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")

    return engine
