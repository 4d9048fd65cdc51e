"""Each Shapley method against brute force over coalitions of the library's own predictions."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from lightgbm import LGBMRegressor
from sklearn.linear_model import LinearRegression

from monitor import LossExplainer
from monitor.errors import InputError
from monitor.explain import Case, background_shap, independent_shap, interaction_values, kernel_shap, path_shap
from monitor.explain.trees import split_gains
from tests.support.games import messy_model, numbers, shapley, shapley_interactions, worths

TASKS = ["regression", "binary", "multiclass"]


def odd_row(rows):
    return rows[rows["age"].isna() & (rows["kind"] == "b") & (rows["flag"] == 1)].tail(1)


def margins(model, case):
    return lambda frame: model.predict(frame, raw_score=True).reshape(len(frame), -1)[:, case.output_index]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("method", [background_shap, kernel_shap, interaction_values])
def test_values_of_the_prediction_are_exact(task, method):
    explainer, model, rows, _ = messy_model(task)
    case = Case(explainer, odd_row(rows))
    worth = worths(margins(model, case), odd_row(rows), rows.head(12))
    result = method(case)
    np.testing.assert_allclose(numbers(result), shapley(worth).mean(axis=1), atol=1e-6)
    assert result.base == pytest.approx(worth[(False,) * 5].mean(), abs=1e-6)
    assert result.output == pytest.approx(worth[(True,) * 5].mean())


def test_kernel_shap_of_the_loss_is_the_shapley_value_of_the_loss_game():
    explainer, model, rows, _ = messy_model()
    worth = worths(lambda frame: (model.predict(frame) - 1.5) ** 2, odd_row(rows), rows.head(12))
    result = kernel_shap(Case(explainer, odd_row(rows), 1.5))
    np.testing.assert_allclose(numbers(result), shapley(worth).mean(axis=1), atol=1e-8)


def test_sampled_kernel_shap_is_seeded_additive_and_near_the_exact_values():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(800, 16))).add_prefix("x")
    labels = rows.x0 * rows.x1 * rows.x2 + rows @ np.linspace(0, 1, 16)
    model = LGBMRegressor(n_estimators=30, n_jobs=1, verbose=-1).fit(rows, labels)
    case = Case(LossExplainer(model, rows.head(10)), rows.tail(1))
    exact = numbers(background_shap(case))
    few, many = (kernel_shap(case, coalitions=count) for count in (100, 3000))
    assert few.base + numbers(few).sum() == pytest.approx(few.output)
    assert np.abs(numbers(many) - exact).max() < min(0.02 * np.abs(exact).max(), np.abs(numbers(few) - exact).max())
    assert kernel_shap(case, coalitions=100).values == few.values != kernel_shap(case, coalitions=100, seed=1).values


def test_independent_shap_has_one_baseline_at_the_means_and_the_commonest_category():
    explainer, model, rows, _ = messy_model()
    background = rows.head(12)
    means = background.head(1).assign(**background.drop(columns="kind").mean(), kind=background["kind"].mode()[:1])
    worth = worths(model.predict, odd_row(rows), means)
    np.testing.assert_allclose(
        numbers(independent_shap(Case(explainer, odd_row(rows)))), shapley(worth)[:, 0], atol=1e-6
    )


@pytest.mark.parametrize("task", TASKS)
def test_path_dependent_values_are_lightgbms_own(task):
    explainer, model, rows, _ = messy_model(task)
    case = Case(explainer, odd_row(rows))
    own = model.predict(odd_row(rows), pred_contrib=True).reshape(-1, 6)[case.output_index]
    np.testing.assert_allclose([*numbers(path_shap(case)), path_shap(case).base], own, atol=1e-9)


def test_path_dependent_values_and_gains_are_xgboosts_own():
    _, _, rows, labels = messy_model()
    model = xgboost.XGBRegressor(n_estimators=15, enable_categorical=True, n_jobs=1).fit(rows, labels)
    explainer, booster = LossExplainer(model, rows.head(5)), model.get_booster()
    own = booster.predict(xgboost.DMatrix(rows.tail(3), enable_categorical=True), pred_contribs=True)
    np.testing.assert_allclose(numbers(path_shap(Case(explainer, rows.tail(3)))), own.mean(axis=0)[:-1], atol=1e-5)
    gains = booster.get_score(importance_type="total_gain")
    np.testing.assert_allclose(split_gains(explainer), [gains[name] for name in rows], rtol=1e-4)


def test_interaction_values_of_prediction_and_loss_are_exact_and_find_the_pair():
    explainer, model, rows, _ = messy_model()
    row, background = odd_row(rows), rows.head(12)
    by_background = shapley_interactions(worths(model.predict, row, background))
    plain = interaction_values(Case(explainer, row))
    np.testing.assert_allclose(plain.matrix, by_background.mean(axis=2), atol=1e-9)
    assert plain.to_dict()["pairs"][0]["features"] == ["flag", "kind"]
    slopes = model.predict(row) + model.predict(background) - 2 * 1.5
    of_loss = interaction_values(Case(explainer, row, 1.5))
    np.testing.assert_allclose(of_loss.matrix, (by_background * slopes).mean(axis=2), atol=1e-8)


@pytest.mark.parametrize("task", TASKS)
def test_interactions_of_the_loss_add_up_to_the_shap_loss_values_of_groups_too(task):
    _, model, rows, labels = messy_model(task)
    case = Case(LossExplainer(model, rows.head(12), groups={"both": ["size", "kind"]}), rows.tail(4), labels[-4:])
    np.testing.assert_allclose(numbers(interaction_values(case)), numbers(background_shap(case)), atol=1e-5)


def test_a_class_can_be_chosen_and_a_series_is_a_row():
    explainer, model, rows, _ = messy_model("multiclass")
    result = background_shap(Case(explainer, rows.iloc[20], of_class="mid"))
    assert result.of == "score of class mid"
    assert result.output == pytest.approx(model.predict(rows.iloc[[20]], raw_score=True)[0, 2])


def test_what_a_method_cannot_do_is_refused():
    explainer, _, rows, labels = messy_model()
    line = LossExplainer(LinearRegression().fit(rows[["size"]], labels), rows.head(5))
    refusals = {
        "only the prediction": lambda: path_shap(Case(explainer, rows.head(1), 1.0)),
        "no trees": lambda: interaction_values(Case(line, rows.head(1))),
        "one row, not 2": lambda: kernel_shap(Case(explainer, rows.head(2))),
        "at least 10 coalitions": lambda: kernel_shap(Case(explainer, rows.head(1)), coalitions=3),
        "without a label": lambda: Case(explainer, rows.head(1), [np.nan]),
        "no rows": lambda: Case(explainer, rows.head(0)),
        "only for the prediction of a multiclass": lambda: Case(explainer, rows.head(1), of_class="a"),
    }
    for message, call in refusals.items():
        with pytest.raises(InputError, match=message):
            call()
