"""Performance as a DataFrame."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np
import pandas as pd

from monitor.performance.periods import PeriodPerformance


def to_frame(entries: Sequence[PeriodPerformance]) -> pd.DataFrame:
    """A row for each entry: the fields of `performance --json`, then each metric, its interval and its estimate."""
    rows = []
    for entry in entries:
        row = dict(vars(entry))
        for name, value in entry.metrics.items():
            numbers = (value, *(entry.intervals[name] or (None, None)), entry.estimated[name])
            columns = (name, f"{name}_low", f"{name}_high", f"estimated_{name}")
            row |= {column: np.nan if x is None else x for column, x in zip(columns, numbers, strict=True)}
        rows.append(row)
    return pd.DataFrame(rows, columns=None if rows else [field.name for field in fields(PeriodPerformance)])
