import re
from contextlib import closing
from datetime import UTC, datetime

import psycopg2
import pytest

from monitor.store.database import open_database
from tests.support.grafana import READER_PASSWORD, reader_url, run_reader_script
from tests.support.prometheus import ROOT
from tests.support.results import DAY, add_baseline, add_day, add_drift, add_incident, add_model
from tests.support.schema import declared_tables


@pytest.fixture
def reader(postgres_url):
    with closing(psycopg2.connect(reader_url(postgres_url))) as connection:
        connection.autocommit = True

        def query(statement):
            with connection.cursor() as cursor:
                cursor.execute(statement)
                return cursor.fetchall() if cursor.description else None

        yield query


def test_the_reader_sees_exactly_the_documented_views_and_columns(reader):
    rows = re.findall(
        r"^\| `(shaploss_\w+)` view \|.*\| (.*) \|$", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE
    )
    visible = reader("""
        SELECT table_name, array_agg(column_name::text ORDER BY ordinal_position)
        FROM information_schema.columns WHERE table_schema = 'public' GROUP BY 1
    """)
    assert dict(visible) == {view: re.findall(r"`(\w+)`", columns) for view, columns in rows}


def test_the_reader_can_neither_read_tables_nor_write(reader):
    reader("SET default_transaction_read_only = off")
    refused = [f"SELECT FROM {table}" for table in declared_tables().tables]
    for statement in [*refused, "DELETE FROM shaploss_models", "UPDATE shaploss_models SET state = 'ok'"]:
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            reader(statement)


def test_views_show_the_days_that_each_version_served(reader, postgres_url, tmp_path):
    with closing(open_database(tmp_path, postgres_url)) as database, database.write() as connection:
        for version, superseded, in_force in [
            ("a", False, True),
            ("b", False, True),
            ("c", True, True),
            ("d", False, False),
        ]:
            baseline = add_baseline(connection, "m", ["x"], version, superseded)
            add_day(connection, baseline, [1], in_force=in_force)
            add_drift(connection, baseline, {("input", "x"): 0.2})
    reader("SET TimeZone = 'America/New_York'")
    midnight = datetime(2022, 6, 1, tzinfo=UTC)
    for view in ("days", "feature_days", "value_days", "drift"):
        assert reader(f"SELECT version, time FROM shaploss_{view} ORDER BY 1") == [("a", midnight), ("b", midnight)]


def test_a_model_that_has_left_the_config_leaves_no_open_page(reader, postgres_url, tmp_path):
    with closing(open_database(tmp_path, postgres_url)) as database, database.write() as connection:
        for name, left_on, details in [("gone", DAY, {}), ("m", None, {"segment": {"a": "b"}, "confirmed": False})]:
            add_model(connection, name, left_on=left_on)
            add_incident(connection, name, add_baseline(connection, name, ["x"]), ["x"], **details)
    assert reader("SELECT model FROM shaploss_models") == [("m",)]
    assert reader("SELECT model, resolved_on, segment, confirmed FROM shaploss_incidents ORDER BY 1") == [
        ("gone", DAY, None, True),
        ("m", None, {"a": "b"}, False),
    ]


def test_the_script_can_run_again_and_prints_no_password(postgres_url):
    for _ in range(2):
        done = run_reader_script(postgres_url)
        assert done.returncode == 0
        assert READER_PASSWORD not in done.stdout + done.stderr


def test_the_script_says_what_is_missing(postgres, postgres_url):
    without_password, without_views = run_reader_script(postgres_url, ""), run_reader_script(postgres.url())
    assert without_password.returncode and "Set SHAPLOSS_READER_PASSWORD" in without_password.stderr
    assert without_views.returncode and "run `monitor run`" in without_views.stderr
