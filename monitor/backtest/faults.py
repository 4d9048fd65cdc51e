"""The ways in which a feature breaks upstream, fitted to what its reference values look like."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from monitor.arrays import Floats
from monitor.backtest.fault import KINDS, Fault, Strikes, a_share, as_labels, lots
from monitor.traffic.rows import Rows
from monitor.wording import listed

_UNIT_FACTOR = 10
_SENTINEL, _SENTINEL_SHARE = -999, 0.05
_UNJOINED = 0.3
_SHIFTED_SPREADS, _FLIPPED = 0.5, 0.3  # of the labels' standard deviation, or of a classifier's labels
_MOST_CODES = 12  # a number with no more distinct values than this may be a code


def faults_of(
    columns: Sequence[str], sample: Rows, classifies: bool, segments: Sequence[str] = (), joined: Sequence[str] = ()
) -> list[Fault]:
    """The faults that can befall a feature, which is one column of the reference's sample or a group of them.

    `joined` are other columns, which a failed join takes with it.
    """
    columns, reference = tuple(columns), sample.features
    if reference[list(columns)].isna().all(axis=None):
        return []
    usual = reference[list(columns)].astype(object).value_counts(dropna=False).index[0]
    faults = [
        Fault("missing", "always null", columns, _nulls),
        _stuck(columns, dict(zip(columns, usual, strict=True)), reference),
        Fault("scrambled", "other rows' values", columns, lambda own, _: _drawn(reference[list(columns)], own.index)),
    ]
    if all(_is_flag(reference[name]) for name in columns):
        faults += _flag_faults(columns, reference)
    elif len(columns) == 1:
        faults += _column_faults(reference[columns[0]].dropna())
    if len(columns) == 1:
        faults.append(_shift(reference[columns[0]].dropna(), sample.log["label"].dropna(), classifies))
    gross = next((each for each in faults if each.kind == "units"), faults[0])
    faults.append(replace(gross, kind="tenth", change=f"{gross.change} in a tenth of rows", strikes=a_share(0.1)))
    change = f"{gross.change} in a share of rows that grows to all"
    faults.append(replace(gross, kind="rollout", change=change, strikes=lambda rows, progress: lots(rows) < progress))
    faults.append(replace(gross, kind="one_day", change=f"{gross.change} on one day", days=1))
    if joined:
        change = f"null in {_UNJOINED:.0%} of rows, together with {listed(joined)}"
        faults.append(Fault("failed_join", change, (*columns, *joined), _nulls, a_share(_UNJOINED)))
    for segment in [name for name in segments if name not in columns and reference[name].nunique() > 1][:1]:
        value = reference[segment].value_counts().index[1]
        change, inside = f"{gross.change} where {segment} is {_text(value)}", _having(segment, value)
        faults.append(replace(gross, kind="segment", change=change, strikes=inside))
    return sorted(faults, key=lambda fault: KINDS.index(fault.kind))


def _nulls(own: pd.DataFrame, _: Floats) -> pd.DataFrame:
    return own.where(np.zeros(own.shape, bool))


def _drawn(values: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    return values.sample(len(index), replace=True, random_state=len(index)).set_axis(index)


def _having(column: str, value: object) -> Strikes:
    return lambda rows, _: (rows.features[column] == value).to_numpy()


def _shift(values: pd.Series, labels: pd.Series, classifies: bool) -> Fault:
    """The labels of the commonest code's rows, or of a number's top quarter, step up."""
    name, edge = str(values.name), None if _is_code(values) else float(values.quantile(0.75))
    where = f"{name} is {_text(values.mode().iloc[0])}" if edge is None else f"{name} is {edge:g} or more"
    inside = (
        _having(name, values.mode().iloc[0])
        if edge is None
        else lambda rows, _: (rows.features[name] >= edge).to_numpy()
    )
    if classifies:
        rarest = labels.value_counts().index[-1]
        return Fault(
            "shift", f"{_FLIPPED:.0%} of labels become {rarest} where {where}", (name,), lambda own, _: own,
            lambda rows, progress: inside(rows, progress) & (lots(rows) < _FLIPPED),
            lambda rows: pd.Series(rarest, rows.log.index, dtype=object),
        )  # fmt: skip
    step = _SHIFTED_SPREADS * float(labels.astype(float).std())
    return Fault(
        "shift", f"labels rise by {step:.3g} where {where}", (name,), lambda own, _: own, inside,
        lambda rows: as_labels(rows.log["label"].astype(float) + step),
    )  # fmt: skip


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
    if _is_code(values) and len(codes := sorted(values.unique().tolist())) > 2:
        following = dict(zip(codes, [*codes[1:], codes[0]], strict=True))
        yield Fault("recoded", "each code becomes the next", columns, _recoding(following))
    if _is_category(values):
        renamed = f"{busiest[0]} (new)"
        yield Fault("new_category", f"{busiest[0]} renamed", columns, _recoding({busiest[0]: renamed}))
        return
    yield Fault("units", f"times {_UNIT_FACTOR}", columns, lambda own, _: own * _UNIT_FACTOR)
    change = f"{_SENTINEL} in {_SENTINEL_SHARE:.0%} of rows"
    yield Fault("sentinel", change, columns, lambda own, _: _nulls(own, _).fillna(_SENTINEL), a_share(_SENTINEL_SHARE))
    finite = values[np.isfinite(values)]
    spread = float(finite.quantile(0.75) - finite.quantile(0.25))
    if spread > 0 and not _is_code(values):
        yield from _measurement_faults(columns, spread, float(finite.median()))


def _measurement_faults(columns: tuple[str, ...], spread: float, median: float) -> Iterator[Fault]:
    """`spread` is the interquartile range."""
    change, step = f"rises to {spread:.3g} too high", float(f"{2 * spread:.1g}")
    yield Fault("creep", change, columns, lambda own, progress: own.add(spread * progress, axis="index"))
    yield Fault("offset", f"{spread:.3g} too high", columns, lambda own, _: own + spread)
    yield Fault("clipped", f"never above {median:.4g}", columns, lambda own, _: own.clip(upper=median))
    yield Fault("rounded", f"rounded to steps of {step:g}", columns, lambda own, _: (own / step).round() * step)
    yield Fault("noise", f"noise with a deviation of {spread:.3g}", columns, lambda own, _: own + spread * _noise(own))


def _noise(own: pd.DataFrame) -> Floats:
    """Seeded by the values, so that each day has its own."""
    seed = zlib.crc32(own.to_numpy(dtype=float).tobytes())
    noise: Floats = np.random.default_rng(seed).normal(size=own.shape)
    return noise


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
