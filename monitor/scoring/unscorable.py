"""Finds the rows that a model cannot score, or whose loss is too large to be added up.

Only rows with a cell unlike the reference's are tried, so that a usual day is not scored twice.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from monitor.arrays import Floats
from monitor.attribution.explainer import LossExplainer
from monitor.baseline.frozen import Baseline
from monitor.errors import InputError, MonitorError
from monitor.scoring.deployment import Deployment, grouped
from monitor.traffic import values
from monitor.traffic.rows import Rows
from monitor.traffic.to_frame import FramedBatch

MAX_LOSS = 1e100  # its square must be added up, too
_SURE_LOSS = 1e30  # beyond it a kernel that works in float32 may overflow
_MAX_HALVINGS = 10
_TOO_LARGE = "Its loss is too large to be a number; correct it."
_LABEL = -1  # in place of a feature's name


@dataclass(frozen=True)
class UsualCells:
    """The ranges and the categories that a model is taken to score."""

    ranges: pd.DataFrame  # of the numbers and the label: low, high, and 1 if they may be missing
    categories: dict[str, list[object]]

    @classmethod
    def of(cls, sample: Rows, is_regression: bool, tail: float = 0.0) -> Self:
        """`tail` is the share of the sample's numbers that is not trusted, at each end."""
        numbers = _numbers(sample, is_regression)
        low, high = numbers.where(np.isfinite(numbers)).quantile([tail, 1 - tail]).to_numpy()
        may_lack = (numbers.isna().mean() > tail) | (numbers.columns == _LABEL)
        ranges = pd.DataFrame([2 * low - high, 2 * high - low, may_lack.to_numpy(float)], columns=numbers.columns)
        columns = sample.features.select_dtypes("category").items()
        return cls(ranges, {name: column.unique().tolist() for name, column in columns})

    def oddest(self, rows: Rows) -> pd.Series:
        """By the position of each row that has an unusual cell, that cell's column."""
        numbers = _numbers(rows, _LABEL in self.ranges.columns)
        ranges = self.ranges.loc[:, self.ranges.columns.isin(numbers.columns)]
        low, high, _ = ranges.to_numpy(float)
        # Most columns of most batches pass on their ends alone. A gap makes both ends NaN.
        least, most = (end(skipna=False)[ranges.columns].to_numpy(float) for end in (numbers.min, numbers.max))
        ranges = ranges.loc[:, ~((low <= least) & (most <= high))]
        cells, (low, high, may_lack) = numbers[ranges.columns].to_numpy(float), ranges.to_numpy(float)
        odd = ~((low <= cells) & (cells <= high)) & ~(np.isnan(cells) & (may_lack > 0))
        found, has_odd = np.full(len(rows), None), odd.any(axis=1)
        for name in (name for name in self.categories if name in rows.features):
            found[~rows.features[name].isin(self.categories[name]).to_numpy()] = name
        if has_odd.any():
            sizes = np.where(odd[has_odd], np.nan_to_num(np.abs(cells[has_odd]), nan=np.inf), -1)
            found[has_odd] = ranges.columns[sizes.argmax(axis=1)]
        return pd.Series(found, dtype=object).dropna()


class RowScreen:
    """Sets aside the rows that the version which answers for them cannot score."""

    def __init__(
        self, deployment: Deployment, owner: str, baseline: Baseline, explainer_of: Callable[[str], LossExplainer]
    ) -> None:
        self._deployment, self._owner, self._explainer_of = deployment, owner, explainer_of
        self._usual = UsualCells.of(baseline.sample, deployment.settings.task == "regression")

    def screened(self, rows: Rows) -> FramedBatch:
        oddest, faults = self._usual.oddest(rows), dict[int, str]()
        if len(oddest):
            versions = self._deployment.scoring_versions(self._owner, rows.take(oddest.index.to_numpy()))
            for version, own in grouped(versions):
                with suppress(InputError):  # the rows of a version that cannot be used wait for it
                    explainer = self._explainer_of(version)
                    faults |= unscorable(
                        explainer, rows, oddest.iloc[own], self._deployment.settings.columns.label or ""
                    )
        if not faults:
            return FramedBatch(rows, [])
        bad = sorted(faults)
        log = rows.log.iloc[bad]
        places = "row " + log["row"].astype(str) if "row" in log else "id " + log["id"].map(repr)
        told = [f"At {place}, {faults[row]}" for row, place in zip(bad, places, strict=True)]
        return FramedBatch(rows.without(bad), list(zip(log["day"].dt.date, told, strict=True)))


def unscorable(explainer: LossExplainer, rows: Rows, oddest: pd.Series, label: str) -> dict[int, str]:
    """Of the rows that `oddest` names, those that cannot be scored, each with its column, its value and the cause."""
    if not len(oddest) or not _attempt(explainer, rows, oddest.index):
        return {}
    faults = {}
    for column, own in grouped(oddest.to_numpy()):
        cells = (rows.log["label"] if column == _LABEL else rows.features[column]).iloc[oddest.index[own]]
        for row, cause in _failures(explainer, rows, cells.sort_values(), _MAX_HALVINGS):
            shown = "an empty cell" if pd.isna(cells[row]) else repr(str(cells[row]))
            faults[row] = f"column {label if column == _LABEL else column!r}: {shown} cannot be scored. {cause}"
    return faults


def _failures(explainer: LossExplainer, rows: Rows, cells: pd.Series, halvings: int) -> Iterator[tuple[int, str]]:
    """`cells` are the rows' unusual ones, in order, so that halving soon parts those that fail from the others."""
    found = _attempt(explainer, rows, cells.index)
    if not isinstance(found, str):
        yield from ((row, _TOO_LARGE) for row in found)
        return
    ends = (cells.index[:1], cells.index[-1:]) if cells.nunique(dropna=False) == 1 else ()
    if not halvings or (ends and all(_attempt(explainer, rows, end) for end in ends)):
        yield from ((row, found) for row in cells.index)
    elif len(cells) > 1:
        for half in (cells.iloc[: len(cells) // 2], cells.iloc[len(cells) // 2 :]):
            yield from _failures(explainer, rows, half, halvings - 1)


def _attempt(explainer: LossExplainer, rows: Rows, tried: pd.Index) -> str | list[int]:
    """Why the model fails on these rows, or else those of them whose loss is too large."""
    some = rows.take(tried.to_numpy())
    try:
        with np.errstate(all="ignore"):
            sizes = _sizes(explainer, some)
            if (large := (sizes > _SURE_LOSS) & (sizes <= MAX_LOSS)).any():
                explainer.attribute(some.features[large], some.log["label"][large])
    except MonitorError as error:
        return str(error)
    return list(tried[~(sizes <= MAX_LOSS)])


def _sizes(explainer: LossExplainer, rows: Rows) -> Floats:
    """Each row's loss, or its prediction's square if that is larger, as the expected loss then is."""
    scores = explainer.score(rows.features, rows.log["label"])
    squares = np.maximum(scores.prediction**2, scores.margin**2).max(axis=1)
    return np.asarray(np.maximum(np.where(rows.log["label"].isna(), 0, scores.loss), squares))


def _numbers(rows: Rows, with_label: bool) -> pd.DataFrame:
    numbers = rows.features.select_dtypes("number")
    numbers = numbers.set_axis(numbers.columns.astype(object), axis=1)
    if not with_label:
        return numbers
    labels = values.numbers(pa.table(rows.log[["label"]])["label"].combine_chunks())
    return pd.concat([numbers, pd.DataFrame({_LABEL: labels})], axis=1)
