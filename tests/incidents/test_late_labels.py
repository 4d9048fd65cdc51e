"""A break pages before its labels come, as an estimate; they then confirm or withdraw it."""

import numpy as np
import pytest

from tests.diagnosis.claims import check_claims
from tests.diagnosis.scenarios import SCENARIOS, tampered
from tests.support.life import ONSET, at_random, pages_of
from tests.support.rides import rides_life, swapped
from tests.support.shop import day, traffic

LAST = ONSET + 3


def unlabelled(life, rows, known=False, **parameters):
    """Labels are final only after 30 days. Those that are `known` have come early."""
    rows = rows.assign(label=rows.label.where((rows.day <= LAST - 30) | known))
    return life.incidents(rows, LAST, first=ONSET, labelled_through=LAST - 30, **parameters)


def assert_estimated(page):
    assert (page["severity"], page["started_on"], page["opened_on"]) == ("page", day(ONSET), day(ONSET))
    assert page["confirmed"] is False
    assert "an estimated " in page["summary"] and "not confirmed by labels" in page["summary"]


@pytest.mark.parametrize("name", ["missing", "stuck", "exchanged", "units", "new_category", "scrambled"])
def test_a_break_pages_on_its_first_night_without_labels(name):
    scenario = SCENARIOS[name]
    [page] = unlabelled(scenario.life(), scenario.rows)
    assert (page["kind"], set(page["features"])) == (scenario.kind, scenario.features)
    assert_estimated(page)
    check_claims(scenario.life(), scenario.rows, page, LAST)


def test_swapped_codes_show_in_the_other_inputs():
    life = rides_life()
    rows = tampered(life.frame(), lambda own: own.assign(vehicle=swapped(own.vehicle)), ONSET, LAST + 1)
    [page] = unlabelled(life, rows)
    assert_estimated(page)
    check_claims(life, rows, page, LAST)


def test_a_break_that_the_model_hardly_feels_is_a_notice():
    rows = rides_life().frame()
    rows.loc[rows.day >= ONSET, "quote"] = np.nan
    [notice] = unlabelled(rides_life(), rows, min_added_loss=0.1)
    assert (notice["severity"], notice["kind"]) == ("notice", "missing")


def test_early_labels_that_are_a_fair_sample_confirm_a_page(life):
    rows = SCENARIOS["units"].rows
    [page] = unlabelled(life, rows, known=at_random(rows, 0.3))
    assert page["confirmed"] is True
    assert "estimated" not in page["summary"]
    check_claims(life, rows, page, LAST)


@pytest.mark.parametrize("first", ["the shortest", "those that ran late"])
def test_early_labels_that_are_selective_are_called_so_and_left_out(life, first):
    rows = SCENARIOS["units"].rows
    known = rows.label < 62 if first == "the shortest" else rows.label > life.predictions(life.frame()) + 2
    [page] = unlabelled(life, rows, known)
    assert_estimated(page)
    assert "the labels so far are selective" in page["summary"]


def test_selective_labels_raise_nothing_on_healthy_days(life, rows):
    assert pages_of(unlabelled(life, rows, known=rows.label > life.predictions(rows) + 2)) == []


@pytest.mark.parametrize("really_broken", [True, False])
def test_the_nightly_job_confirms_or_withdraws_the_page_under_its_id(open_shop, really_broken):
    """Every region is logged as EU. Either that is a default value, or all customers are from there now."""
    shop, rows = open_shop(labels_final_after_days=10), traffic(days=46, rows=100)
    number = rows.index // 100
    if not really_broken:
        rows.loc[(number >= 40) & (rows.region == "NA"), "minutes"] -= 15
    rows.loc[number >= 40, "region"] = "EU"
    shop.ingest(rows.assign(minutes=rows.minutes.where(number < 36)))
    shop.run()
    [early] = shop.incidents("page")
    assert (early["kind"], early["opened_on"], early["confirmed"]) == ("stuck", day(40), False)

    shop.ingest(rows.loc[number >= 36, ["case_id", "minutes"]])
    shop.run()
    [late] = shop.incidents("page")
    assert (late["id"], late["opened_on"], late["confirmed"]) == (early["id"], day(40), really_broken)
    assert late["summary"].startswith("Withdrawn") == bool(late["resolved_on"]) != really_broken
    if really_broken:
        assert late["added_loss"] == pytest.approx(early["added_loss"], rel=0.25)
