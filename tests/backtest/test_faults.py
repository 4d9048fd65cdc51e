import numpy as np
import pandas as pd
import pytest

from monitor.backtest.faults import faults_of
from monitor.traffic.rows import Rows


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


def logged(rows, labels=None):
    labels = np.random.default_rng(1).normal(50, 8, len(rows)).astype(str) if labels is None else labels
    log = pd.DataFrame({"id": rows.index.astype(str), "label": pd.Series(labels, dtype=object)})
    return Rows(rows, log)


def applied(sample, kind, *columns, classifies=False):
    (fault,) = [fault for fault in faults_of(columns, sample, classifies, ["ward"]) if fault.kind == kind]
    return fault.apply(sample, np.linspace(0, 1, len(sample)))


def spoil(rows, kind, *columns):
    return applied(logged(rows), kind, *columns).features


@pytest.mark.parametrize(
    ("columns", "kinds"),
    [
        (["ward"], "swap missing stuck new_category scrambled recoded tenth rollout one_day shift"),
        (
            ["age"],
            "missing stuck units creep scrambled offset clipped rounded noise sentinel tenth segment rollout "
            "one_day shift",
        ),
        (["urgent"], "swap missing stuck scrambled tenth segment rollout one_day shift"),
        (["room_0", "room_1", "room_2", "room_3"], "swap missing stuck scrambled tenth segment rollout one_day"),
        (["ward", "age"], "missing stuck scrambled tenth rollout one_day"),
        (["blank"], ""),
    ],
)
def test_each_fault_changes_its_own_columns_or_the_labels_alone_and_keeps_the_types(rows, columns, kinds):
    before, sample = rows.copy(), logged(rows)
    faults = faults_of(columns, sample, classifies=False, segments=["ward"])
    assert [fault.kind for fault in faults] == kinds.split()
    for fault in faults:
        spoiled = fault.apply(sample, np.linspace(0, 1, len(rows)))
        assert spoiled.features[columns].astype(object).equals(rows[columns].astype(object)) == (fault.kind == "shift")
        assert spoiled.log.equals(sample.log) == (fault.kind != "shift")
        assert spoiled.features.drop(columns=columns).equals(rows.drop(columns=columns))
        assert list(map(str, spoiled.features.dtypes)) == list(map(str, rows.dtypes))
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


def test_scrambled_values_look_as_usual_but_are_other_rows(rows):
    ages = spoil(rows, "scrambled", "age")["age"]
    assert set(ages) <= set(rows["age"])
    assert ages.std() == pytest.approx(10, rel=0.05)
    assert abs(ages.corr(rows["age"])) < 0.1


def test_a_scrambled_group_stays_one_hot(rows):
    rooms = [f"room_{k}" for k in range(4)]
    assert (spoil(rows, "scrambled", *rooms)[rooms].sum(axis=1) == 1).all()


def test_a_measurement_is_offset_clipped_rounded_or_noisy(rows):
    age, (low, median, high) = rows["age"], rows["age"].quantile([0.25, 0.5, 0.75])
    offset, clipped, rounded, noisy = (
        spoil(rows, kind, "age")["age"] for kind in ("offset", "clipped", "rounded", "noise")
    )
    assert (offset - age).to_numpy() == pytest.approx(high - low)
    assert clipped.equals(age.clip(upper=median))
    assert set(rounded) == {30, 60, 90} and (rounded - age).abs().max() <= 15
    assert [(noisy - age).mean(), (noisy - age).std()] == pytest.approx([0, high - low], abs=1)


def test_a_sentinel_takes_the_place_of_some_values(rows):
    ages = spoil(rows, "sentinel", "age")["age"]
    assert (ages == -999).mean() == pytest.approx(0.05, abs=0.015)
    assert ((ages == -999) | (ages == rows["age"])).all()


def test_each_code_becomes_the_next(rows):
    pairs = set(zip(rows["ward"], spoil(rows, "recoded", "ward")["ward"], strict=True))
    assert pairs == {("east", "north"), ("north", "west"), ("west", "east")}


def test_a_failed_join_takes_its_columns_from_the_same_rows(rows):
    faults = faults_of(["age"], logged(rows), classifies=False, joined=["ward", "urgent"])
    [fault] = [each for each in faults if each.kind == "failed_join"]
    lost = fault.apply(logged(rows), np.ones(len(rows))).features.drop(columns="blank").isna().sum(axis=1)
    assert lost.value_counts(normalize=True).to_dict() == pytest.approx({0: 0.7, 3: 0.3}, abs=0.03)


def test_a_rollout_strikes_ever_more_rows(rows):
    struck = spoil(rows, "rollout", "ward")["ward"].isna().to_numpy()
    assert struck.reshape(4, -1).mean(axis=1) == pytest.approx([1 / 8, 3 / 8, 5 / 8, 7 / 8], abs=0.05)


def test_a_tenth_of_rows_gets_other_units_or_turns_null(rows):
    factors = (spoil(rows, "tenth", "age")["age"] / rows["age"]).round()
    assert factors.value_counts(normalize=True).to_dict() == pytest.approx({1: 0.9, 10: 0.1}, abs=0.02)
    assert spoil(rows, "tenth", "ward")["ward"].isna().mean() == pytest.approx(0.1, abs=0.02)


def test_a_segments_fault_lies_in_its_second_commonest_value(rows):
    assert spoil(rows, "segment", "urgent")["urgent"].isna().equals(rows["ward"] == "west")


def test_a_shift_raises_the_labels_of_a_numbers_top_quarter(rows):
    sample = logged(rows)
    added = applied(sample, "shift", "age").log["label"].astype(float) - sample.log["label"].astype(float)
    assert added.to_numpy() == pytest.approx(4 * (rows["age"] >= rows["age"].quantile(0.75)).to_numpy(), rel=0.05)


def test_a_classifiers_shift_turns_labels_into_the_rarest_class_and_makes_none_up(rows):
    sample = logged(rows, np.random.default_rng(1).choice(["no", "yes", None], len(rows), p=[0.7, 0.2, 0.1]))
    old, new = sample.log["label"], applied(sample, "shift", "ward", classifies=True).log["label"]
    turned = (new == "yes")[old == "no"].groupby(rows["ward"], observed=True).mean()
    assert turned.to_dict() == pytest.approx({"east": 0.3, "west": 0, "north": 0}, abs=0.05)
    assert new.isna().equals(old.isna())
