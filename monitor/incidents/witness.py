"""The rows and the model, which a diagnosis consults when sums are not enough."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache
from typing import Protocol, Self

import numpy as np
import pandas as pd

from monitor.arrays import Flags, Floats, Ints
from monitor.attribution.results import Scores
from monitor.stats.slice_index import Slicing

_EPOCH = date(1970, 1, 1).toordinal()
_DAYS_KEPT = 40


class LoggedRows(Protocol):
    """Feature columns, beside a log with id, day, label and weight."""

    @property
    def features(self) -> pd.DataFrame: ...

    @property
    def log(self) -> pd.DataFrame: ...


@dataclass(frozen=True)
class Sample:
    """Rows with their days (ordinals) and slices."""

    features: pd.DataFrame
    log: pd.DataFrame
    days: Ints
    codes: Ints

    def __len__(self) -> int:
        return len(self.days)

    @property
    def weights(self) -> Floats:
        weights: Floats = self.log["weight"].to_numpy()
        return weights

    def take(self, chosen: Flags) -> Self:
        return type(self)(self.features[chosen], self.log[chosen], self.days[chosen], self.codes[chosen])

    def labelled(self) -> Self:
        known = (self.log["label"].notna() & (self.log["weight"] > 0)).to_numpy()
        return self if known.all() else self.take(known)


class Witness:
    """`rows_of` gives a bounded, repeatable sample of one day; `score` takes features and labels."""

    def __init__(
        self,
        slicing: Slicing,
        reference: LoggedRows,
        rows_of: Callable[[date], LoggedRows],
        score: Callable[[pd.DataFrame, pd.Series], Scores],
    ) -> None:
        self._slicing, self.score = slicing, score
        self.reference = self._sample(reference)
        self._day = lru_cache(_DAYS_KEPT)(lambda day: self._sample(rows_of(date.fromordinal(day))))

    @cached_property
    def reference_scores(self) -> Scores:
        return self.score(self.reference.features, self.reference.log["label"])

    def rows(self, days: Iterable[int]) -> Sample:
        parts = [self._day(int(day)) for day in days] or [self.reference.take(np.zeros(len(self.reference), bool))]
        features = pd.concat([part.features for part in parts], ignore_index=True)
        categories = self.reference.features.select_dtypes("category").columns
        return Sample(
            features.astype(dict.fromkeys(categories, "category")),
            pd.concat([part.log for part in parts], ignore_index=True),
            np.concatenate([part.days for part in parts]),
            np.concatenate([part.codes for part in parts]),
        )

    def within(self, sample: Sample, slices: Iterable[int]) -> Flags:
        """Which rows lie in any of the slices; all, if none is named."""
        chosen = np.array(list(slices), dtype=int)
        if not len(chosen):
            return np.ones(len(sample), dtype=bool)
        own = sample.codes[:, np.unique(self._slicing.feature_of[chosen])]
        inside: Flags = np.asarray(np.isin(own, chosen).any(axis=1))
        return inside

    def _sample(self, rows: LoggedRows) -> Sample:
        days = rows.log["day"].to_numpy().astype("datetime64[D]").astype(np.int64) + _EPOCH
        return Sample(rows.features, rows.log, days, self._slicing.codes(rows.features))
