"""A fault that is confined to some rows is told with them."""

import numpy as np
import pytest

from tests.diagnosis.claims import check_claims
from tests.support.life import ONSET, Life, at_random, shop_life
from tests.support.rides import ride_rows, rides_life, trained

LAST = ONSET + 6


def only_page(life, rows):
    [page] = life.pages(rows, LAST, first=ONSET)
    check_claims(life, rows, page, LAST)
    return page


@pytest.mark.parametrize(("column", "value"), [("site", "south"), ("till", "13")])
def test_a_break_in_one_value_of_a_segment_or_of_another_feature(life, rows, column, value):
    rows.loc[(rows.day >= ONSET) & (rows[column] == value), "age"] = np.nan
    page = only_page(life, rows)
    assert (page["kind"], page["features"], page["segment"]) == ("missing", ["age"], {column: value})
    assert f"only where {column} is {value}" in page["summary"]


def test_a_break_in_a_third_of_all_rows_names_no_segment(life, rows):
    rows.loc[(rows.day >= ONSET) & at_random(rows, 1 / 3), "age"] = np.nan
    assert only_page(life, rows)["segment"] is None


def test_a_code_that_is_stuck_in_one_segment(life, rows):
    rows.loc[(rows.day >= ONSET) & (rows.site == "south"), "region"] = "EU"
    page = only_page(life, rows)
    assert (page["kind"], page["feature"], page["segment"]) == ("stuck", "region", {"site": "south"})


def test_the_labels_of_one_segment_move(life, rows):
    rows.loc[(rows.day >= ONSET) & (rows.site == "west"), "label"] -= 4
    page = only_page(life, rows)
    assert (page["kind"], page["features"], page["segment"]) == ("shift", [], {"site": "west"})


def test_a_change_for_some_rows_pages_although_the_total_loss_fell():
    life = shop_life()
    rows = life.frame()
    predicted, late, till = life.predictions(rows), rows.day >= ONSET, rows.till == "20"
    rows["label"] = rows.label.mask(late, np.where(till, rows.label + 3, (predicted + rows.label) / 2))
    loss = ((rows.label - predicted) ** 2).groupby(late).mean()
    assert loss[True] < loss[False]
    [page] = life.pages(rows, LAST, first=ONSET)
    assert (page["kind"], page["values"]) == ("shift", ["20"])


def test_a_column_that_goes_with_no_other_is_found_scrambled_by_the_labels(life, rows):
    late = rows.day >= ONSET
    rows.loc[late, "age"] = np.random.default_rng(0).permutation(rows.age[late])
    page = only_page(life, rows)
    assert (page["kind"], page["features"]) == ("scrambled", ["age"])


def test_of_two_columns_that_go_together_the_scrambled_one_is_named():
    life = rides_life()
    rows = life.frame()
    late = rows.day >= ONSET
    rows.loc[late, "quote"] = np.random.default_rng(0).permutation(rows.quote[late])
    found = life.incidents(rows, LAST, first=ONSET)
    assert [(each["kind"], each["features"]) for each in found] == [("scrambled", ["quote"])]


def test_a_column_that_is_the_same_all_day_changes_units_in_some_rows():
    rows = ride_rows(days=ONSET + 200, rows=40)
    rows["temperature"] = rows.groupby("day").temperature.transform("first") + 20
    life = Life(rows[rows.day <= LAST], {"1": trained(rows[rows.day > LAST])})
    rows = life.frame()
    rows.loc[(rows.day >= ONSET) & at_random(rows, 0.3), "temperature"] *= 100
    [page] = life.pages(rows, LAST, first=ONSET)
    assert (page["kind"], page["features"]) == ("units", ["temperature"])
    assert "(× 100) in about" in page["summary"]
