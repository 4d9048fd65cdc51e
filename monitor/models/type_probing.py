"""Finds the types of a model's columns by trying them, where the model does not say.

A log keeps little of a type: the store "101" comes back as a number, and a date as text. Under a wrong type a model
either fails, or takes every value for an unseen one and so stops answering to the column.
"""

import datetime
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, combinations, islice, product

import numpy as np

from monitor.arrays import Floats
from monitor.models.cells import Cells
from monitor.models.column_types import ColumnType, Types

PROBE_ROWS = 512
MAX_TRIALS = 200  # of types for a model that fails, and of columns that are tested one by one
NEW_VALUES = 32
MAX_SPELLED = 100  # fractions with more distinct values were never text
_WHOLE, _FLAG, _TEXT = ColumnType("int", dtype=object), ColumnType("bool"), ColumnType("text")
_FLOAT, _POINTED = ColumnType("float"), ColumnType("text", pointed=True)


@dataclass(frozen=True)
class LearnedTypes:
    """`mended` says that the model also ran on the columns as they came, but with other results."""

    types: Types
    mended: bool = False


def learn_types(
    predict: Callable[[Cells, Types], Floats], rows: Cells, columns: Sequence[int], recorded: Types, from_log: bool
) -> LearnedTypes:
    """Types for `columns`. Those `recorded` somewhere in the model are tried first, if the rows have their values."""
    recorded = {k: replace(kind, trimmed=True) for k, kind in recorded.items()} if from_log else recorded
    options = {k: _options(rows, k, recorded.get(k)) for k in columns}
    first = {k: own[0] for k, own in options.items()}
    given = {k: ColumnType.as_given(rows, k) for k in columns}
    if all(len(own) == 1 for own in options.values()) and len(rows.values) > MAX_TRIALS:
        return LearnedTypes(first)
    probe = rows.take(np.arange(PROBE_ROWS) % len(rows))

    def run(types: Types, cells: Cells = probe) -> Floats | None:
        with warnings.catch_warnings(), suppress(Exception):  # a wrong type can fail in any way
            warnings.simplefilter("ignore")
            output = np.asarray(predict(cells, types), dtype=float)
            return output if np.isfinite(output).all() else None
        return None

    def answers(types: Types, k: int, usual: Floats | None) -> bool:
        varied = None if usual is None else run(types, _varied(probe, rows, k))
        return usual is not None and not _same(varied, usual)

    trials = ((types, run(types)) for types in islice(_assignments(options), MAX_TRIALS))
    types, usual = next(((types, output) for types, output in trials if output is not None), (first, None))
    if usual is None:
        return LearnedTypes(first)

    def is_merely_idle(k: int) -> bool:
        """Whether a column's logged type stands although its values all count alike, as a hash can make them."""
        if from_log or k in recorded or types[k] != given[k]:
            return False
        output = None if given[k].values == "bool" else run(types, _with_new_values(probe, k))
        return given[k].values == "bool" or (output is not None and not _same(output, usual))

    # Columns of 0 and 1 are tried last: a model may have thousands, and they are seldom text.
    doubtful = sorted((k for k in columns if len(options[k]) > 1), key=lambda k: _FLAG in options[k])
    for k in doubtful[:MAX_TRIALS]:
        if not answers(types, k, usual) and not is_merely_idle(k):
            for other in (types | {k: option} for option in options[k] if option is not types[k]):
                if answers(other, k, output := run(other)):
                    types, usual = other, output
                    break
    # What was recorded under a column's name may be of what a step has made of it. Then the rows' own type is right.
    for k in (k for k in doubtful[:MAX_TRIALS] if not from_log and _may_be_misled(types[k], given[k], recorded.get(k))):
        output = run(other := types | {k: given[k]})
        present = ~np.isnan(probe.values[k])  # only the record knows how a gap was spelled
        if output is not None and usual is not None and not _same(output[present], usual[present]):
            types, usual = (other, output) if answers(other, k, output) else (types, usual)
    # A log has whole numbers as floats. Where that shows, as in str(6.0), they were more likely integers.
    whole = {k: _WHOLE for k in doubtful if from_log and types[k].values == "float" and _WHOLE in options[k]}
    if whole and not _same(run(types | whole), usual):
        for k in islice(whole, MAX_TRIALS):
            output = run(other := types | {k: _WHOLE})
            if not _same(output, usual) and answers(other, k, output):
                types, usual = other, output
    return LearnedTypes(types, types != given and (before := run(given)) is not None and not _same(before, usual))


