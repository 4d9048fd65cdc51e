"""Behind a real PgBouncer in transaction mode, which hands one server session to many clients."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from monitor.errors import MonitorError
from monitor.store.database import open_database
from tests.support.shop import assert_same_results, traffic

HOLD = """
import pathlib, sys, time
from monitor.store.database import open_database
with open_database(pathlib.Path(), sys.argv[1]).lock("a"):
    print("held", flush=True)
    time.sleep(60)
"""


@pytest.fixture
def pooled_url(postgres, postgres_url):
    with postgres.pooled(postgres_url, pool_size=3) as url:
        yield url


def test_one_holds_a_lock_at_a_time_though_more_wait_than_the_pool_has_connections(pooled_url, tmp_path):
    events = []

    def work(_):
        with closing(open_database(tmp_path, pooled_url)) as database, database.lock("a"):
            events.append("in")
            with database.write() as connection:
                connection.exec_driver_sql("SELECT pg_sleep(0.05)")
            events.append("out")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert events == ["in", "out"] * 6


def test_a_holder_is_named_and_leaves_no_lock_when_it_is_killed(pooled_url, tmp_path, monkeypatch):
    monkeypatch.setenv("MONITOR_LOCK_TIMEOUT", "1")
    with (
        closing(open_database(tmp_path, pooled_url)) as database,
        subprocess.Popen([sys.executable, "-c", HOLD, pooled_url], stdout=subprocess.PIPE) as holder,
    ):
        try:
            assert holder.stdout.readline() == b"held\n"
            with pytest.raises(MonitorError, match=f"held by monitor process {holder.pid} on "), database.lock("a"):
                pass
        finally:
            holder.kill()
        monkeypatch.setenv("MONITOR_LOCK_TIMEOUT", "30")
        with database.lock("a"), database.read() as connection:
            names = connection.exec_driver_sql(
                "SELECT application_name FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory'"
            )
            assert [name.split()[2] for name in names.scalars()] == [str(os.getpid())]


def test_a_held_lock_outlasts_the_limit_on_idle_transactions_and_keeps_no_snapshot(postgres, postgres_url, tmp_path):
    name = postgres_url.rpartition("/")[2]
    postgres.execute(f"ALTER DATABASE {name} SET idle_in_transaction_session_timeout = '500ms'")
    postgres.execute(f"ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'")
    with closing(open_database(tmp_path, postgres_url)) as database, database.lock("a"):
        time.sleep(0.8)
        with database.write() as connection:
            query = "SELECT backend_xmin FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory'"
            assert connection.exec_driver_sql(query).all() == [(None,)]


def test_a_source_and_a_run_behind_the_pooler_give_the_usual_results(open_shop, pooled_url):
    cases, direct = traffic(days=16, rows=20), open_shop(reference_days=14)
    pooled = open_shop(pooled_url, reference_days=14, source={"table": "cases"})
    direct.ingest(cases)
    pooled.create_cases(cases)
    assert pooled.run() == direct.run() == 16
    assert_same_results(pooled, direct)
