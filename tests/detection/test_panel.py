"""The inputs alone, on a real calendar."""

import numpy as np
import pandas as pd
import pytest

from monitor.detection.alarm import Signal
from monitor.detection.columns import ColumnTraits
from monitor.detection.panel import Panel
from monitor.detection.parameters import Parameters
from monitor.detection.relations import Relations
from tests.support.life import ONSET, REFERENCE_DAYS, ordinal
from tests.support.rides import rides_life
from tests.support.samples import ROWS, sample_of
from tests.support.shop import day


def alarms(rows, last):
    recent = rides_life().history(rows, last).evidence().recent
    return {
        (each.signal, *each.columns, each.onset) for each in recent.panel.alarms(recent.samples) if each.strength >= 1
    }


def without_labels(rows):
    return rows.assign(label=rows.label.where(rows.day < REFERENCE_DAYS))


def daily_alarms(values, reference_days=90):
    """The alarms of each day after the reference."""
    rows = sample_of(pd.DataFrame(values, dtype=float).rename(columns="code_{}".format))
    reference, days = rows.take(slice(reference_days * ROWS)), rows.by_day()
    relations = Relations(reference, ["code_0", "code_1"], reference.values[:, :2])
    panel = Panel(reference, ColumnTraits(reference, ROWS), relations, Parameters())
    for count in range(reference_days, len(days)):
        yield panel.alarms(dict(list(days.items())[: count + 1]))


def rare_flags(days, count):
    return np.random.default_rng(0).random((days * ROWS, count)) < np.geomspace(0.00005, 0.01, count)


@pytest.fixture
def rows():
    return rides_life().frame()


def test_months_dates_and_weather_raise_nothing_from_winter_to_summer(rows):
    assert rides_life().incidents(without_labels(rows), labelled_through=0) == []


@pytest.mark.parametrize(
    ("signal", "column", "spoil"),
    [
        (Signal.MISSING, "quote", lambda values: values.where(values.index % 5 > 0)),
        (Signal.SPIKE, "quote", lambda values: values.where(values.index % 5 > 0, 20.0)),
        (Signal.UNSEEN, "vehicle", lambda values: values.replace("van", "lorry")),
        (Signal.FAR, "distance", lambda values: values.where(values.index % 10 > 0, values * 1000)),
        (Signal.FAR, "distance", lambda values: values.where(values.index % 10 > 0, values / 1000)),
        (Signal.OUTSIDE, "quote", lambda values: values - values.median()),
        (Signal.RELATION, "quote", lambda values: values.sample(frac=1, random_state=0).to_numpy()),
    ],
)
def test_each_series_raises_its_alarm_on_the_first_day(rows, signal, column, spoil):
    late = rows.day >= ONSET
    rows.loc[late, column] = spoil(rows.loc[late, column])
    assert (signal, column, ordinal(ONSET)) in alarms(rows, ONSET)


def test_two_wild_days_in_the_reference_do_not_hide_far_values_for_good():
    values = np.random.default_rng(0).lognormal(4, 0.2, size=(128 * ROWS, 2))
    values[42 * ROWS : 44 * ROWS, 1] *= 10
    values[126 * ROWS :: 10, 1] *= 10_000
    *_, found = daily_alarms(values)
    assert (Signal.FAR, ("code_1",)) in {(each.signal, each.columns) for each in found if each.strength >= 1}


def test_values_that_stop_changing_raise_an_alarm():
    values = np.random.default_rng(0).normal(size=(95 * ROWS, 2))
    values[93 * ROWS :, 1] = np.tile(values[92 * ROWS : 93 * ROWS, 1], 2)
    *_, found = daily_alarms(values)
    assert (Signal.RECURRING, ("code_1",)) in {(each.signal, each.columns) for each in found if each.strength >= 1}


def test_values_do_not_seem_to_recur_because_the_reference_is_thinned():
    values = np.random.default_rng(0).integers(150, size=(97 * ROWS, 2))
    rows = sample_of(pd.DataFrame(values, columns=["code_0", "code_1"], dtype=float))
    reference = rows.take(slice(90 * ROWS)).thinned(45 * ROWS)
    relations = Relations(reference, ["code_0", "code_1"], reference.values)
    panel = Panel(reference, ColumnTraits(reference, ROWS), relations, Parameters())
    assert not [each for each in panel.alarms(rows.by_day()) if each.signal == Signal.RECURRING]


def test_a_fault_that_has_ended_does_not_dull_the_scan_to_its_return(rows):
    rows.loc[rows.day.between(50, 59) | (rows.day >= 85), "distance"] *= 1000
    found = rides_life().pages(without_labels(rows), 85, first=50, labelled_through=0)
    assert [page["opened_on"] for page in found] == [day(50), day(85)]


def test_weather_in_other_units_pages_without_labels(rows):
    rows.loc[rows.day >= 120, "temperature"] = rows.temperature * 1.8 + 32
    [page] = rides_life().pages(without_labels(rows), 124, first=120, labelled_through=0)
    assert (page["kind"], page["feature"], page["started_on"]) == ("units", "temperature", day(120))
    assert page["opened_on"] <= day(123)  # the weather's own jumps raise the limit
    assert (page["repair"]["factor"], page["repair"]["offset"]) == (1.8, 32)


def test_a_weekend_that_never_ends_is_stuck(rows):
    rows.loc[rows.day >= 63, "weekend"] = 1.0  # a Monday
    [page] = rides_life().pages(without_labels(rows), 67, first=63, labelled_through=0)
    assert (page["kind"], page["feature"], page["started_on"]) == ("stuck", "weekend", day(63))


def test_healthy_rare_flags_are_seldom_worth_a_look():
    assert sum(map(len, daily_alarms(rare_flags(120, 500)))) < 30  # less than one a day


def test_a_rare_flag_that_turns_common_raises_its_alarm_by_the_second_day():
    flags = rare_flags(102, 20)
    flags[100 * ROWS :: 10, [0, 10]] = True
    *_, found = daily_alarms(flags)
    assert {each.columns for each in found if each.strength >= 1} == {("code_0",), ("code_10",)}


def test_rows_that_share_a_value_count_as_one_observation():
    rng, days = np.random.default_rng(0), np.arange(84 * ROWS) // ROWS
    group = rng.integers(0, 10, len(days))
    columns = {
        "own": rng.normal(size=len(days)),
        "weekday": days % 7,
        "of_a_group": rng.normal(size=(84, 10))[days, group],
        "month": days // 28,
    }
    own, weekday, of_a_group, month = ColumnTraits(sample_of(pd.DataFrame(columns, dtype=float)), ROWS).tie_effect
    assert (own, weekday) == (1, pytest.approx(ROWS, rel=0.1))
    assert of_a_group == pytest.approx(ROWS / 10, rel=0.25)
    assert month > 7 * ROWS
