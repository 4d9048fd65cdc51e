"""Rows that change, vanish or stray after their days were done."""

from datetime import timedelta

import pandas as pd
import pytest

from monitor.errors import InputError, MonitorError
from monitor.operations.retention import apply_retention
from monitor.pipeline import attribute
from monitor.pipeline.daily import run_model
from monitor.pipeline.planning import plan
from monitor.pipeline.status import status_of
from monitor.project.monitored import load_monitored
from monitor.store.results import states
from tests.support.shop import START, assert_same_results, day, traffic

CASES = traffic(45, 100, swap_from=35)
NUMBER = (CASES.scored_at - pd.Timestamp(START)).dt.days
IN_SECONDS = CASES.assign(minutes=CASES.minutes.where(NUMBER >= 28, CASES.minutes * 60))


def test_a_corrected_reference_gives_the_results_of_one_that_was_always_right(open_shop, database_url):
    corrected, clean = open_shop(database_url), open_shop()
    corrected.ingest(IN_SECONDS)
    corrected.run()
    for shop in (corrected, clean):
        shop.ingest(CASES)
        assert shop.run() == 45
    pd.testing.assert_frame_equal(corrected.series(), clean.series(), rtol=1e-6, atol=1e-6)
    still_open = [each["summary"] for each in corrected.incidents() if not each["resolved_on"]]
    assert still_open == [each["summary"] for each in clean.incidents()] != []


def test_a_change_that_leaves_the_baseline_as_it_is_redoes_its_day_alone(open_shop):
    shop = open_shop()
    shop.ingest(CASES)
    shop.run()
    shop.ingest(CASES.head(1).assign(verdict="other"))
    assert shop.run() == 1


def test_sums_measured_with_a_replaced_baseline_are_not_stored(open_shop, monkeypatch):
    shop = open_shop()
    shop.ingest(IN_SECONDS)
    work, loaded_before = plan(shop.project, "shop").work, load_monitored(shop.project, "shop")
    shop.ingest(CASES)
    shop.run()
    monkeypatch.setattr(attribute, "load_monitored", lambda *_, **__: loaded_before)
    with pytest.raises(MonitorError, match="anew"):
        attribute.attribute(shop.project, work)


def test_after_retention_a_corrected_reference_warns_and_erases_nothing(open_shop, caplog):
    shop, cases = open_shop(keep_rows_days=30), traffic(65, 20)
    shop.ingest(cases)
    shop.run()
    assert apply_retention(shop.project, "shop")
    shop.ingest(cases.head(1).assign(minutes=1.0))
    assert shop.run() == 1
    assert "its baseline stays" in caplog.text
    assert len(shop.series().index.unique("day")) == 65


def test_history_whose_rows_are_gone_keeps_its_diagnosis(open_shop):
    shop, cases = open_shop(keep_rows_days=30), traffic(90, 100)
    swapped = cases.scored_at.dt.date.between(day(35), day(44))
    shop.ingest(cases.assign(region=cases.region.mask(swapped, cases.region.replace({"NA": "EU", "EU": "NA"}))))
    shop.run()
    before = shop.incidents()
    assert [each["kind"] for each in before] == ["swap"]
    apply_retention(shop.project, "shop")
    shop.change(false_pages_per_year=0.2)
    shop.run()
    assert shop.incidents() == before


def test_a_purge_of_the_source_erases_nothing_even_beside_a_stray_old_row(open_shop, postgres_url):
    shop, clean = open_shop(postgres_url, source={"table": "cases"}), open_shop()
    shop.create_cases(pd.concat([CASES, CASES.head(1).assign(case_id=1, scored_at=pd.Timestamp("1970-01-01"))]))
    clean.ingest(CASES)
    for each in (shop, clean):
        each.run()
    shop.sql("DELETE FROM cases WHERE case_id > 1 AND scored_at < %s::date + interval '12 hours'", day(33))
    assert run_model(shop.project, "shop", since=day(0)) == 0
    assert_same_results(shop, clean)


def test_a_row_from_the_future_does_not_pass_for_traffic(open_shop):
    shop, cases = open_shop(reference_days=60), traffic(10, 10)
    shop.ingest(pd.concat([cases, cases.head(1).assign(case_id=1, scored_at=pd.Timestamp.now() + timedelta(days=999))]))
    shop.run()
    assert status_of(shop.project)[0]["state"] == "no_traffic"


def test_a_reference_whose_labels_never_come_is_overdue(open_shop):
    shop = open_shop()
    shop.ingest(CASES.drop(columns="minutes"))
    shop.run(day(44))
    with shop.project.database.read() as connection:
        state = states.by_model(connection)["shop"]
    assert (state["state"], state["overdue_since"]) == ("waiting_for_labels", START)


@pytest.mark.parametrize(("role", "other"), [("label", "items"), ("timestamp", "booked_at")])
def test_a_role_given_to_another_column_asks_for_the_files_again(open_shop, role, other):
    cases = traffic(30, 20).assign(booked_at=lambda frame: frame.scored_at + timedelta(hours=9))
    changed, clean = open_shop(), open_shop(roles={role: other})
    changed.ingest(cases)
    changed.run()
    changed.change(roles={role: other})
    with pytest.raises(InputError, match=f"before `columns` named '{other}'.* ingest its files again"):
        changed.run()
    for shop in (changed, clean):
        shop.ingest(cases, replace=True)
        shop.run()
    pd.testing.assert_frame_equal(changed.series(), clean.series())


def test_a_renamed_label_needs_no_old_files_and_its_namesake_is_no_label(open_shop):
    shop = open_shop()
    shop.ingest(traffic(30, 20).assign(Minutes=0))
    shop.run()
    before = shop.series()
    shop.change(roles={"label": "duration"})
    shop.run()
    pd.testing.assert_frame_equal(shop.series(), before)
