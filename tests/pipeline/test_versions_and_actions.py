"""Retraining, and what the person on call can do."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from monitor.errors import InputError
from monitor.operations import actions
from monitor.pipeline.status import status_of
from monitor.store.results import baselines
from tests.support.shop import FEATURES, START, day, traffic


def numbered(frame):
    return (frame.scored_at - pd.Timestamp(START)).dt.days


def retrain(shop, frame):
    import lightgbm

    features = frame[FEATURES].astype({"region": "category", "till": "category"})
    options = {"num_leaves": 6, "learning_rate": 0.25, "num_threads": 1, "verbose": -1}
    lightgbm.train(options, lightgbm.Dataset(features, frame.minutes), 30).save_model(shop.folder / "v2.txt")


def second_version(first, last, **more):
    return [{"name": "v2", "model": "v2.txt", "reference": {"start": day(first), "end": day(last)}, **more}]


def stored_baselines(shop):
    with shop.project.database.read() as connection:
        return baselines.of_model(connection, "shop")


@pytest.fixture
def paged(open_shop, database_url):
    shop = open_shop(database_url)
    shop.ingest(traffic(80, 60, swap_from=35))
    shop.run(day(44))
    return shop


def test_recomputed_days_keep_the_incident_and_what_was_done_about_it(paged):
    [page] = paged.incidents()
    until = datetime.now(UTC) + timedelta(days=2)
    actions.acknowledge(paged.project, page["id"], "on-call", "looking")
    actions.mute(paged.project, page["id"], until, "on-call", "")
    frame = traffic(80, 60, swap_from=35)
    paged.ingest(frame.assign(minutes=frame.minutes + np.where(numbered(frame).isin([3, 36]), 0.5, 0)))
    assert paged.run(day(46)) == 47
    paged.change(reference_days=30)
    assert paged.run(day(46)) == 47
    [after] = paged.incidents()
    assert (after["id"], after["acknowledged_by"], after["resolved_on"]) == (page["id"], "on-call", None)
    assert after["muted_until"].replace(tzinfo=UTC) == until
    assert [(each["action"], each["by"]) for each in after["actions"]] == [("ack", "on-call"), ("mute", "on-call")]
    assert [each.superseded for each in stored_baselines(paged)] == [True, False]


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_an_accepted_change_becomes_the_new_normal(paged):
    [page] = paged.incidents()
    before = paged.series()
    reference = actions.accept(paged.project, [page["id"]], "on-call", "the codes stay")
    assert (reference.start, reference.end) == (day(35), day(62))
    for until in (50, 64, 79):
        paged.run(day(until))
        assert [(each["id"], each["resolved_on"]) for each in paged.incidents()] == [(page["id"], day(44))]
        assert status_of(paged.project)[0]["state"] == "ok"
    assert [bool(each.frozen_at) for each in stored_baselines(paged)] == [True, True]
    pd.testing.assert_frame_equal(paged.series().loc[: day(44)], before)
    assert set(paged.series().rows) == {60}

    later = traffic(90, 60, swap_from=35).assign(urgent=None)
    paged.ingest(later[numbered(later) >= 80])
    paged.run()
    assert [(each["started_on"], each["resolved_on"]) for each in paged.incidents("page")][1:] == [(day(80), None)]


def test_accepting_one_page_may_not_hide_another(open_shop):
    shop, frame = open_shop(), traffic(48, 100, swap_from=32)
    shop.ingest(frame.assign(age=frame.age.mask(numbered(frame) >= 42)))
    shop.run()
    first, second = (each["id"] for each in shop.incidents("page"))
    with pytest.raises(InputError, match=f"monitor accept {first} {second}"):
        actions.accept(shop.project, [first], "on-call", "")
    assert actions.accept(shop.project, [first, second], "on-call", "").start == day(42)


def test_a_model_file_that_changes_is_caught(open_shop):
    shop = open_shop()
    shop.ingest(traffic(32, 20))
    shop.run(day(30))
    retrain(shop, traffic(1, 500))
    (shop.folder / "v2.txt").replace(shop.folder / "model.txt")
    with pytest.raises(InputError, match=r"model\.txt has changed"):
        shop.run()
    assert status_of(shop.project)[0]["state"] == "failed"


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_page_outlives_a_version_that_learned_the_fault_and_a_rollback(paged):
    [page] = paged.incidents()
    before = paged.series()
    retrain(paged, traffic(1, 6000, seed=7, swap_from=0))
    paged.change(versions=second_version(35, 62, **{"from": day(63), "until": day(72)}))
    paged.run(day(72))
    assert [(each["id"], each["resolved_on"]) for each in paged.incidents("page")] == [(page["id"], None)]
    pd.testing.assert_frame_equal(paged.series().loc[: day(44)], before)
    excess = paged.series().xs("region", level="feature").excess
    assert excess[day(63) :].abs().mean() < excess[day(50) : day(62)].mean() / 10
    paged.run(day(79))
    assert [(each["id"], each["resolved_on"]) for each in paged.incidents("page")] == [(page["id"], None)]


def test_a_canary_has_its_own_baseline_and_gets_its_own_late_labels(open_shop, database_url):
    shop = open_shop(database_url, roles={"version": "release"}, version="v1", versions=second_version(0, 27))
    retrain(shop, traffic(1, 6000, seed=7))
    frame = traffic(45, 120)
    frame["release"] = np.where(frame.case_id % 2, "v1", "v2")
    struck = (frame.release == "v2") & (numbered(frame) >= 35)
    frame.loc[struck, "region"] = frame.region.replace({"NA": "EU", "EU": "NA"})
    shop.ingest(frame.assign(minutes=frame.minutes.where(numbered(frame) < 35)))
    shop.run()
    assert shop.incidents("page") == []
    shop.ingest(frame[["case_id", "minutes"]])
    shop.run()
    assert [(each["version"], each["kind"]) for each in shop.incidents("page")] == [("v2", "swap")]
    assert set(shop.series().rows) == {120}

    shop.ingest(frame.tail(1).assign(release="v3"), replace=True)
    with pytest.raises(InputError, match="version 'v3', which is not in the config"):
        shop.run()


@pytest.fixture
def canary(open_shop):
    shop = open_shop(roles={"version": "release"}, version="v1", versions=second_version(0, 27))
    retrain(shop, traffic(1, 6000, seed=7))
    return shop


def shared_between_versions(frame):
    return frame.assign(release=np.where(frame.case_id % 2, "v1", "v2"))


def test_one_versions_labels_do_not_hide_that_another_has_none(canary):
    frame = shared_between_versions(traffic(45, 60))
    frame["minutes"] = frame.minutes.mask((frame.release == "v2") & (numbered(frame) >= 32))
    canary.ingest(frame[(frame.release == "v1") | (numbered(frame) <= 35)])
    canary.run(day(35))
    assert f"overdue since {day(32)}" in status_of(canary.project)[0]["detail"]
    canary.run(day(44))  # by now it has stopped serving
    assert status_of(canary.project)[0]["state"] == "ok"


def test_an_outage_of_all_versions_closes_no_page(canary):
    frame = shared_between_versions(traffic(55, 120, swap_from=33))
    canary.ingest(frame[~numbered(frame).between(42, 52)])
    canary.run(day(52))
    assert [each["resolved_on"] for each in canary.incidents("page")] == [None]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_page_can_be_accepted_while_a_new_reference_is_unfinished(paged):
    [page] = paged.incidents()
    paged.change(reference={"start": day(70), "end": day(99)})
    paged.run()
    assert actions.accept(paged.project, [page["id"]], "on-call", "") is None
    assert paged.incidents()[0]["resolved_on"] == page["opened_on"]
    assert len(stored_baselines(paged)) == 2
