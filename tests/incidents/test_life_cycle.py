"""Recovery, relapse, and several faults at once."""

import re

import numpy as np

from tests.support.life import at_random
from tests.support.shop import day


def swap_regions(rows, first, last=999):
    rows.loc[rows.day.between(first, last), "region"] = rows.region.replace({"NA": "EU", "EU": "NA"})


def test_faults_resolve_soon_after_they_end(life, rows):
    swap_regions(rows, 50, 64)
    rows.loc[rows.day.between(80, 89), "age"] = np.nan
    rows.loc[rows.day.between(105, 116) & (rows.till == "6"), "label"] += 3
    pages = life.pages(rows, first=50)
    assert [page["kind"] for page in pages] == ["swap", "missing", "shift"]
    for page, healthy_again in zip(pages, (65, 90, 117), strict=True):
        assert page["recovered_on"] == day(healthy_again).isoformat()
        assert day(healthy_again) < page["resolved_on"] <= day(healthy_again + 7)


def test_a_fault_that_comes_and_goes_is_one_incident(life, rows):
    rows.loc[rows.day.between(50, 100) & (rows.day % 10 < 4), "age"] = np.nan
    [page] = life.pages(rows, first=50)
    assert page["started_on"] == day(50)
    assert page["resolved_on"] > day(110)


def test_a_fault_that_only_shrinks_stays_open(life, rows):
    share = np.select([rows.day >= 70, rows.day >= 50], [0.2, 0.8], 0)
    rows.loc[at_random(rows, share), "age"] = np.nan
    [page] = life.pages(rows, 90, first=50)
    assert page["resolved_on"] is None


def test_independent_faults_during_an_open_one_get_their_own_pages(life, rows):
    rows.loc[(rows.day >= 50) & (rows.till == "6"), "label"] += 2
    swap_regions(rows, 60)
    rows.loc[rows.day >= 70, "urgent"] = np.nan
    found = [(page["kind"], page["feature"], page["resolved_on"]) for page in life.pages(rows, 80, first=50)]
    assert found == [("shift", "till", None), ("swap", "region", None), ("missing", "urgent", None)]


def test_a_shift_shows_through_an_open_swap(life, rows):
    swap_regions(rows, 50)
    rows.loc[(rows.day >= 65) & (rows.till == "6"), "label"] += 8
    assert [(page["feature"], page["started_on"]) for page in life.pages(rows, 72, first=50)] == [
        ("region", day(50)),
        ("till", day(65)),
    ]


def test_the_share_of_missing_values_follows_the_first_days(life, rows):
    share = np.select([rows.day > 51, rows.day >= 50], [0.8, 0.3], 0)
    rows.loc[at_random(rows, share), "age"] = np.nan
    [page] = life.pages(rows, 70, first=50)
    assert int(re.search(r"missing in (\d+)% of rows", page["summary"])[1]) > 65


def test_a_change_too_small_to_matter_is_a_notice(life, rows):
    rows.loc[(rows.day >= 50) & (rows.till == "6"), "label"] += 1.5
    [notice] = life.incidents(rows, 90, first=50, min_added_loss=0.2)
    assert (notice["severity"], notice["feature"]) == ("notice", "till")
    assert 0.02 < notice["added_loss"] < 0.08  # a third of the rows, off by 1.5 against errors of 4
