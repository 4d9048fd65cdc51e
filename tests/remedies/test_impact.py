"""The rows that a page struck, the decisions that flipped and their cost."""

import numpy as np
import pandas as pd
import pytest

from monitor.incidents.impact import Impact
from monitor.operations.retention import apply_retention
from monitor.pipeline import impact as step
from tests.support.shop import day, own_predictions, traffic

ROWS = 100
CLEAN = traffic(40, ROWS)
NUMBER = np.arange(len(CLEAN)) // ROWS
STRUCK = NUMBER >= 34
BROKEN = CLEAN.assign(age=CLEAN.age * np.where(STRUCK, 12, 1))
COSTS = {"too_high": 2, "too_low": 5, "unit": "EUR"}


def impact_of(result):
    [page] = result.incidents[result.incidents.severity == "page"].itertuples()
    return Impact(**page.impact)


def price(prediction, labels=CLEAN.minutes):
    error = prediction - labels
    return np.where(error > 0, 2 * error, -5 * error)


ADDED = price(own_predictions("regression", BROKEN)) - price(own_predictions("regression", CLEAN))


def test_a_regression_s_cost_is_measured_by_weight_and_its_rows_are_timed(analyzed):
    rows = BROKEN.assign(w=1 + BROKEN.case_id % 3, scored_at=BROKEN.scored_at.dt.tz_localize("UTC"))
    times = (each.isoformat() for each in rows.scored_at[STRUCK].agg(["min", "max"]))
    found = impact_of(analyzed(rows, weight="w", costs=COSTS))
    assert found == Impact(600, None, pytest.approx(ADDED @ rows.w), "EUR", False, True, *times)
    assert found.sentence("input") == f"600 predictions struck, at a cost of {ADDED @ rows.w:,.0f} EUR."


@pytest.mark.parametrize("labelled", [True, False])
def test_a_classifier_s_decisions_flip_at_its_threshold(analyzed, labelled):
    rows = BROKEN.assign(late=BROKEN.late.where(labelled | ~STRUCK))
    found = impact_of(analyzed(rows, "binary", threshold=0.3, costs=COSTS))
    was, should = (own_predictions("binary", each) > 0.3 for each in (BROKEN, CLEAN))
    truth = CLEAN.late if labelled else own_predictions("binary", CLEAN)
    costs = [np.where(decided, 2 * (1 - truth), 5 * truth).sum() for decided in (was, should)]
    assert (found.flipped, found.estimated) == ((was != should).sum(), not labelled)
    assert found.cost == pytest.approx(costs[0] - costs[1])
    assert ("an estimated cost" in found.sentence("input")) != labelled


def test_a_model_without_labels_is_priced_against_its_repaired_predictions(analyzed):
    found = impact_of(analyzed(BROKEN.drop(columns="minutes"), label=None, costs=COSTS))
    was, right = (own_predictions("regression", each) for each in (BROKEN, CLEAN))
    assert (found.estimated, found.cost) == (True, pytest.approx(price(was, right).sum()))


def test_a_fallback_costs_what_it_served_and_no_price_is_made_up(analyzed):
    own, struck = own_predictions("regression", CLEAN), STRUCK & (CLEAN.case_id % 2 == 0)
    rows = CLEAN.assign(served=np.where(struck, 0, own))
    found = impact_of(analyzed(rows, prediction="served", costs=COSTS))
    assert (found.rows, found.cost) == (300, pytest.approx((price(rows.served) - price(own)).sum()))
    for result in (
        analyzed(rows, prediction="served"),
        analyzed(rows.assign(served=rows.served.mask(struck)), prediction="served", costs=COSTS),
    ):
        assert impact_of(result).sentence("serving") == "300 predictions struck."


def test_nights_count_new_days_measure_late_labels_and_keep_what_retention_removes(open_shop, monkeypatch):
    shop, counted, count = open_shop(costs=COSTS, keep_rows_days=30), [], step.impact_by_day
    monkeypatch.setattr(step, "impact_by_day", lambda rows, days: counted.append(len(days)) or count(rows, days))

    def night(rows, number):
        shop.ingest(rows)
        shop.run(day(number))
        [page] = shop.incidents("page")
        return Impact(**page["impact"])

    blind = BROKEN.assign(minutes=BROKEN.minutes.mask(STRUCK))
    assert night(blind[NUMBER < 39], 38).rows == 500
    estimate = night(blind, 39)
    was, right = (own_predictions("regression", each)[:, None] for each in (BROKEN, CLEAN))
    labels = right[STRUCK] + (CLEAN.minutes.to_numpy() - right[:, 0])[NUMBER < 28]  # with each error of the reference
    expected = (price(was[STRUCK], labels) - price(right[STRUCK], labels)).mean(axis=1).sum()
    assert (estimate.rows, estimate.estimated, estimate.cost) == (600, True, pytest.approx(expected, rel=0.01))
    assert night(blind, 39) == estimate and counted == [5, 1]
    measured = night(BROKEN[["case_id", "minutes"]], 39)
    assert (measured.estimated, measured.cost) == (False, pytest.approx(ADDED.sum()))

    later = traffic(35, 40, seed=1)
    later = later.assign(case_id=later.case_id + 10**5, scored_at=later.scored_at + pd.Timedelta(days=40))
    assert night(later, 74) == measured and apply_retention(shop.project, "shop")
    shop.change(costs=COSTS | {"too_low": 1})
    assert night(later, 74) == measured


def test_a_total_with_uncounted_days_says_so():
    known = Impact(3, 1, -2.5, "$", complete=True)
    assert Impact.total([known, Impact(), Impact(0, complete=True)]).sentence("input") == (
        "At least 3 predictions struck, 1 decision flipped, with a gain of 2.5 $."
    )
    assert Impact.total([Impact()]) == Impact() and not Impact().sentence("input")
