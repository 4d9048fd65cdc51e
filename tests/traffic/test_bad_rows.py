"""Cells that cannot be read, and the columns of segments, offsets and versions that come later."""

import pandas as pd
import pytest

from monitor.errors import InputError
from monitor.models.inputs import Input
from monitor.pipeline.bad_rows import screen_days
from monitor.project.sources import traffic_warnings
from monitor.store.traffic import bad_rows
from monitor.store.traffic.writer import Outcome
from tests.support.shop import FEATURES, day, model_text, traffic

CASES = traffic(days=3, rows=40)
SITE = Input("site", "category")


def screened(shop):
    failed = screen_days(shop.project, "shop", shop.traffic, None, shop.inputs, map(day, range(3)))
    with shop.project.database.read() as connection:
        return failed, bad_rows.recent(connection).get("shop")


def test_bad_rows_are_set_aside_and_counted_and_too_many_fail_their_day_alone(open_shop, postgres_url, caplog):
    shop = open_shop(postgres_url, source={"table": "cases"}, roles={"weight": "w"})
    shop.create_cases(CASES)
    shop.sql("ALTER TABLE cases ALTER age TYPE text, ADD w int DEFAULT 1")
    whole = shop.rows()
    shop.sql("UPDATE cases SET age = '12,5 kg' WHERE case_id IN (1001, 1041, 1042)")
    shop.sql("UPDATE cases SET w = -1 WHERE case_id IN (1001, 1043)")
    pd.testing.assert_frame_equal(shop.rows(), whole.drop(["1001", "1041", "1042", "1043"]))
    failed, recent = screened(shop)
    assert list(failed) == [day(1)] and "3 of the 40 rows" in failed[day(1)]
    assert (recent.rows, recent.share, recent.failed_days) == (4, 4 / 80, 1)
    assert f"1 of the 40 rows of {day(0)}" in caplog.text and "id '1001', column 'age': '12,5 kg'" in caplog.text
    assert traffic_warnings(shop.traffic, shop.inputs)[-1] == failed[day(1)]
    shop.sql("UPDATE cases SET age = 5, w = 1")
    assert screened(shop) == ({}, None)


def test_broken_json_and_numbers_beyond_a_float_stop_nothing(open_shop, postgres_url, caplog):
    shop = open_shop(postgres_url, source={"table": "cases"}, roles={"features": "payload"})
    shop.create_cases(CASES)
    shop.sql("ALTER TABLE cases ADD payload text, ALTER unit_price TYPE numeric")
    shop.sql("""UPDATE cases SET payload = '{"age": 7}', unit_price = 1e400""")
    shop.sql("""UPDATE cases SET payload = (ARRAY['{"age', '{"age": [1]}'])[case_id - 1000] WHERE case_id < 1003""")
    assert shop.rows()[["age", "unit_price"]].value_counts().to_dict() == {(7, float("inf")): 118}
    [bad] = shop.traffic.bad_rows(shop.inputs, day(0), day(2)).values()
    assert bad.rows == 2 and "column 'payload'" in bad.example
    assert shop.rows([Input("height", "number")]).height.isna().all()
    assert "has no 'height' in 'payload'" in caplog.text


def test_a_segment_is_missing_for_rows_that_never_had_it(open_shop, caplog):
    shop = open_shop()
    shop.ingest(CASES[:40])
    shop.ingest(CASES[40:80].assign(site=True))
    shop.change(segments=["site"])
    with pytest.raises(InputError, match="no column 'site'"):
        shop.ingest(CASES[80:])
    shop.ingest(CASES[80:].assign(site=True))
    assert shop.rows([SITE]).site.fillna("-").tolist() == ["-"] * 40 + ["True"] * 80
    assert caplog.text.count(f"{day(0)} has no column 'site'") == 1
    assert shop.ingest(CASES[["case_id", "minutes"]].assign(site="x")) == Outcome(unchanged=120)


def test_an_offset_must_be_there_and_finite(open_shop):
    shop = open_shop(roles={"offset": "exposure"})
    for frame, sentence in [(CASES, "no column 'exposure'"), (CASES.assign(exposure=None), "is no offset")]:
        with pytest.raises(InputError, match=sentence):
            shop.ingest(frame)
    shop.ingest(CASES.assign(exposure=-0.5).to_csv())
    assert set(shop.rows([Input("exposure", "number")]).exposure) == {-0.5}


def test_rows_may_come_before_the_file_of_their_version(open_shop):
    shop, usual = open_shop(model="model-{version}.txt", roles={"version": "release"}), open_shop()
    usual.ingest(CASES)
    spoiled = CASES.assign(release="b", age=["old", *CASES.age[1:]]).to_csv(sep=";", decimal=",")
    assert shop.ingest(spoiled) == Outcome(added=120)
    (shop.folder / "model-b.txt").write_text(model_text("regression"), encoding="utf-8")
    shown = [*FEATURES, "label"]
    pd.testing.assert_frame_equal(shop.rows(usual.inputs, version="b")[shown], usual.rows()[shown][1:])
    assert shop.traffic.bad_rows(usual.inputs, day(0), day(2), "b")[day(0)].rows == 1
    with pytest.raises(InputError, match="line 2, column 'age'"):
        shop.ingest(spoiled)
