import numpy as np
import pandas as pd
import pytest

from monitor.backtest.faults import faults_of


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    room = rng.choice(4, 2000, p=[0.5, 0.2, 0.2, 0.1])
    return pd.DataFrame(
        {
            "ward": pd.Categorical(rng.choice(["east", "west", "north"], 2000, p=[0.5, 0.4, 0.1])),
            "age": rng.normal(60, 10, 2000),
            "urgent": (rng.random(2000) < 0.3).astype(float),
            "blank": np.nan,
            **{f"room_{k}": (room == k).astype(float) for k in range(4)},
        }
    )


def spoil(rows, kind, *columns):
    (fault,) = [fault for fault in faults_of(columns, rows) if fault.kind == kind]
    return fault.apply(rows, np.linspace(0, 1, len(rows)))


@pytest.mark.parametrize(
    ("columns", "kinds"),
    [
        (["ward"], ["swap", "missing", "stuck", "new_category"]),
        (["age"], ["missing", "stuck", "units", "creep"]),
        (["urgent"], ["swap", "missing", "stuck"]),
        (["room_0", "room_1", "room_2", "room_3"], ["swap", "missing", "stuck"]),
        (["ward", "age"], ["missing", "stuck"]),
        (["blank"], []),
    ],
)
def test_each_fault_changes_its_own_columns_alone_and_keeps_their_types(rows, columns, kinds):
    before = rows.copy()
    faults = faults_of(columns, rows)
    assert [fault.kind for fault in faults] == kinds
    for fault in faults:
        spoiled = fault.apply(rows, np.linspace(0, 1, len(rows)))
        assert not spoiled[columns].astype(object).equals(rows[columns].astype(object))
        assert spoiled.drop(columns=columns).equals(rows.drop(columns=columns))
        assert list(map(str, spoiled.dtypes)) == list(map(str, rows.dtypes))
    assert rows.equals(before)


def test_a_swap_exchanges_the_two_busiest_categories(rows):
    pairs = set(zip(rows["ward"], spoil(rows, "swap", "ward")["ward"], strict=True))
    assert pairs == {("east", "west"), ("west", "east"), ("north", "north")}


def test_a_one_hot_column_is_swapped_with_its_equally_busy_rival(rows):
    spoiled = spoil(rows, "swap", "room_1")
    assert spoiled["room_1"].equals(rows["room_2"])
    assert spoiled["room_2"].equals(rows["room_1"])


def test_a_lone_flag_is_turned_over(rows):
    assert spoil(rows, "swap", "urgent")["urgent"].equals(1 - rows["urgent"])


def test_a_creep_grows_from_nothing_to_the_interquartile_range(rows):
    added = spoil(rows, "creep", "age")["age"] - rows["age"]
    assert added.iloc[0] == 0
    assert added.iloc[-1] == pytest.approx(13.5, rel=0.1)
