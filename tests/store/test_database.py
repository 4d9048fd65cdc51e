import logging
import os
import socket
import threading
import time
import traceback
from contextlib import closing
from urllib.parse import quote

import pytest

from monitor.errors import InputError, MonitorError
from monitor.store import locks
from monitor.store.database import open_database
from monitor.store.engines import parse_url
from tests.support.grafana import run_reader_script
from tests.support.postgres import PASSWORD, Postgres
from tests.support.servers import free_port


@pytest.fixture
def notes(database):
    with database.write() as connection:
        connection.exec_driver_sql("CREATE TABLE notes (n int)")
    return database


def add_note(connection):
    connection.exec_driver_sql("INSERT INTO notes VALUES (1)")


def count(connection):
    return connection.exec_driver_sql("SELECT count(*) FROM notes").scalar()


def test_a_reader_sees_one_moment_and_is_not_held_up_by_a_writer(notes):
    with notes.read() as reader:
        with notes.write() as writer:
            add_note(writer)
            assert count(reader) == 0
        assert count(reader) == 0
    with notes.read() as reader:
        assert count(reader) == 1


def test_a_write_that_fails_leaves_nothing(notes):
    with pytest.raises(KeyError), notes.write() as connection:
        add_note(connection)
        raise KeyError
    with notes.read() as connection:
        assert count(connection) == 0


def test_a_lock_may_be_nested_and_keeps_others_out(database, database_url, tmp_path):
    events = []

    def rival():
        with closing(open_database(tmp_path, database_url)) as other, other.lock("b"), other.lock("a"):
            events.append("rival")

    thread = threading.Thread(target=rival)
    with database.lock("a"):
        with database.lock("a"):
            thread.start()
        time.sleep(0.4)
        events.append("holder")
    thread.join(30)
    assert events == ["holder", "rival"]


def test_nothing_commits_under_a_lock_that_was_lost(postgres, postgres_url, tmp_path):
    with closing(open_database(tmp_path, postgres_url)) as database:
        with database.lock("a"):
            postgres.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks JOIN pg_database d ON d.oid = database"
                f" WHERE locktype = 'advisory' AND datname = '{postgres_url.rpartition('/')[2]}'"
            )
            for _ in range(2):
                with pytest.raises(MonitorError), database.write() as connection:
                    connection.exec_driver_sql("CREATE TABLE notes (n int)")
        with database.lock("a"), database.write() as connection:
            connection.exec_driver_sql("CREATE TABLE notes (n int)")


def test_a_statement_that_waits_too_long_is_given_up(notes, database_url, tmp_path, monkeypatch):
    monkeypatch.setenv("MONITOR_STATEMENT_TIMEOUT", "1")
    with closing(open_database(tmp_path, database_url)) as impatient, notes.write() as holder:
        holder.exec_driver_sql("DROP TABLE notes")
        with pytest.raises(MonitorError, match=r"statement timeout|locked"), impatient.write() as connection:
            add_note(connection)


def test_a_server_that_never_answers_is_given_up(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        database = open_database(tmp_path, f"postgresql://127.0.0.1:{silent.getsockname()[1]}/db?connect_timeout=2")
        with pytest.raises(MonitorError, match="timeout expired"):
            database.migrate()
    assert parse_url("postgres://127.0.0.1/db", "URL").query["connect_timeout"] == "10"


@pytest.mark.parametrize(
    ("url", "error"),
    [
        ("postgresql://monitor:{secret}@127.0.0.1:{closed}/db", MonitorError),
        ("postgresql://monitor:{secret}-wrong@127.0.0.1:{port}/postgres", MonitorError),
        ("postgresql://127.0.0.1:{port}/missing?user=monitor&password={secret}", MonitorError),
        ("postgresql://monitor:p@{secret}@127.0.0.1:{port}/postgres", InputError),
        ("postgresql://monitor:{secret}/db", InputError),
        ("host=127.0.0.1 password={secret}", InputError),
        ("postgresql://127.0.0.1:{port}/postgres?password=p@{secret}", InputError),
        ("postgresql://127.0.0.1:{port}/db;user=u;password={secret}", InputError),
        ("postgresql://127.0.0.1;password={secret}/db", InputError),
        ("postgresql://127.0.0.1:{port}/db&user=u&password={secret}", InputError),
        ("postgresql://127.0.0.1:{port}/db?user=u;password={secret}", InputError),
        ("postgresql://127.0.0.1:{port}/db?sslmode=disable;password={secret}", InputError),
        ("postgresql://127.0.0.1:{port}/db?sslmode=disable?password={secret}", InputError),
        ("postgresql://127.0.0.1:{port}/db?user=u&password=p&{secret}", InputError),
        ("postgresql://127.0.0.1:{port}/db?user=u&password=p&{secret}=1", InputError),
        ("postgresql://127.0.0.1/db?port=z&password={secret}", InputError),
        ("mysql://monitor:{secret}@127.0.0.1/db", InputError),
    ],
)
def test_no_error_shows_the_password(url, error, postgres, tmp_path):
    with pytest.raises(error) as raised:
        open_database(tmp_path, url.format(secret=PASSWORD, port=postgres.port, closed=free_port())).migrate()
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://monitor:{secret}@127.0.0.1:{closed},127.0.0.1:{port}/postgres?target_session_attrs=read-write",
        "postgresql://monitor:{secret}@127.0.0.1,127.0.0.1/postgres?port={port}",
        "postgresql+psycopg://monitor:{secret}@/postgres?host=127.0.0.1:{closed}&host=127.0.0.1:{port}",
        "postgres://127.0.0.1:{port}/postgres?user=monitor&password={secret}&options=-c search_path=public",
    ],
)
def test_urls_mean_what_they_mean_to_libpq_or_sqlalchemy(url, postgres, tmp_path):
    url = url.format(secret=PASSWORD, port=postgres.port, closed=free_port())
    with closing(open_database(tmp_path, url)) as database, database.read() as connection:
        assert connection.exec_driver_sql("SELECT inet_server_port()").scalar() == postgres.port