def _may_be_misled(chosen: ColumnType, given: ColumnType, recorded: ColumnType | None) -> bool:
    """A booster that recorded a Categorical takes bare numbers too, but for codes."""
    return chosen is recorded and not chosen.closed and (given.categorical or not chosen.categorical)


def _options(rows: Cells, k: int, recorded: ColumnType | None) -> list[ColumnType]:
    """The types that a column's values can have, the likeliest first."""
    given, present = ColumnType.as_given(rows, k), rows.values[k][np.isfinite(rows.values[k])]
    is_whole = k not in rows.levels and bool((present == present.round()).all())
    widened = [_FLOAT] if k not in rows.levels and given.dtype not in (None, np.dtype(np.float32)) else []
    if k not in rows.levels and not is_whole and not recorded and len(np.unique(present)) > MAX_SPELLED:
        return [given, *widened]
    cells = rows.with_levels(k)
    levels, options = cells.levels[k], [given, *widened]

    def in_type(kind: ColumnType) -> list[object]:
        with suppress(ValueError, OverflowError):
            return list(kind.converted(levels))
        return []

    if recorded and (not recorded.known or not set(recorded.known).isdisjoint(in_type(recorded))):
        options.insert(0, recorded)
    if {level.lower() for level in levels} <= {"0", "1", "true", "false", "t", "f"}:
        options.append(_FLAG)
    if k in rows.levels:
        options += [_TEXT, _POINTED] if any(level.removeprefix("-").isdecimal() for level in levels) else [_TEXT]
        if all(level[4:5] == "-" for level in levels):
            dates = [ColumnType("datetime"), ColumnType("datetime", zone=datetime.UTC), ColumnType("date")]
            options += dates if in_type(dates[0]) else []
        options += [_WHOLE] if in_type(_WHOLE) else []
    elif is_whole:
        options += [_WHOLE, _TEXT, _POINTED]
    else:
        options += [_POINTED, _TEXT]
    for kind in (_WHOLE, _TEXT):
        if kind in options:
            options.append(ColumnType.of(sorted(in_type(kind), key=lambda v: (type(v) is str, v)), categorical=True))
    return [kind for place, kind in enumerate(options) if kind not in options[:place]]


def _assignments(options: dict[int, list[ColumnType]]) -> Iterator[dict[int, ColumnType]]:
    """Types for all columns: the first choices, then one choice for all columns of a kind, then a few exceptions."""

    def kind_of(k: int) -> tuple[object, ...]:
        return tuple((option.values, option.categorical) for option in options[k])

    yield {k: own[0] for k, own in options.items()}
    kind = {k: kind_of(k) for k in options}
    kinds = list(dict.fromkeys(kind.values()))[:5]
    choices = sorted(
        product(*(range(len(own)) for own in kinds)), key=lambda choice: (np.count_nonzero(choice), choice)
    )
    plans = [dict(zip(kinds, choice, strict=True)) for choice in choices[: MAX_TRIALS // 2]]
    for plan in plans[1:]:
        yield {k: own[plan.get(kind[k], 0)] for k, own in options.items()}
    dated = {k: next((option for option in own if option.values == "datetime"), own[0]) for k, own in options.items()}
    for k, own in options.items():
        yield from (dated | {k: option} for option in own if option is not dated[k])
    words = [k for k, own in options.items() if _TEXT in own and dated[k].values != "text"]
    for some in chain(combinations(words, 2), combinations(words, 3)):
        yield dated | dict.fromkeys(some, _TEXT)


def _varied(probe: Cells, rows: Cells, k: int) -> Cells:
    """The probe, with the commonest values of one column dealt out at random."""
    distinct, counts = np.unique(rows.values[k], return_counts=True)
    common = distinct[~np.isnan(distinct)][np.argsort(-counts[~np.isnan(distinct)], kind="stable")][:PROBE_ROWS]
    values = probe.values.copy()
    if len(common):
        dealt = np.random.default_rng(0).permutation(np.resize(common, len(probe)))
        values[k] = np.where(np.isnan(values[k]), np.nan, dealt)  # gaps cannot tell types apart
    return replace(probe, values=values)


def _with_new_values(probe: Cells, k: int) -> Cells:
    values, numbers = probe.values.copy(), np.arange(len(probe)) % NEW_VALUES
    values[k] = np.where(np.isnan(values[k]), np.nan, numbers)
    if k not in probe.levels:
        return replace(probe, values=values)
    levels = tuple(map(str, range(NEW_VALUES)))
    return replace(probe, values=values, levels={**probe.levels, k: levels}, originals={**probe.originals, k: levels})


def _same(first: Floats | None, second: Floats | None) -> bool:
    return first is not None and second is not None and np.allclose(first, second, rtol=1e-9, atol=0)
