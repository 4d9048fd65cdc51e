"""The rows that an incident struck, from `analyze` and from the command."""

import csv
import stat

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from monitor import analyze
from monitor.cli.main import app
from monitor.errors import InputError
from monitor.operations.retention import apply_retention
from tests.support.shop import FEATURES, day, model_text, own_predictions, traffic

ROWS = 80
CLEAN = traffic(44, ROWS)
NUMBER = np.arange(len(CLEAN)) // ROWS
SWAPPED = CLEAN.region.replace({"NA": "EU", "EU": "NA"})


def booster(kind="regression"):
    import lightgbm

    return lightgbm.Booster(model_str=model_text(kind))


def analyzed(rows, model=None, label="minutes", **keywords):
    roles = {"id": "case_id", "timestamp": "scored_at", "label": label, "reference": (day(0), day(27))}
    return analyze(model or booster(), rows, **roles, background_rows=20, progress=False, **keywords)


def told(result, **fields):
    """The rows of the one incident with these fields, indexed as in `CLEAN`."""
    [incident] = [each for each in result.incidents.to_dict("records") if each.items() >= fields.items()]
    found = result.affected(incident["id"])
    return found.set_axis(found["id"].astype(int) - 1001).rename_axis(None).sort_index()


def assert_rows(found, struck, right=None):
    assert list(found.index) == list(CLEAN.index[struck])
    right = own_predictions("regression", CLEAN) if right is None else right
    assert found.repaired_prediction.to_numpy() == pytest.approx(right[struck])


def affected(shop, name, incident=1):
    words = ["affected", str(incident), "--out", str(shop.folder / name), "--config", str(shop.folder / "monitor.yaml")]
    return CliRunner().invoke(app, words, env={"MONITOR_DATABASE_URL": shop.url}, catch_exceptions=False)


def test_a_fault_that_came_and_went_has_the_rows_of_its_days_alone():
    days = np.isin(NUMBER, [31, 32, 36, 37])
    rows = CLEAN.assign(age=CLEAN.age * np.where(days, 12, 1))
    found = told(analyzed(rows), features=["age"])
    assert list(found) == ["id", "scored_at", "prediction", "repaired_prediction", "minutes", "age", "repaired_age"]
    assert_rows(found, days)
    assert found.prediction.to_numpy() == pytest.approx(own_predictions("regression", rows[days]))
    for name, true in {"scored_at": rows.scored_at, "minutes": rows.minutes, "age": rows.age}.items():
        assert list(found[name]) == list(true[days])
    assert list(found.repaired_age) == list(CLEAN.age[days])


def test_another_fault_of_the_same_days_is_repaired_too():
    rows = CLEAN.assign(region=SWAPPED.where(NUMBER >= 30, CLEAN.region), age=CLEAN.age * np.where(NUMBER >= 40, 12, 1))
    result = analyzed(rows)
    assert_rows(told(result, features=["region"]), rows.region != CLEAN.region)
    assert_rows(told(result, features=["age"]), NUMBER >= 40)


def test_a_lost_value_is_guessed_from_the_weeks_before_its_own_onset():
    """Since the reference, each till has come to serve one region."""
    rows = traffic(130, 40)
    number = np.arange(len(rows)) // 40
    rows["till"] = rows.till.where(number < 28, rows.region.map({"NA": 6, "EU": 20, "Zürich, CH": 13}))
    rows["minutes"] = own_predictions("regression", rows) + np.random.default_rng(0).normal(0, 4, len(rows))
    lost = (number >= 58) & (number < 62)
    found = told(analyzed(rows.assign(region=rows.region.mask(lost))), kind="missing")
    assert list(found.index) == list(rows.index[lost]) and found.region.isna().all()
    assert (found.repaired_region == rows.region[lost]).mean() > 0.95
    right = own_predictions("regression", rows[lost])
    assert np.mean((found.repaired_prediction - right) ** 2) < 0.2 * np.mean((found.prediction - right) ** 2)


@pytest.mark.parametrize("served", [0.0, np.nan])
def test_a_serving_fault_s_rows_should_have_got_the_model_s_own(served):
    struck = (NUMBER >= 38) & (CLEAN.case_id % 3 == 0)
    rows = CLEAN.assign(served=np.where(struck, served, own_predictions("regression", CLEAN)))
    found = told(analyzed(rows, prediction="served"), origin="serving")
    assert_rows(found, struck)
    np.testing.assert_array_equal(found.prediction, served)


def test_a_worse_version_s_rows_should_have_got_the_good_one_s():
    import lightgbm

    weak = lightgbm.Booster(model_str=booster().model_to_string(num_iteration=2))
    canary = (NUMBER >= 36) & (CLEAN.case_id % 2 == 0)
    result = analyzed(CLEAN.assign(v=np.where(canary, "new", "old")), {"old": booster(), "new": weak}, version="v")
    found = told(result, origin="model")
    assert_rows(found, canary)
    features = CLEAN.loc[canary, FEATURES].astype({"region": "category", "till": "category"})
    assert found.prediction.to_numpy() == pytest.approx(weak.predict(features))


