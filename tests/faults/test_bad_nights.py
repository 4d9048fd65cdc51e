"""After any of these, a plain rerun gives the results of an undisturbed run, and nobody is paged twice."""

import random
import re
import signal
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from monitor.errors import InputError, MonitorError
from monitor.pipeline.status import status_of
from monitor.store import migrating
from monitor.store.database import open_database
from tests.support.disturbing import at_each_statement, exit_code, start, statements_of
from tests.support.postgres import PASSWORD, Postgres
from tests.support.schema import declared_tables
from tests.support.shop import assert_same_results, day, write_config

KILLED = -signal.SIGKILL


def points(statements, count):
    """A random statement from each equal part of a job, and its last."""
    rng, size = random.Random(0), statements // count
    return [*(rng.randrange(part * size, (part + 1) * size) + 1 for part in range(count)), statements]


def assert_recovers(shop, undisturbed):
    paged = [page["id"] for page in shop.incidents("page")]
    shop.run()
    assert_same_results(shop, undisturbed)
    assert paged in ([], [page["id"] for page in shop.incidents("page")])
    assert status_of(shop.project)[0]["state"] != "failed"


def test_a_killed_migration_is_done_whole_by_the_next_command(new_url, tmp_path):
    statements = statements_of("migrate", write_config(tmp_path / "counted").parent, new_url(migrated=False))
    url, folder = new_url(migrated=False), write_config(tmp_path / "killed").parent
    for point in points(statements, 4):
        assert exit_code(start("migrate", folder, url, kill_at=point)) == KILLED
    with closing(open_database(folder, url)) as database:
        database.migrate()
        with database.read() as connection:
            context = MigrationContext.configure(connection, opts={"version_table": migrating.VERSION_TABLE})
            assert compare_metadata(context, declared_tables()) == []


def test_a_killed_ingest_loads_all_or_nothing(new_url, open_shop, swapped, undisturbed):
    counted, shop = open_shop(new_url()), open_shop(new_url())
    for each in (counted, shop):
        each.ingest(swapped.head(1000).assign(age=1))  # so that the file replaces rows as well as adding them
        swapped.to_parquet(each.folder / "traffic")
    before, loaded = shop.rows(), []
    for point in points(statements_of("ingest", counted.folder, counted.url), 3):
        assert exit_code(start("ingest", shop.folder, shop.url, kill_at=point)) == KILLED
        loaded.append(not shop.rows().equals(before))
        assert not loaded[-1] or shop.rows().equals(counted.rows())
    assert loaded[:2] == [False, False]
    shop.ingest(swapped)
    assert_recovers(shop, undisturbed)


def test_a_killed_run_is_finished_by_the_next(new_url, open_shop, swapped, undisturbed):
    def loaded():
        shop = open_shop(new_url())
        shop.ingest(swapped)
        return shop

    counted = loaded()
    for point in points(statements_of("run", counted.folder, counted.url), 3):
        shop = loaded()
        assert exit_code(start("run", shop.folder, shop.url, kill_at=point)) == KILLED
        assert_recovers(shop, undisturbed)


def test_runs_and_ingests_of_the_same_days_at_once(new_url, open_shop, swapped, undisturbed):
    shop = open_shop(new_url())
    swapped.to_parquet(shop.folder / "traffic")
    for jobs in (["ingest", "ingest"], ["run", "run", "ingest"]):
        processes = [start(job, shop.folder, shop.url) for job in jobs]
        assert list(map(exit_code, processes)) == [0] * len(jobs)
    assert_same_results(shop, undisturbed)
    assert shop.run() == 0


@pytest.fixture(scope="module")
def own_postgres():
    """Its shared memory is no file, so that a limit on files spares it."""
    with Postgres(dynamic_shared_memory_type="sysv") as server:
        yield server


@pytest.mark.parametrize("source", [None, {"table": "cases"}])
def test_postgres_crashes_and_comes_back_during_a_run(source, own_postgres, open_shop, swapped, undisturbed):
    shop = open_shop(own_postgres.create_database(), source=source)
    shop.create_cases(swapped) if source else shop.ingest(swapped)

    def restart(number):
        if number == 80:
            own_postgres.stop()
            own_postgres.start()

    with at_each_statement(restart), pytest.raises(MonitorError, match="run the command again") as raised:
        shop.run()
    assert PASSWORD not in str(raised.value)
    assert_recovers(shop, undisturbed)


def test_the_disk_of_postgres_fills_up_during_a_run(own_postgres, open_shop, swapped, undisturbed):
    shop = open_shop(own_postgres.create_database())
    shop.ingest(swapped)
    shop.sql("SELECT pg_switch_wal()")
    own_postgres.stop("fast")
    own_postgres.start(max_file_bytes=300_000)  # the run fills this much of the fresh log segment
    with pytest.raises(MonitorError, match=r"File too large|closed the connection"):
        shop.run()
    own_postgres.stop()
    own_postgres.start()
    assert_recovers(shop, undisturbed)


@pytest.mark.parametrize(
    ("job", "max_file_bytes", "sentence"),
    [("ingest", 50_000, "cannot be staged.*TMPDIR"), ("run", 300_000, r"monitor\.db failed \(disk I/O error")],
)
def test_the_local_disk_fills_up(job, max_file_bytes, sentence, open_shop, swapped, undisturbed):
    shop = open_shop()
    shop.ingest(swapped if job == "run" else swapped.head(1))
    swapped.to_parquet(shop.folder / "traffic")
    shop.close()
    assert exit_code(start(job, shop.folder, None, max_file_bytes=max_file_bytes)) == 3
    assert re.search(sentence, (shop.folder / "error.txt").read_text())
    shop.ingest(swapped)
    assert_recovers(shop, undisturbed)


@pytest.mark.parametrize("days_done", [0, 30])
def test_a_truncated_model_file_fails_the_model_until_it_is_mended(days_done, open_shop, swapped, undisturbed):
    shop = open_shop()
    shop.ingest(swapped)
    if days_done:
        shop.run(day(days_done))
    shop.change()
    model = shop.folder / "model.txt"
    model.write_bytes(model.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"model\.txt"):
        shop.run()
    assert status_of(shop.project)[0]["state"] == "failed"
    shop.change()
    assert_recovers(shop, undisturbed)
