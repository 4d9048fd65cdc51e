"""Fixtures and rules for all tests."""

import gc
import os
import shutil
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from monitor.store.database import open_database
from tests.support.postgres import Postgres

pytest_plugins = ["tests.support.demo"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A developer's own monitor must never be what the tests write to.
for variable in ("MONITOR_DATABASE_URL", "MONITOR_CONFIG", "MONITOR_STATEMENT_TIMEOUT", "MONITOR_NOTIFY_URL"):
    os.environ.pop(variable, None)
os.environ["DO_NOT_TRACK"] = "1"
gc.set_threshold(100_000)  # as the command line does


def pytest_sessionfinish(session):
    """In CI a skip means that something went untested, so it fails the run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") == "true" and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, which CI does not allow.", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def postgres():
    """One server for each test process. Tests that stop a server start their own."""
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """A fresh, migrated Postgres database."""
    url = postgres.create_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture(scope="session")
def migrated_sqlite(tmp_path_factory):
    """A folder .monitor with an empty database, for tests to copy, as migrating takes a tenth of a second."""
    folder = tmp_path_factory.mktemp("migrated")
    with closing(open_database(folder)) as database:
        database.migrate()
    return folder / ".monitor"


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path, migrated_sqlite):
    """A fresh, migrated database on each engine."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{shutil.copy(migrated_sqlite / 'monitor.db', tmp_path)}"


@pytest.fixture
def database(database_url, tmp_path):
    with closing(open_database(tmp_path, database_url)) as opened:
        yield opened


@pytest.fixture
def open_shop(tmp_path, migrated_sqlite):
    """Opens small projects, each in its own folder: `open_shop(url=None, kind="regression", **settings)`."""
    from tests.support.shop import Shop

    shops = []

    def open_shop(url=None, **settings):
        folder = tmp_path / f"shop-{len(shops)}"
        if url is None:
            shutil.copytree(migrated_sqlite, folder / ".monitor")
        shops.append(Shop(folder, url, **settings))
        return shops[-1]

    yield open_shop
    for shop in shops:
        shop.close()
