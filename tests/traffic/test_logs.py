"""Logs as services write them: JSON Lines, many files, partitions, nested features, and rows without ids."""

import gzip
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.errors import InputError
from monitor.models.inputs import Input
from monitor.operations.ingest import ingest_files
from monitor.store.traffic.writer import Outcome
from monitor.traffic import to_frame
from monitor.traffic.files.reader import MAX_LINE_CHARACTERS
from tests.support.demo import run_monitor
from tests.support.shop import FEATURES, day, plain, traffic

CLEAN = traffic(days=3, rows=12)[["case_id", "scored_at", *FEATURES, "minutes"]]
PAYLOADS = CLEAN[FEATURES].to_dict("records")
NESTED = CLEAN.drop(columns=FEATURES).assign(payload=PAYLOADS)
AS_TEXT = NESTED.assign(payload=list(map(json.dumps, PAYLOADS)))
NO_IDS = CLEAN.drop(columns="case_id")


def lines(frame=CLEAN, **options):
    return frame.to_json(orient="records", lines=True, **{"date_format": "iso"} | options)


@pytest.fixture
def shop(open_shop):
    return open_shop()


@pytest.fixture
def clean_rows(open_shop):
    shop = open_shop()
    shop.ingest(CLEAN)
    return shop.rows()


def load(shop, *names, **options):
    return ingest_files(shop.project, "shop", [shop.folder / name for name in names], **options)


JSON_FORMS = {
    "plain": lines(),
    "gzip": gzip.compress(lines(force_ascii=False).encode()),
    "bom, crlf and empty lines": ("\n" + lines()).replace("\n", "\r\n \r\n").encode("utf-8-sig"),
    "spaces": "".join(f"  {{ {json.dumps(json.loads(line))[1:]}\n" for line in lines().splitlines()),
    "all as text": lines(CLEAN.astype(str)),
    "mixed types": lines(CLEAN.head(5).astype(str)) + lines(CLEAN.iloc[5:, ::-1]),
    "floats for ids and codes": lines(CLEAN.astype({"case_id": float, "till": float})),
    "unread nested values": lines(CLEAN.assign(trace=[{"a": [1]}] * len(CLEAN), nothing=None)),
}


@pytest.mark.parametrize("form", JSON_FORMS)
def test_json_lines_give_the_rows_of_a_table(form, shop, clean_rows):
    shop.ingest(JSON_FORMS[form])
    pd.testing.assert_frame_equal(shop.rows(), clean_rows, check_exact=True)


def test_json_keys_may_be_absent_or_come_late_and_long_ids_keep_their_digits(shop, monkeypatch):
    monkeypatch.setattr(to_frame, "MAX_BATCH_ROWS", 256)
    rows = traffic(days=1, rows=300).assign(case_id=np.arange(300) + 2**62)
    shop.ingest(lines(rows.head(299).drop(columns=["age", "minutes"])) + lines(rows.tail(1)))
    assert shop.rows()[["age", "label"]].dropna(how="all").index.tolist() == [str(2**62 + 299)]


