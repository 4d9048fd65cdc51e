"""The ways in which a feature breaks upstream, fitted to what its reference values look like."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from monitor.arrays import Floats

KINDS = ("swap", "missing", "stuck", "units", "new_category", "creep")

_UNIT_FACTOR = 10
_MOST_CODES = 12  # a number with no more distinct values than this may be a code


@dataclass(frozen=True)
class Fault:
    """`spoil` gives new values for `columns` from their true ones and each row's progress (0 to 1) into the trial."""

    kind: str
    change: str
    columns: tuple[str, ...]
    spoil: Callable[[pd.DataFrame, Floats], pd.DataFrame]

    def apply(self, features: pd.DataFrame, progress: Floats) -> pd.DataFrame:
        """A copy of `features` as the model would have got them."""
        spoiled = features.copy()
        for name, values in self.spoil(features[list(self.columns)], progress).items():
            spoiled[name] = values.astype("category" if _is_category(features[name]) else float)
        return spoiled


def faults_of(columns: Sequence[str], reference: pd.DataFrame) -> list[Fault]:
    """The faults that can befall a feature, which is one column of `reference` or a group of them."""
    columns = tuple(columns)
    if reference[list(columns)].isna().all(axis=None):
        return []
    usual = reference[list(columns)].astype(object).value_counts(dropna=False).index[0]
    faults = [
        Fault("missing", "always null", columns, lambda own, _: own.where(np.zeros(own.shape, bool))),
        _stuck(columns, dict(zip(columns, usual, strict=True)), reference),
    ]
    if all(_is_flag(reference[name]) for name in columns):
        faults += _flag_faults(columns, reference)
    elif len(columns) == 1:
        faults += _column_faults(reference[columns[0]].dropna())
    return sorted(faults, key=lambda fault: KINDS.index(fault.kind))


def _stuck(columns: tuple[str, ...], usual: dict[str, object], reference: pd.DataFrame) -> Fault:
    change = "always its commonest values"
    if len(columns) == 1:
        values = reference[columns[0]].dropna()
        value = values.mode().iloc[0] if _is_code(values) else values.quantile(0.5, interpolation="lower")
        usual, change = {columns[0]: value}, f"always {_text(value)}"
    return Fault("stuck", change, columns, lambda own, _: pd.DataFrame(usual, index=own.index))


def _flag_faults(columns: tuple[str, ...], reference: pd.DataFrame) -> Iterator[Fault]:
    """One-hot columns are swapped with each other, and a lone flag is turned over."""
    pair = (
        list(reference[list(columns)].sum().nlargest(2).index) if len(columns) > 1 else _rivals(columns[0], reference)
    )
    if len(pair) == 2:
        change = f"{pair[0]} and {pair[1]} exchanged"
        yield Fault("swap", change, tuple(pair), lambda own, _: own.set_axis(pair[::-1], axis="columns"))
    else:
        yield Fault("swap", "0 and 1 exchanged", columns, lambda own, _: 1 - own)


def _rivals(name: str, reference: pd.DataFrame) -> list[str]:
    """The flag, and the one nearest to it in frequency among those that are never set together with it."""
    is_set = reference[name] == 1
    numbers = reference.select_dtypes("number")
    apart = [other for other in numbers.columns[numbers[is_set].eq(0).all()] if _is_flag(reference[other])]
    return [name, *(numbers[apart].mean() - is_set.mean()).abs().astype(float).nsmallest(1).index]


def _column_faults(values: pd.Series) -> Iterator[Fault]:
    columns = (str(values.name),)
    busiest = list(values.astype(object).value_counts().index[:2])
    if _is_code(values) and len(busiest) == 2:
        change = f"{_text(busiest[0])} and {_text(busiest[1])} exchanged"
        yield Fault("swap", change, columns, _recoding(dict(zip(busiest, busiest[::-1], strict=True))))
    if _is_category(values):
        renamed = f"{busiest[0]} (new)"
        yield Fault("new_category", f"{busiest[0]} renamed", columns, _recoding({busiest[0]: renamed}))
        return
    yield Fault("units", f"times {_UNIT_FACTOR}", columns, lambda own, _: own * _UNIT_FACTOR)
    finite = values[np.isfinite(values)]
    spread = float(finite.quantile(0.75) - finite.quantile(0.25))
    if spread > 0 and not _is_code(values):
        change = f"rises to {spread:.3g} too high"
        yield Fault("creep", change, columns, lambda own, progress: own.add(spread * progress, axis="index"))


def _recoding(codes: dict[object, object]) -> Callable[[pd.DataFrame, Floats], pd.DataFrame]:
    return lambda own, _: own.astype(object).replace(codes)


def _is_category(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype)


def _is_code(values: pd.Series) -> bool:
    return _is_category(values) or bool(values.nunique() <= _MOST_CODES)


def _is_flag(values: pd.Series) -> bool:
    return not _is_category(values) and set(values.dropna().unique()) == {0, 1}


def _text(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
