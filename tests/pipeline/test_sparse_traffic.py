"""Traffic that comes every two weeks or every month is watched by its batches."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import select

from monitor.backtest.running import Options, run_backtest
from monitor.diagnosis import history
from monitor.operations import actions
from monitor.pipeline.status import status_of
from monitor.store.results.detector_schema import day_samples
from tests.support.shop import assert_same_results, day, traffic

REFERENCE, ROWS = 10, 60  # batches, and the rows of each
FORTNIGHTS = pd.date_range(day(0), periods=17, freq="14D")
MONTHS = pd.date_range(day(0), periods=17, freq="MS")


def batches(dates, broken=()):
    """Prices are in cents in the `broken` ones."""
    rows = traffic(len(dates), ROWS)
    number = np.arange(len(rows)) // ROWS
    prices = rows.unit_price * np.where(np.isin(number, broken), 100, 1)
    return rows.assign(scored_at=dates[number] + pd.Timedelta(hours=9), unit_price=prices)


def shop_with(open_shop, dates, rows):
    shop = open_shop(reference_days=(dates[REFERENCE - 1].date() - day(0)).days + 1)
    shop.ingest(rows)
    return shop


@pytest.mark.parametrize("dates", [FORTNIGHTS, MONTHS], ids=["fortnights", "months"])
def test_nights_one_by_one_equal_one_replay(dates, open_shop, monkeypatch):
    monkeypatch.setattr(history, "_MOST_ROWS", ROWS - 10)  # so that the batches count as big, and are sampled
    nightly, whole = (shop_with(open_shop, dates, batches(dates, broken=[11, 12])) for _ in range(2))
    for batch in dates.date[REFERENCE + 1 :]:
        nightly.run(batch)
    whole.run()
    assert_same_results(nightly, whole)
    [page] = nightly.incidents("page")
    assert (page["kind"], page["opened_on"]) == ("units", dates[11].date())
    assert page["recovered_on"] == dates[13].date().isoformat()
    with nightly.project.database.read() as connection:
        assert sorted(connection.scalars(select(day_samples.c.day))) == list(dates.date[REFERENCE:])


def test_only_a_batch_that_fails_to_come_is_no_traffic(open_shop):
    dates = MONTHS[: REFERENCE + 1]
    shop, states = shop_with(open_shop, dates, batches(dates)), []
    gap = dates[-1].date() - dates[-2].date()
    for silence in (timedelta(0), gap, gap + timedelta(days=5)):
        shop.run(dates[-1].date() + silence)
        states.append(status_of(shop.project)[0]["state"])
    assert states == ["ok", "ok", "no_traffic"]


def test_an_accepted_page_gets_a_reference_of_several_batches(open_shop):
    shop = shop_with(open_shop, MONTHS, batches(MONTHS, broken=range(11, 17)))
    shop.run(MONTHS[11].date())
    [page] = shop.incidents("page")
    reference = actions.accept(shop.project, [page["id"]], "on-call", "")
    assert sum(month in reference for month in MONTHS.date) >= 4
    shop.run(MONTHS[16].date())
    assert status_of(shop.project)[0]["state"] == "ok" and len(shop.incidents("page")) == 1


def test_a_backtest_recalls_the_batches_before_its_trials(open_shop):
    shop = shop_with(open_shop, MONTHS, batches(MONTHS))
    found = run_backtest(shop.project, "shop", Options(features=["age"], faults=["missing"], trials=1))
    assert not found.pages and found.trial_days >= 4 * 28
    assert [trial.days_to_page for fault in found.faults for trial in fault.trials] == [1]
