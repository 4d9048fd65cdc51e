"""The inputs alone, on a real calendar."""

import numpy as np
import pytest

from monitor.detection.alarm import Signal
from monitor.detection.input_scan import Spell
from tests.support.life import ONSET, REFERENCE_DAYS, ordinal
from tests.support.rides import rides_life
from tests.support.shop import day


def alarms(rows, last, spells=()):
    scan = rides_life().history(rows, last).evidence().recent.inputs
    return {(each.signal, *each.columns, each.onset) for each in scan.alarms(spells) if each.strength >= 1}


def without_labels(rows):
    return rows.assign(label=rows.label.where(rows.day < REFERENCE_DAYS))


@pytest.fixture
def rows():
    return rides_life().frame()


def test_months_dates_and_weather_raise_nothing_from_winter_to_summer(rows):
    assert rides_life().incidents(without_labels(rows), labelled_through=0) == []


@pytest.mark.parametrize(
    ("signal", "column", "spoil"),
    [
        (Signal.MISSING, "quote", lambda values: values.where(values.index % 5 > 0)),
        (Signal.REPEATED, "quote", lambda values: values.where(values.index % 5 > 0, 20.0)),
        (Signal.NOVEL, "vehicle", lambda values: values.replace("van", "lorry")),
        (Signal.HIGH, "distance", lambda values: values.where(values.index % 10 > 0, values * 1000)),
        (Signal.LOW, "distance", lambda values: values.where(values.index % 10 > 0, values / 1000)),
        (Signal.RISE, "quote", lambda values: values * 2),
        (Signal.FALL, "quote", lambda values: values / 2),
        (Signal.RELATION, "quote", lambda values: values.sample(frac=1, random_state=0).to_numpy()),
    ],
)
def test_each_series_raises_its_alarm_on_the_second_day(rows, signal, column, spoil):
    late = rows.day >= ONSET
    rows.loc[late, column] = spoil(rows.loc[late, column])
    assert (signal, column, ordinal(ONSET)) in alarms(rows, ONSET + 1)


def test_one_odd_day_is_no_alarm(rows):
    rows.loc[rows.day == ONSET, "quote"] = np.nan
    assert "quote" not in {column for last in (ONSET, ONSET + 1) for _, column, _ in alarms(rows, last)}


def test_a_known_fault_does_not_dull_the_scan_to_its_return(rows):
    rows.loc[rows.day.between(50, 69) | (rows.day >= 90), "quote"] = np.nan
    assert (Signal.MISSING, "quote", ordinal(90)) in alarms(rows, 91, [Spell(("quote",), ordinal(50), ordinal(70))])


def test_weather_in_other_units_pages_without_labels(rows):
    rows.loc[rows.day >= 120, "temperature"] = rows.temperature * 1.8 + 32
    [page] = rides_life().pages(without_labels(rows), 124, first=120, labelled_through=0)
    assert (page["kind"], page["feature"], page["started_on"]) == ("units", "temperature", day(120))
    assert page["opened_on"] <= day(123)  # the weather's own jumps raise the limit
    assert (page["details"]["repair"]["factor"], page["details"]["repair"]["offset"]) == (1.8, 32)


def test_a_weekend_that_never_ends_is_stuck(rows):
    rows.loc[rows.day >= 63, "weekend"] = 1.0  # a Monday
    [page] = rides_life().pages(without_labels(rows), 67, first=63, labelled_through=0)
    assert (page["kind"], page["feature"], page["started_on"]) == ("stuck", "weekend", day(63))
