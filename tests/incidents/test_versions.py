"""Incidents belong to the model, whichever version serves."""

import numpy as np
import pytest

from tests.diagnosis.claims import check_claims
from tests.support.life import ONSET, REFERENCE_DAYS, at_random
from tests.support.rides import rides_life, swapped
from tests.support.shop import day


@pytest.fixture
def life():
    return rides_life()


def test_an_ordinary_retraining_raises_nothing(life, rows):
    rows.loc[rows.day >= ONSET, "version"] = "2"
    assert life.incidents(rows, ONSET + 16, first=ONSET) == []


@pytest.mark.parametrize(("version", "share"), [("hasty", 1), ("skewed", 1), ("skewed", 0.15)])
def test_a_worse_version_pages_also_as_a_canary(life, rows, version, share):
    rows.loc[(rows.day >= ONSET) & at_random(rows, share), "version"] = version
    [page] = life.pages(rows, ONSET + 7, first=ONSET)
    assert (page["kind"], page["values"]) == ("worse_version", [version, "1"])
    check_claims(life, rows, page, ONSET + 7)


@pytest.mark.parametrize("first", [REFERENCE_DAYS, REFERENCE_DAYS + 2])
def test_a_worse_version_pages_right_after_the_reference(life, rows, first):
    rows.loc[rows.day >= first, "version"] = "hasty"
    [page] = life.pages(rows, first + 7)
    assert (page["kind"], page["values"], page["started_on"]) == ("worse_version", ["hasty", "1"], day(first))
    check_claims(life, rows, page, first + 7)


@pytest.mark.parametrize(("version", "kinds"), [("wider", ["units"]), ("hasty_wider", ["units", "worse_version"])])
def test_a_version_is_not_worse_for_its_answer_to_a_broken_input(life, rows, version, kinds):
    rows.loc[rows.day >= ONSET, "distance"] *= 1000
    rows.loc[rows.day >= ONSET + 3, "version"] = version
    assert [page["kind"] for page in life.pages(rows, ONSET + 14, first=ONSET)] == kinds


def test_a_break_on_the_day_of_a_retraining_is_not_the_versions_fault(life, rows):
    rows.loc[rows.day >= ONSET, ["version", "distance"]] = ["2", np.nan]
    assert [page["kind"] for page in life.pages(rows, ONSET + 6, first=ONSET)] == ["missing"]


def test_a_break_outlives_a_version_that_was_trained_on_it(life, rows):
    rows.loc[rows.day >= ONSET, "vehicle"] = swapped(rows.vehicle)
    rows.loc[rows.day >= ONSET + 6, "version"] = "misled"
    [page] = life.pages(rows, ONSET + 15, first=ONSET)
    assert (page["kind"], page["started_on"], page["resolved_on"]) == ("swap", day(ONSET), None)
    assert page["added_loss"] > 0
