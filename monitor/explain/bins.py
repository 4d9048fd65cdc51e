"""A feature's values in a few named bins: quantiles of a number, or else the values themselves."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from monitor.arrays import Floats, Ints
from monitor.explain.words import cell, cells


@dataclass(frozen=True)
class Binned:
    """Each row's bin. A missing value has a bin of its own."""

    codes: Ints
    labels: list[str]  # such as "> 61" or "JFK"
    ranged: bool  # whether the labels are ranges

    def condition(self, feature: str, code: int) -> str:
        label = self.labels[code]
        if label == "missing":
            return f"{feature} is missing"
        return f"{feature} {label}" if self.ranged else f"{feature} = {label}"


def is_number(frame: pd.DataFrame, columns: Sequence[str]) -> bool:
    return len(columns) == 1 and frame[columns[0]].dtype.kind in "fiu"


def is_continuous(frame: pd.DataFrame, columns: Sequence[str], levels: int) -> bool:
    return is_number(frame, columns) and frame[columns[0]].nunique() > levels


def distinct(frame: pd.DataFrame, columns: Sequence[str]) -> tuple[Ints, Ints]:
    """Each row's place among the sorted distinct values, and the first row with each."""
    groups = frame.groupby(list(columns), dropna=False, observed=True).ngroup().to_numpy()
    _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
    return codes, first


def cut_points(values: Floats, parts: int) -> Floats:
    finite = values[np.isfinite(values)]
    return np.unique(np.quantile(finite, np.arange(1, parts) / parts)) if len(finite) else np.zeros(1)


def bin_values(frame: pd.DataFrame, columns: Sequence[str], fitted_rows: int | None = None, parts: int = 4) -> Binned:
    """Bins all rows; quantiles are those of the first `fitted_rows`."""
    if not is_continuous(frame, columns, parts):
        codes, first = distinct(frame, columns)
        examples = frame[list(columns)].iloc[first].to_dict("records")
        return Binned(codes, [cells(example, columns) for example in examples], ranged=False)
    values = frame[columns[0]].to_numpy(float, na_value=np.nan)
    cuts = cut_points(values[:fitted_rows], parts)
    ends = bounds(cuts)
    labels = [f"≤ {ends[0]}", *(f"in ({low}, {high}]" for low, high in pairwise(ends)), f"> {ends[-1]}", "missing"]
    return Binned(np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values)), labels, ranged=True)


def bounds(cuts: Floats) -> list[str]:
    """Cut points in as few digits as tell them apart."""
    short = [cell(float(cut)) for cut in cuts]
    return short if len(set(short)) == len(short) else [f"{cut:.10g}" for cut in cuts]
