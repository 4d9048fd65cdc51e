"""Checked traffic, and what any place that holds traffic must offer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Protocol, Self

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from monitor.arrays import Flags, Ints
from monitor.models.inputs import Input, category_text
from monitor.traffic.logged_types import LoggedTypes, agreed

TIMES = ("at", "zoned")
MAX_BAD_SHARE = 0.05  # of a day's rows; beyond it the rest may no longer stand for the day


@dataclass(frozen=True)
class Rows:
    """A batch of scored rows. Both frames have the same RangeIndex.

    `log` has the columns id (text), day (datetime64, the local day), label (text, or null), prediction (float64,
    NaN if not logged), weight (float64, 1 if not logged) and version (text, or null). Rows from `Traffic` also have
    the `TIMES`, which samples leave out: at (datetime64, in UTC if it had an offset) and zoned (whether it had one).
    """

    features: pd.DataFrame  # one column for each `Input` asked for, typed as `Input` describes
    log: pd.DataFrame
    logged_types: LoggedTypes = field(default_factory=dict)  # of the features, where all the rows came in one

    def __len__(self) -> int:
        return len(self.log)

    def take(self, chosen: Flags | Ints) -> Self:
        features, log = (frame.iloc[chosen].reset_index(drop=True) for frame in (self.features, self.log))
        return type(self)(features, log, self.logged_types)

    def without(self, positions: Sequence[int]) -> Self:
        return self.take(np.delete(np.arange(len(self)), positions)) if positions else self

    @classmethod
    def concat(cls, batches: Sequence[Self]) -> Self:
        if len(batches) == 1:
            return batches[0]
        frames = [batch.features for batch in batches]
        features = pd.concat(frames, ignore_index=True)
        # pandas joins differing categories as plain values, among them the numbers of a batch that held no text.
        for name in features.select_dtypes(exclude=["number", "category"]).columns:
            features[name] = union_categoricals([_as_category(frame[name]) for frame in frames], sort_categories=True)
        log = pd.concat([batch.log for batch in batches], ignore_index=True)
        return cls(features, log, agreed([batch.logged_types for batch in batches]))


def _as_category(column: pd.Series) -> pd.Categorical:
    values = pd.Categorical(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return values
    return values.rename_categories(pd.Index(map(category_text, values.categories), dtype="str"))


@dataclass(frozen=True)
class DayStamp:
    """A day's size, and a mark that changes whenever one of its rows or labels does."""

    rows: int
    fingerprint: str
    removed: bool = False  # retention took the rows: the day keeps its results, and cannot be computed again


@dataclass(frozen=True)
class BadRows:
    """The rows of one day that are set aside, because one of their cells cannot be read or scored."""

    rows: int
    day_rows: int  # good and bad
    example: str  # names a row, its column and the value

    @property
    def fail_the_day(self) -> bool:
        return self.rows == self.day_rows or self.rows > max(1, MAX_BAD_SHARE * self.day_rows)

    def sentence(self, day: date) -> str:
        count = f"{self.rows:,} of the {self.day_rows:,} rows of {day} cannot be read"
        if self.fail_the_day:
            return f"{count}, over the limit of {MAX_BAD_SHARE:.0%}, so the day is not computed. {self.example}"
        return f"{count}, so the day is computed without {'it' if self.rows == 1 else 'them'}. {self.example}"


class Traffic(Protocol):
    """One model's scored rows. Days are those of the model's time zone, and ranges include both ends."""

    def span(self, first: date = date.min, last: date = date.max) -> tuple[date, date] | None:
        """The first and the last day with rows in the range."""

    def stamps(self, first: date, last: date) -> dict[date, DayStamp]:
        """A stamp for each day in the range that has rows."""

    def read(
        self,
        inputs: Sequence[Input],
        first: date,
        last: date,
        shard: int = 0,
        shards: int = 1,
        version: str | None = None,
    ) -> Iterator[Rows]:
        """The range's rows in batches of bounded size. Shards partition them. `version` keeps one version's rows.

        Rows with a cell that cannot be read are left out; whoever computes a day asks `bad_rows` for them first.
        """

    def bad_rows(
        self, inputs: Sequence[Input], first: date, last: date, version: str | None = None
    ) -> dict[date, BadRows]:
        """What `read` leaves out, for each day in the range on which it leaves out something."""

    def find(self, inputs: Sequence[Input], ids: Sequence[str]) -> Rows:
        """The rows with these ids; unknown ids are left out."""

    def other_numbers(self, ids: Sequence[str]) -> pd.DataFrame:
        """All logged columns of numbers, read or not, for a few rows, by id. One of them may be an offset."""
