"""No open incident makes the detector deaf."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from monitor.operations.actions import mute
from tests.support.life import ONSET, at_random, pages_of
from tests.support.shop import day, traffic


def test_a_fault_that_grows_is_told_at_its_new_size(life, rows):
    rows.loc[(rows.day >= 75) | ((rows.day >= 50) & at_random(rows, 0.05)), "age"] = np.nan
    [page] = life.pages(rows, 79, first=50)
    assert (page["feature"], page["started_on"], page["resolved_on"]) == ("age", day(50), None)
    assert page["summary"].startswith("age is missing in 100% of rows since 26 March 2022 (first seen on 1 March 2022)")


def test_a_harmless_new_category_does_not_hide_a_later_swap_in_its_column(life, rows):
    rows.loc[(rows.day >= 50) & (rows.till == "20") & at_random(rows, 0.3), "till"] = "21"
    rows.loc[rows.day >= 66, "till"] = rows.till.replace({"6": "13", "13": "6"})
    found = life.incidents(rows, 71, first=50)
    assert [(each["severity"], each["kind"], set(each["values"])) for each in found] == [
        ("notice", "new_category", {"21"}),
        ("page", "swap", {"6", "13"}),
    ]


def test_two_faults_of_one_day_are_each_called_what_they_are(life, rows):
    rows.loc[rows.day >= ONSET, ["age", "region"]] = [np.nan, "EU"]
    [page] = life.pages(rows, ONSET + 3, first=ONSET)
    assert "age is missing" in page["summary"]
    assert "region is stuck at EU" in page["summary"]


def test_a_change_of_all_labels_that_began_with_a_break_is_not_a_second_page(life, rows):
    rows.loc[rows.day >= ONSET, "age"] = 18.0
    assert [page["kind"] for page in life.pages(rows, ONSET + 8, first=ONSET)] == ["stuck"]


def test_a_later_change_of_all_labels_is_a_second_page(life, rows):
    rows.loc[rows.day >= 50, "urgent"] = np.nan
    rows.loc[rows.day >= 62, "label"] += 8
    found = [(page["kind"], page["started_on"]) for page in life.pages(rows, 67, first=50)]
    assert found == [("missing", day(50)), ("model_wide", day(62))]


def test_another_swap_after_a_muted_one_pages_anew(open_shop):
    shop, rows = open_shop(), traffic(days=52, rows=100)
    number = rows.index // 100
    rows.loc[(number >= 32) & (number < 38), "till"] = rows.till.replace({6: 13, 13: 6})
    rows.loc[number >= 46, "till"] = rows.till.replace({20: 13, 13: 20})
    shop.ingest(rows)
    shop.run(until=day(37))
    [muted] = shop.incidents()
    mute(shop.project, muted["id"], datetime.now(UTC) + timedelta(days=30), "on-call", "")
    shop.run()
    first, second = sorted(pages_of(shop.incidents()), key=lambda page: page["started_on"])
    assert (first["id"], first["recovered_on"]) == (muted["id"], day(38).isoformat())
    assert first["muted_until"]
    assert (second["kind"], second["started_on"], second["muted_until"]) == ("swap", day(46), None)


def test_a_drifting_slope_is_one_page_although_it_moves_both_ends_of_a_range(life, rows):
    rows["label"] += (rows.day - ONSET + 1).clip(lower=0) * (rows.age - 53.5) / 80
    [page] = life.pages(rows, ONSET + 25, first=ONSET)
    assert (page["features"], page["resolved_on"]) == (["age"], None)
    assert re.match("Labels .* below the predictions where age is under .*; labels .* above ", page["summary"])
    loss = ((rows.label - life.predictions(rows)) ** 2).groupby(rows.day).mean()
    assert page["added_loss"] == pytest.approx(loss.loc[ONSET : ONSET + 25].mean() / loss[:ONSET].mean() - 1, rel=0.3)
