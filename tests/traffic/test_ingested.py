"""Upserts, late labels, stamps and shards of ingested traffic, on both engines."""

import itertools
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.errors import InputError
from monitor.models.inputs import Input
from monitor.operations.ingest import ingest_files
from monitor.project.sources import open_traffic
from monitor.store.traffic.writer import Outcome
from monitor.traffic import to_frame
from monitor.traffic.rows import Rows
from tests.support.shop import day, plain, traffic

CASES = traffic(days=3, rows=8)
LABELS = CASES[["case_id", "minutes"]]


@pytest.fixture
def shop(open_shop, database_url):
    return open_shop(database_url)


def changed_days(before, after):
    return sorted(each for each in before.keys() | after.keys() if before.get(each) != after.get(each))


def test_the_same_rows_again_change_nothing(shop):
    assert shop.ingest(CASES) == Outcome(added=24)
    before = shop.stamps()
    for again in (CASES.iloc[::-1, ::-1], CASES.drop(columns="minutes"), LABELS):
        assert shop.ingest(again) == Outcome(unchanged=24)
    assert shop.stamps() == before
    assert [stamp.rows for stamp in before.values()] == [8, 8, 8]
    assert shop.traffic.span() == (day(0), day(2))


def test_only_the_days_that_changed_get_a_new_stamp(shop):
    shop.ingest(CASES)
    first = shop.stamps()
    assert shop.ingest(LABELS.iloc[[9]].assign(minutes=1.5)) == Outcome(relabelled=1)
    second = shop.stamps()
    assert changed_days(first, second) == [day(1)]
    moved = CASES.iloc[[0]].assign(scored_at=pd.Timestamp(day(5)), minutes=np.nan)
    assert shop.ingest(moved) == Outcome(replaced=1)
    assert changed_days(second, shop.stamps()) == [day(0), day(5)]
    assert float(shop.rows().label["1001"]) == CASES.minutes[0]


def test_a_column_of_zeros_that_was_added_is_a_change(shop):
    shop.ingest(CASES)
    assert shop.ingest(CASES.assign(bonus=0.0)) == Outcome(replaced=24)


def test_labels_may_come_before_their_rows(shop):
    assert shop.ingest(LABELS.assign(minutes=-1.0)) == shop.ingest(LABELS) == Outcome(early=24)
    assert shop.traffic.span() is None
    shop.ingest(CASES.drop(columns="minutes"))
    assert shop.rows().label.astype(float).tolist() == CASES.minutes.tolist()


def test_of_repeated_ids_the_last_counts_and_that_is_reported(shop):
    again = CASES.head(2).assign(age=99, minutes=[np.nan, 7.0])
    assert shop.ingest(pd.concat([CASES, again])) == Outcome(added=24, repeated=2)
    assert shop.rows()[["age", "label"]].head(2).to_numpy().tolist() == [[99, f"{CASES.minutes[0]:g}"], [99, "7"]]


ROW = st.tuples(st.integers(0, 5), st.integers(0, 2), st.integers(0, 1), st.none() | st.integers(0, 2))


def test_any_files_end_as_if_their_rows_were_upserted_one_by_one(shop):
    names = (f"model {number}" for number in itertools.count())
    project, path, inputs = shop.project, shop.folder / "file", shop.inputs

    @settings(max_examples=12)
    @given(st.lists(st.tuples(st.booleans(), st.lists(ROW, min_size=1, max_size=8)), min_size=3, max_size=5))
    def check(files):
        name, rows, labels = next(names), {}, {}
        project.settings.models[name] = project.settings.models["shop"]
        for labels_only, records in files:
            keys, days, ages, minutes = zip(*records, strict=True)
            frame = CASES.head(len(records)).assign(
                case_id=keys, scored_at=list(map(day, days)), age=ages, minutes=np.array(minutes, float)
            )
            (frame[LABELS.columns] if labels_only else frame).to_parquet(path)
            assert ingest_files(project, name, [path], replace=True).rows == len(records)
            for key, number, age, label in records:
                rows |= {} if labels_only else {str(key): (day(number), age)}
                labels |= {} if label is None else {str(key): str(label)}
        found = [
            (row.Index, row.day.date(), row.age, row.label)
            for batch in open_traffic(project, name).read(inputs, day(0), day(2))
            for row in plain(batch).fillna({"label": ""}).itertuples()
        ]
        assert found == [(key, *rows[key], labels.get(key, "")) for key in sorted(rows)]

    check()


