"""Every method on models of each family, with gaps and unseen categories in the row."""

import io

import numpy as np
import pytest

from monitor import LossExplainer, explain
from monitor.explain.plots.style import save
from monitor.explain.trees import has_trees
from tests.support import zoo
from tests.support.games import numbers

FAMILIES = [
    "xgboost", "lightgbm poisson", "histogram multiclass", "histogram quantile", "catboost categories",
    "catboost combinations", "forest binary", "logistic", "pipeline forest", "pipeline components",
]  # fmt: skip


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("place", [0, 1])
def test_the_methods_add_up_to_the_librarys_own_margin(name, place):
    model, (rows, labels) = zoo.fitted(name), zoo.traffic(name, 60, seed=1)
    explainer, row = LossExplainer(model, rows[2:14], threads=1), rows.iloc[[place]]
    case, causes = explain.Case(explainer, row), {"dose": ["age"]}
    own = np.reshape(zoo.KINDS[name].margin(model, rows), (len(rows), -1))[place, case.output_index]
    results = [method(case) for method in (explain.background_shap, explain.independent_shap, explain.kernel_shap)]
    results += [explain.shapley_flow(case, causes)] if place else [explain.asymmetric_shap(case, causes)]
    if has_trees(explainer):
        results.append(explain.interaction_values(case))
        np.testing.assert_allclose(numbers(results[-1]), numbers(results[0]), atol=1e-5)
    for result in results:
        assert result.base + numbers(result).sum() == pytest.approx(own, abs=1e-4), result.method
    np.testing.assert_allclose(numbers(results[2]), numbers(results[0]), atol=1e-5)
    of_loss = explain.Case(explainer, row, labels[place])
    assert explain.tabular_lime(of_loss, samples=200).output == pytest.approx(explain.background_shap(of_loss).output)


@pytest.mark.filterwarnings("error")
def test_names_are_never_read_as_mathematics():
    rows = zoo.patients(30, seed=0)[0][["age", "dose"]].set_axis(["$\\oops$", "_a \\$ b$"], axis=1).fillna(0.0)
    case = explain.Case(LossExplainer(lambda frame: frame.prod(axis=1), rows), rows.tail(1))
    seats = explain.apportion(dict.fromkeys(rows, 1.0), 4)
    for result in (explain.background_shap(case), explain.shapley_flow(case, {"$\\oops$": ["_a \\$ b$"]}), seats):
        drawn = io.BytesIO()
        save(result.plot(), drawn, "svg")
        assert all(name in drawn.getvalue().decode() and name in str(result) for name in rows)
