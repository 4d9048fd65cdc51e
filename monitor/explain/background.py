"""SHAP values against the background sample: the ones that the daily job sums."""

import numpy as np

from monitor.arrays import Floats
from monitor.attribution.explainer import LossExplainer
from monitor.explain.case import Case
from monitor.explain.credit import Credit


def background_shap(case: Case) -> Credit:
    """SHAP loss values, or plain SHAP values for a case without labels. For trees this is interventional Tree SHAP."""
    method = "SHAP" if case.labels is None else "SHAP loss"
    return Credit(**case.credit_fields(method, *mean_values(case, case.explainer)), caveat=caveat_of(case.explainer))


def caveat_of(explainer: LossExplainer) -> str:
    """A sentence for values that follow another rule than Shapley's; empty for all others."""
    return (
        f"This model's SHAP values are {explainer.method}." if explainer.exact and explainer.method != "exact" else ""
    )


def mean_values(case: Case, explainer: LossExplainer) -> tuple[float, Floats, Floats | None]:
    """The base, the values and their standard errors, against that explainer's background."""
    if case.labels is None:
        values = explainer.attribute(case.rows).shap[:, :, case.output_index].mean(axis=0)
        return float(explainer.background_margin[:, case.output_index].mean()), values, None
    found = explainer.explain(case.rows, case.labels)
    errors = None
    if found.standard_errors is not None:
        errors = np.linalg.norm(found.standard_errors, axis=0) / len(case.rows)
    return float(found.base_values.mean()), found.values.mean(axis=0), errors
