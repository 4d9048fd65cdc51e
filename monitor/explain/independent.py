"""Independent SHAP: Shapley values against one made-up row, the background's means."""

import numpy as np
import pandas as pd

from monitor.attribution.explainer import LossExplainer
from monitor.explain.background import caveat_of, mean_values
from monitor.explain.case import Case
from monitor.explain.credit import Credit


def independent_shap(case: Case, *, seed: int = 0) -> Credit:
    """A category stands at its commonest value. The seed matters only for a black box of many features."""
    known, objective = case.explainer, case.explainer.objective
    typical = {
        name: _typical(column, place in known.model.coded)
        for place, (name, column) in enumerate(case.background.items())
    }
    explainer = LossExplainer(
        known.model,
        pd.DataFrame(typical),
        groups={name: columns for name, columns in known.columns.items() if columns != (name,)},
        task=objective.task,
        loss=objective.loss,
        loss_parameter=objective.parameter,
        classes=known.classes,
        seed=seed,
    )
    return Credit(**case.credit_fields("Independent SHAP", *mean_values(case, explainer)), caveat=caveat_of(known))


def _typical(column: pd.Series, coded: bool) -> pd.Series:
    if coded or isinstance(column.dtype, pd.CategoricalDtype):
        return column.mode().reindex([0])
    return pd.Series([column[np.isfinite(column)].mean()])
