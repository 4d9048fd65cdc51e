"""Shapley Flow and asymmetric Shapley values."""

from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy.stats import chisquare

from monitor import LossExplainer
from monitor.errors import InputError
from monitor.explain import Case, asymmetric_shap, background_shap, independent_shap, shapley_flow
from monitor.explain.causal.asymmetric import causal_orders
from monitor.explain.causal.graph import Graph
from tests.support.games import messy_model, numbers

CHAIN = {"x2": ["x1"], "x3": ["x2"], "x4": ["x3"]}
SPRINKLER = {"rain": ["season"], "sprinkler": ["season"], "wet": ["rain", "sprinkler"]}


def test_a_chain_of_four_copies():
    first = np.random.default_rng(0).normal(size=100)
    rows = pd.DataFrame(dict.fromkeys(["x1", "x2", "x3", "x4"], first))
    case = Case(LossExplainer(lambda frame: frame["x4"], rows), rows.head(1) * 0 + 1.82)
    change = 1.82 - first.mean()
    np.testing.assert_allclose(numbers(independent_shap(case)), [0, 0, 0, change], atol=1e-9)
    np.testing.assert_allclose(numbers(asymmetric_shap(case, CHAIN)), [change, 0, 0, 0], atol=1e-9)
    chain = dict.fromkeys([("x1", "x2"), ("x2", "x3"), ("x3", "x4"), ("x4", None)], change)
    assert shapley_flow(case, CHAIN).edges == pytest.approx(
        chain | {(x, None): 0 for x in ("x1", "x2", "x3")}, abs=1e-9
    )


def lawn(size):
    """It rains in every winter and in a fifth of summers; the sprinkler runs in summer; either wets the path."""
    rng = np.random.default_rng(0)
    summer = np.arange(size) % 2 == 0
    rain = ~summer | (rng.random(size) < 0.2)
    season = pd.Categorical(np.where(summer, "summer", "winter"))
    return pd.DataFrame({"season": season, "rain": rain * 1, "sprinkler": summer * 1, "wet": (rain | summer) * 1})


def test_the_sprinkler_example():
    rows = lawn(2000)
    dry_summer = rows[(rows.season == "summer") & (rows.rain == 0)].head(1)
    case = Case(LossExplainer(lambda frame: 3.0 * frame["rain"] + frame["sprinkler"], rows), dry_summer)
    flow = shapley_flow(case, SPRINKLER)
    # The model never reads the season, so only the graph can credit it.
    assert background_shap(case).values["season"] == pytest.approx(0, abs=1e-9)
    assert flow.edges["season", None] == flow.edges["wet", None] == pytest.approx(0, abs=1e-9)
    # Half the background is winter, with the sprinkler off, and only the season turns it on.
    assert flow.edges["season", "sprinkler"] == pytest.approx(0.5)
    assert flow.values["sprinkler"] == pytest.approx(0, abs=1e-9)
    # Of winter's rain, the season stops 0.8 if it comes first and all if it comes after this day's own luck.
    assert flow.edges["season", "rain"] == pytest.approx(-3 * 0.5 * 0.9, abs=0.05)
    assert flow.edges["rain", None] == pytest.approx(-3 * rows.rain.mean())
    # Causes first: the season alone gets what summer is worth, and the rain what is left.
    asymmetric = asymmetric_shap(case, SPRINKLER).values
    assert asymmetric == pytest.approx({"season": -1.2 + 0.5, "rain": -0.6, "sprinkler": 0, "wet": 0}, abs=0.06)


