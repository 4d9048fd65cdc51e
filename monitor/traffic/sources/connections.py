"""Runs a SELECT on the database at a URL, read-only where it has such a mode, and gives the result as Arrow."""

import json
import os
import sqlite3
import weakref
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
from sqlalchemy import URL, Engine, NullPool, Select, create_engine, event, inspect, make_url
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.exc import ArgumentError, NoSuchModuleError, SQLAlchemyError

from monitor.errors import InputError, MonitorError
from monitor.traffic.duck import connect_duckdb
from monitor.traffic.files.reader import plain
from monitor.traffic.to_frame import batch_rows

CONNECT_SECONDS = 10
_MYSQL = ("mysql", "mariadb")
_MYSQL_TIMESTAMP = 7  # the protocol's code for the type, which comes in the session's zone without an offset
_FETCHED_CELLS = 2**18  # each is a Python object
_LACKS_TABLE = ("no such table", "doesn't exist", "does not exist", "not found", "invalid object name")


class MissingTableError(MonitorError):
    """The query names a table that the database lacks."""


class SqlDatabase(ABC):
    """A user's database. `place` says where it is, without the password."""

    place: str
    folds_names = False  # whether names in capitals are reported in lower case
    compares_strictly = False  # whether comparing text with another type is an error

    @abstractmethod
    def select(self, query: Select[Any]) -> Iterator[pa.RecordBatch]:
        """At least one batch, so that a result without rows still has its names."""

    def lacks_index(self, table: str, schema: str | None, column: str) -> bool:
        """Whether this is a table, of a database that needs indexes, and none begins with the column."""
        return False

    def _failure(self, cause: str) -> MonitorError:
        cause = " ".join((cause.strip().splitlines() or ["the connection was lost"])[0].split())[:300]
        kind = MissingTableError if any(sign in cause.lower() for sign in _LACKS_TABLE) else MonitorError
        return kind(f"The source database at {self.place} failed ({cause}); mend that and run the command again.")


def connect(text: str, variable: str, timeout: int) -> SqlDatabase:
    """The database at the URL that `variable` holds. No error repeats the text, which may hold a password."""
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise InputError(
            f"{variable} is no database URL; write it as dialect+driver://user:password@host/name."
        ) from None
    if "@" in (url.host or ""):
        raise InputError(f"{variable} has an @ in its user name or password; write it as %40.")
    backend = url.get_backend_name()
    if backend in ("sqlite", "duckdb"):
        if not url.database or url.database == ":memory:":
            raise InputError(f"{variable} names no file; write it as {backend}:///path/of/the/file.")
        path = Path(os.path.abspath(url.database.removeprefix("file:")))
        return _DuckDb(path) if backend == "duckdb" else _Alchemy(_sqlite(path, timeout), url, str(path))
    server = f"{url.host or ''}{f':{url.port}' if url.port else ''}"
    return _Alchemy(_server(url, variable, timeout), url, f"{server}/{url.database or ''}")


def _sqlite(path: Path, timeout: int) -> Engine:
    def open_read_only() -> sqlite3.Connection:
        return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=timeout)

    return create_engine("sqlite://", creator=open_read_only, poolclass=NullPool, hide_parameters=True)


def _server(url: URL, variable: str, timeout: int) -> Engine:
    backend = url.get_backend_name()
    try:
        limits = {"connect_timeout": CONNECT_SECONDS, "read_timeout": timeout}
        takes_limits = backend in _MYSQL and url.get_driver_name() in ("pymysql", "mysqldb")
        options = {key: value for key, value in limits.items() if takes_limits and key not in url.query}
        engine = create_engine(url, connect_args=options, pool_pre_ping=True, hide_parameters=True)
    except NoSuchModuleError:
        raise InputError(
            f"{variable} begins with {url.drivername}://, for which SQLAlchemy has no dialect; "
            "correct it, or install the package that holds the dialect and its driver."
        ) from None
    except ImportError as error:
        other = f", or install pymysql and begin the URL with {backend}+pymysql://" if backend in _MYSQL else ""
        other = "" if error.name == "pymysql" else other
        raise InputError(
            f"{variable} needs the driver {error.name}, which is not installed; install it{other}."
        ) from None
    except (ArgumentError, TypeError, ValueError):
        raise InputError(f"{variable} has an option that the driver of {backend} does not take; correct it.") from None
    if backend in _MYSQL:

        @event.listens_for(engine, "connect")
        def configure(driver: Any, _record: Any) -> None:
            cursor = driver.cursor()
            cursor.execute("SET time_zone = '+00:00'")
            cursor.execute("SET SESSION TRANSACTION READ ONLY")
            cursor.close()

    return engine


