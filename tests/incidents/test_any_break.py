"""Breaks of odd shapes page once, are placed rightly, and get no name that is untrue."""

import re

import numpy as np
import pytest

from tests.diagnosis.scenarios import tampered
from tests.support.life import ONSET, at_random
from tests.support.rides import rides_life
from tests.support.shop import day


def only_page(life, spoil, days=2, **options):
    rows = tampered(life.frame(), spoil, ONSET, ONSET + days)
    [page] = life.pages(rows, ONSET + days - 1, first=ONSET, **options)
    return page, rows[rows.day.between(ONSET, ONSET + days - 1)]


def true_harm(life, rows):
    healthy = life.frame()
    loss = (healthy.label - life.predictions(healthy)) ** 2
    added = (rows.label - life.predictions(rows)) ** 2 - loss[rows.index]
    return added.mean() / loss[healthy.day < life.reference_days].mean()


@pytest.mark.parametrize(
    "change",
    [np.log, lambda x: x + 6, lambda x: -x, lambda x: x.clip(upper=x.median()), lambda x: np.floor(x / 8) * 8],
    ids=["logged", "offset", "negated", "clipped", "rounded"],
)
def test_a_number_that_went_through_any_function_pages_on_its_first_night(change):
    life = rides_life()
    page, rows = only_page(life, lambda own: own.assign(distance=change(own.distance)))
    assert (page["origin"], page["features"], page["opened_on"]) == ("input", ["distance"], day(ONSET))
    assert page["kind"] in ("changed", "stuck")
    assert page["added_loss"] == pytest.approx(true_harm(life, rows), rel=0.35)


def test_other_units_in_one_row_of_a_hundred(life):
    page, rows = only_page(life, lambda own: own.assign(age=own.age.mask(at_random(own, 0.01), own.age * 365)), 4)
    assert (page["kind"], page["features"], page["repair"]["factor"]) == ("units", ["age"], 365)
    assert page["added_loss"] == pytest.approx(true_harm(life, rows), rel=0.3)


def test_a_break_of_one_day_pages_once_and_closes(life):
    page, _ = only_page(life, lambda own: own.assign(age=own.age.mask(own.day == ONSET)), 8)
    assert (page["kind"], page["opened_on"], page["recovered_on"]) == ("missing", day(ONSET), str(day(ONSET + 1)))
    assert page["resolved_on"]


def test_a_break_of_every_seventh_day_is_one_page(life):
    page, _ = only_page(life, lambda own: own.assign(age=own.age.mask(own.day % 7 == ONSET % 7)), 17)
    assert (page["started_on"], page["resolved_on"]) == (day(ONSET), None)
    assert "not every day" in page["summary"]


def test_codes_that_have_all_moved_on_are_no_swap():
    moved = {"bike": "car", "car": "van", "van": "bike"}
    page, _ = only_page(rides_life(), lambda own: own.assign(vehicle=own.vehicle.map(moved)), 3)
    assert (page["kind"], page["features"], page["repair"]["action"]) == ("changed", ["vehicle"], "recode")
    assert dict(zip(page["repair"]["values"][1::2], page["repair"]["values"][::2], strict=True)) == moved


def test_defaults_in_the_same_rows_of_several_columns_are_one_page():
    def failed_join(own):
        lost = at_random(own, 0.6)
        return own.assign(distance=own.distance.mask(lost, 1.0), vehicle=own.vehicle.mask(lost, "van"))

    page, _ = only_page(rides_life(), failed_join, labelled_through=0)
    assert (page["kind"], page["features"], page["segment"]) == ("stuck", ["distance", "vehicle"], None)
    assert page["opened_on"] == day(ONSET)


def test_a_stuck_number_is_told_with_few_digits():
    page, _ = only_page(rides_life(), lambda own: own.assign(distance=np.pi))
    assert "stuck at 3.1416 " in page["summary"]


def test_labels_that_leave_their_range_page_although_no_name_fits(life):
    page, rows = only_page(life, lambda own: own.assign(label=own.label + 150))
    assert (page["origin"], page["kind"], page["opened_on"]) == ("label", "changed", day(ONSET))
    high = float(re.search(r"outside their usual range of \S+ to (\S+)", page["summary"])[1])
    assert high == pytest.approx(life.frame().label.max(), rel=0.1)
    assert rows.label.min() > high


def test_labels_that_are_copies_of_the_predictions(life):
    page, _ = only_page(life, lambda own: own.assign(label=life.predictions(own)))
    assert (page["origin"], page["kind"], page["features"]) == ("label", "changed", [])
    assert page["added_loss"] < -0.9


@pytest.mark.parametrize(
    ("serve", "features", "words"),
    [
        (lambda life, own: life.predictions(own.assign(distance=0.0)), ["distance"], "if distance is 0"),
        (lambda life, own: np.roll(life.predictions(own), 1), [], "other rows' predictions"),
    ],
    ids=["skew", "other rows"],
)
def test_serving_pages_without_labels_and_says_what_it_served(serve, features, words):
    life = rides_life()
    page, _ = only_page(life, lambda own: own.assign(served=serve(life, own)), labelled_through=0)
    assert (page["origin"], page["features"], page["opened_on"]) == ("serving", features, day(ONSET))
    assert words in page["summary"]
