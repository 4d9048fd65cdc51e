"""Recovery, relapse, several faults at once, and what is wrong with a reference."""

import re

import numpy as np
import pytest

from monitor.incidents.incident import Incident
from monitor.incidents.ledger import Ledger
from monitor.incidents.reference import reference_warnings
from tests.support.shop import day


def swap_regions(rows, first, last=999):
    rows.loc[rows.day.between(first, last), "region"] = rows.region.replace({"NA": "EU", "EU": "NA"})


def test_faults_resolve_soon_after_they_end(life, rows):
    swap_regions(rows, 50, 64)
    rows.loc[rows.day.between(80, 89), "age"] = np.nan
    rows.loc[rows.day.between(105, 116) & (rows.till == "6"), "label"] += 3
    pages = life.pages(rows)
    assert [page["kind"] for page in pages] == ["swap", "missing", "shift"]
    for page, healthy_again in zip(pages, (65, 90, 117), strict=True):
        assert page["details"]["recovered_on"] == day(healthy_again).isoformat()
        assert day(healthy_again) < page["resolved_on"] <= day(healthy_again + 7)


def test_a_fault_that_comes_and_goes_is_one_incident(life, rows):
    rows.loc[rows.day.between(50, 100) & (rows.day % 10 < 4), "age"] = np.nan
    [page] = life.pages(rows)
    assert page["started_on"] == day(50)
    assert page["resolved_on"] > day(110)


def test_a_fault_that_only_shrinks_stays_open(life, rows):
    share = np.select([rows.day >= 70, rows.day >= 50], [0.2, 0.8], 0)
    rows.loc[np.random.default_rng(0).random(len(rows)) < share, "age"] = np.nan
    [page] = life.pages(rows)
    assert page["resolved_on"] is None


def test_independent_faults_during_an_open_one_get_their_own_pages(life, rows):
    rows.loc[(rows.day >= 50) & (rows.till == "6"), "label"] += 2
    swap_regions(rows, 70)
    rows.loc[rows.day >= 95, "urgent"] = np.nan
    found = [(page["kind"], page["feature"], page["resolved_on"]) for page in life.pages(rows)]
    assert found == [("shift", "till", None), ("swap", "region", None), ("missing", "urgent", None)]


def test_a_shift_shows_through_an_open_swap(life, rows):
    swap_regions(rows, 50)
    rows.loc[(rows.day >= 80) & (rows.till == "6"), "label"] += 8
    assert [(page["feature"], page["started_on"]) for page in life.pages(rows)] == [
        ("region", day(50)),
        ("till", day(80)),
    ]


def test_a_model_wide_page_goes_to_the_input_whose_repair_mends_it():
    def finding(kind, features, started, repaired_share):
        return Incident(kind, features, started, 104, [], repaired_share=repaired_share)

    ledger = Ledger([Incident("model_wide", [], 100, 102, [], paged=102)], 0.002)
    assert not ledger.enter(finding("units", [1], 103, repaired_share=0.1)).is_page
    traced = ledger.enter(finding("units", [2], 100, repaired_share=0.9))
    assert (traced.kind, traced.features, traced.paged, len(ledger.incidents)) == ("units", [2], 102, 2)


@pytest.mark.parametrize(("broken", "kind", "pages"), [(0.2, "shift", True), (5, "shift", False), (5, "swap", True)])
def test_beside_a_gross_break_a_shift_must_be_gross_too(broken, kind, pages):
    ledger = Ledger([Incident("missing", [0], 100, 100, [], paged=101, added_loss=broken)], 0.002)
    assert ledger.matters(Incident(kind, [1], 110, 115, [], added_loss=0.3)) == pages


@pytest.mark.parametrize(("started", "pages"), [(101, False), (110, True)])
def test_a_model_wide_change_that_began_with_a_break_is_its_doing(started, pages):
    ledger = Ledger([Incident("missing", [0], 100, 100, [], paged=101, added_loss=0.2)], 0.002)
    assert ledger.matters(Incident("model_wide", [], started, 115, [], added_loss=0.3)) == pages


def test_the_share_of_missing_values_follows_the_first_days(life, rows):
    share = np.select([rows.day > 51, rows.day >= 50], [0.8, 0.3], 0)
    rows.loc[np.random.default_rng(0).random(len(rows)) < share, "age"] = np.nan
    [page] = life.pages(rows, last=70)
    assert int(re.search(r"missing in (\d+)% of rows", page["summary"])[1]) > 65


def test_a_change_too_small_to_matter_is_a_notice(life, rows, monkeypatch):
    rows.loc[(rows.day >= 50) & (rows.till == "6"), "label"] += 1.5
    strict = life.monitored.settings.model_copy(update={"min_added_loss": 0.2})
    monkeypatch.setitem(life.shop.project.settings.models, "shop", strict)
    [notice] = life.incidents(rows)
    assert (notice["severity"], notice["feature"]) == ("notice", "till")
    assert 0.02 < notice["added_loss"] < 0.08  # a third of the rows, off by 1.5 against errors of 4


def test_a_healthy_reference_has_no_warnings(life, rows):
    watch, later = life.watch(rows, last=55)
    assert reference_warnings(watch.scene, list(later.values())) == []


def test_a_short_reference_is_reported(life, rows):
    [warning] = reference_warnings(life.watch(rows[rows.day >= 32], last=42)[0].scene)
    assert "too short (10 days" in warning


def test_a_change_inside_the_reference_is_reported(life, rows):
    rows.loc[(rows.day >= 20) & (rows.till == "6"), "label"] += 3
    [warning] = reference_warnings(life.watch(rows, last=42)[0].scene)
    assert f"a change in till around {day(20)}" in warning


def test_a_reference_that_was_trained_on_is_reported(life, rows):
    predicted = life.monitored.explainer.score(life.rows.features).prediction[:, 0]
    rows.loc[rows.day < 42, "label"] = (predicted + 0.7 * (rows.label - predicted))[rows.day < 42]
    watch, later = life.watch(rows, last=55)
    [warning] = reference_warnings(watch.scene, list(later.values()))
    assert "looks like training data" in warning
