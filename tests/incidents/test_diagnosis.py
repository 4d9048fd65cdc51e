"""Each kind of fault gets one page that names it; harmless change gets none."""

from dataclasses import replace

import numpy as np
import pytest

from monitor.detection.alarm import Alarm, Signal
from monitor.diagnosis.causes.shift import Shift
from monitor.incidents.selection import Condition
from tests.support.life import ONSET, at_random, ordinal, shop_life
from tests.support.shop import day

LAST = 67


def only_page(life, rows, kind, feature, last=LAST, within=4):
    [page] = life.pages(rows, last, first=ONSET)
    assert (page["kind"], page["feature"]) == (kind, feature)
    assert abs((page["started_on"] - day(ONSET)).days) <= 1
    assert day(ONSET) <= page["opened_on"] <= day(ONSET + within)
    assert page["resolved_on"] is None
    assert page["added_loss"] > 0
    return page


@pytest.mark.parametrize("kind", ["regression", "binary"])
def test_healthy_days_raise_nothing(kind):
    assert shop_life(kind).incidents(shop_life(kind).frame()) == []


@pytest.mark.parametrize("kind", ["regression", "binary"])
def test_other_customers_are_a_notice(kind):
    rows = shop_life(kind).frame()
    rows = rows[(rows.day < ONSET) | (rows.age > 60) | at_random(rows, 0.3)]
    found = shop_life(kind).incidents(rows, 85, first=ONSET)
    assert {each["severity"] for each in found} == {"notice"}
    assert {(each["kind"], each["feature"]) for each in found} == {("input_shift", "age"), ("volume", "")}


def test_a_closed_till_is_no_page(life, rows):
    assert life.pages(rows[(rows.day < ONSET) | (rows.till != "13")], 85, first=ONSET) == []


def test_only_calm_customers_are_no_outage(life, rows):
    found = life.incidents(rows[(rows.day < ONSET) | (rows.urgent == 0)], 85, first=ONSET)
    assert ("stuck", "urgent") in {(each["kind"], each["feature"]) for each in found}
    assert {each["severity"] for each in found} == {"notice"}


@pytest.mark.parametrize("kind", ["regression", "binary"])
def test_a_swap_of_equally_busy_codes(kind):
    rows = shop_life(kind).frame()
    rows.loc[rows.day >= ONSET, "region"] = rows.region.replace({"NA": "EU", "EU": "NA"})
    page = only_page(shop_life(kind), rows, "swap", "region")
    assert page["values"] == ["EU", "NA"]
    assert page["repair"]["loss_removed"] > 0.85
    assert "swapping them back removes" in page["summary"]
    struck = rows.id[(rows.day >= ONSET) & rows.region.isin(["EU", "NA"])].astype(str)
    assert len(page["example_ids"]) == 5
    assert set(page["example_ids"]) <= set(struck)


def test_added_loss_is_the_true_rise(life, rows):
    def loss(frame):
        late = frame[frame.day.between(ONSET, LAST)]
        return np.mean((life.predictions(late) - late.label) ** 2)

    healthy = loss(rows)
    rows.loc[rows.day >= ONSET, "till"] = rows.till.replace({"6": "13", "13": "6"})
    assert only_page(life, rows, "swap", "till")["added_loss"] == pytest.approx(loss(rows) / healthy - 1, rel=0.15)


def test_an_inverted_flag(life, rows):
    rows.loc[rows.day >= ONSET, "urgent"] = 1 - rows.urgent
    assert only_page(life, rows, "swap", "urgent")["values"] == ["0", "1"]


@pytest.mark.parametrize(("feature", "value"), [("urgent", 0.0), ("age", 53.0), ("region", "EU")])
def test_a_stuck_value(life, rows, feature, value):
    rows.loc[rows.day >= ONSET, feature] = value
    assert only_page(life, rows, "stuck", feature)["values"] == [str(value).removesuffix(".0")]


def test_a_default_value_in_half_the_rows(life, rows):
    rows.loc[(rows.day >= ONSET) & at_random(rows, 0.5), "age"] = -1
    share = (rows.age[rows.day.between(ONSET, LAST)] == -1).mean()
    assert f"stuck at -1 in {share:.0%} of rows" in only_page(life, rows, "stuck", "age")["summary"]


def test_missing_values(life, rows):
    rows.loc[(rows.day >= ONSET) & at_random(rows, 0.4), "age"] = np.nan
    only_page(life, rows, "missing", "age")


def test_columns_lost_together_are_one_page(life, rows):
    rows.loc[rows.day >= ONSET, ["age", "unit_price", "till"]] = np.nan
    [page] = life.pages(rows, LAST, first=ONSET)
    assert (page["kind"], set(page["features"])) == ("missing", {"age", "unit_price", "till"})