def test_broken_labels_leave_the_prediction_and_a_changed_world_moves_it():
    found = told(analyzed(CLEAN.assign(minutes=CLEAN.minutes * np.where(NUMBER >= 38, 60, 1))), origin="label")
    assert_rows(found, NUMBER >= 38)
    slower = NUMBER >= 32
    found = told(analyzed(CLEAN.assign(minutes=CLEAN.minutes + 12 * slower)), origin="world", severity="page")
    assert list(found.index) == list(CLEAN.index[slower])
    assert (found.repaired_prediction - found.prediction).to_numpy() == pytest.approx(12, abs=1.5)


@pytest.mark.parametrize(("kind", "label"), [("binary", "late"), ("text", "verdict")])
def test_a_classifier_gives_its_chance_or_its_class(kind, label):
    classes = {"classes": ["bad", "NA", "good"]} if kind == "text" else {}
    rows = CLEAN.assign(age=CLEAN.age * np.where(NUMBER >= 40, 12, 1))
    found = told(analyzed(rows, booster(kind), label, **classes), features=["age"])
    right = own_predictions(kind, CLEAN[NUMBER >= 40])
    wanted = [classes["classes"][k] for k in right.argmax(axis=1)] if classes else pytest.approx(right)
    assert list(found.repaired_prediction) == wanted


def test_a_notice_without_rows_and_an_unknown_id_are_refused():
    result = analyzed(CLEAN[(NUMBER < 32) | (CLEAN.case_id % 4 == 0)])
    with pytest.raises(InputError, match="notice of the kind volume, which puts no rows at fault"):
        told(result, kind="volume")
    with pytest.raises(InputError, match="There is no incident 99"):
        result.affected(99)


def test_the_command_writes_all_rows_of_days_that_the_detector_samples(open_shop):
    shop, big = open_shop(timezone="Europe/Zurich"), traffic(2, 4500, seed=1)
    big = big.assign(case_id=big.case_id + 10**5, scored_at=big.scored_at + pd.Timedelta(days=30))
    rows = pd.concat([CLEAN[NUMBER < 30], big.assign(age=big.age * 12)], ignore_index=True)
    rows = rows.assign(case_id="=" + rows.case_id.astype(str), scored_at=rows.scored_at.dt.tz_localize("Europe/Zurich"))
    shop.ingest(rows)
    shop.run()
    assert "9,000 rows" in affected(shop, "rows.parquet").output
    found = pd.read_parquet(shop.folder / "rows.parquet").sort_values("id")
    assert list(found.scored_at) == list(rows.scored_at[-len(big) :])
    assert found.repaired_prediction.to_numpy() == pytest.approx(own_predictions("regression", big))
    assert stat.S_IMODE((shop.folder / "rows.parquet").stat().st_mode) == 0o600

    affected(shop, "rows.csv")
    with (shop.folder / "rows.csv").open() as file:
        assert sorted(each["id"] for each in csv.DictReader(file)) == list("'" + found.id)
    with pytest.raises(InputError, match=r"name a \.parquet or \.csv file"):
        affected(shop, "rows.xlsx")


def test_a_source_table_gives_what_analyze_does(open_shop, postgres_url):
    rows = CLEAN.assign(region=CLEAN.region.mask(NUMBER >= 40))
    shop = open_shop(postgres_url, source={"table": "cases"}, background_rows=20)
    shop.create_cases(rows)
    shop.run(until=day(43))
    affected(shop, "rows.parquet")
    found = pd.read_parquet(shop.folder / "rows.parquet")
    assert len(found) == 4 * ROWS
    pd.testing.assert_frame_equal(found, analyzed(rows).affected(1))


def test_days_that_retention_has_removed_are_told(open_shop):
    shop, days = open_shop(keep_rows_days=30), (NUMBER >= 30) & (NUMBER < 35)
    later = traffic(70, ROWS, seed=1)[len(CLEAN) :]
    shop.ingest(pd.concat([CLEAN.assign(age=CLEAN.age * np.where(days, 12, 1)), later[: 18 * ROWS]]))
    shop.run()
    apply_retention(shop.project, "shop")
    assert f"2 of the incident's days ({day(30)} to {day(31)}) are missing" in affected(shop, "rows.csv").output
    assert len(pd.read_csv(shop.folder / "rows.csv")) == 3 * ROWS

    shop.ingest(later[18 * ROWS :])
    shop.run()
    apply_retention(shop.project, "shop")
    before = {path.name: path.read_bytes() for path in shop.folder.glob("*.csv")}, sorted(shop.folder.iterdir())
    with pytest.raises(InputError, match=r"all the incident's days .* are gone"):
        affected(shop, "rows.csv")
    assert before == (
        {path.name: path.read_bytes() for path in shop.folder.glob("*.csv")},
        sorted(shop.folder.iterdir()),
    )
