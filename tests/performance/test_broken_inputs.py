"""Estimates on the days of a broken input."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sqlalchemy import select

from monitor import analyze
from monitor.operations.retention import apply_retention
from monitor.pipeline.performance import update_performance
from monitor.store.results import incidents
from monitor.store.results.performance import served_days
from monitor.store.results.performance_schema import performance_metrics
from tests.support.shop import LABELS, day, model_text, traffic

ROWS, ONSET = 150, 31
CLEAN = traffic(35, ROWS).assign(site=lambda frame: np.where(frame.case_id % 2, "north", "south"))
BROKEN = np.arange(len(CLEAN)) // ROWS >= ONSET


def waiting(rows, kind):
    return rows.assign(**{LABELS[kind]: rows[LABELS[kind]].mask(BROKEN)})


def analyzed(rows, kind, **keywords):
    roles = {"id": "case_id", "timestamp": "scored_at", "label": LABELS[kind], "reference": (day(0), day(27))}
    model, classes = lightgbm.Booster(model_str=model_text(kind)), ["bad", "NA", "good"] if kind == "text" else None
    keywords |= {"classes": classes, "labels_final_after_days": 7, "background_rows": 50, "progress": False}
    return analyze(model, rows, **roles, **keywords)


def change_repair(shop, **fields):
    """As a later fit would."""
    with shop.project.database.write() as connection:
        [row] = incidents.find(connection, "shop")
        row["state"]["incidents"][0]["parts"][0]["repair"] |= fields
        incidents.change(connection, row["id"], {"state": row["state"]})


def test_a_classifier_that_a_broken_input_has_made_sure_and_wrong_is_estimated_so(open_shop, performance):
    rows, shop = (
        CLEAN.assign(age=CLEAN.age * np.where(BROKEN, 12, 1)),
        open_shop(kind="text", labels_final_after_days=7),
    )
    shop.ingest(waiting(rows, "text"))
    nightly, found = performance(shop), analyzed(waiting(rows, "text"), "text").performance()
    assert [each.estimated for each in nightly] == [pytest.approx(each) for each in found.estimated]
    assert [each.includes_harm for each in nightly] == list(found.includes_harm) == [False] * ONSET + [True] * 4

    before = performance(shop, every=None, since=day(ONSET))[0]
    shop.ingest(rows)
    after = performance(shop, every=None, since=day(ONSET))[0]
    assert after.metrics["accuracy"] < 0.65 and nightly[ONSET - 1].metrics["accuracy"] > 0.9
    for entry in (before, after):
        assert entry.estimated["accuracy"] == pytest.approx(after.metrics["accuracy"], abs=0.04)
    with shop.project.database.read() as connection:
        stored = connection.execute(select(performance_metrics).filter_by(day=day(ONSET), metric="accuracy")).one()
    assert stored.includes_harm and stored.estimated == pytest.approx(stored.measured, abs=0.06)


@pytest.mark.parametrize(("age", "within"), [(CLEAN.age * 12, 0.06), (-1, 0.15)], ids=["other units", "lost"])
def test_a_regressor_s_harm_lies_in_the_segment_that_was_struck(age, within):
    rows = CLEAN.assign(age=CLEAN.age.mask(BROKEN & (CLEAN.site == "south"), age))
    found = analyzed(rows, "regression", segments=["site"]).performance(by="site")
    found = found[found.start >= day(ONSET)].groupby("segment")
    assert found.includes_harm.agg(set).to_dict() == {"north": {False}, "south": {True}}
    north, south = found.mean(numeric_only=True).itertuples()
    assert south.rmse > 2 * north.rmse and north.estimated_rmse == pytest.approx(north.rmse, rel=0.15)
    for name in ("rmse", "mae", "bias"):
        assert getattr(south, f"estimated_{name}") == pytest.approx(getattr(south, name), rel=within)


def test_estimates_follow_a_refit_day_by_day_and_a_withdrawal_at_once(open_shop, postgres_url, performance):
    shop = open_shop(postgres_url, labels_final_after_days=7)
    shop.ingest(waiting(CLEAN.assign(age=CLEAN.age * np.where(BROKEN, 12, 1)), "regression"))
    first = [each.estimated["rmse"] for each in performance(shop, since=day(ONSET))]

    change_repair(shop, factor=24.0)
    for redone in (2, 4):
        update_performance(shop.project, "shop", refitted_rows=2 * ROWS)
        with shop.project.database.read() as connection:
            query = select(performance_metrics.c.estimated).filter_by(metric="rmse").order_by("day")
            now = connection.scalars(query).all()[ONSET:]
        assert [new > 1.2 * old for new, old in zip(now, first, strict=True)] == [False] * (4 - redone) + [
            True
        ] * redone

    with shop.project.database.write() as connection:
        [row] = incidents.find(connection, "shop")
        row["state"]["incidents"][0]["state"] = "withdrawn"
        incidents.change(connection, row["id"], {"state": row["state"], "resolved_on": day(34)})
    for entry in performance(shop, detect=False, since=day(ONSET)):
        assert not entry.includes_harm and entry.estimated["rmse"] < first[0] / 2


def test_days_after_a_recovery_are_believed_and_those_that_cannot_be_repaired_have_no_estimate(open_shop, performance):
    rows, shop = traffic(63, 40), open_shop(keep_rows_days=30)
    number = np.arange(len(rows)) // 40
    rows["age"] *= np.where((number >= 30) & (number < 33), 12, 1)
    for last in (33, 63):
        shop.ingest(rows[number < last])
        found = performance(shop, since=day(29))
    assert [each.includes_harm for each in found] == [False] + [True] * 3 + [False] * 30
    assert pd.Series([each.estimated["rmse"] for each in found[4:]]).between(3, 5.5).all()

    assert apply_retention(shop.project, "shop")
    with shop.project.database.write() as connection:
        [row] = incidents.find(connection, "shop")
        row["state"]["incidents"][0]["parts"][0]["onset"] -= 1
        incidents.change(connection, row["id"], {"state": row["state"]})
    later = performance(shop, detect=False, since=day(29))
    assert set(later[0].estimated.values()) == {None} and later[0].metrics == found[0].metrics
    assert all(each.includes_harm for each in later[1:4])
    with shop.project.database.read() as connection:
        assert served_days(connection, "shop")[29].repairs  # so it is not tried each night