@pytest.mark.parametrize(("feature", "factor"), [("unit_price", 100), ("unit_price", 0.01), ("age", 12)])
def test_a_change_of_units(life, rows, feature, factor):
    rows.loc[rows.day >= ONSET, feature] *= factor
    repair = only_page(life, rows, "units", feature)["repair"]
    assert repair["factor"] == factor
    assert repair["loss_removed"] > 0.9


def test_two_columns_of_numbers_that_traded_places(life, rows):
    late = rows.day >= ONSET
    rows.loc[late, ["age", "unit_price"]] = rows.loc[late, ["unit_price", "age"]].to_numpy()
    [page] = life.pages(rows, LAST, first=ONSET)
    assert (page["kind"], set(page["features"])) == ("swap", {"age", "unit_price"})
    assert page["repair"]["loss_removed"] > 0.9


def test_absurd_labels_do_not_hide_or_inflate_a_fault(life, rows):
    rows.loc[rows.day >= ONSET, "age"] = np.nan
    clean = only_page(life, rows, "missing", "age")["added_loss"]
    rows.loc[[rows.index[rows.day == number][0] for number in (5, LAST - 2)], "label"] = 1e12
    assert only_page(life, rows, "missing", "age")["added_loss"] == pytest.approx(clean, rel=0.1)


def test_a_renamed_category(life, rows):
    rows.loc[(rows.day >= ONSET) & (rows.region == "NA"), "region"] = "North America"
    page = only_page(life, rows, "new_category", "region")
    assert page["repair"]["values"] == ["North America", "NA"]


def test_equally_busy_categories_renamed_at_once_are_told_apart_by_spelling(life, rows):
    rows.loc[rows.day >= ONSET, "region"] = rows.region.replace({"NA": "na", "EU": "Europe"})
    page = only_page(life, rows, "new_category", "region")
    repair = page["repair"]
    assert dict(zip(repair["values"][::2], repair["values"][1::2], strict=True)) == {"na": "NA", "Europe": "EU"}
    assert repair["loss_removed"] > 0.85
    assert "restoring the old names removes" in page["summary"]


def test_new_names_are_not_guessed(life, rows):
    rows.loc[rows.day >= ONSET, "region"] = rows.region.replace({"NA": "x1", "EU": "x2"})
    assert only_page(life, rows, "new_category", "region")["repair"]["action"] == "impute"


def test_a_new_category_that_the_model_copes_with_is_a_notice(life, rows):
    rows.loc[(rows.day >= ONSET) & (rows.region == "EU") & at_random(rows, 0.3), "region"] = "UK"
    [notice] = life.incidents(rows, LAST, first=ONSET)
    assert (notice["severity"], notice["kind"], notice["values"]) == ("notice", "new_category", ["UK"])


def test_a_sudden_shift_of_one_slice(life, rows):
    rows.loc[(rows.day >= ONSET) & (rows.till == "20"), "label"] += 2
    assert only_page(life, rows, "shift", "till")["values"] == ["20"]


def test_a_gradual_drift(life, rows):
    rows["label"] -= (rows.day - ONSET).clip(lower=0) * 0.04 * (rows.age > 70)
    [page] = life.pages(rows, first=90)
    assert (page["kind"], page["feature"]) == ("drift", "age")
    assert abs((page["started_on"] - day(ONSET)).days) <= 10
    assert "drifting below" in page["summary"]


def test_a_shift_of_every_label_blames_no_feature(life, rows):
    rows.loc[rows.day >= ONSET, "label"] += 1.5
    assert only_page(life, rows, "model_wide", "")["features"] == []


def test_labels_joined_to_the_wrong_rows_blame_no_feature(life, rows):
    late = rows.day >= ONSET
    rows.loc[late, "label"] = np.random.default_rng(0).permutation(rows.label[late])
    assert only_page(life, rows, "scrambled", "")["origin"] == "label"


def test_one_storm_day_and_one_absurd_label_are_no_page(life, rows):
    rows.loc[(rows.day == ONSET) & (rows.region == "NA"), "label"] += 30
    rows.loc[rows.index[rows.day == ONSET + 1][0], "label"] = 1e12
    assert life.pages(rows, 85, first=ONSET) == []


@pytest.mark.parametrize(("others", "blamed"), [(0, True), (2, False)])
def test_a_suspect_slice_is_not_blamed_if_the_other_rows_moved_too(life, rows, others, blamed):
    rows["label"] += (rows.day >= ONSET) * np.where(rows.region == "NA", 8, others)
    onset, evidence = ordinal(ONSET), life.history(rows, ONSET + 6).evidence()
    suspect = Alarm(Signal.RESIDUAL, ("region",), onset, 0.8, 1.0, rows=Condition("region", ("NA",)))
    evidence = replace(evidence, alarms=[Alarm(Signal.LEVEL, (), onset, 1.5, 1.0), suspect])
    assert bool(Shift().propose(suspect, evidence)) == blamed
