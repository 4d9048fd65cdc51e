"""Turns a URL into an engine with time-outs, and says nothing of its password."""

import itertools
import os
import re
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlencode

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
_NAMED_PARTS = {"user": "username", "password": "password", "dbname": "database"}
_HOW = "write it as postgresql://user:password@host/name?option=value"


def is_postgres_url(text: str) -> bool:
    scheme, found, _ = text.strip().partition("://")
    return bool(found) and scheme.partition("+")[0] in _POSTGRES_NAMES


def parse_url(text: str, variable: str) -> URL:
    """The URL in the environment variable `variable`. No error repeats the text, which may hold a password."""
    if is_postgres_url(text):
        return _postgres_url(text.strip().partition("://")[2], variable)
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise InputError(f"{variable} is no database URL; {_HOW}.") from None
    if url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:":
        return URL.create("sqlite", database=os.path.abspath(url.database))
    raise InputError(f"{variable} must begin with postgresql://, or with sqlite:/// and the path of a file.")


def _postgres_url(rest: str, variable: str) -> URL:
    """libpq reads the URL, so that it means what it means to psql. The hosts and ports become part of the query."""
    from psycopg2 import ProgrammingError
    from psycopg2.extensions import parse_dsn

    if rest.count("@") > 1 or re.search(r"[?&]password=[^&]*@", rest):
        raise InputError(f"{variable} has an @ in its user name or password; write it as %40.")
    try:
        given = parse_dsn(f"postgresql://{_escaped(rest)}")
    except (ProgrammingError, ValueError):
        raise InputError(
            f"{variable} is no URL that Postgres reads, or has an option that it does not know; {_HOW}, with any & in "
            "a value as %26."
        ) from None
    # A connection's error repeats these values, and a password that is out of place would be in one of them.
    repeated = {key: value for key, value in given.items() if key not in ("password", "sslpassword", "options")}
    if misread := [key for key, value in repeated.items() if re.search("[;&=?]", value)]:
        raise InputError(f"{variable} has one of ; & = ? in its {misread[0]}; {_HOW}.")
    if "@" in given.get("host", "") + given.get("dbname", ""):
        raise InputError(f"{variable} has a / or ? in its user name or password; write them as %2F and %3F.")
    if not all(re.fullmatch(r"\d{0,5}", port) for port in given.get("port", "").split(",")):
        raise InputError(f"{variable} has a port that is no number; {_HOW}, with the port as host:5432.")
    parts = {field: given.pop(key, None) for key, field in _NAMED_PARTS.items()}
    return URL.create("postgresql+psycopg2", **parts, query=_POSTGRES_DEFAULTS | given)


def _escaped(rest: str) -> str:
    """What follows the scheme, with the characters escaped that people leave bare in a password or an option."""
    if (login := re.fullmatch(r"([^:/?]*):(?!\d*[/,][^@]*\?)([^@]*)(@.*)", rest)) is not None:
        rest = f"{login[1]}:{quote(unquote(login[2]), safe='')}{login[3]}"
    place, _, query = rest.partition("?")
    options = parse_qs(query, keep_blank_values=True)
    # SQLAlchemy's way to name a port, or several servers: host=a:5432&host=b:5433.
    servers = [re.fullmatch(r"([\w.-]+)(?::(\d+))?", host) for host in options.get("host", [])]
    if servers and all(servers):
        options["host"] = [",".join(server[1] for server in servers if server)]
        if (ports := ",".join(server[2] or "" for server in servers if server)).strip(","):
            options["port"] = [ports]
    return f"{place}?{urlencode(options, doseq=True, quote_via=quote)}" if options else place


def place_of(url: URL) -> str:
    """Where the database is, for messages."""
    if url.get_backend_name() == "sqlite":
        return str(url.database)
    hosts, ports = str(url.query.get("host", "localhost")).split(","), str(url.query.get("port", "")).split(",")
    servers = (f"{host}:{port}" if port else host for host, port in zip(hosts, itertools.cycle(ports)))
    return f"{','.join(servers)}/{url.database or ''}"


def seconds_in(variable: str, default: int) -> int:
    given = os.environ.get(variable) or str(default)
    if not (given.isdecimal() and 1 <= int(given) <= 86_400):
        raise InputError(f"{variable} is {given!r}; give whole seconds from 1 to 86400.")
    return int(given)


def timeout_seconds() -> int:
    """How long one statement may take, waiting for other writers included."""
    return seconds_in("MONITOR_STATEMENT_TIMEOUT", DEFAULT_TIMEOUT_SECONDS)


def create(url: URL) -> Engine:
    return _sqlite(url) if url.get_backend_name() == "sqlite" else _postgres(url)


def _postgres(url: URL) -> Engine:
    # The options go to libpq as they are; SQLAlchemy would refuse some of its lists of hosts and ports.
    engine = create_engine(url.set(query={}), connect_args=dict(url.query), pool_pre_ping=True, hide_parameters=True)
    seconds = timeout_seconds()

    @event.listens_for(engine, "begin")
    def configure(connection: Connection) -> None:
        # The server's own settings must not change how values are written as text. LOCAL, because behind a
        # pooler the session is shared with the user's application.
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
