import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.seats_correlation import rank_correlations
from monitor.errors import InputError
from monitor.explain import apportion
from monitor.explain.plots.layouts import seat_places

VOTES = {"a": 100_000, "b": 80_000, "c": 30_000, "d": 20_000}


def test_the_textbook_election():
    assert apportion(VOTES, 8).seats == {"a": 4, "b": 3, "c": 1, "d": 0}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 1000), min_size=1, max_size=8).filter(any), st.integers(1, 60))
def test_no_unseated_quotient_beats_a_seated_one(counts, seats):
    votes = {f"p{place}": count for place, count in enumerate(counts)}
    won = apportion(votes, seats).seats
    assert sum(won.values()) == seats
    assert max(votes[p] / (won[p] + 1) for p in votes) <= min(votes[p] / won[p] for p in votes if won[p])


def test_an_alliance_wins_what_its_members_alone_would_not():
    assert apportion(VOTES, 8, alliances={"small": ["[cd]"]}).seats == {"a": 4, "b": 3, "small": 1}
    assert apportion(VOTES, 4).seats == {"a": 2, "b": 2, "c": 0, "d": 0}
    assert apportion(VOTES, 4, alliances={"small": ["c", "d"]}).seats == {"a": 2, "b": 1, "small": 1}


def test_excluded_features_neither_vote_nor_sit():
    assert apportion(VOTES, 8, exclude=["a"]).seats == {"b": 5, "c": 2, "d": 1}
    assert apportion(VOTES, 8, exclude=["d"], alliances={"small": ["c", "d"]}).votes["small"] == 30_000


def test_votes_under_the_threshold_go_to_the_others_in_proportion():
    result = apportion(VOTES, 9, threshold=0.15)
    assert result.seats == {"a": 5, "b": 4, "c": 0, "d": 0}
    assert result.votes == pytest.approx({"a": 230_000 * 5 / 9, "b": 230_000 * 4 / 9, "c": 0, "d": 0})


def test_a_name_that_looks_like_a_pattern_is_a_name():
    assert apportion({"x[0]": 5, "x0": 1}, 2, exclude=["x[0]"]).seats == {"x0": 2}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seats": 0}, "from 1 to 1000"),
        ({"threshold": 5}, "such as 0.05"),
        ({"threshold": 0.9}, "lower the threshold"),
        ({"exclude": ["aa"]}, "did you mean 'a'"),
        ({"exclude": ["*"]}, "No feature has any votes"),
        ({"alliances": {"x": ["a"], "y": ["a", "b"]}}, "keep it in one alliance"),
        ({"alliances": {"a": ["b", "c"]}}, "rename the alliance"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        apportion(VOTES, **options)


@pytest.mark.parametrize("seats", [1, 2, 8, 100, 1000])
def test_the_chart_has_a_place_for_every_seat(seats):
    assert len(np.unique(seat_places(seats)[0].round(6), axis=0)) == seats


def test_seats_by_gain_rank_the_breast_cancer_features_much_as_shap_does():
    assert rank_correlations(seed=0)["LightGBM"] > 0.8
