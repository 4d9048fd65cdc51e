"""Files saved by older releases of each library give what those releases predicted."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from monitor import LossExplainer
from monitor.errors import InputError
from monitor.models.loading import load_model

FOLDER = Path(__file__).parent / "old_releases"
MARGINS = json.loads((FOLDER / "margins.json").read_text())
# Their ColumnTransformer holds a class that scikit-learn has since removed.
UNREADABLE = ["scikit-learn-1.5.2-histogram.skops", "scikit-learn-1.5.2-pipeline.skops"]


@pytest.mark.parametrize("name", sorted(MARGINS.keys() - UNREADABLE))
def test_an_old_file_predicts_as_it_did(name):
    rows = pd.read_csv(FOLDER / "rows.csv")
    if "boosting" in name or "linear" in name:
        rows = rows.fillna(0)
    categories = {"room": list("abcde")} if name.startswith("xgboost") else None  # it kept only the codes
    explainer = LossExplainer(load_model(FOLDER / name, categories=categories), rows)
    attribution = explainer.attribute(rows, np.arange(30) % 2)

    margins = np.reshape(MARGINS[name], (30, -1))
    assert explainer.exact
    assert_allclose(attribution.scores.margin, margins, atol=1e-6)
    assert_allclose(attribution.shap.sum(axis=1), margins - margins.mean(axis=0), atol=1e-6)


def test_a_model_that_kept_only_codes_reads_a_categoricals_own_codes_as_its_library_does():
    name, rows = "xgboost-1.7.6-regression.json", pd.read_csv(FOLDER / "rows.csv").astype({"room": "category"})
    assert_allclose(LossExplainer(FOLDER / name, rows).score(rows).margin[:, 0], MARGINS[name], atol=1e-6)


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_file_that_scikit_learn_can_no_longer_read_names_the_release_to_install(name):
    with pytest.raises(InputError, match=r"install scikit-learn==1\.5\.2"):
        load_model(FOLDER / name)