def test_batches_are_bounded_and_shards_partition_the_rows(shop, monkeypatch):
    monkeypatch.setattr(to_frame, "MAX_BATCH_ROWS", 256)
    many = traffic(days=3, rows=400)
    shop.ingest(many.sample(frac=1, random_state=0))
    assert max(map(len, shop.traffic.read(shop.inputs, day(0), day(2)))) <= 256
    whole = shop.rows()
    assert whole.unit_price.tolist() == many.unit_price.tolist()
    assert whole.region.tolist() == many.region.tolist()
    shards = [shop.rows(first=day(1), last=day(1), shard=shard, shards=7) for shard in range(7)]
    assert {len(shard) for shard in shards} == {57, 58}
    pd.testing.assert_frame_equal(pd.concat(shards).sort_index(), whole.iloc[400:800])


def test_rows_are_found_by_any_id(shop):
    keys = ["a'b", '%s "x"', "Ω\n1", "\\N", "007", "NA", "6"]
    assert len(shop.traffic.find(shop.inputs, keys)) == 0
    shop.ingest(CASES.head(7).assign(case_id=keys))
    found = shop.traffic.find(shop.inputs, [*keys[:-1], "6.0", "7", "\0"])
    assert plain(found).age.to_dict() == dict(zip(keys, CASES.age, strict=False))
    assert shop.traffic.find(shop.inputs, []).features.dtypes.astype(str).equals(found.features.dtypes.astype(str))


def test_a_new_time_zone_moves_rows_to_their_new_days(shop):
    times = ["2022-03-26T22:30Z", "2022-03-26T23:30Z", "2022-03-27T21:30Z", "2022-03-27T22:30Z", "2022-03-27 23:30"]
    shop.ingest(CASES.head(5).assign(scored_at=times))
    in_utc = shop.rows()
    assert in_utc.day.dt.day.tolist() == [26, 26, 27, 27, 27]
    shop.change(timezone="Europe/Berlin")  # whose clocks went forward on the 27th
    assert shop.rows().day.dt.day.tolist() == [26, 27, 27, 28, 27]
    shop.change(timestamps_are_utc=True)
    assert shop.rows().day.dt.day.tolist() == [26, 27, 27, 28, 28]
    assert shop.stamps()[date(2022, 3, 28)].rows == 2
    assert len(shop.traffic.find(shop.inputs, in_utc.index)) == 5
    shop.change(timezone="UTC")
    pd.testing.assert_frame_equal(shop.rows(), in_utc)


def test_versions_weights_and_predictions_are_logged(open_shop, database_url):
    roles = {"version": "release", "weight": "w", "prediction": "p"}
    shop = open_shop(database_url, roles=roles, version="2.0")
    frame = CASES.head(4).assign(release=[2, 3, 2, None], w=[2, 1, None, 0], p=[1.5, 2, None, 4])
    with pytest.raises(InputError, match="row 1, column 'w'"):
        shop.ingest(frame.assign(w=-1))
    shop.ingest(frame)
    assert shop.rows(inputs=()).version.fillna("").tolist() == ["2.0", "3", "2.0", ""]
    np.testing.assert_array_equal(shop.rows(version="2.0")[["weight", "prediction"]], [[2, 1.5], [1, np.nan]])


def test_a_column_that_was_never_ingested_or_is_no_number_is_named(shop):
    shop.ingest(CASES)
    with pytest.raises(InputError, match=f"{day(0)} has no column 'height'"):
        shop.rows([Input("height", "number")])
    with pytest.raises(InputError, match=r"at id '100.', column 'region'"):
        shop.rows([replace(shop.inputs[2], kind="number")])


def test_batches_that_disagree_on_a_column_of_unknown_kind_join_as_categories():
    log = pd.DataFrame({"id": ["a", "b"]})
    columns = ([6.0, np.nan], pd.Categorical(["6", "x"]))
    joined = Rows.concat([Rows(pd.DataFrame({"code": column}), log) for column in columns]).features.code
    assert (joined.cat.categories.tolist(), joined.cat.codes.tolist()) == (["6", "x"], [0, -1, 0, 1])


def test_blocks_of_many_pieces_come_back_whole_whether_they_compress_or_not(open_shop, postgres_url):
    shop, rows = open_shop(postgres_url), traffic(days=2, rows=4000)
    noise = {f"x{k}": np.random.default_rng(k).normal(size=len(rows)) for k in range(40)}
    rows = rows.assign(**noise)
    rows.loc[4000:, list(noise)] = rows.loc[4000:, list(noise)].round(1)
    shop.ingest(rows)
    with shop.project.database.read() as connection:
        sizes = (
            connection.exec_driver_sql("SELECT length(content) FROM traffic_cells ORDER BY block_id").scalars().all()
        )
    assert sizes[0] > 4000 * 40 * 8 > 2 * sizes[1] > 2**18
    found = Rows.concat(list(shop.traffic.read([Input(name, "number") for name in noise], day(0), day(1))))
    order = found.log["id"].astype(int).argsort()
    assert np.array_equal(found.features.iloc[order], rows[list(noise)])
