"""Tables in SQLite, DuckDB and MariaDB, and folders of Parquet files, read in place."""

import itertools
import json
import sqlite3
from contextlib import closing
from datetime import date

import duckdb
import pandas as pd
import pytest
import sqlalchemy as sql
from sqlalchemy.dialects.mysql import TIMESTAMP

from monitor.errors import InputError, MonitorError
from monitor.project.sources import traffic_warnings
from monitor.traffic.sources.lake_files import LakeFile
from tests.support.mariadb import PASSWORD, mariadb
from tests.support.servers import free_port
from tests.support.shop import FEATURES, assert_same_results, day, plain, traffic

CASES = traffic(days=3, rows=8)
LABELS = CASES[["case_id", "minutes"]]
numbers = itertools.count()


@pytest.fixture(scope="module")
def mariadb_url(tmp_path_factory):
    with mariadb(tmp_path_factory.mktemp("mariadb")) as url:
        yield url


class Place:
    """Somewhere to keep tables. `put` replaces one."""

    def __init__(self, kind, folder, url):
        self.kind, self.folder, self.url = kind, folder, url

    def put(self, name, frame):
        if self.kind == "parquet":
            (self.folder / name).mkdir(exist_ok=True)
            frame.to_parquet(self.folder / name / "all.parquet", row_group_size=max(5, len(frame) // 20), index=False)
        elif self.kind == "duckdb":
            with duckdb.connect(self.url.removeprefix("duckdb:///")) as duck:
                duck.register("frame", frame.astype(dict.fromkeys(frame.select_dtypes("str"), object)))
                duck.execute(f'CREATE OR REPLACE TABLE "{name}" AS FROM frame')
        else:
            zoned = list(frame.select_dtypes("datetimetz"))
            if self.kind == "sqlite":  # which has no type for times
                frame = frame.assign(**{each: frame[each].map(pd.Timestamp.isoformat) for each in zoned})
                engine, types = sql.create_engine(self.url), {}
            else:
                frame = frame.assign(**{each: frame[each].dt.tz_convert(None) for each in zoned})
                engine = sql.create_engine(self.url, connect_args={"init_command": "SET time_zone = '+00:00'"})
                types = dict.fromkeys(zoned, TIMESTAMP) | dict.fromkeys(frame.select_dtypes(float), sql.Double)
            frame.to_sql(sql.quoted_name(name, True), engine, if_exists="replace", index=False, dtype=types)
            engine.dispose()

    def source(self, name="cases", labels=None):
        if self.kind == "parquet":
            return {"files": str(self.folder / name), "labels": labels and str(self.folder / labels)}
        return {"table": f'"{name}"', "labels": labels, "url_env": "WAREHOUSE"}


@pytest.fixture(params=["sqlite", "duckdb", "mariadb", "parquet"])
def place(request, tmp_path, monkeypatch):
    folder = tmp_path / "warehouse"
    folder.mkdir()
    url = f"{request.param}:///{folder / 'ware house.db'}"
    if request.param == "mariadb":
        server, name = request.getfixturevalue("mariadb_url"), f"test_{next(numbers)}"
        with sql.create_engine(server, poolclass=sql.NullPool).begin() as connection:
            connection.exec_driver_sql(f"CREATE DATABASE {name}")
        url = f"{server}/{name}"
    monkeypatch.setenv("WAREHOUSE", url)
    return Place(request.param, folder, url)


def only(*kinds):
    return pytest.mark.parametrize("place", kinds, indirect=True)


@pytest.fixture
def ingested(open_shop):
    shop = open_shop()
    shop.ingest(CASES)
    return shop.rows()


def state_of(folder):
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in folder.rglob("*")}


def test_a_source_gives_the_rows_of_a_file_and_is_left_as_it_was(place, open_shop, ingested):
    odd = {"unit_price": "Unit Price", "case_id": "CASE_ID", "late": 'a"b`c %s :x', "items": "select"}
    place.put("All.Cases 100%", CASES.rename(columns=odd))
    before, shop = state_of(place.folder), open_shop(source=place.source("All.Cases 100%"))
    pd.testing.assert_frame_equal(shop.rows(), ingested, check_exact=True)
    assert shop.traffic.span() == (day(0), day(2))
    assert [shop.traffic.span(day(1), day(1)), shop.traffic.span(day(3))] == [(day(1), day(1)), None]
    assert {each: stamp.rows for each, stamp in shop.stamps().items()} == {day(k): 8 for k in range(3)}
    found = shop.traffic.find(shop.inputs, ["1002", "x'; --", "9" * 30, "\0"])
    pd.testing.assert_frame_equal(plain(found), ingested.loc[["1002"]])
    assert shop.traffic.other_numbers(["1003"])["select"].to_dict() == {"1003": CASES["items"][2]}
    shards = [shop.rows(shard=shard, shards=3) for shard in range(3)]
    assert max(map(len, shards)) < 16
    pd.testing.assert_frame_equal(pd.concat(shards).sort_index(), ingested)
    assert state_of(place.folder) == before


@pytest.mark.parametrize("written", ["with offsets", "in UTC", "on the clock"])
def test_days_follow_the_time_zone_and_its_clock_changes(written, place, open_shop):
    hourly = pd.Series(pd.date_range("2022-03-22", "2022-04-02", freq="h", tz="UTC"))
    local = hourly.dt.tz_convert("Europe/Berlin")
    times = {"with offsets": hourly.dt.tz_convert("America/Denver"), "in UTC": hourly.dt.tz_localize(None)}
    frame = pd.DataFrame({"case_id": hourly.index, "scored_at": times.get(written, local.dt.tz_localize(None))})
    place.put("cases", frame.assign(minutes=1.0))
    shop = open_shop(source=place.source(), timezone="Europe/Berlin", timestamps_are_utc=written == "in UTC")
    expected = local.dt.date.value_counts().to_dict()
    assert expected[date(2022, 3, 27)] == 23
    assert {each: stamp.rows for each, stamp in shop.stamps().items()} == expected
    assert shop.traffic.span() == (min(expected), max(expected))
    for each in (date(2022, 3, 27), date(2022, 3, 28)):
        assert set(shop.rows([], each, each).index) == set(map(str, hourly.index[local.dt.date == each]))


@pytest.mark.parametrize("key", [int, str])
def test_late_labels_in_a_second_table_change_their_days_alone(key, place, open_shop, ingested):
    labels = LABELS.astype({"case_id": key})
    place.put("cases", CASES.drop(columns="minutes"))
    place.put("outcomes", labels.head(8))
    shop = open_shop(source=place.source(labels="outcomes"))
    before = shop.stamps()
    assert shop.rows().label.notna().tolist() == [True] * 8 + [False] * 16
    place.put("outcomes", pd.concat([labels, labels.head(1), labels.tail(1).assign(minutes=0.0)]))
    assert [before[each] == stamp for each, stamp in shop.stamps().items()] == [True, False, False]
    pd.testing.assert_frame_equal(shop.rows().head(23), ingested.head(23))
    assert shop.rows().label.isna().tolist() == [False] * 23 + [True]
    assert "differing labels for 1 recent ids" in traffic_warnings(shop.traffic)[-1]


def test_any_change_shows_in_the_stamp_of_its_day_alone(place, open_shop):
    cases = CASES.assign(late=CASES.index % 2, code=2**60)
    place.put("cases", cases)
    shop = open_shop(source=place.source())
    before = shop.stamps()
    place.put("cases", cases[::-1])
    assert shop.stamps() == before
    own = cases.case_id == 1010
    for changed in (
        cases.assign(late=cases.late.mask(cases.case_id.isin([1010, 1011]), 1 - cases.late)),  # two rows trade values
        cases.assign(minutes=cases.minutes.mask(own)),
        cases.assign(code=cases.code + own),
        cases[~own],
    ):
        place.put("cases", changed)
        assert [before[each] == stamp for each, stamp in shop.stamps().items()] == [True, False, True]


def test_rows_without_ids_keep_theirs_when_labels_come_and_features_may_be_json(place, open_shop, ingested):
    payload = [json.dumps(row) for row in CASES[FEATURES].to_dict("records")]
    cases = CASES[["scored_at", "minutes"]].assign(payload=payload)
    place.put("cases", cases.assign(minutes=float("nan")))
    shop = open_shop(source=place.source(), roles={"id": None, "features": "payload"})
    unlabelled = shop.rows()
    place.put("cases", cases)
    rows = shop.rows()
    assert rows.index.tolist() == unlabelled.index.tolist()
    pd.testing.assert_frame_equal(*(each.sort_values("at", ignore_index=True) for each in (rows, ingested)))
    assert shop.traffic.find(shop.inputs, [rows.index[9], "nonsense"]).log.id.tolist() == [rows.index[9]]


def test_what_does_not_fit_is_named(place, open_shop):
    shop = open_shop(source=place.source())
    place.put("other", CASES)
    with pytest.raises(InputError, match=r"no table or view '\"cases\"'|cases, which source.files names, is not there"):
        shop.rows()
    for cases, sentence in [
        (CASES.drop(columns="age"), "has no column 'age'"),
        (CASES.rename(columns={"minutes": "minutez"}), "no column 'minutes'; did you mean 'minutez'"),
        (CASES.assign(scored_at=1_650_000_000), "has its timestamp as int64"),
        (CASES.assign(scored_at="10/01/2022"), "has the timestamp '10/01/2022'"),
        (CASES.assign(age="old"), r"at id '1001', column 'age': 'old' is not a number"),
    ]:
        place.put("cases", cases)
        with pytest.raises(InputError, match=sentence):
            shop.rows()


def test_odd_rows_are_warned_of(place, open_shop):
    place.put("cases", pd.concat([CASES, CASES.head(2).assign(scored_at=[pd.NaT, CASES.scored_at[1]])]))
    shop = open_shop(source=place.source())
    *indexes, timeless, repeated = traffic_warnings(shop.traffic)
    assert ["no index on 'scored_at'" in each for each in indexes] == [True] * (place.kind in ("sqlite", "mariadb"))
    assert "1 rows without a timestamp" in timeless
    assert "1 recent rows whose id is repeated" in repeated
    assert sum(stamp.rows for stamp in shop.stamps().values()) == len(shop.rows()) == 25


@only("sqlite")
def test_a_word_in_a_column_of_numbers_sets_its_row_aside_and_changes_no_other_day(place, open_shop):
    place.put("cases", CASES)
    shop = open_shop(source=place.source())
    before = shop.stamps()
    with closing(sqlite3.connect(place.folder / "ware house.db")) as connection, connection:
        connection.execute("UPDATE cases SET age = 'old' WHERE case_id = 1010")
    assert [before[each] == stamp for each, stamp in shop.stamps().items()] == [True, False, True]
    assert {each: bad.rows for each, bad in shop.traffic.bad_rows(shop.inputs, day(0), day(2)).items()} == {day(1): 1}
    assert len(shop.rows()) == 23


@only("mariadb")
def test_even_a_view_cannot_write(place, open_shop):
    place.put("cases", CASES)
    with sql.create_engine(place.url, poolclass=sql.NullPool).begin() as connection:
        connection.exec_driver_sql("CREATE SEQUENCE counter")
        connection.exec_driver_sql("CREATE VIEW counting AS SELECT * FROM cases WHERE nextval(counter) > 0")
    with pytest.raises(MonitorError, match="READ ONLY"):
        open_shop(source=place.source("counting")).rows()


@pytest.mark.parametrize(
    ("url", "sentence"),
    [
        (f"mariadb+pymysql://me:{PASSWORD}@127.0.0.1:{{port}}/db", r"database at 127.0.0.1:\d+/db failed .*refused"),
        (f"mssql+pymssql://me:{PASSWORD}@127.0.0.1:{{port}}/db", "needs the driver pymssql"),
        (f"nowhere://me:{PASSWORD}@127.0.0.1:{{port}}/db", "nowhere://, for which SQLAlchemy has no dialect"),
        (f"mysql+pymysql://me:a@{PASSWORD}@127.0.0.1:{{port}}/db", "write it as %40"),
        (PASSWORD, "WAREHOUSE is no database URL"),
        ("sqlite:///{folder}/absent.db", "absent.db failed .unable to open"),
        ("duckdb:///{folder}/absent.db", "absent.db"),
    ],
)
def test_a_database_that_cannot_be_reached_is_named_without_its_password(url, sentence, open_shop, monkeypatch):
    shop = open_shop(source={"table": "cases", "url_env": "WAREHOUSE"})
    monkeypatch.setenv("WAREHOUSE", url.format(port=free_port(), folder=shop.folder))
    with pytest.raises(MonitorError, match=sentence) as raised:
        shop.run()
    assert PASSWORD not in str(raised.value)
    assert not (shop.folder / "absent.db").exists()


def write_days(folder, frame):
    for each, rows in frame.groupby(frame.scored_at.dt.date):
        (folder / f"day={each}").mkdir(parents=True, exist_ok=True)
        rows.to_parquet(folder / f"day={each}" / "part-0.parquet", index=False)


def test_a_lake_is_read_only_where_it_is_new_and_a_half_written_file_loses_nothing(open_shop, monkeypatch):
    cases = traffic(days=34, rows=60)
    shop, twin = open_shop(source={"files": "lake", "recheck_days": 2}), open_shop()
    write_days(shop.folder / "lake", cases[cases.scored_at.dt.date < day(33)])
    assert shop.run() == 33
    series, read, original = shop.series(), set(), LakeFile.read
    monkeypatch.setattr(LakeFile, "read", lambda self, *rest: read.add(self.path) or original(self, *rest))
    assert (shop.run(), read) == (0, set())

    newest = cases[cases.scored_at.dt.date == day(33)]
    write_days(shop.folder / "lake", newest)
    file = shop.folder / "lake" / f"day={day(33)}" / "part-0.parquet"
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(MonitorError, match=rf"{day(33)}/part-0.parquet is half written"):
        shop.run()
    pd.testing.assert_frame_equal(shop.series(), series)

    write_days(shop.folder / "lake", newest)
    assert shop.run() == 1
    twin.ingest(cases)
    twin.run()
    assert_same_results(shop, twin)


def test_a_pattern_takes_partitions_and_passes_over_what_is_no_data(open_shop, ingested):
    shop = open_shop(source={"files": "lake/region=*/**"})
    lake = shop.folder / "lake"
    CASES.to_parquet(lake, partition_cols=["region"], index=False, use_deprecated_int96_timestamps=True)
    for name in ("_SUCCESS", "notes.txt", "next.parquet.tmp", "_next.parquet"):
        (lake / "region=EU" / name).write_bytes(b"PAR1" if "parquet" in name else b"words")
    CASES.to_parquet(lake / "elsewhere.parquet")
    pd.testing.assert_frame_equal(shop.rows(), ingested)
    [warning] = traffic_warnings(shop.traffic)
    assert "3 files that do not record the range of 'scored_at'" in warning


def test_a_file_that_is_replaced_while_it_is_read_is_an_error(open_shop):
    shop = open_shop(source={"files": "lake"})
    write_days(shop.folder / "lake", CASES)
    opened = shop.traffic
    opened.span()
    write_days(shop.folder / "lake", CASES.head(3))
    with pytest.raises(MonitorError, match="was replaced or removed while it was read"):
        list(opened.read(shop.inputs, day(0), day(2)))
