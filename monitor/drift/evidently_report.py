"""Evidently's HTML report. Evidently takes seconds to import, so import this module only when one is wanted."""

import os
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from monitor.drift.columns import SamplePair
from monitor.drift.distances import DriftScore

os.environ.setdefault("DO_NOT_TRACK", "1")

with warnings.catch_warnings(action="ignore"):  # of deprecations inside it, which users can do nothing about
    from evidently import ColumnType, DataDefinition, Dataset, Report
    from evidently.legacy.calculations.stattests import jensenshannon_stat_test, wasserstein_stat_test
    from evidently.presets import DataDriftPreset

MOST_COLUMNS_SHOWN = 40
# Evidently writes names and values into a script element unescaped, and its charts read tags in them.
_HARMLESS_BRACKETS = str.maketrans("<>", "\N{FULLWIDTH LESS-THAN SIGN}\N{FULLWIDTH GREATER-THAN SIGN}")
_TESTS = {  # by whether the comparison is numeric
    True: (wasserstein_stat_test, ColumnType.Numerical),
    False: (jensenshannon_stat_test, ColumnType.Categorical),
}
_TITLES = {"input": "Input", "prediction": "Prediction", "shap_loss": "SHAP loss"}


def html_report(scores: Sequence[DriftScore]) -> str:
    """Evidently's own report on the most drifted columns, with the same tests and thresholds."""
    strongest = sorted(scores, key=lambda found: -found.strength)[:MOST_COLUMNS_SHOWN]
    shown = {_title(found): found.comparison for found in strongest}
    definition = DataDefinition(
        numerical_columns=[title for title, each in shown.items() if each.is_numeric],
        categorical_columns=[title for title, each in shown.items() if not each.is_numeric],
    )

    pairs = {title: _drawable(each) for title, each in shown.items()}
    # Shorter columns are padded with nulls, which Evidently drops again.
    reference, current = (
        Dataset.from_pandas(pd.DataFrame({title: pair[side] for title, pair in pairs.items()}), definition)
        for side in (0, 1)
    )
    preset = DataDriftPreset(
        columns=list(shown),
        per_column_method={title: _TESTS[each.is_numeric][0].name for title, each in shown.items()},
        per_column_threshold={title: each.threshold for title, each in shown.items()},
    )
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # it correlates constant columns too
        return str(Report([preset]).run(current, reference).get_html_str(as_iframe=False))


def _title(found: DriftScore) -> str:
    suffix = ", missing or not" if found.comparison.method == "missing_share" else ""
    return f"{_TITLES[found.column.subject]}{suffix}: {found.column.name}".translate(_HARMLESS_BRACKETS)


def _drawable(comparison: SamplePair) -> list[pd.Series]:
    samples = [sample.reset_index(drop=True) for sample in (comparison.reference, comparison.current)]
    if not pd.api.types.is_numeric_dtype(samples[0]):
        return [sample.str.translate(_HARMLESS_BRACKETS).astype(object) for sample in samples]
    if not comparison.is_numeric:
        return samples
    # One histogram whose bins are too narrow for float64 would lose the whole report.
    unit = max(1, *(sample.abs().max() / 1e9 for sample in samples))
    flat = [np.ptp(sample) <= 1e-12 * sample.abs().max() for sample in samples]
    return [
        (each.clip(upper=each.min()) if is_flat else each) / unit for each, is_flat in zip(samples, flat, strict=True)
    ]
