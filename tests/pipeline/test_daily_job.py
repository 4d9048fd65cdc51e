"""The job from stored traffic to stored incidents, on both engines."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import select

from monitor import LossExplainer
from monitor.errors import InputError, MonitorError
from monitor.pipeline.attribute import attribute, merge
from monitor.pipeline.detect import detect
from monitor.pipeline.planning import plan
from monitor.pipeline.status import status_of
from monitor.project.monitored import load_monitored
from monitor.store.results import schema
from tests.support.shop import FEATURES, START, assert_same_results, day, traffic


def on_day(frame, number):
    return frame.scored_at.dt.date == day(number)


def dump(shop):
    tables = [table for table in schema.metadata.sorted_tables if table is not schema.models]
    with shop.project.database.read() as connection:
        return [connection.execute(select(table).order_by(*table.primary_key)).all() for table in tables]


def status(shop):
    [entry] = status_of(shop.project)
    return entry


def predictions(shop, frame):
    return LossExplainer(shop.folder / "model.txt", frame[FEATURES].head(5)).score(frame[FEATURES]).prediction[:, 0]


def test_a_swap_pages_and_a_rerun_changes_nothing(open_shop, database_url):
    shop = open_shop(database_url)
    shop.ingest(traffic(45, 100, swap_from=35))
    assert shop.run() == 45
    [page] = shop.incidents()
    assert (page["kind"], page["features"], page["values"]) == ("swap", ["region"], ["EU", "NA"])
    assert page["started_on"] == day(35)
    before = dump(shop)
    assert shop.run() == 0
    assert dump(shop) == before
    with shop.project.database.read() as connection:
        assert connection.execute(select(schema.change_points)).all() == [(page["id"], "onset", day(35))]


def test_series_are_the_means_of_the_rows_values(open_shop, database_url):
    shop, frame = open_shop(database_url, roles={"weight": "weight"}), traffic(30, 40)
    shop.ingest(frame.assign(weight=1 + frame.case_id % 3))
    shop.run()
    own = frame[on_day(frame, 29)]
    explainer = LossExplainer(shop.folder / "model.txt", load_monitored(shop.project, "shop").baseline.background)
    values = explainer.explain(own[FEATURES], own.minutes).values
    stored = shop.series().loc[day(29)].loc[FEATURES]
    assert stored.shap_loss.to_numpy() == pytest.approx(
        np.average(values, axis=0, weights=1 + own.case_id % 3), abs=1e-4
    )
    assert set(stored.rows) == {40}


def test_daily_runs_find_what_a_replay_finds(open_shop):
    frame = traffic(62, 100)
    number = (frame.scored_at - pd.Timestamp(START)).dt.days
    frame["region"] = frame.region.where(~number.between(32, 41), frame.region.replace({"NA": "EU", "EU": "NA"}))
    frame["age"] = frame.age.mask(number.between(38, 40) | number.between(50, 51))
    replayed, nightly = open_shop(labels_final_after_days=2), open_shop(labels_final_after_days=2)
    for shop in (replayed, nightly):
        shop.ingest(frame)
    replayed.run(day(61))
    ids = set()
    for today in range(28, 62):
        nightly.run(day(today))
        ids |= {each["id"] for each in nightly.incidents("page")}
    assert_same_results(nightly, replayed)
    assert [each["summary"] for each in nightly.incidents()] == [each["summary"] for each in replayed.incidents()]
    assert [each["kind"] for each in nightly.incidents("page")] == ["swap", "missing"]
    assert len(ids) == 2


def test_a_missing_shard_fails_the_run_and_a_retry_mends_it(open_shop, database_url):
    whole, split = open_shop(), open_shop(database_url)
    for shop in (whole, split):
        shop.ingest(traffic(30, 30))
    whole.run()
    planned = plan(split.project, "shop", shard_rows=12)
    assert len(planned.work) == 90
    attribute(split.project, planned.work[:-1])
    merge(split.project, planned)
    with pytest.raises(MonitorError, match=f"Day {day(29)} .* was not finished"):
        detect(split.project, planned)
    attribute(split.project, planned.work[-1:])
    merge(split.project, planned)
    detect(split.project, planned)
    assert_same_results(split, whole)


def test_a_run_over_old_dates_undoes_nothing(open_shop):
    shop = open_shop()
    shop.ingest(traffic(45, 100, swap_from=35))
    shop.run()
    before = dump(shop)
    assert shop.run(day(33)) == 0
    assert dump(shop) == before
    assert status(shop)["state"] == "no_traffic"


def test_corrected_rows_withdraw_a_page_but_keep_its_id(open_shop):
    shop = open_shop()
    shop.ingest(traffic(45, 100, swap_from=35))
    shop.run()
    [page] = shop.incidents()
    shop.ingest(traffic(45, 100))
    assert shop.run() == 10
    [withdrawn] = shop.incidents()
    assert withdrawn["id"] == page["id"]
    assert withdrawn["summary"].startswith("Withdrawn")
    assert withdrawn["resolved_on"] is not None


def test_excluded_days_are_shown_but_not_judged(open_shop):
    shop, frame = open_shop(), traffic(50, 100)
    frame.loc[frame.scored_at.dt.date.between(day(35), day(42)), "minutes"] += 5
    excluding = open_shop(exclude=[{"start": day(35), "end": day(42)}])
    for each in (shop, excluding):
        each.ingest(frame)
        each.run()
    assert [each["kind"] for each in shop.incidents("page")] == ["model_wide"]
    assert excluding.incidents("page") == []
    assert day(38) in excluding.series().index

    before = shop.incidents("page")
    shop.change(exclude=[{"start": day(35), "end": day(42)}])
    assert shop.run() == 0
    assert shop.incidents("page") == before  # an edit is no evidence that the page was wrong


def test_a_model_that_did_not_serve_is_refused_before_anything_is_frozen(open_shop):
    shop, frame = open_shop(roles={"prediction": "said"}), traffic(30, 20)
    shop.ingest(frame.assign(said=predictions(shop, frame) + 3))
    with pytest.raises(InputError, match="not the model that served"):
        shop.run()
    assert status(shop)["state"] == "failed"
    shop.ingest(frame.assign(said=predictions(shop, frame).round()))
    shop.run(day(29))
    assert (status(shop)["state"], shop.incidents()) == ("ok", [])


def test_predictions_that_start_to_differ_page_as_serving(open_shop):
    shop, frame = open_shop(roles={"prediction": "said"}), traffic(33, 20)
    shop.ingest(frame.assign(said=predictions(shop, frame) * np.where(frame.scored_at.dt.date >= day(31), 1.02, 1)))
    shop.run()
    [page] = shop.incidents()
    assert (page["severity"], page["origin"]) == ("page", "serving")
    assert (page["kind"], page["started_on"]) == ("prediction_mismatch", day(31))


def test_a_steady_trickle_of_differing_predictions_is_no_news(open_shop):
    shop, frame = open_shop(roles={"prediction": "said"}), traffic(45, 60)
    shop.ingest(frame.assign(said=predictions(shop, frame) + 3 * (np.arange(len(frame)) % 200 == 0)))
    shop.run()
    assert shop.incidents() == []


def test_the_other_class_s_probability_is_named(open_shop):
    shop, frame = open_shop(kind="binary", roles={"prediction": "said"}), traffic(30, 20)
    shop.ingest(frame.assign(said=1 - predictions(shop, frame)))
    with pytest.raises(InputError, match=r"probability of class '0'.* second class, '1'"):
        shop.run()


def test_each_state_is_distinct(open_shop, database_url):
    shop, frame = open_shop(database_url), traffic(36, 30)
    number = (frame.scored_at - pd.Timestamp(START)).dt.days

    def state_after(until):
        shop.run(day(until))
        return status(shop)["state"]

    assert status(shop)["state"] == "never_run"
    assert state_after(10) == "no_traffic"
    shop.ingest(frame.assign(minutes=frame.minutes.where(number < 33)))
    assert state_after(20) == "warming_up"
    assert state_after(32) == "ok"
    assert state_after(35) == "waiting_for_labels"
    assert f"overdue since {day(33)}" in status(shop)["detail"]
    shop.ingest(frame[["case_id", "minutes"]])
    assert state_after(35) == "ok"
    assert state_after(36) == "no_traffic"


def test_a_service_that_rests_at_weekends_has_not_stopped(open_shop):
    shop, frame = open_shop(), traffic(33, 30)
    shop.ingest(frame[frame.scored_at.dt.weekday < 5])
    shop.run(day(34))
    assert (day(34).weekday(), status(shop)["state"]) == (6, "ok")
    shop.run(day(35))
    assert status(shop)["state"] == "no_traffic"


def test_the_day_that_is_still_going_on_is_left_alone(open_shop):
    today = pd.Timestamp.now("UTC").date()
    first = today - timedelta(days=30)
    shop, frame = open_shop(reference={"start": first, "end": today - timedelta(days=3)}), traffic(31, 10)
    shop.ingest(frame.assign(scored_at=frame.scored_at + (first - START)))
    shop.run(date.max)
    assert status(shop)["newest_day"] == shop.project.today("shop") - timedelta(days=1)
