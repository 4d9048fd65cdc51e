"""A row that the model cannot score is set aside like any other bad row."""

import numpy as np
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.linear_model import PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from monitor import analyze
from monitor.errors import InputError
from monitor.pipeline import steps
from monitor.pipeline.attribute import attribute
from monitor.pipeline.planning import plan
from monitor.stats.hash_sampling import uniform_hash
from monitor.store.traffic import bad_rows
from monitor.store.traffic.reader import IngestedTraffic
from tests.support.shop import day, traffic

ROWS = 40
CASES = traffic(days=12, rows=ROWS).astype({"age": float})
STEPS = make_column_transformer((OneHotEncoder(), ["region"]), (StandardScaler(), ["age"]))
MODEL = make_pipeline(STEPS, PoissonRegressor()).fit(CASES[["region", "age"]], CASES.minutes)


def days_rows(shop):
    return shop.series()["rows"].groupby("day").first().astype(int).to_dict()


def test_in_a_source_table_it_stops_no_day_and_many_fail_their_own_alone(open_shop, postgres_url, caplog):
    shop = open_shop(postgres_url, source={"table": "cases"}, reference_days=5)
    shop.create_cases(CASES.astype({"age": int}))
    shop.sql("UPDATE cases SET minutes = 1e200 WHERE case_id IN (1001, 1241) OR case_id BETWEEN 1281 AND 1290")
    with pytest.raises(InputError, match=f"10 of the 40 rows of {day(7)}.*column 'minutes'"):
        shop.run()
    assert f"1 of the 40 rows of {day(6)}" in caplog.text and "id '1241', column 'minutes'" in caplog.text
    assert days_rows(shop) == {day(k): ROWS - (k in (0, 6)) for k in range(12) if k != 7}
    assert np.isfinite(shop.series()).all(axis=None)


def test_so_does_a_feature_that_overflows_or_that_the_model_refuses(open_shop, caplog):
    shop, rows = open_shop(model="model.skops", reference_days=5), CASES.copy()
    skops.io.dump(MODEL, shop.folder / "model.skops")
    first_of_background = uniform_hash(rows.case_id[: 5 * ROWS].astype(str)).argmin()
    rows.loc[[first_of_background, 6 * ROWS, 7 * ROWS, 8 * ROWS, 9 * ROWS], "age"] = [np.nan, 1e7, np.inf, np.nan, 300]
    rows.loc[10 * ROWS, "region"] = "Mars"
    shop.ingest(rows)
    shop.run()
    spoiled = (first_of_background // ROWS, 6, 7, 8, 10)
    assert days_rows(shop) == {day(k): ROWS - (k in spoiled) for k in range(12)}
    assert "column 'region': 'Mars' cannot be scored" in caplog.text


def test_a_split_day_with_too_many_fails_alone_until_it_is_mended(open_shop, monkeypatch):
    shop, rows = open_shop(reference_days=5), CASES.copy()
    rows.loc[[6 * ROWS, *range(7 * ROWS, 7 * ROWS + 10)], "minutes"] = 1e200
    shop.ingest(rows)
    monkeypatch.setenv("MONITOR_CONFIG", str(shop.folder / "monitor.yaml"))
    for _ in range(2):  # the first night finds it while explaining, and the second while planning
        planned = steps.plan_model("shop", None, None, shard_rows=15)
        for batch in steps.batch_work([planned], shard_rows=15, most=4):
            steps.attribute_batch(batch)
        steps.merge_shards(planned)
        with pytest.raises(InputError, match=f"10 of the 40 rows of {day(7)}"):
            steps.detect_changes(planned)
        assert days_rows(shop) == {day(k): ROWS - (k == 6) for k in range(12) if k != 7}
    shop.ingest(CASES)
    assert shop.run() == 2
    with shop.project.database.read() as connection:
        assert not bad_rows.recent(connection)


def test_a_sound_day_is_read_once_on_its_way_to_sums(open_shop, monkeypatch):
    shop, reads, read = open_shop(reference_days=5), [], IngestedTraffic._parts
    shop.ingest(CASES)
    shop.run(until=day(10))
    monkeypatch.setattr(IngestedTraffic, "_parts", lambda *given: reads.append(given[1:3]) or read(*given))
    attribute(shop.project, plan(shop.project, "shop").work)
    assert reads == [(day(11), day(11))]


def test_analyze_refuses_it_with_its_row_and_column():
    rows = CASES.assign(age=CASES.age.mask(CASES.index == 300, 1e7))
    with pytest.raises(InputError, match=r"row 300, column 'age'.*too large"):
        analyze(MODEL, rows, timestamp="scored_at", label="minutes", reference=(day(0), day(4)), progress=False)
