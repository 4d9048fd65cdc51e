from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from monitor.errors import InputError
from monitor.explain import refitting, shapley_regression


@pytest.fixture(scope="module")
def world():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    rows["b"] += rows["a"]
    return rows, 2 * rows.a + rows.b - rows.c + rng.normal(size=300)


def test_the_shares_of_r2_are_those_of_fits_without_the_columns_and_add_up(world):
    rows, labels = world

    def r2(names):
        return LinearRegression().fit(rows[names], labels).score(rows[names], labels) if names else 0

    truth = dict.fromkeys(rows, 0.0)
    for order in map(list, permutations(rows)):
        for k, name in enumerate(order):
            truth[name] += (r2(order[: k + 1]) - r2(order[:k])) / 6
    found = shapley_regression(LinearRegression(), rows, labels)
    assert found.values == pytest.approx(truth) and found.base == pytest.approx(0)
    assert sum(found.values.values()) == pytest.approx(r2(list(rows))) == found.output
    assert "the R² is" in found.plot().get_suptitle().replace("\n", " ")


def test_two_copies_of_a_feature_share_its_credit(world):
    rows = world[0][["c"]].assign(copy=world[0].c)
    for row in (None, rows.head(1)):
        alone = shapley_regression(LinearRegression(), rows[["c"]], world[1], row=row).values["c"]
        both = shapley_regression(LinearRegression(), rows, world[1], row=row).values
        assert both == pytest.approx({"c": alone / 2, "copy": alone / 2}) and alone


def test_sampled_orders_come_near_the_exact_values_and_still_add_up(world, monkeypatch):
    rows = world[0].assign(d=world[0].a ** 3)
    exact = shapley_regression(LinearRegression(), rows, world[1])
    monkeypatch.setattr(refitting, "EXACT_FEATURES", 3)
    sampled = shapley_regression(LinearRegression(), rows, world[1])
    assert all(abs(sampled.values[name] - exact.values[name]) < 4 * sampled.standard_errors[name] for name in rows)
    assert sum(sampled.values.values()) == pytest.approx(exact.output) and exact.standard_errors is None


def test_a_classifier_in_a_pipeline_that_names_its_columns(world):
    rows = world[0][["c"]].assign(kind=np.where(world[0].a > 0, "p", "q"))
    labels = np.where(world[1] > 0, "yes", "no")
    steps = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(steps, LogisticRegression())
    found = shapley_regression(model, rows[:200], labels[:200], held_out=(rows[200:], labels[200:]))
    assert found.values["kind"] > found.values["c"] > 0
    one = shapley_regression(model, rows, labels, row=rows.head(1), of_class="no")
    assert one.base == pytest.approx(np.mean(labels == "no"))
    assert one.base + sum(one.values.values()) == pytest.approx(model.fit(rows, labels).predict_proba(rows)[0, 0])
    with pytest.raises(InputError, match="lack the feature 'kind'"):
        shapley_regression(model, rows, labels, row=rows.head(1)[["c"]])
