"""Accidents erase nothing, and a model that could not page does not look healthy."""

import io
import json
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from monitor.errors import InputError, MonitorError
from monitor.operations import actions
from monitor.pipeline import daily
from monitor.pipeline.attribute import attribute
from monitor.pipeline.planning import plan
from monitor.pipeline.status import record_departures, status_of
from monitor.project.monitored import load_monitored
from monitor.project.project import Project
from monitor.store.results import baselines, schema
from tests.support.shop import day, traffic

CASES = traffic(44, 60, swap_from=34)


def status(shop):
    return status_of(shop.project)[0]


def open_pages(shop):
    return [each["id"] for each in shop.incidents("page") if not each["resolved_on"]]


@pytest.fixture
def paged(open_shop, postgres_url):
    shop = open_shop(postgres_url, source={"table": "cases", "recheck_days": 60})
    shop.create_cases(CASES)
    shop.run(day(43))
    assert len(open_pages(shop)) == 1
    shop.sql("CREATE TABLE whole AS TABLE cases")
    return shop


ACCIDENTS = {
    "stragglers after a trim": f"DELETE FROM cases WHERE scored_at < '{day(40)}' AND case_id NOT IN (1001, 3001)",
    "labels in mid-reload": "UPDATE cases SET minutes = NULL WHERE case_id % 10 > 0",
    "rows in mid-reload": f"DELETE FROM cases WHERE scored_at >= '{day(20)}'",
    "an empty table": "TRUNCATE cases",
}


@pytest.mark.parametrize("accident", ACCIDENTS)
def test_days_that_come_back_smaller_keep_their_results(accident, paged):
    before = paged.series(), paged.incidents()
    paged.sql(ACCIDENTS[accident])
    assert paged.run(day(43)) == 0
    pd.testing.assert_frame_equal(paged.series(), before[0])
    assert paged.incidents() == before[1]
    assert "--allow-shrink" in " ".join(status(paged)["warnings"]) or status(paged)["state"] == "no_traffic"

    paged.sql("TRUNCATE cases; INSERT INTO cases TABLE whole")
    assert paged.run(day(43)) == 0
    assert (status(paged)["state"], "--allow-shrink" in " ".join(status(paged)["warnings"])) == ("ok", False)


def test_a_person_can_let_days_shrink(paged):
    paged.sql(
        f"DELETE FROM cases WHERE scored_at::date = '{day(30)}' OR (scored_at::date = '{day(31)}' AND case_id % 6 > 0)"
    )
    paged.run()
    assert f"2 days from {day(30)} to {day(31)}" in " ".join(status(paged)["warnings"])
    assert daily.run_model(paged.project, "shop", allow_shrink=True) == 1
    rows = paged.series().rows.groupby("day").first()
    assert (day(30) in rows, rows[day(31)]) == (False, 10)
    assert "--allow-shrink" not in " ".join(status(paged)["warnings"])


def test_a_reload_that_begins_after_planning_erases_nothing(paged):
    before = paged.series()
    paged.sql(f"UPDATE cases SET minutes = minutes + 1 WHERE scored_at >= '{day(40)}'")
    work = plan(paged.project, "shop").work
    paged.sql("UPDATE cases SET minutes = NULL")
    with pytest.raises(MonitorError, match="lost rows or labels during the run"):
        attribute(paged.project, work)
    pd.testing.assert_frame_equal(paged.series(), before)


def test_a_day_of_bad_rows_fails_alone(open_shop, postgres_url):
    shop = open_shop(postgres_url, source={"table": "cases"})
    shop.create_cases(CASES)
    shop.sql("ALTER TABLE cases ALTER age TYPE text")
    shop.sql(f"UPDATE cases SET age = 'old' WHERE scored_at::date = '{day(31)}' AND case_id % 2 = 0")
    with pytest.raises(InputError, match=f"rows of {day(31)} cannot be read"):
        shop.run()
    assert (status(shop)["state"], status(shop)["judged_through"], len(open_pages(shop))) == ("failed", day(43), 1)
    assert day(31) not in shop.series().index


