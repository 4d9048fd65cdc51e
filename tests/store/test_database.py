import socket
import threading
import time
import traceback
from contextlib import closing

import pytest

from monitor.errors import InputError, MonitorError
from monitor.store.database import open_database
from tests.support.postgres import PASSWORD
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
    assert open_database(tmp_path, "postgres://127.0.0.1/db").engine.url.query["connect_timeout"] == "10"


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
        ("mysql://monitor:{secret}@127.0.0.1/db", InputError),
    ],
)
def test_no_error_shows_the_password(url, error, postgres, tmp_path):
    with pytest.raises(error) as raised:
        open_database(tmp_path, url.format(secret=PASSWORD, port=postgres.port, closed=free_port())).migrate()
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))
    assert "\n" not in str(raised.value)


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "notes.db").write_text("Not a database. " * 100)
    with pytest.raises(MonitorError, match=r"notes\.db failed \(file is not a database"):
        open_database(tmp_path, f"sqlite:///{tmp_path}/notes.db").migrate()