@pytest.mark.parametrize(("task", "of_loss"), [("regression", False), ("regression", True), ("multiclass", True)])
def test_credit_is_conserved_across_every_cut(task, of_loss):
    explainer, _, rows, labels = messy_model(task)
    causes = {"age": ["size", "kind"], "flag": ["age", "size"], "kind": ["noise"]}
    case = Case(explainer, rows[rows.age.isna()].tail(1), labels[-1] if of_loss else None)
    flow = shapley_flow(case, causes, rows)
    assert max(abs(credit) for (_, end), credit in flow.edges.items() if end) > 1e-4
    cuts = 0
    for upstream in (set(names) for size in range(6) for names in combinations(rows, size)):
        if all(set(causes.get(name, [])) <= upstream for name in upstream):
            crossing = sum(credit for (a, b), credit in flow.edges.items() if a in upstream and b not in upstream)
            beginning_below = sum(credit for name, credit in flow.values.items() if name not in upstream)
            assert crossing + beginning_below == pytest.approx(flow.output - flow.base)
            cuts += 1
    assert cuts == 8
    asymmetric = asymmetric_shap(case, causes, rows)
    assert asymmetric.base + numbers(asymmetric).sum() == pytest.approx(case.output)


@pytest.mark.parametrize("method", [shapley_flow, asymmetric_shap])
def test_without_edges_they_are_shapley_values(method):
    explainer, _, rows, _ = messy_model()
    case = Case(explainer, rows.tail(1))
    np.testing.assert_allclose(numbers(method(case, {})), numbers(background_shap(case)), atol=1e-6)


def patients(size, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"weight": rng.normal(80, 12, size), "height": rng.normal(1.75, 0.08, size)})
    rows["age"] = rng.uniform(20, 80, size)
    return derived(rows), rows.weight / rows.height**2 + rows.age / 10 + rng.normal(0, 0.5, size)


def derived(rows):
    bmi = rows.weight / rows.height**2
    return rows.assign(bmi=bmi, band=pd.cut(bmi, [0, 25, 30, np.inf], labels=["lean", "heavy", "obese"]))


FAULTS = {
    "pounds": ("weight", lambda rows: derived(rows.assign(weight=rows.weight * 2.2))),
    "gap": ("weight", lambda rows: derived(rows.assign(weight=np.nan))),
    "formula": ("bmi", lambda rows: rows.assign(bmi=rows.bmi + 8)),
}


@pytest.mark.parametrize("method", [shapley_flow, asymmetric_shap])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_loss_flows_back_to_the_column_that_broke_even_if_the_model_never_reads_it(method, fault):
    (reference, labels), (today, truth) = patients(600, 0), patients(100, 1)
    model = LGBMRegressor(n_estimators=30, learning_rate=0.3, n_jobs=1, verbose=-1)
    explainer = LossExplainer(model.fit(reference[["age", "bmi", "band"]], labels), reference.head(100))
    causes = {"bmi": ["weight", "height"], "band": ["bmi"]}
    culprit, breaking = FAULTS[fault]
    healthy, broken = (method(Case(explainer, rows, truth), causes, reference) for rows in (today, breaking(today)))
    added = {name: broken.values[name] - healthy.values[name] for name in broken.values}
    assert added[culprit] > 0.7 * (broken.output - healthy.output) > 0


def test_orders_are_drawn_evenly():
    # Taking any free node next would put c before a in half of all orders, not a third.
    graph = Graph({"b": ["a"], "d": ["b", "c"]}, {name: [name] for name in "abcde"}, [])
    counts = Counter(map("".join, causal_orders(graph, 3000, np.random.default_rng(0))))
    assert {order.replace("e", "") for order in counts} == {"abcd", "acbd", "cabd"} and len(counts) == 15
    assert chisquare(list(counts.values())).pvalue > 0.01


def test_sampled_values_are_seeded_and_have_standard_errors():
    explainer, _, rows, _ = messy_model()
    first, again, other = (shapley_flow(Case(explainer, rows.tail(1)), {"flag": ["kind"]}, seed=s) for s in (0, 0, 1))
    assert first.values == again.values != other.values
    assert all(abs(first.values[name] - other.values[name]) <= 6 * first.standard_errors[name] for name in rows)


@pytest.mark.parametrize(
    ("causes", "message"),
    [({"age": ["size"], "size": ["age"]}, "in a circle"), ({"age": ["sise"]}, "did you mean 'size'")],
)
def test_mistakes_in_the_graph_are_named(causes, message):
    explainer, _, rows, _ = messy_model()
    with pytest.raises(InputError, match=message):
        shapley_flow(Case(explainer, rows.head(1)), causes)