@pytest.mark.parametrize(
    ("content", "sentence"),
    [
        (lines()[:-9], "line 36: .* is no complete JSON object"),
        (lines(CLEAN.head(2)) + "\n[1]\n", "line 4: '.1.' is no complete JSON object"),
        (CLEAN.to_json(orient="records", date_format="iso", indent=1), "is one JSON array"),
        (json.dumps(PAYLOADS[0], indent=1), "line 1: .*on one line"),
        ("\n" + lines(CLEAN.assign(age=[1, "old", *CLEAN.age[2:]])), "line 3, column 'age': 'old' is not a number"),
        (lines(CLEAN.assign(scored_at=1641772800000)), "line 1, column 'scored_at'.*epoch-ms"),
        (lines(NESTED), "no column 'age'"),
        (json.dumps(dict.fromkeys(map(str, range(20_001)), 1)), "the limit is 20,000"),
        (lines() + "x" * (MAX_LINE_CHARACTERS + 1), "line 37: the line is over the limit"),
        (CLEAN.to_csv(index=False).rstrip() + "0" * MAX_LINE_CHARACTERS, "line 37: the line is over the limit"),
        (CLEAN.assign(note="").to_csv(index=False).rstrip() + '"' + ("x" * 999 + "\n") * 40_000 + '"', "line 37"),
        (CLEAN.assign(note="").to_csv(index=False).rstrip() + '"' + ("x" * 999 + "\n") * 40_000, "line 37"),
        ("case_id" + "".join(f",c{k}" for k in range(200_000)), "has 200,001 columns"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_or_oversized_file_is_refused_with_its_cause(content, sentence, shop):
    with pytest.raises(InputError, match=sentence):
        shop.ingest(content)
    assert shop.traffic.span() is None


def as_map(path):
    entries = [[(key, str(value)) for key, value in payload.items()] for payload in PAYLOADS]
    maps = pa.array(entries, pa.map_(pa.string(), pa.string()))
    pq.write_table(pa.Table.from_pandas(CLEAN.drop(columns=FEATURES)).append_column("payload", maps), path)
    return path.read_bytes()


NESTED_FORMS = {
    "struct": lambda _: NESTED,
    "map": as_map,
    "JSON text in Parquet": lambda _: AS_TEXT,
    "JSON text in a German CSV": lambda _: AS_TEXT.to_csv(index=False, sep=";", decimal=","),
    "an object in JSON Lines": lambda _: lines(NESTED),
    "a string in JSON Lines": lambda _: lines(AS_TEXT),
    "names both inside and outside": lambda _: NESTED.assign(age=-1, payload=[p | {"minutes": 0} for p in PAYLOADS]),
}


@pytest.mark.parametrize("form", NESTED_FORMS)
def test_features_may_be_inside_one_column(form, open_shop, clean_rows, tmp_path):
    shop = open_shop(roles={"features": "payload"})
    shop.ingest(NESTED_FORMS[form](tmp_path / "made"))
    pd.testing.assert_frame_equal(shop.rows(), clean_rows, check_exact=True)
    assert shop.ingest(CLEAN[["case_id", "minutes"]].assign(minutes=-1)) == Outcome(relabelled=len(CLEAN))


def test_a_nested_column_may_be_empty_but_not_broken(open_shop):
    shop = open_shop(roles={"features": "payload"})
    for frame, sentence in [
        (AS_TEXT.assign(payload=[*AS_TEXT.payload[:-1], '{"age": 4']), "row 36, column 'payload'.*no complete JSON"),
        (AS_TEXT.assign(payload=[[1.0]] * len(CLEAN)), "column 'payload'.*no struct, map or JSON"),
        (CLEAN, "no column 'payload'"),
    ]:
        with pytest.raises(InputError, match=sentence):
            shop.ingest(frame)
    for frame in (NESTED, AS_TEXT):
        shop.ingest(frame.assign(payload=[None, *frame.payload[1:]]))
        assert shop.rows()[FEATURES].isna().all(axis=1).tolist() == [True] + [False] * 35


@pytest.mark.parametrize("kind", ["jsonb", "json", "text", "basket"])
def test_a_source_may_hold_its_features_in_one_column(kind, open_shop, postgres_url, clean_rows):
    shop = open_shop(postgres_url, source={"table": "logged"}, roles={"features": "payload"})
    shop.create_cases(CLEAN)
    shop.sql("CREATE TYPE basket AS (age int, unit_price float8, region text, till int, urgent bool)")
    record = f"ROW({', '.join(FEATURES)})::basket"
    payload = record if kind == "basket" else f"to_json({record})::{kind}"
    shop.sql(f"CREATE TABLE logged AS SELECT case_id, scored_at, minutes, {payload} AS payload FROM cases")
    pd.testing.assert_frame_equal(shop.rows(), clean_rows, check_exact=True)
    assert len(shop.stamps()) == 3


def test_a_partitioned_folder_gives_its_columns(shop, clean_rows):
    CLEAN.to_parquet(shop.folder / "scored", partition_cols=["region", "till"])
    for note in ("_SUCCESS", ".part-0.crc"):
        (shop.folder / "scored" / note).write_text("no rows")
    (shop.folder / "scored" / "again").symlink_to(".")
    assert load(shop, "scored") == Outcome(added=36)
    pd.testing.assert_frame_equal(shop.rows(), clean_rows)
    assert load(shop, "scored/region=EU", "scored") == Outcome(unchanged=36)
    (shop.folder / "scored" / "_delta_log").mkdir()
    with pytest.raises(InputError, match="is a Delta table"):
        load(shop, "scored")
    (shop.folder / "scored" / "_delta_log").rename(shop.folder / "scored" / "metadata")
    with pytest.raises(InputError, match="holds no file"):
        load(shop, "scored/metadata")
    (shop.folder / "scored" / "metadata" / "v1.metadata.json").write_text("{}")
    with pytest.raises(InputError, match="scored is an Iceberg table"):
        load(shop, "scored/region=EU")


def test_several_files_of_any_formats_load_as_one_or_not_at_all(shop, clean_rows):
    rows = CLEAN.drop(columns="minutes")
    CLEAN[["case_id", "minutes"]].to_csv(shop.folder / "labels")
    rows.iloc[::3].assign(note="x").to_parquet(shop.folder / "a")
    rows.iloc[1::3].to_csv(shop.folder / "b", sep=";")
    (shop.folder / "c").write_text(lines(rows.iloc[2::3]) + lines(rows.head(1)))
    rows.assign(age="old").to_csv(shop.folder / "bad")
    with pytest.raises(InputError, match="bad, line 2"):
        load(shop, "a", "b", "bad")
    assert shop.traffic.span() is None
    done = run_monitor("ingest", "shop", "labels", "a", "b", "c", "--replace", cwd=shop.folder)
    assert done.stdout.startswith("shop: read 73 rows: 36 added, 36 given a label, 1 overruled")
    pd.testing.assert_frame_equal(shop.rows(), clean_rows)


def test_ids_that_start_again_erase_nothing(open_shop, database_url, caplog):
    shop = open_shop(database_url)
    first, second = (CLEAN.iloc[k : k + 12].assign(case_id=range(12)) for k in (0, 12))
    with pytest.raises(InputError, match=f"12 of the rows .*id '0': on {day(0)}, and on {day(1)}"):
        shop.ingest(pd.concat([first, second]))
    shop.ingest(first)
    before = shop.stamps()
    for later in (second, traffic(days=1, rows=500, seed=1)[CLEAN.columns].assign(case_id=range(500))):
        with pytest.raises(InputError, match="'case_id' starts again"):
            shop.ingest(later)
    assert shop.stamps() == before
    # New times alone, or new values alone, are corrections.
    assert shop.ingest(first.assign(age=1)) == Outcome(replaced=12)
    assert shop.ingest(first.assign(age=1, scored_at=day(2))) == Outcome(replaced=12)
    assert caplog.messages == ["12 of the rows corrected an earlier row with the same id."] * 2
    assert shop.ingest(second.head(1)) == Outcome(replaced=1)
    assert "1 of the rows had the id of an earlier row" in caplog.text
    second.to_parquet(shop.folder / "second")
    assert load(shop, "second", replace=True) == Outcome(replaced=11, unchanged=1)


def test_rows_without_ids_are_known_by_their_content(open_shop, caplog):
    shop, twins = open_shop(roles={"id": None}), pd.concat([NO_IDS, NO_IDS.head(1)]).assign(weekday=3)
    assert shop.ingest(twins.assign(minutes=np.nan)) == Outcome(added=37)
    assert shop.ingest(twins.iloc[::-1]) == Outcome(relabelled=37)
    for form in (twins.to_csv(index=False), lines(twins.assign(empty=None))):
        assert shop.ingest(form).added == 0
    assert shop.ingest(NO_IDS.assign(scored_at=NO_IDS.scored_at + pd.Timedelta("1s"))) == Outcome(added=36)
    assert len(shop.rows()) == 73 and not caplog.text
    with pytest.raises(InputError, match=r"add columns\.id"):
        shop.ingest(NO_IDS[["scored_at", "minutes"]])


def test_without_ids_a_correction_replaces_the_rows_of_its_day(open_shop, database_url, caplog):
    shop, corrected = open_shop(database_url, roles={"id": None}), NO_IDS.head(12).assign(age=1)
    shop.ingest(NO_IDS)
    assert shop.ingest(corrected) == Outcome(added=12)
    assert "load the whole days again with --replace" in caplog.text
    load(shop, "traffic", replace=True)
    assert sorted(shop.rows().age) == sorted([1] * 12 + NO_IDS.age[12:].tolist())


def test_a_source_needs_no_ids(open_shop, postgres_url):
    shop = open_shop(postgres_url, source={"table": "cases"}, roles={"id": None})
    shop.create_cases(NO_IDS)
    rows = shop.rows()
    assert rows.index.is_unique and sorted(rows.unit_price) == sorted(CLEAN.unit_price)
    assert sum(len(shop.rows(shard=shard, shards=3)) for shard in range(3)) == 36
    shop.sql("UPDATE cases SET minutes = 1")
    assert plain(shop.traffic.find(shop.inputs, rows.index[:2])).age.equals(rows.age[:2])


def test_where_the_model_does_not_say_a_column_keeps_the_type_it_was_logged_with(open_shop, postgres_url):
    asked = [Input(name, "unknown") for name in ("store", "opened", "till")]
    frame, files = CLEAN.assign(store="101", opened=day(0)), open_shop()
    source = open_shop(postgres_url, source={"table": "cases"})
    source.create_cases(CLEAN)
    source.sql("ALTER TABLE cases ADD store text DEFAULT '101', ADD opened date DEFAULT '2022-01-10'")
    assert source.rows(asked).iloc[0, -3:].tolist() == ["101", "2022-01-10", CLEAN.till[0]]
    for content in (frame, lines(frame.astype({"opened": str}))):
        files.ingest(content)
        assert files.rows(asked).iloc[0, -3:-1].tolist() == ["101", "2022-01-10"]


def test_columns_of_numbers_that_the_model_does_not_read_can_be_had(open_shop, postgres_url):
    files, source = open_shop(), open_shop(postgres_url, source={"table": "cases"})
    frame = CLEAN.assign(items=range(36), verdict="good")
    files.ingest(frame.to_csv())
    source.create_cases(frame)
    for shop in (files, source):
        found = shop.traffic.other_numbers(["1002", "1030", "9"])
        assert found["items"].to_dict() == {"1002": 1, "1030": 29}
        assert not {"verdict", "minutes", "case_id"} & set(found)
