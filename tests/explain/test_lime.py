import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from lime.lime_tabular import LimeTabularExplainer

from monitor import LossExplainer
from monitor.explain import Case, sp_lime, tabular_lime
from monitor.explain.pick import submodular_pick
from tests.support.games import messy_model, numbers


def fitted(rows, labels):
    model = LGBMRegressor(n_estimators=40, learning_rate=0.3, n_jobs=1, verbose=-1).fit(rows, labels)
    return LossExplainer(model, rows), model


@pytest.mark.parametrize("features", [5, 3])
def test_it_agrees_with_the_lime_package(features):
    rng = np.random.default_rng(0)
    # Within a bin, the package draws from a cut normal and we draw real values. The two agree on flat data; on
    # skewed bins the package's draws lie further out.
    rows = pd.DataFrame(rng.uniform(-2, 2, (1000, 5)), columns=list("abcde")).assign(e=rng.integers(3, size=1000))
    explainer, model = fitted(rows, 3 * rows.a - 2 * rows.b + 0.5 * rows.c**2 + 4 * (rows.e == 1))
    row = pd.DataFrame([[1.5, 1.2, 0.1, 0.0, 1]], columns=rows.columns)
    peer = LimeTabularExplainer(rows.to_numpy(), mode="regression", categorical_features=[4], random_state=0)
    theirs = peer.explain_instance(row.to_numpy()[0], model.booster_.predict, num_features=features, num_samples=20_000)
    weights = dict(theirs.local_exp[1])
    ours = tabular_lime(Case(explainer, row), features=features, samples=20_000)
    np.testing.assert_allclose(numbers(ours), [weights.get(place, 0) for place in range(5)], atol=0.2)
    assert np.count_nonzero(numbers(ours)) == features
    assert ours.base == pytest.approx(theirs.intercept[1], abs=0.2)
    assert ours.r2 == pytest.approx(theirs.score, abs=0.03)


def test_a_poor_fit_says_so_and_a_good_one_does_not():
    rows = pd.DataFrame(np.random.default_rng(0).integers(2, size=(600, 3)), columns=list("abc"))
    parity = tabular_lime(Case(fitted(rows, rows.a ^ rows.b ^ rows.c)[0], rows.head(1)))
    additive = tabular_lime(Case(fitted(rows, rows.a + 2 * rows.b)[0], rows.head(1)))
    assert parity.r2 < 0.1 and "do not trust" in str(parity)
    assert additive.r2 > 0.99 and "do not trust" not in str(additive) and "R² 1.00" in str(additive)


def test_a_gap_that_the_background_never_has_gets_its_weight():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": np.where(rng.random(800) < 0.2, np.nan, rng.normal(size=800)), "b": rng.normal(size=800)})
    _, model = fitted(rows, 10.0 * rows.a.isna())
    case = Case(LossExplainer(model, rows.dropna()), rows[rows.a.isna()].head(1))
    assert tabular_lime(case).values["a"] == pytest.approx(10, abs=0.3)
    assert "a is missing" in str(tabular_lime(case))


def test_it_is_seeded():
    explainer, _, rows, labels = messy_model()
    case = Case(explainer, rows.tail(1), labels[-1])
    assert tabular_lime(case).values == tabular_lime(case).values != tabular_lime(case, seed=1).values


def test_the_pick_takes_what_is_new_and_not_a_second_of_the_same():
    weights = np.array([[9, 9, 0, 0], [9, 8, 0, 0], [0, 0, 1, 0], [0, 0, 1, 1.0]])
    assert submodular_pick(weights, 4) == ([0, 3], 1.0)
    assert submodular_pick(weights, 1)[1] == pytest.approx((18**0.5 + 17**0.5) / (18**0.5 + 17**0.5 + 2**0.5 + 1))


def test_sp_lime_picks_a_row_of_each_kind():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"room": pd.Categorical(rng.choice(list("pqrs"), 600)), "noise": rng.normal(size=600)})
    explainer, _ = fitted(rows, 5.0 * (rows.room == "p") - 5.0 * (rows.room == "q"))
    incident = pd.concat([rows[rows.room == "p"].head(9), rows[rows.room == "q"].head(1)])
    pick = sp_lime(Case(explainer, incident), 2, features=1, samples=300)
    assert [rows.room[int(row)] for row in pick.fits] == ["p", "q"]
    assert pick.coverage == 1
