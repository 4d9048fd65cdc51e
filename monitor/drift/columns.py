"""Turns two samples of a column into what Evidently can compare fairly."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import chdtri

Subject = Literal["input", "prediction", "shap_loss"]

SMALLEST_DRIFT = 0.1  # Evidently's own threshold for both distances
SMALLEST_SPREAD = 0.001  # the least by which Evidently divides a Wasserstein distance
FEW_LEVELS = 5  # up to here Evidently takes a number for a category
MOST_CATEGORIES = 30
FEWEST_ROWS = 5  # of the reference, for a category to be compared on its own


@dataclass(frozen=True)
class DriftColumn:
    """The same column in the reference and in the window. The samples may differ in length, and may be empty."""

    subject: Subject
    name: str
    reference: pd.Series
    current: pd.Series


@dataclass(frozen=True)
class SamplePair:
    """Two samples without nulls, neither empty."""

    method: Literal["wasserstein", "jensenshannon", "missing_share"]
    reference: pd.Series
    current: pd.Series

    @property
    def is_numeric(self) -> bool:
        return self.method == "wasserstein"

    @property
    def threshold(self) -> float:
        """The distance that counts as drift. For small samples it is one that sampling alone seldom reaches."""
        variance = 1 / len(self.reference) + 1 / len(self.current)
        if self.is_numeric:
            # With heavy tails one row can decide, so allow for one as far out as the reference's farthest.
            deviations = np.abs(self.reference.to_numpy() - self.reference.mean())
            farthest = deviations.max() / max(np.sqrt(np.mean(deviations**2)), SMALLEST_SPREAD)
            return max(SMALLEST_DRIFT, float(3.5 * np.sqrt(variance) + farthest / len(self.current)))
        # Eight times the squared distance is a chi-squared statistic.
        levels = len({*self.reference.unique(), *self.current.unique()})
        return max(SMALLEST_DRIFT, float(np.sqrt(chdtri(max(1, levels - 1), 0.001) * variance / 8)))


def comparisons(column: DriftColumn) -> list[SamplePair]:
    """The pairs of samples to compare: the known values, and if some are missing, whether each one is."""
    if column.reference.empty or column.current.empty:
        return []
    samples = column.reference, column.current
    is_category = isinstance(column.reference.dtype, pd.CategoricalDtype)
    known = [sample.notna() if is_category else np.isfinite(sample) for sample in samples]
    reference, current = (sample[mask] for sample, mask in zip(samples, known, strict=True))
    found = []
    if len(reference) and len(current):
        if is_category:
            found.append(SamplePair("jensenshannon", *_common_categories(reference, current)))
        elif column.subject != "shap_loss" and len({*reference.unique(), *current.unique()}) <= FEW_LEVELS:
            found.append(SamplePair("jensenshannon", reference, current))
        else:
            found.append(SamplePair("wasserstein", *_in_workable_units(column.subject, reference, current)))
    if not all(mask.all() for mask in known):
        found.append(SamplePair("missing_share", *(mask.map({True: "present", False: "missing"}) for mask in known)))
    return found


def _common_categories(reference: pd.Series, current: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The samples with rare and new categories pooled, or an id-like column would always have drifted."""
    reference, current = reference.astype(object), current.astype(object)
    counts = reference.value_counts().head(MOST_CATEGORIES)
    common = counts.index[counts >= FEWEST_ROWS]
    return reference.where(reference.isin(common), "(other)"), current.where(current.isin(common), "(other)")


def _in_workable_units(subject: Subject, reference: pd.Series, current: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The samples, scaled up where the floor under the spread would hide a column in tiny units.

    For SHAP loss that floor is welcome: it keeps features that hardly matter quiet.
    """
    largest = 1e100  # squares must stay finite
    reference, current = (pd.Series(np.clip(each.to_numpy(float), -largest, largest)) for each in (reference, current))
    spread = float(np.std(reference))
    if subject != "shap_loss" and 1 / largest < spread < SMALLEST_SPREAD and reference.nunique() > 1:
        return reference / spread, current / spread
    return reference, current
