"""A batch is tested before its predictions are used."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from monitor.errors import InputError
from tests.support.shop import day, own_predictions, traffic

ROWS = 100
CLEAN = traffic(44, ROWS)
NUMBER = np.arange(len(CLEAN)) // ROWS
UNITS = ("input", "units", ["age"])


def served(rows):
    return rows.assign(served=own_predictions("regression", rows))


def batch(first=40, last=None, **changes):
    rows = CLEAN[np.isin(NUMBER, range(first, (last or first) + 1))]
    return served(rows.drop(columns="minutes").assign(**changes))


def in_months(rows):
    return rows.age * 12


@pytest.fixture(scope="module")
def result(analyzed):
    return analyzed(served(CLEAN[NUMBER < 40]), prediction="served")


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (batch(age=in_months), UNITS),
        (batch(region=lambda rows: rows.region.mask(rows.case_id % 2 == 0)), ("input", "missing", ["region"])),
        (batch().assign(served=60.0), ("serving", "prediction_mismatch", [])),
        (batch(40, 43, age=lambda rows: rows.age * np.where(rows.index // ROWS == 41, 12, 1)), UNITS),
        (batch(33, age=in_months), UNITS),
    ],
    ids=["units", "nulls", "a fallback", "one day of four", "a day that has been tested"],
)
def test_a_broken_batch_is_stopped_and_leaves_no_trace_on_the_next(result, rows, expected):
    found, sound = result.gate(rows), result.gate(batch())
    assert [(each.origin, each.kind, each.features) for each in found.itertuples()] == [expected]
    assert sound.empty and result.gate(batch(41, 43)).empty
    assert list(found) == list(sound) == list(result.incidents)


def test_labels_play_no_part(result):
    assert result.gate(batch().assign(minutes=1e6)).empty


def test_what_cannot_be_judged_is_never_called_sound(result):
    [small] = result.gate(batch()[:8]).itertuples()
    assert small.kind == "too_few_rows" and "8 rows, and this model needs 10" in small.summary
    assert list(result.gate(batch(20)).kind) == list(result.gate(batch(27, 29)).kind) == ["warming_up"]
    assert list(result.gate(batch(age=in_months)[:25]).features) == [["age"]]
    with pytest.raises(InputError, match="no column 'age'"):
        result.gate(batch().drop(columns="age"))


def test_under_an_open_page_it_stops_the_same_fault_and_passes_the_mended_batch(analyzed):
    rows = CLEAN[NUMBER < 40]
    result = analyzed(rows.assign(age=rows.age * np.where(rows.index >= 36 * ROWS, 12, 1)))
    [still] = result.gate(batch(age=in_months)).itertuples()
    assert still.started_on.date() == day(36)
    assert result.gate(batch()).empty and result.gate(batch(36)).empty


def test_a_fault_that_only_labels_show_is_neither_passed_nor_blamed_on_the_batch(analyzed):
    result = analyzed(traffic(40, ROWS, swap_from=34))
    assert list(result.incidents.kind) == ["swap"] and list(result.gate(batch()).kind) == ["needs_labels"]
    assert list(result.gate(batch(age=in_months)).features) == [["age"]]


def test_one_hour_s_batch_may_hold_one_hour_and_rows_that_cannot_be_scored_are_refused(analyzed):
    rows = traffic(37, 1200)[["case_id", "scored_at", "age", "minutes"]].assign(hour=lambda r: r.scored_at.dt.hour)
    rows["minutes"] += 2 * rows.hour
    model, is_last = LinearRegression().fit(rows[["age", "hour"]], rows.minutes), rows.scored_at.dt.date == day(36)
    result, night = analyzed(rows[~is_last], model=model), rows[is_last & (rows.hour == 1)]
    assert result.gate(night).empty
    assert list(result.gate(night.assign(age=in_months)).features) == [["age"]]
    with pytest.raises(InputError, match=r"1,200 of the 1,200 rows .* cannot be scored.*'age'"):
        result.gate(rows[is_last].assign(age=np.nan))


def test_the_command_has_an_exit_code_for_each_outcome_and_stores_nothing(open_shop, command):
    shop = open_shop(roles={"prediction": "served"})

    def gate(*frames):
        paths = [shop.folder / f"batch-{number}.csv" for number in range(len(frames))]
        for frame, path in zip(frames, paths, strict=True):
            frame.to_csv(path, index=False)
        said = command(shop, "gate", "shop", *paths, "--json")
        return said.exit_code, [(each["kind"], each["id"]) for each in json.loads(said.stdout)]

    def stored():
        with closing(sqlite3.connect(shop.folder / ".monitor" / "monitor.db")) as connection:
            return list(connection.iterdump())

    assert gate(batch()) == (4, [("warming_up", None)])
    shop.ingest(pd.concat([served(CLEAN[NUMBER < 38]), batch(38, 39, age=in_months)]))
    shop.run(day(37))
    assert gate(batch(38, age=in_months)) == (3, [("units", None)])
    shop.run(day(39))
    before = stored()
    assert gate(batch()[:50], batch()[50:]) == gate(batch(38)) == (0, [])
    assert gate(batch(age=in_months)) == (3, [("units", 1)])
    for frame, cause in ((batch().drop(columns="till"), "no column 'till'"), (batch()[:0], "no rows")):
        with pytest.raises(InputError, match=cause):
            gate(frame)
    assert stored() == before
