"""Sampled rows as plain arrays, which cost far less to cut and join than frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.arrays import Flags, Floats, Ints
from monitor.incidents.selection import Condition, Selection
from monitor.stats.hash_sampling import uniform_hash

_EPOCH = date(1970, 1, 1).toordinal()


class Codebook:
    """The columns of a sample. A category is held as a hash of its text, so that no order of reading changes it."""

    def __init__(self, features: pd.DataFrame, outputs: int) -> None:
        self.columns: tuple[str, ...] = tuple(features.columns)
        self.position = {name: k for k, name in enumerate(self.columns)}
        self.is_category: Flags = np.array([isinstance(dtype, pd.CategoricalDtype) for dtype in features.dtypes])
        self.outputs = outputs
        self._numbers = features.columns[~self.is_category]
        self._texts: dict[float, str] = {}

    def number(self, column: str, text: str) -> float:
        if not self.is_category[self.position[column]]:
            return float(text)
        code = float(int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=6).digest()))
        self._texts[code] = text
        return code

    def text(self, column: str, number: float) -> str:
        if self.is_category[self.position[column]]:
            return self._texts[number]
        return repr(float(number)).removesuffix(".0")

    def encode(self, features: pd.DataFrame) -> Floats:
        values = np.empty((len(features), len(self.columns)))
        values[:, ~self.is_category] = features[self._numbers].to_numpy(dtype=float)
        for k in np.flatnonzero(self.is_category).tolist():
            column = features[self.columns[k]].astype("category").cat
            codes = [self.number(self.columns[k], str(text)) for text in column.categories]
            values[:, k] = np.array([*codes, np.nan])[column.codes.to_numpy()]  # a missing value's code is −1
        return values

    def decode(self, values: Floats) -> pd.DataFrame:
        """The numbers come first, as one block: pandas is slow with thousands of separate columns."""
        categories = {}
        for k in np.flatnonzero(self.is_category).tolist():
            codes, distinct = pd.factorize(values[:, k], sort=True)
            levels = _dtype_of(tuple(self._texts[code] for code in distinct.tolist()))
            categories[self.columns[k]] = pd.Categorical.from_codes(codes, dtype=levels, validate=False)
        numbers = pd.DataFrame(values.compress(~self.is_category, axis=1), columns=self._numbers, copy=False)
        return pd.concat([numbers, pd.DataFrame(categories, copy=False)], axis=1) if categories else numbers


@lru_cache(maxsize=64)
def _dtype_of(texts: tuple[str, ...]) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index(texts, dtype=object))


@dataclass(frozen=True)
class Sample:
    """Rows in the order of their days, and shuffled within each."""

    codebook: Codebook
    values: Floats  # (rows, columns); NaN where missing
    day: Ints  # ordinals
    id: NDArray[np.object_]
    label: NDArray[np.object_]  # None where the row has none, or no weight
    labelled: Flags
    weight: Floats
    version: NDArray[np.object_]
    draw: Floats  # a row's place in its day, from 0 to 1; the rows below any limit are a fair sample
    place: Ints  # the same as a count, under which its logged margin is kept; −1 once the row has been altered
    offset: Floats  # (rows, outputs); added to the margin, to take a known shift out
    served: Floats  # the logged prediction; NaN where there is none
    guessed: Flags  # a repair has put a guess in the place of a lost value
    # (rows, 2): the first is what a surrogate's margin lacks of the model's; the second, once the row is altered.
    anchor: Floats

    @classmethod
    def of(
        cls, codebook: Codebook, features: pd.DataFrame, log: pd.DataFrame, versions: Any, anchor: Floats | None = None
    ) -> Self:
        """`log` has the columns id, day, label, prediction and weight; `versions` says which one scored each row."""
        day = log["day"].to_numpy().astype("datetime64[D]").astype(np.int64) + _EPOCH
        order = np.lexsort((uniform_hash(log["id"]), day))
        day, weight = day[order], log["weight"].to_numpy(dtype=float)[order]
        first, stop = np.searchsorted(day, day), np.searchsorted(day, day, side="right")
        labelled = log["label"].notna().to_numpy()[order] & (weight > 0)
        return cls(
            codebook,
            codebook.encode(features)[order],
            day,
            log["id"].to_numpy(dtype=object)[order],
            np.where(labelled, log["label"].to_numpy(dtype=object)[order], np.array(None)),
            labelled,
            weight,
            np.broadcast_to(np.asarray(versions, dtype=object), len(day))[order],
            (np.arange(len(day)) - first + 0.5) / (stop - first),
            np.arange(len(day)) - first,
            np.zeros((len(day), codebook.outputs)),
            log["prediction"].to_numpy(dtype=float)[order],
            np.zeros(len(day), bool),
            np.zeros((len(day), 2)) if anchor is None else anchor[order],
        )

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        return cls(parts[0].codebook, *(np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS))

    def __len__(self) -> int:
        return len(self.day)

    def __getitem__(self, column: str) -> Floats:
        return self.values[:, self.codebook.position[column]]

    def take(self, chosen: Flags | Ints | slice) -> Self:
        at = chosen if isinstance(chosen, slice) or chosen.dtype != bool else np.flatnonzero(chosen)
        return type(self)(self.codebook, *[getattr(self, name)[at] for name in _ARRAYS])

    def by_day(self) -> dict[int, Self]:
        days, starts = np.unique(self.day, return_index=True)
        stops = [*starts[1:].tolist(), len(self)]
        return {day: self.take(slice(a, b)) for day, a, b in zip(days.tolist(), starts.tolist(), stops, strict=False)}

    def thinned(self, most: int) -> Self:
        """A fair part of about `most` rows."""
        return self if len(self) <= most else self.take(self.draw < most / len(self))

    def meet(self, wanted: Selection | Condition) -> Flags:
        def read(column: str, texts: tuple[str, ...]) -> tuple[Floats, list[float]]:
            return self[column], [self.codebook.number(column, text) for text in texts]

        return wanted.holds(read) if isinstance(wanted, Condition) else wanted.holds(read, len(self))

    def with_values(self, changed: Mapping[str, Floats | float], where: Flags) -> Self:
        values = self.values.copy()
        for column, new in changed.items():
            values[:, self.codebook.position[column]] = np.where(where, new, self[column])
        anchor = self.anchor
        if anchor.any():
            differs = ((values != self.values) & ~(np.isnan(values) & np.isnan(self.values))).any(axis=1)
            anchor = np.where(differs[:, None], anchor[:, 1:], anchor)
        return replace(self, values=values, place=np.where(where, -1, self.place), anchor=anchor)

    def without_labels(self, where: Flags) -> Self:
        return replace(self, labelled=self.labelled & ~where)

    def with_version(self, version: str, where: Flags | bool = True) -> Self:
        changed = where & (self.version != version)
        place, anchor = np.where(changed, -1, self.place), np.where(changed[:, None], 0, self.anchor)
        return replace(self, version=np.where(changed, version, self.version), place=place, anchor=anchor)


_ARRAYS = [field.name for field in fields(Sample)][1:]