class _Alchemy(SqlDatabase):
    def __init__(self, engine: Engine, url: URL, place: str) -> None:
        self._engine, self.place, self.folds_names = engine, place, engine.dialect.requires_name_normalize
        given = [url.password, *(str(value) for key, value in url.query.items() if "pass" in key or "token" in key)]
        self._secrets = list(filter(None, given))
        weakref.finalize(self, engine.dispose)

    def select(self, query: Select[Any]) -> Iterator[pa.RecordBatch]:
        try:
            with self._engine.connect() as connection:
                result = connection.execution_options(stream_results=True).execute(query)
                columns, is_mysql = list(result.keys()), self._engine.dialect.name in _MYSQL
                described = result.cursor.description if is_mysql and result.cursor else ()
                in_utc = {k for k, each in enumerate(described) if each[1] == _MYSQL_TIMESTAMP}
                yield pa.record_batch([pa.nulls(0, pa.string())] * len(columns), columns)
                for rows in result.partitions(max(64, _FETCHED_CELLS // len(columns))):
                    for arrays in _typed(rows):
                        for k in (k for k in in_utc if pa.types.is_timestamp(arrays[k].type)):
                            arrays[k] = arrays[k].cast(pa.timestamp("us", "UTC"))
                        yield pa.record_batch(arrays, columns)
        except (SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error, TypeError) as error:
            cause = str(getattr(error, "orig", None) or error)  # a TypeError is an option that the driver lacks
            for secret in self._secrets:
                cause = cause.replace(secret, "***")
            raise self._failure(cause) from None

    def lacks_index(self, table: str, schema: str | None, column: str) -> bool:
        if self._engine.dialect.name not in ("sqlite", *_MYSQL):
            return False
        with suppress(SQLAlchemyError):
            inspector = inspect(self._engine)
            if table not in inspector.get_view_names(schema):
                keys: list[Sequence[str | None]] = [inspector.get_pk_constraint(table, schema)["constrained_columns"]]
                keys += [each["column_names"] for each in inspector.get_indexes(table, schema)]
                keys += [each["column_names"] for each in inspector.get_unique_constraints(table, schema)]
                return not any(key and key[0] == column for key in keys)
        return False


def _typed(rows: Sequence[Sequence[Any]]) -> Iterator[list[pa.Array]]:
    """The rows as arrays. Where one column mixes types, as SQLite allows, each type gets a batch of its own."""
    arrays = []
    for position, cells in enumerate(zip(*rows, strict=True)):
        kinds = set(map(type, cells)) - {type(None)}
        try:
            array = pa.array(cells) if (len(kinds) < 2 or kinds == {int, float}) and dict not in kinds else None
        except (pa.ArrowException, OverflowError):
            array = None
        if array is None and len(kinds) > 1:
            by_type = defaultdict(list)
            for row in rows:
                by_type[type(row[position])].append(row)
            yield from (arrays for own in by_type.values() for arrays in _typed(own))
            return
        if array is None:
            spell = json.dumps if dict in kinds else str
            array = pa.array([None if cell is None else spell(cell) for cell in cells], pa.string())
        arrays.append(plain(array))
    yield arrays


class _DuckDb(SqlDatabase):
    """Through DuckDB's own client, which needs no dialect. The file is open, and so locked, only during a query."""

    compares_strictly = True

    def __init__(self, path: Path) -> None:
        self._path, self.place = path, str(path)

    def select(self, query: Select[Any]) -> Iterator[pa.RecordBatch]:
        import duckdb

        compiled = query.compile(
            dialect=DefaultDialect(paramstyle="qmark"), compile_kwargs={"render_postcompile": True}
        )
        parameters = [compiled.params[name] for name in compiled.positiontup or ()]
        try:
            with connect_duckdb(read_only=self._path) as duck:
                duck.execute("SET TimeZone = 'UTC'")
                size = batch_rows(len(query.selected_columns))
                reader = duck.sql(str(compiled), params=parameters).to_arrow_reader(size)
                columns = reader.schema.names
                yield pa.record_batch([pa.nulls(0, pa.string())] * len(columns), columns)
                yield from (pa.record_batch([plain(each) for each in batch.columns], columns) for batch in reader)
        except (duckdb.Error, pa.ArrowException) as error:
            raise self._failure(str(error)) from None
