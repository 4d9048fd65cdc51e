"""Faults that spoil some rows or the labels, and labels that come late."""

from datetime import timedelta

import numpy as np
import pytest

from monitor.backtest.running import Options, run_backtest
from tests.support.shop import day, traffic

DELAY = 30


def shop_traffic():
    rows = traffic(days=42, rows=200)
    return rows.assign(site=np.random.default_rng(0).choice(["north", "south"], len(rows), p=[0.7, 0.3]))


def trials(shop, feature, *faults):
    result = run_backtest(shop.project, "shop", Options([feature], faults, days=7, trials=1))
    return {each.fault: each.trials[0] for each in result.faults}


def test_each_fault_is_found_as_what_it_is(open_shop):
    shop = open_shop(segments=["site"])
    shop.ingest(shop_traffic())
    found = trials(shop, "age", "scrambled", "shift", "tenth", "segment")
    diagnoses = {fault: trial.diagnosis for fault, trial in found.items()}
    assert diagnoses == {"scrambled": "scrambled", "shift": "shift", "tenth": "units", "segment": "units"}
    assert all(trial.days_to_page <= 4 and trial.added_loss > 0.1 and not trial.wrong_pages for trial in found.values())
    assert found["segment"].added_loss == pytest.approx(3 * found["tenth"].added_loss, rel=0.3)


def test_late_labels_delay_only_the_pages_that_need_them(open_shop):
    rows = shop_traffic()
    prompt, late = open_shop(), open_shop(labels_final_after_days=DELAY)
    for shop in (prompt, late):
        shop.ingest(rows)
    soon, delayed = (trials(shop, "age", "missing", "shift") for shop in (prompt, late))
    assert delayed["missing"].days_to_page == soon["missing"].days_to_page == 1
    assert delayed["shift"].days_to_page == soon["shift"].days_to_page + DELAY


def test_the_historys_own_pages_are_dated_as_they_would_have_come(open_shop):
    shop, rows = open_shop(labels_final_after_days=DELAY), shop_traffic()
    number = rows.index // 200
    rows.loc[(number >= 30) & (rows.till == 20), "minutes"] += 8
    shop.ingest(rows.assign(unit_price=rows.unit_price.mask(number >= 38)))
    pages = {each["kind"]: each for each in run_backtest(shop.project, "shop", Options(trials=0)).pages}
    waited = {kind: page["opened_on"] - page["started_on"] for kind, page in pages.items()}
    assert waited == {"missing": timedelta(0), "shift": timedelta(days=1 + DELAY)}
    assert pages["shift"]["started_on"] == day(30)
