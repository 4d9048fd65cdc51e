"""A candidate against what served, on the same rows."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest

from monitor.errors import InputError
from monitor.remedies.intervals import over_days
from tests.support.shop import FEATURES, day, model_text, own_predictions, traffic

ROWS = 100
CLEAN = traffic(48, ROWS)
NUMBER = np.arange(len(CLEAN)) // ROWS
PAST = traffic(1, 4000, seed=7)


def framed(rows, features):
    return rows[features].astype({name: "category" for name in ("region", "till") if name in features})


def trained(rows=PAST, features=FEATURES, objective="l2"):
    options = {"objective": objective, "num_leaves": 6, "learning_rate": 0.25, "num_threads": 1, "verbose": -1}
    return lightgbm.train(options, lightgbm.Dataset(framed(rows, list(features)), rows.minutes), 30)


def gap(candidate, rows, served=None):
    served = own_predictions("regression", rows) if served is None else served
    own = candidate.predict(framed(rows, candidate.feature_name()))
    return (own - rows.minutes) ** 2 - (served - rows.minutes) ** 2


OFF_IN_ONE_REGION = trained(PAST.assign(minutes=PAST.minutes + 10 * (PAST.region == "NA")))


@pytest.fixture(scope="module")
def result(analyzed):
    return analyzed(CLEAN, segments=["region"])


def test_a_worse_candidate_s_feature_and_segment_are_named(result):
    found, rows = result.compare(OFF_IN_ONE_REGION, since=day(34)), CLEAN[NUMBER >= 34]
    true = gap(OFF_IN_ONE_REGION, rows)
    assert (found["verdict"], found["rows"], found["days"], found["since"]) == ("worse", len(rows), 14, str(day(34)))
    assert found["low"] < found["difference"] == pytest.approx(true.mean()) and found["difference"] < found["high"]
    assert found["features"][0]["feature"] == "region" and found["segments"][0]["value"] == "NA"
    # The rest is the level: a third of the rows are 10 too high, and the mean prediction 10/3.
    assert [found["features"][0]["difference"], found["rest"]] == pytest.approx([200 / 9, 100 / 9], rel=0.15)
    by_region = {each["value"]: each["difference"] for each in found["segments"]}
    assert by_region == pytest.approx(dict(true.groupby(rows.region).mean()))
    json.dumps(found, allow_nan=False)


def test_the_same_model_differs_in_nothing_and_another_fit_is_undecided(result):
    same = result.compare(lightgbm.Booster(model_str=model_text("regression")))
    assert (same["verdict"], same["low"], same["high"], same["rows"]) == ("undecided", 0, 0, 20 * ROWS)
    assert [each["difference"] for each in same["features"]] == pytest.approx([0] * 5, abs=1e-6)
    assert result.compare(trained(traffic(1, 6000, seed=8)))["verdict"] == "undecided"
    one_day = result.compare(OFF_IN_ONE_REGION, since=day(47))
    assert (one_day["verdict"], one_day["low"]) == ("undecided", None)


def test_a_candidate_may_have_another_loss_and_read_other_logged_columns(analyzed):
    past, rows = (each.assign(minutes=each.minutes + 8 * each.late) for each in (PAST, CLEAN))
    candidate = trained(past, [*FEATURES[1:], "age", "late"], "poisson")
    found = analyzed(rows).compare(candidate)
    assert (found["verdict"], found["features"][-1]["feature"]) == ("better", "late")
    assert found["difference"] == pytest.approx(gap(candidate, rows[NUMBER >= 28]).mean())
    level = (8 * rows.late.mean()) ** 2  # which the old model lacked too
    assert found["rest"] == pytest.approx(-level, rel=0.35)


def test_broken_days_are_repaired_or_left_out_and_what_was_served_counts(analyzed):
    lost = np.isin(NUMBER, [31, 32])
    rows = CLEAN.assign(age=CLEAN.age * np.where(NUMBER >= 44, 12, 1), region=CLEAN.region.mask(lost))
    rows["served"] = own_predictions("regression", rows) + 30 * (NUMBER == 38)
    found = analyzed(rows, prediction="served").compare(OFF_IN_ONE_REGION)
    assert found["left_out_days"] == [str(day(31)), str(day(32))] and len(found["repaired_days"]) == 4
    assert len(found["warnings"]) == 2
    true = gap(OFF_IN_ONE_REGION, CLEAN, own_predictions("regression", CLEAN) + 30 * (NUMBER == 38))
    assert found["difference"] == pytest.approx(true[(NUMBER >= 28) & ~lost].mean())


def test_what_cannot_be_compared_is_refused_with_its_cause(result):
    with pytest.raises(InputError, match="lacks rows or final labels"):
        result.compare(OFF_IN_ONE_REGION, since="2030-01-01")
    with pytest.raises(InputError, match=r"candidate cannot be compared.*'unlogged'"):
        result.compare(trained(PAST.assign(unlogged=PAST.age), ["unlogged"]))
    with pytest.raises(InputError, match="candidate cannot be compared"):
        result.compare(lightgbm.Booster(model_str=model_text("binary")))


def test_the_command_takes_a_file_or_a_version_and_agrees_with_analyze(result, open_shop, command):
    shop = open_shop(segments=["region"], versions=[{"name": "next", "model": "next.txt", "from": day(400)}])
    OFF_IN_ONE_REGION.save_model(shop.folder / "next.txt")
    shop.ingest(CLEAN)
    shop.run(day(47))
    found = json.loads(command(shop, "compare", "shop", "next", "--json").stdout)
    expected = result.compare(OFF_IN_ONE_REGION)
    for key in ("features", "segments"):
        pd.testing.assert_frame_equal(pd.DataFrame(found.pop(key)), pd.DataFrame(expected.pop(key)))
    assert found == expected | {
        key: pytest.approx(value) for key, value in expected.items() if isinstance(value, float)
    }
    said = command(shop, "compare", "shop", shop.folder / "next.txt").stdout
    assert said.startswith("Worse: the candidate's loss is") and "region = NA" in said


@pytest.mark.parametrize(("days", "memory"), [(7, 0.0), (28, 0.0), (28, 0.5)])
def test_the_interval_covers_a_mean_of_days_that_share_their_luck(days, memory):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(600):
        luck, sizes = [0.0], rng.integers(50, 500, days).astype(float)
        for shock in rng.normal(size=days + 10):
            luck.append(memory * luck[-1] + shock)
        low, high = over_days(np.array(luck[-days:]) * sizes, sizes, squares=0.0)
        covered += low < 0 < high
    assert 0.925 < covered / 600 < 0.995
