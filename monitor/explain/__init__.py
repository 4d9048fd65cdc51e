"""Explanations of logged rows. Most methods take a `Case`; each result prints as a table and has a `plot()`.

docs/explanations.md says which method answers which question.
"""

from monitor.explain.background import background_shap
from monitor.explain.case import Case
from monitor.explain.causal.asymmetric import asymmetric_shap
from monitor.explain.causal.flow import shapley_flow
from monitor.explain.clusters import cluster_rows
from monitor.explain.image import image_lime
from monitor.explain.independent import independent_shap
from monitor.explain.interactions import interaction_values
from monitor.explain.kernel import kernel_shap
from monitor.explain.lime import tabular_lime
from monitor.explain.path_dependent import path_shap
from monitor.explain.pick import sp_lime
from monitor.explain.refitting import shapley_regression
from monitor.explain.seats import apportion
from monitor.explain.text import column_lime, text_lime

__all__ = [
    "Case",
    "apportion",
    "asymmetric_shap",
    "background_shap",
    "cluster_rows",
    "column_lime",
    "image_lime",
    "independent_shap",
    "interaction_values",
    "kernel_shap",
    "path_shap",
    "shapley_flow",
    "shapley_regression",
    "sp_lime",
    "tabular_lime",
    "text_lime",
]
