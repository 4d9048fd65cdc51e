"""All that calls Evidently. It takes seconds to import, so import this module only when there is work for it."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from monitor.drift.columns import Column, Comparison, comparisons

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


@dataclass(frozen=True)
class Verdict:
    """The column's most drifted comparison."""

    column: Column
    comparison: Comparison
    score: float
    threshold: float

    @property
    def strength(self) -> float:
        return self.score / self.threshold


def judge(column: Column) -> Verdict | None:
    """None if one of the samples has no rows.

    This calls the tests that a `Report` would, without drawing its charts, which take most of a report's time.
    """
    verdicts = []
    for each in comparisons(column):
        test, kind = _TESTS[each.is_numeric]
        threshold = each.threshold
        with np.errstate(invalid="ignore"):  # rounding can leave equal samples a root of less than zero
            score = float(np.nan_to_num(test(each.reference, each.current, kind, threshold).drift_score))
        verdicts.append(Verdict(column, each, score, threshold))
    return max(verdicts, key=lambda verdict: verdict.strength, default=None)


def html_report(verdicts: Sequence[Verdict]) -> str:
    """Evidently's own report on the most drifted columns, with the same tests and thresholds."""
    strongest = sorted(verdicts, key=lambda verdict: -verdict.strength)[:MOST_COLUMNS_SHOWN]
    shown = {_title(verdict): verdict.comparison for verdict in strongest}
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


def _title(verdict: Verdict) -> str:
    suffix = ", missing or not" if verdict.comparison.method == "missing_share" else ""
    return f"{_TITLES[verdict.column.subject]}{suffix}: {verdict.column.name}".translate(_HARMLESS_BRACKETS)


def _drawable(comparison: Comparison) -> list[pd.Series]:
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
