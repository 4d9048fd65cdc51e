"""No load erases a row or a label in silence."""

import numpy as np
import pandas as pd
import pytest

from monitor.errors import InputError
from monitor.store.traffic.writer import Outcome
from tests.support.shop import FEATURES, day, traffic

COLUMNS = ["case_id", "scored_at", *FEATURES, "minutes"]
HOURLY = traffic(days=4, rows=24)[COLUMNS[1:]].assign(scored_at=pd.date_range(day(0), periods=96, freq="h", tz="UTC"))


def branch(rows, seed):
    """One of several sites, each of which counts its ids from the start, and logs only the date."""
    return traffic(days=1, rows=rows, seed=seed)[COLUMNS].assign(scored_at=str(day(0)))


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("rows", [1, 3, 200])
def test_ids_that_start_again_on_one_date_are_refused_or_told_at_any_count(rows, labelled, together, open_shop, caplog):
    shop = open_shop(labels_final_after_days=3)
    north, south = (branch(rows, seed).iloc[:, : None if labelled else -1] for seed in (1, 2))
    if not together:
        shop.ingest(north.to_csv(index=False))
    later = pd.concat([north, south]) if together else south
    if rows < 3:
        shop.ingest(later)
        assert f"{rows} of the rows had the id of an earlier row" in caplog.text
    else:
        with pytest.raises(InputError, match=f"{rows} of the rows had the id.*--replace"):
            shop.ingest(later)
        assert sorted(shop.rows().get("age", [])) == ([] if together else sorted(north.age))


@pytest.mark.parametrize("together", [True, False])
def test_a_correction_is_told_but_not_refused_and_a_copy_is_neither(together, open_shop, caplog):
    shop, rows = open_shop(), branch(50, 1)
    shop.ingest(pd.concat([rows, rows]))
    assert not caplog.text
    corrected = rows.assign(age=rows.age + 1, unit_price=rows.unit_price / 100)
    assert shop.ingest(pd.concat([rows, corrected]) if together else corrected).replaced == 50
    assert "of the rows corrected an earlier row" in caplog.text
    assert sorted(shop.rows().age) == sorted(corrected.age)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Chicago", "UTC"])
@pytest.mark.parametrize("days", [[1], [1, 2], [0, 2]])
def test_replacing_the_days_of_any_zone_keeps_all_other_rows(zone, days, open_shop):
    shop, local = open_shop(roles={"id": None}), HOURLY.assign(scored_at=HOURLY.scored_at.dt.tz_convert(zone))
    shop.ingest(HOURLY)
    chosen = local.scored_at.dt.date.isin(map(day, days))
    shop.ingest(local[chosen].assign(age=1).to_csv(index=False), replace=True)
    assert sorted(shop.rows().age) == sorted(HOURLY.age.mask(chosen, 1))


def test_rows_outside_a_corrections_hours_go_only_if_whole_days_are_asked_for(open_shop, caplog):
    shop, noon = open_shop(roles={"id": None}), HOURLY[10:14].assign(age=1)
    shop.ingest(HOURLY)
    shop.ingest(noon.drop(index=11), replace=True)
    assert len(shop.rows()) == 95
    assert "3 rows take the place of 4" in caplog.text and f"20 stored rows of {day(0)}" in caplog.text
    shop.ingest(noon, replace="days")
    assert len(shop.rows()) == 76
    shop.ingest(noon.assign(scored_at=str(day(1))), replace=True)
    assert len(shop.rows()) == 56


def test_a_correction_without_ids_does_not_count_twice(open_shop):
    shop, rows = open_shop(roles={"id": None}), HOURLY.assign(scored_at=HOURLY.scored_at + pd.Timedelta("7s"))
    shop.ingest(rows)
    with pytest.raises(InputError, match=r"96 of the rows have the very times.*--replace"):
        shop.ingest(rows.assign(age=1))
    assert shop.ingest(pd.concat([rows, rows.assign(age=1)])) == Outcome(added=96, unchanged=96)


LABELS = branch(12, 1)[["case_id", "minutes"]]


@pytest.mark.parametrize(
    ("last_line", "sentence"),
    [
        ("Total,5", "line 14, column 'case_id': 'Total' is no id, but a row of totals"),
        (f"Yhteensä,{LABELS.minutes.sum():.1f}", "line 14.*a row of totals"),
        (f"{LABELS.case_id.sum()},{LABELS.minutes.sum():.1f}", "line 14.*a row of totals"),
        (f",{LABELS.minutes.sum():.1f}", "line 14.*is no id"),
        ("1.23457E+15,5", "line 14.*a spreadsheet has rounded"),
        ("7,5 min", "line 14.*is not a number"),
        ("7,$5", "line 14.*is not a number"),
        (LABELS.assign(minutes=1).to_csv(index=False, header=False), "12 of the rows had the id.*another label"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_of_labels_is_refused_for_what_one_of_rows_is(last_line, sentence, open_shop):
    shop = open_shop()
    shop.ingest(branch(12, 1).assign(minutes=np.nan))
    with pytest.raises(InputError, match=sentence):
        shop.ingest(LABELS.to_csv(index=False) + last_line)
    assert shop.rows().label.isna().all()


def test_a_label_that_takes_the_place_of_another_is_told(open_shop, caplog):
    shop = open_shop()
    shop.ingest(branch(12, 1))
    assert shop.ingest(pd.concat([LABELS, LABELS.head(1).assign(minutes=1)])) == Outcome(0, 0, 1, 11, repeated=1)
    assert "1 of the rows had the id of an earlier row with another label" in caplog.text
    assert "1 of the labels took the place of another" in caplog.text
