"""Fixtures and rules for all tests."""

import os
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


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    """A fresh, migrated database on each engine."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    url = f"sqlite:///{tmp_path / 'monitor.db'}"
    with closing(open_database(tmp_path, url)) as database:
        database.migrate()
    return url


@pytest.fixture
def database(database_url, tmp_path):
    with closing(open_database(tmp_path, database_url)) as opened:
        yield opened


@pytest.fixture
def open_shop(tmp_path):
    """Opens small projects, each in its own folder: `open_shop(url=None, kind="regression", **settings)`."""
    from tests.support.shop import Shop

    shops = []

    def open_shop(url=None, **settings):
        shops.append(Shop(tmp_path / f"shop-{len(shops)}", url, **settings))
        return shops[-1]

    yield open_shop
    for shop in shops:
        shop.close()
