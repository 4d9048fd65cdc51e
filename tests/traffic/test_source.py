"""A user's own tables, read in place."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from monitor.errors import InputError, MonitorError
from monitor.models.inputs import Input
from monitor.project.sources import traffic_warnings
from tests.support.postgres import PASSWORD
from tests.support.shop import FEATURES, day, plain, traffic

CASES = traffic(days=3, rows=8)
LABELS = CASES[["case_id", "minutes"]]


@pytest.fixture
def shop(open_shop, postgres_url):
    shop = open_shop(postgres_url, source={"table": "cases"})
    shop.create_cases(CASES)
    return shop


@pytest.fixture
def ingested(open_shop):
    shop = open_shop()
    shop.ingest(CASES)
    return shop.rows()


def use_label_table(shop, key="bigint"):
    shop.sql(f"ALTER TABLE cases DROP minutes; CREATE TABLE outcomes (minutes numeric, case_id {key})")
    shop.change(source={"table": "cases", "labels": "outcomes"})


def test_a_table_gives_the_rows_of_a_file(shop, ingested):
    pd.testing.assert_frame_equal(shop.rows(), ingested, check_exact=True)
    assert shop.traffic.span() == (day(0), day(2))
    assert {each: stamp.rows for each, stamp in shop.stamps().items()} == {day(k): 8 for k in range(3)}


def test_odd_types_names_and_server_settings_give_them_too(shop, ingested):
    shop.sql(
        """
        CREATE SCHEMA "Serving 100%";
        CREATE TYPE place AS ENUM ('NA', 'EU', 'Zürich, CH');
        CREATE DOMAIN years AS smallint;
        CREATE VIEW "Serving 100%"."All.Cases" AS SELECT urgent, till::numeric(6, 2), region::place AS "Region",
            unit_price::numeric AS "Unit Price", age::years, scored_at::date, minutes::real, '{}'::json AS "a""b %s",
            case_id::numeric(9, 1) AS "CASE_ID" FROM cases
        """
    )
    for setting in ("DateStyle = 'German'", "TimeZone = 'Asia/Tokyo'", "extra_float_digits = -12"):
        shop.sql(f"ALTER DATABASE {shop.url.rpartition('/')[2]} SET {setting}")
    shop.change(source={"table": 'Serving 100%."All.Cases"'})
    dated = ingested.assign(at=ingested["at"].dt.normalize())  # as the view has only the date
    pd.testing.assert_frame_equal(shop.rows(), dated, check_exact=True)
    assert len(shop.stamps()) == 3
    assert len(shop.traffic.find(shop.inputs, ["1001"])) == 1


def test_special_values_keep_their_meaning(shop):
    shop.sql("DELETE FROM cases WHERE case_id > 1004")
    for key, price, region in zip(
        range(1001, 1005), ["NaN", "-Infinity", None, 0.1 + 0.2], ["", None, 'a,"b"\n', "\\."], strict=True
    ):
        shop.sql("UPDATE cases SET unit_price = %s, region = %s WHERE case_id = %s", price, region, key)
    rows = shop.rows([Input("unit_price", "unknown"), Input("region", "unknown"), Input("urgent", "category")])
    np.testing.assert_array_equal(rows.unit_price, [np.nan, -np.inf, np.nan, 0.1 + 0.2])
    assert rows.region.fillna("?").tolist() == ["", "?", 'a,"b"\n', "\\."]
    assert rows.urgent.tolist() == CASES.urgent.head(4).astype(str).tolist()


@pytest.mark.parametrize(
    ("kind", "zone", "are_utc", "hours"),
    [
        ("timestamptz", "Europe/Berlin", False, {date(2022, 3, 27): 23, date(2022, 10, 30): 25}),
        ("timestamptz", "CET", False, {date(2022, 3, 27): 23, date(2022, 10, 30): 25}),
        ("timestamp", "America/Santiago", True, {date(2022, 4, 2): 25, date(2022, 9, 11): 23}),  # at midnight
        ("timestamp", "Europe/Berlin", False, {}),
        ("date", "America/Denver", True, {}),
    ],
)
def test_days_follow_the_time_zone_and_its_clock_changes(kind, zone, are_utc, hours, open_shop, postgres_url):
    shop = open_shop(postgres_url, source={"table": "cases"}, timezone=zone, timestamps_are_utc=are_utc)
    hourly = pd.date_range("2022-03-01", "2022-11-30", freq="h", tz="UTC")
    shop.create_cases(pd.DataFrame({"case_id": range(len(hourly)), "scored_at": hourly}), kind)
    counts = {each: stamp.rows for each, stamp in shop.stamps().items()}
    assert {each: rows for each, rows in list(counts.items())[1:-1] if rows != 24} == hours
    assert shop.rows().day.dt.date.value_counts().to_dict() == counts
    assert shop.traffic.span() == (min(counts), max(counts))
    for each, rows in hours.items():
        assert len(shop.rows(first=each, last=each)) == rows


@pytest.mark.parametrize("key", ["int PRIMARY KEY", "text"])
def test_labels_may_be_in_a_second_table(key, shop, ingested):
    use_label_table(shop, key)
    assert shop.rows().label.isna().all()
    before = shop.stamps()
    shop.insert("outcomes", pd.concat([LABELS.head(8), LABELS.head(1).assign(case_id=5)]))
    assert [before[each] == stamp for each, stamp in shop.stamps().items()] == [False, True, True]
    shop.insert("outcomes", LABELS.iloc[8:])
    pd.testing.assert_frame_equal(shop.rows(), ingested)
    pd.testing.assert_frame_equal(plain(shop.traffic.find(shop.inputs, ["1002"])), ingested.loc[["1002"]])


def test_repeated_labels_multiply_no_rows_and_count_only_if_they_agree(shop):
    use_label_table(shop)
    shop.insert("outcomes", pd.concat([LABELS, LABELS.head(2).assign(minutes=[LABELS.minutes[0], 0])]))
    assert shop.rows().label.isna().tolist() == [False, True] + [False] * 22
    assert any("differing labels for 1 recent ids" in sentence for sentence in traffic_warnings(shop.traffic))


def test_an_impossible_label_counts_as_none_and_is_reported(shop, caplog):
    shop.change(kind="poisson")
    shop.sql("UPDATE cases SET items = -999 WHERE case_id = 1001")
    assert shop.rows().label.isna().tolist() == [True] + [False] * 23
    assert "1 labels that are not 0 or more, as the loss poisson needs, such as '-999'" in caplog.text


def test_a_word_among_labels_that_are_numbers_counts_as_none(shop, caplog):
    shop.sql("ALTER TABLE cases ALTER minutes TYPE text; UPDATE cases SET minutes = 'pending' WHERE case_id = 1002")
    assert shop.rows().label.pipe(lambda labels: labels.index[labels.isna()].tolist()) == ["1002"]
    assert "such as 'pending'" in caplog.text


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE cases SET amount = -amount WHERE case_id = 1010",
        "UPDATE cases SET zero = NULL WHERE case_id = 1010",
        "UPDATE cases SET late = 1 - late WHERE case_id IN (1010, 1011)",  # two rows trade values
        "INSERT INTO cases SELECT * FROM cases WHERE case_id = 1010",
        "DELETE FROM cases WHERE case_id = 1010",
    ],
)
def test_any_change_shows_in_the_stamp_of_its_day_alone(change, shop):
    shop.sql("ALTER TABLE cases ADD amount numeric DEFAULT 2.5, ADD zero float8 DEFAULT 0")
    shop.sql("UPDATE cases SET late = case_id % 2")
    before = shop.stamps()
    shop.sql("UPDATE cases SET age = age WHERE case_id % 3 = 0")  # only moves rows on disk
    assert shop.stamps() == before
    shop.sql(change)
    assert [before[each] == stamp for each, stamp in shop.stamps().items()] == [True, False, True]


def test_shards_and_versions_partition_the_rows(shop):
    shop.sql("ALTER TABLE cases ADD release int; UPDATE cases SET release = case_id % 2")
    shop.change(roles={"version": "release"}, version="1")
    shards = [shop.rows(shard=shard, shards=3, version=version) for shard in range(3) for version in "01"]
    assert all(shard.version.nunique() == 1 for shard in shards if len(shard))
    assert max(map(len, shards)) < 12
    pd.testing.assert_frame_equal(pd.concat(filter(len, shards)).sort_index(), shop.rows())


@pytest.mark.parametrize("key", ["case_id", "case_id::text", "md5(case_id::text)::uuid"])
def test_rows_are_found_by_ids_of_any_type(key, shop):
    shop.sql(f"CREATE VIEW keyed AS SELECT {key} AS case_id, scored_at, minutes, {', '.join(FEATURES)} FROM cases")
    shop.change(source={"table": "keyed"})
    known = shop.rows().index[3]
    assert shop.traffic.find(shop.inputs, [known, "x'; --", "9" * 30, "\0"]).log.id.tolist() == [known]
    assert len(shop.traffic.find(shop.inputs, [])) == 0


def test_another_database_is_read_through_a_role_that_may_only_select(shop, open_shop, ingested, monkeypatch):
    role = f"reader_{shop.url.rpartition('/')[2]}"
    shop.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    elsewhere = open_shop(source={"table": "public.Cases", "url_env": "WAREHOUSE_URL"})
    with pytest.raises(InputError, match="WAREHOUSE_URL is not set"):
        elsewhere.rows()
    monkeypatch.setenv("WAREHOUSE_URL", shop.url.replace("//monitor", f"//{role}"))
    with pytest.raises(InputError, match="grant it SELECT"):
        elsewhere.rows()
    shop.sql(f"GRANT SELECT (case_id, scored_at, minutes, {', '.join(FEATURES)}) ON cases TO {role}")
    pd.testing.assert_frame_equal(elsewhere.rows(), ingested)
    assert len(elsewhere.stamps()) == 3


def test_even_a_view_cannot_write(shop):
    shop.sql("CREATE SEQUENCE counter; CREATE VIEW counting AS SELECT * FROM cases WHERE nextval('counter') > 0")
    shop.change(source={"table": "counting"})
    with pytest.raises(MonitorError, match="read-only transaction"):
        shop.rows()


@pytest.mark.parametrize(
    ("change", "sentence"),
    [
        ("ALTER TABLE cases DROP age", "The source table cases has no column 'age'"),
        ("ALTER TABLE cases RENAME minutes TO minutez", "no column 'minutes'; did you mean 'minutez'"),
        ("ALTER TABLE cases ALTER scored_at TYPE text", "timestamp 'scored_at' as text"),
        ("ALTER TABLE cases ALTER age TYPE text USING 'old'", r"at id '1001', column 'age': 'old' is not a number"),
        ("DROP TABLE cases", "no table or view 'cases'"),
    ],
)
def test_what_does_not_fit_is_named(change, sentence, shop):
    shop.sql(change)
    with pytest.raises(InputError, match=sentence):
        shop.rows()


def test_a_source_needs_its_database_and_takes_no_files(open_shop):
    shop = open_shop(source={"table": "cases"})
    with pytest.raises(InputError, match=r"no table or view 'cases'.*source.url_env"):
        shop.rows()
    with pytest.raises(InputError, match="reads its traffic from cases"):
        shop.ingest(CASES)


def test_missing_indexes_and_odd_rows_are_warned_of(shop):
    use_label_table(shop)
    shop.sql("CREATE INDEX ON cases (case_id); CREATE VIEW recent AS SELECT * FROM cases")
    shop.change(source={"table": "recent", "labels": "outcomes"})
    first, second = traffic_warnings(shop.traffic)
    assert "recent has no index on 'scored_at'" in first
    assert "outcomes has no index on 'case_id'" in second
    shop.sql("CREATE INDEX ON cases USING brin (scored_at); CREATE INDEX ON outcomes (case_id)")
    assert traffic_warnings(shop.traffic) == []
    shop.insert("cases", CASES.head(2).drop(columns="minutes").assign(scored_at=[None, CASES.scored_at[1]]))
    first, second = traffic_warnings(shop.traffic)
    assert "1 rows without a timestamp" in first
    assert "1 recent rows whose id is repeated" in second
