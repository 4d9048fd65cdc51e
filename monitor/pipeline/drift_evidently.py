"""All that calls Evidently. It takes seconds to import, so import this module only when there is work for it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from monitor.pipeline.drift_columns import Column, Comparison, comparisons

os.environ.setdefault("DO_NOT_TRACK", "1")

from evidently import ColumnType, DataDefinition, Dataset, Report
from evidently.legacy.calculations.stattests import jensenshannon_stat_test, wasserstein_stat_test
from evidently.presets import DataDriftPreset

MOST_COLUMNS_SHOWN = 40
# Evidently writes names and values into a script element unescaped, and its charts read tags in them.
_HARMLESS_BRACKETS = str.maketrans("<>", "\N{FULLWIDTH LESS-THAN SIGN}\N{FULLWIDTH GREATER-THAN SIGN}")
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


_TESTS = {
    True: (wasserstein_stat_test, ColumnType.Numerical),
    False: (jensenshannon_stat_test, ColumnType.Categorical),
}


def html_report(verdicts: Sequence[Verdict]) -> str:
    """Evidently's own report on the most drifted columns, with the same tests and thresholds."""
    strongest = sorted(verdicts, key=lambda verdict: -verdict.strength)[:MOST_COLUMNS_SHOWN]
    shown = {_title(verdict): verdict.comparison for verdict in strongest}
    definition = DataDefinition(
        numerical_columns=[title for title, each in shown.items() if each.is_numeric],
        categorical_columns=[title for title, each in shown.items() if not each.is_numeric],
    )

    def dataset(side: str) -> Dataset:
        # Shorter columns are padded with nulls, which Evidently drops again.
        columns = {title: _harmless(getattr(each, side)) for title, each in shown.items()}
        return Dataset.from_pandas(pd.DataFrame(columns), definition)

    preset = DataDriftPreset(
        columns=list(shown),
        per_column_method={title: _TESTS[each.is_numeric][0].name for title, each in shown.items()},
        per_column_threshold={title: each.threshold for title, each in shown.items()},
    )
    with np.errstate(invalid="ignore", divide="ignore"):  # it correlates constant columns too
        return str(Report([preset]).run(dataset("current"), dataset("reference")).get_html_str(as_iframe=False))


def _title(verdict: Verdict) -> str:
    suffix = ", missing or not" if verdict.comparison.method == "missing_share" else ""
    return f"{_TITLES[verdict.column.subject]}{suffix}: {verdict.column.name}".translate(_HARMLESS_BRACKETS)


def _harmless(sample: pd.Series) -> pd.Series:
    if not pd.api.types.is_numeric_dtype(sample):
        sample = sample.str.translate(_HARMLESS_BRACKETS).astype(object)
    return sample.reset_index(drop=True)
