"""Several classes, sample weights, and days too big to hold."""

import numpy as np
import pandas as pd
import pytest

from monitor.diagnosis.history import sample_size
from tests.support.life import ONSET, Life, at_random, shop_life, shop_model, shop_rows
from tests.support.shop import FEATURES, day, traffic

LAST = ONSET + 5


@pytest.mark.parametrize("labelled_through", [LAST, 0])
def test_a_break_in_a_multiclass_model(labelled_through):
    life = shop_life("text")
    rows = life.frame()
    rows.loc[rows.day >= ONSET, "age"] = np.nan
    rows["label"] = rows.label.where(rows.day < (LAST + 1 if labelled_through else life.reference_days))
    [page] = life.incidents(rows, LAST, first=ONSET - 10, labelled_through=labelled_through)
    assert (page["severity"], page["kind"], page["opened_on"]) == ("page", "missing", day(ONSET))
    assert page["confirmed"] == bool(labelled_through)


def test_a_shift_in_a_multiclass_model_names_a_class_that_moved():
    life = shop_life("text")
    rows = life.frame()
    rows.loc[(rows.day >= ONSET) & (rows.till == "20") & at_random(rows, 0.4), "label"] = "bad"
    [page] = life.pages(rows, LAST, first=ONSET)
    assert page["summary"].startswith(
        (
            "Labels of class bad have been above",
            "Labels of class good have been below",
            "Labels of class NA have been below",
        )
    )
    assert "where till is 20 since" in page["summary"]


@pytest.fixture(scope="module")
def weighted():
    rows = shop_rows(days=LAST + 1)
    weights = rows.site.map({"north": 10.0, "south": 1.0, "west": 0.0})
    return Life(rows.assign(weight=weights), {"1": shop_model()}, weight="weight", segments=["site"])


@pytest.mark.parametrize("site", ["north", "south"])
def test_harm_is_weighted(weighted, site):
    healthy, rows = weighted.frame(), weighted.frame()
    rows.loc[(rows.day >= ONSET) & (rows.site == site), "unit_price"] *= 100

    def loss(own):
        return np.average((own.label - weighted.predictions(own)) ** 2, weights=own.weight)

    added = loss(rows[rows.day >= ONSET]) - loss(healthy[healthy.day >= ONSET])
    [page] = weighted.pages(rows, first=ONSET)
    assert page["added_loss"] == pytest.approx(added / loss(healthy[healthy.day < weighted.reference_days]), rel=0.05)


def test_a_break_in_rows_of_no_weight_is_no_page(weighted):
    rows = weighted.frame()
    rows.loc[(rows.day >= ONSET) & (rows.site == "west"), "age"] = np.nan
    assert weighted.pages(rows, first=ONSET) == []


def test_the_sample_of_a_big_day_holds_its_late_hours(open_shop, monkeypatch):
    monkeypatch.setattr("monitor.watching.detector_input._READ_AT_MOST", 2000)
    big = traffic(days=1, rows=sample_size(len(FEATURES)) + 500, seed=1).sort_values("scored_at")
    big = big.assign(case_id=np.arange(len(big)) + 10**6, scored_at=big.scored_at + pd.Timedelta(days=28))
    shop = open_shop()
    shop.ingest(pd.concat([traffic(days=28, rows=100), big.assign(age=big.age.mask(big.scored_at.dt.hour >= 18))]))
    shop.run(until=day(28))
    [page] = [each for each in shop.incidents() if each["severity"] == "page"]
    assert (page["kind"], page["features"]) == ("missing", ["age"])


def test_the_stored_samples_of_big_days_give_the_incidents_of_one_pass(open_shop):
    size = sample_size(len(FEATURES)) + 500
    big = traffic(days=5, rows=size, seed=1)
    big = big.assign(case_id=big.case_id + 10**6, scored_at=big.scored_at + pd.Timedelta(days=28))
    rows = pd.concat(
        [traffic(days=28, rows=150), big.assign(age=big.age.mask((big.index >= size) & at_random(big, 0.3)))]
    )
    nightly, at_once = open_shop(), open_shop()
    for shop, nights in ((nightly, [29, 30, 32]), (at_once, [32])):
        shop.ingest(rows)
        for night in nights:
            shop.run(until=day(night))
    [page] = nightly.incidents()
    assert (page["severity"], page["kind"], page["started_on"]) == ("page", "missing", day(29))
    assert [page] == at_once.incidents()
