"""One feature's daily SHAP loss, split by its values."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Self

import pandas as pd


@dataclass(frozen=True)
class ByValue:
    """Both frames have a row for each day and a column for each value."""

    means: pd.DataFrame
    rows: pd.DataFrame

    @property
    def values(self) -> list[str]:
        return list(self.rows.columns)

    def on(self, calendar: pd.DatetimeIndex) -> Self:
        return type(self)(on_calendar(self.means, calendar), on_calendar(self.rows, calendar).fillna(0))

    def pooled(self, values: Sequence[str]) -> tuple[pd.Series, pd.Series]:
        """The daily means of some values together, and the rows behind them."""
        chosen = [value for value in self.values if value in values]
        rows = self.rows[chosen].where(self.means[chosen].notna()).sum(axis=1).astype(float)
        return (self.means[chosen] * self.rows[chosen]).sum(axis=1).astype(float) / rows, rows

    def merged(self, values: Sequence[str], name: str) -> Self:
        """With some values as one."""
        means, rows = self.pooled(values)
        kept = [value for value in self.values if value not in values]
        return type(self)(self.means[kept].assign(**{name: means}), self.rows[kept].assign(**{name: rows}))

    def mean_over(self, days: Sequence[date]) -> pd.Series:
        means, rows = self.means.loc[list(days)], self.rows.loc[list(days)]
        return (means * rows).sum() / rows.where(means.notna()).sum()

    def shares(self, days: Sequence[date]) -> pd.Series:
        rows = self.rows.loc[list(days)].sum()
        return rows / rows.sum()


def on_calendar(by_day: pd.DataFrame, calendar: pd.DatetimeIndex) -> pd.DataFrame:
    return by_day.set_axis(pd.DatetimeIndex(by_day.index)).reindex(calendar)