CALM = traffic(36, 30).assign(weight=1.0)
LATE = CALM.index >= 32 * 30
BLIND = {
    "weight of 0": (CALM.assign(weight=np.where(LATE, 0.0, 1.0)), {"roles": {"weight": "weight"}}),
    "`exclude` keeps": (CALM, {"exclude": [{"start": day(32), "end": day(3000)}]}),
    "too few": (CALM[~LATE | (CALM.index % 30 == 0)], {}),
    "warm-up lasts": (CALM, {"reference_days": 3000}),
    "No day has been tested": (
        CALM,
        {
            "reference_days": 4,
            "versions": [
                {"name": k, "model": "model.txt", "from": day(k), "reference": {"start": day(k), "end": day(k + 27)}}
                for k in range(4, 36, 7)
            ],
        },
    ),
}


@pytest.mark.parametrize("cause", BLIND)
def test_a_model_in_which_no_fault_could_page_is_unwatched(cause, open_shop):
    rows, settings = BLIND[cause]
    shop = open_shop(**settings)
    shop.ingest(rows)
    shop.run(day(35))
    assert status(shop)["state"] == "unwatched"
    assert cause in status(shop)["detail"]


def test_a_failed_drift_step_fails_the_model(open_shop, monkeypatch):
    shop = open_shop()
    shop.ingest(CALM)
    shop.run(day(35))
    monkeypatch.setattr(daily, "check_drift", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        daily.run_drift(shop.project, "shop")
    assert status(shop)["state"] == "failed"
    assert "the drift tests failed" in status(shop)["detail"]


def test_an_accept_outlives_config_edits(open_shop):
    shop = open_shop()
    shop.ingest(traffic(66, 60, swap_from=32))
    shop.run(day(40))
    [page] = open_pages(shop)
    accepted = actions.accept(shop.project, [page], "on-call", "")
    for edit in ({}, {"background_rows": 40}, {"reference_days": 26}, {"background_rows": 50, "reference_days": 28}):
        shop.change(**edit)
        shop.run(day(65))
        assert load_monitored(shop.project, "shop", day(65)).record.reference_start == accepted.start
        assert (open_pages(shop), status(shop)["state"]) == ([], "ok")


def test_a_model_that_leaves_the_config_leaves_the_views_until_it_returns(paged):
    def in_views():
        return paged.sql("SELECT id FROM shaploss_incidents WHERE resolved_on IS NULL AND severity = 'page'")

    other = paged.folder / "other.yaml"
    other.write_text(
        json.dumps({"models": {"other": json.loads((paged.folder / "monitor.yaml").read_text())["models"]["shop"]}})
    )
    with closing((project := Project.open(other, paged.url)).database):
        record_departures(project)
    assert in_views() == []
    paged.run()
    assert in_views() == [(each,) for each in open_pages(paged)] != []


def test_a_background_of_the_default_size_counts_when_it_is_added(open_shop):
    shop = open_shop(kind="text", background_rows=None)
    shop.ingest(traffic(28, 8))
    sizes = []
    for background_rows in (None, 1000, None):
        shop.change(background_rows=background_rows)
        plan(shop.project, "shop")
        sizes.append(load_monitored(shop.project, "shop").baseline.background_rows)
    assert sizes == [100, 1000, 100]


@pytest.mark.parametrize("form", ["baseline", "day"])
def test_a_stored_form_of_a_later_release_is_refused(form, open_shop):
    shop = open_shop()
    shop.ingest(CALM)
    shop.run(day(30))
    with shop.project.database.write() as connection:
        if form == "baseline":
            baselines.change(connection, 1, frozen=baselines.frozen_settings(connection, 1) | {"format": 99})
        else:
            sums = connection.execute(schema.days.select()).first().sums
            connection.execute(schema.days.update().values(sums=b"\x63" + sums[1:]))
    with pytest.raises(InputError, match=f"A {form} in the database has format 99"):
        shop.run()


def test_a_baseline_is_compared_by_its_values_and_not_by_its_bytes(open_shop):
    shop = open_shop()
    shop.ingest(CALM)
    shop.run()
    with shop.project.database.write() as connection:
        stored = pd.read_parquet(io.BytesIO(baselines.frozen_parts(connection, 1)[1]))
        baselines.change(connection, 1, sample=stored.to_parquet(compression="gzip"))
    shop.ingest(CALM.head(1).assign(verdict="other"))
    assert shop.run() == 1
