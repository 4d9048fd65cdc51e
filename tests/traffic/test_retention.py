import pytest

from monitor.operations.retention import apply_retention
from monitor.store.traffic.writer import Outcome
from tests.support.demo import run_monitor
from tests.support.shop import day, traffic

ROWS = 40
CASES = traffic(days=70, rows=ROWS)


@pytest.fixture
def shop(open_shop, database_url):
    shop = open_shop(database_url, keep_rows_days=30)
    shop.ingest(CASES)
    return shop


def retain(shop):
    return apply_retention(shop.project, "shop")


def days_gone(shop):
    kept = set(shop.rows().day.dt.date)
    return [number for number in range(70) if day(number) not in kept]


def test_only_old_days_that_nothing_needs_lose_their_rows_and_none_its_results(shop):
    assert retain(shop) == 0  # nothing has run
    shop.run()
    series = shop.series()
    shop.change(keep_rows_days=None)
    assert retain(shop) == 0
    shop.change(keep_rows_days=30)
    shop.ingest(CASES.iloc[[35 * ROWS]].assign(age=1))  # which no run has seen yet
    assert (retain(shop), retain(shop)) == (11 * ROWS, 0)
    assert days_gone(shop) == [number for number in range(28, 40) if number != 35]
    assert len(shop.traffic.find(shop.inputs, [str(CASES.case_id[30 * ROWS])])) == 0
    shop.ingest(CASES.iloc[[35 * ROWS]])
    assert shop.run() == 1
    assert (shop.series() - series).abs().to_numpy().max() < 1e-9


def test_late_rows_do_not_stand_in_for_a_removed_day_until_retention_is_turned_off(shop):
    shop.run()
    retain(shop)
    assert shop.ingest(CASES) == Outcome(unchanged=58 * ROWS, expired=12 * ROWS)
    assert shop.ingest(CASES.iloc[[30 * ROWS]]) == Outcome(expired=1)
    shop.change(background_rows=40)  # a new baseline finds its reference, and does without the removed days
    assert shop.run() == 58
    shop.change(keep_rows_days=None)
    assert shop.ingest(CASES) == Outcome(unchanged=58 * ROWS, added=12 * ROWS)
    assert shop.run() == 12


def test_the_rows_of_an_open_incident_are_kept(open_shop):
    shop = open_shop(keep_rows_days=30)
    shop.ingest(traffic(days=70, rows=120, swap_from=33))
    shop.run()
    [page] = shop.incidents("page")
    assert retain(shop) > 0
    assert day(max(days_gone(shop))) < page["started_on"] < day(40)


def test_the_run_command_removes_old_rows_without_airflow(open_shop):
    shop = open_shop(keep_rows_days=30)
    shop.ingest(CASES)
    assert f"removed {12 * ROWS} rows" in run_monitor("run", cwd=shop.folder).stdout
    assert days_gone(shop) == list(range(28, 40))
