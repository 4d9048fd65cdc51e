"""The checks that every kind of model must pass."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose

from monitor import LossExplainer
from monitor.models.inputs import category_text
from tests.support import oracle
from tests.support.zoo import KINDS, fitted, traffic

pytestmark = [
    pytest.mark.parametrize("name", KINDS),
    pytest.mark.filterwarnings("ignore:X does not have valid feature names", "ignore:.*eval_set"),
]


@cache
def explainer_of(name):
    return LossExplainer(fitted(name), traffic(name, 12, seed=1)[0], **KINDS[name].options)


def test_reproduces_the_librarys_own_predictions_and_adds_up_to_their_loss(name):
    kind, explainer = KINDS[name], explainer_of(name)
    rows, labels = traffic(name, 150 if kind.exact else 20, seed=2)
    native = np.asarray(kind.margin(fitted(name), rows), dtype=float).reshape(len(rows), -1)
    result = explainer.explain(rows, labels)

    assert explainer.exact == kind.exact
    assert result.features == tuple(rows.columns)
    assert result.standard_errors is None
    assert_allclose(explainer.score(rows).margin, native, atol=3e-6)
    losses = [kind.loss(margin, label) for margin, label in zip(native, labels, strict=True)]
    assert_allclose(result.values.sum(1) + result.base_values, losses, rtol=1e-5, atol=1e-5)


def test_matches_brute_force_also_on_missing_and_unseen_values(name):
    kind, (rows, labels), background = KINDS[name], traffic(name, 3, seed=3), traffic(name, 12, seed=1)[0]
    result, attribution = explainer_of(name).explain(rows, labels), explainer_of(name).attribute(rows, labels)
    for k, label in enumerate(labels):
        values, base, shap = oracle.loss_values(
            lambda frame: kind.margin(fitted(name), frame), kind.loss, rows[k : k + 1], label, background,
            [[column] for column in rows],
        )  # fmt: skip
        assert np.abs(shap).max() > 1e-3
        assert_allclose(result.values[k], values, rtol=1e-5, atol=1e-5)
        assert_allclose(result.base_values[k], base, rtol=1e-5)
        assert_allclose(attribution.shap_loss[k], values, rtol=1e-5, atol=1e-5)
        assert_allclose(attribution.shap[k], shap, atol=3e-6)


def test_its_file_gives_the_same_values_on_rows_as_the_daily_job_holds_them(name, tmp_path):
    model, path = fitted(name), tmp_path / "model.ubj"
    if hasattr(model, "booster_"):
        model.booster_.save_model(path)
    elif hasattr(model, "save_model") and "zero missing" not in name:  # XGBoost's own file does not keep `missing`
        model.save_model(path)
    else:
        skops.io.dump(model, path)
    inputs, (rows, labels) = explainer_of(name).model.inputs, traffic(name, 5, seed=4)

    def checked(frame):
        texts = {one.name for one in inputs if one.kind == "category"}
        return pd.DataFrame(
            {
                key: column.astype(object).map(category_text, na_action="ignore").astype("category")
                if key in texts
                else column.astype(float)
                for key, column in reversed(list(frame.items()))
            }
        )

    from_file = LossExplainer(path, checked(traffic(name, 12, seed=1)[0]), **KINDS[name].options)
    values = from_file.explain(checked(rows), [str(label) for label in labels]).values
    assert_allclose(values, explainer_of(name).explain(rows, labels).values, atol=1e-9)