def test_a_socket_may_be_encoded_as_the_host(tmp_path):
    with Postgres(unix_socket_directories=".") as server:
        url = f"postgresql://monitor:{PASSWORD}@{quote(str(server.data), safe='')}:{server.port}/postgres"
        with closing(open_database(tmp_path, url)) as database, database.read() as connection:
            assert connection.exec_driver_sql("SELECT inet_server_port()").scalar() is None


@pytest.mark.parametrize("password", ["a/b?c#d", "50%", "a:b&c=d", "123/x", "é ;"])
def test_a_password_may_be_typed_bare_or_escaped(password):
    for typed in (password, quote(password, safe="")):
        url = parse_url(f"postgresql://u:{typed}@127.0.0.1:5/db", "URL")
        assert (url.username, url.password, url.query["host"], url.database) == ("u", password, "127.0.0.1", "db")


def test_a_wait_for_a_lock_names_the_holder_and_ends(database, database_url, tmp_path, monkeypatch):
    said = []
    monkeypatch.setenv("MONITOR_LOCK_TIMEOUT", "1")
    monkeypatch.setattr(locks, "SILENT_SECONDS", 0)
    monkeypatch.setattr(logging.getLogger(locks.__name__), "info", lambda text, *parts: said.append(text % parts))
    holder = f"held by monitor process {os.getpid()} on "
    with closing(open_database(tmp_path, database_url)) as other:
        with database.lock("a"), pytest.raises(MonitorError, match=holder), other.lock("a"):
            pass
        with other.lock("a"):
            assert len(said) == 1 and holder in said[0]


@pytest.mark.parametrize("denied", ["CREATE", "ALL"])
def test_a_role_that_may_not_use_the_schema_is_told_the_grant(denied, postgres, tmp_path):
    url, role = postgres.create_database(migrated=False), f"denied_{denied.lower()}"

    def administer(statement):
        with closing(open_database(tmp_path, url)) as admin, admin.write() as connection:
            connection.exec_driver_sql(statement)

    administer(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; REVOKE {denied} ON SCHEMA public FROM public")
    with closing(open_database(tmp_path, url.replace("//monitor", f"//{role}"))) as database:
        with pytest.raises(MonitorError, match="GRANT USAGE, CREATE ON SCHEMA public"):
            database.migrate()
        administer(f"GRANT USAGE, CREATE ON SCHEMA public TO {role}")
        database.migrate()


def test_the_reader_script_fails_for_a_user_who_may_read_the_views_but_not_grant_them(tmp_path):
    with Postgres() as server:
        url = server.create_database()
        with closing(open_database(tmp_path, url)) as owner, owner.write() as connection:
            connection.exec_driver_sql(
                f"CREATE ROLE helper LOGIN CREATEROLE PASSWORD '{PASSWORD}';"
                "GRANT SELECT ON ALL TABLES IN SCHEMA public TO helper"
            )
        done = run_reader_script(url.replace("//monitor", "//helper"))
        assert done.returncode and "helper may not grant access to shaploss_" in done.stderr
        assert run_reader_script(url).returncode == 0


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "notes.db").write_text("Not a database. " * 100)
    with pytest.raises(MonitorError, match=r"notes\.db failed \(file is not a database"):
        open_database(tmp_path, f"sqlite:///{tmp_path}/notes.db").migrate()
