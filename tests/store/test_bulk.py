from datetime import UTC, date, datetime

import numpy as np
import pytest
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Double,
    LargeBinary,
    MetaData,
    Table,
    Text,
    select,
)

from monitor.store.bulk import insert_many, upsert

things = Table(
    "things",
    MetaData(),
    Column("key", BigInteger, primary_key=True),
    Column("order", Text),
    Column("number", Double),
    Column("flag", Boolean),
    Column("day", Date),
    Column("at", DateTime(timezone=True)),
    Column("blob", LargeBinary),
    Column("document", JSON(none_as_null=True)),
)


@pytest.fixture
def connection(database):
    with database.write() as connection:
        things.create(connection)
        yield connection


def column(connection, name):
    return list(connection.scalars(select(things.c[name]).order_by(things.c.key)))


@pytest.mark.parametrize(
    ("name", "given", "stored"),
    [
        ("order", ["", None, 'a"b,\n\\.\n%s \\N Ω'], None),
        ("number", np.array([0.1 + 0.2, np.nan, -np.inf]), [0.1 + 0.2, None, -np.inf]),
        ("number", [1, float("nan"), None], [1.0, None, None]),
        ("flag", np.array([True, False, True]), [True, False, True]),
        ("day", [date(2022, 1, 2), None, date(2022, 1, 2)], None),
        ("day", np.array(["2022-01-02"] * 3, "datetime64[D]"), [date(2022, 1, 2)] * 3),
        ("blob", [b"\0\xff", b"", None], None),
        ("document", [{"a": ['"']}, None, []], None),
    ],
)
def test_inserted_values_come_back(connection, name, given, stored):
    insert_many(connection, things, {"key": np.arange(3.0), name: given})
    assert column(connection, name) == (stored or given)


def test_times_are_kept_in_utc(connection):
    moment = datetime(2022, 1, 2, 3, 4, 5, 6, UTC)
    insert_many(connection, things, {"key": [1], "at": [moment]})
    assert column(connection, "at")[0].replace(tzinfo=UTC) == moment


def test_no_rows_are_fine(connection):
    insert_many(connection, things, {"key": []})
    upsert(connection, things, [])
    assert column(connection, "key") == []


def test_upsert_changes_only_the_named_columns(connection):
    upsert(connection, things, [{"key": 1, "order": "a", "number": 1.0}])
    upsert(connection, things, [{"key": 1, "order": "b"}, {"key": 2, "order": "c"}])
    upsert(connection, things, [{"key": 2}])
    assert column(connection, "order") == ["b", "c"]
    assert column(connection, "number") == [1.0, None]
