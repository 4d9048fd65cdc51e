"""Settles how exactly each column must be read, by asking the model what it tells apart.

A log's 6 and 6.0 are usually one category, and a whole number of 19 digits is usually an amount.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from monitor.attribution.explainer import LossExplainer
from monitor.errors import InputError
from monitor.models.inputs import Input, category_text
from monitor.models.model import Model
from monitor.traffic.rows import Rows

TRIED_ROWS = 1000


def plainest_inputs(explainer: LossExplainer, inputs: Sequence[Input], sample: Rows) -> tuple[Input, ...]:
    """The inputs, each read as exactly as the model needs. `sample` was read with them as they are."""
    model = explainer.model
    wanted_as_text = {model.inputs[k].name for k, kind in model.types.items() if kind.values == "text"}

    def settled(wanted: Input) -> Input:
        column = sample.features[wanted.name]
        if not wanted.verbatim or wanted.categories:
            return wanted
        if isinstance(column.dtype, pd.CategoricalDtype):
            return _plainest(explainer, wanted, sample)
        # As numbers, the versions "2.1" and "2.10" would be one.
        return replace(wanted, kind="category") if wanted.name in wanted_as_text and (column % 1).any() else wanted

    return tuple(map(settled, inputs))


def reads_otherwise(before: Input, after: Input, sample: Rows) -> bool:
    """Whether `after` would give other values than the sample has, which was read with `before`."""
    return before != after and (before.kind != after.kind or _has_odd_spellings(sample.features[before.name]))


def require_known_values(model: Model, sample: Rows, where: str) -> None:
    """Refuse a column whose values do not even look like the model's categories, as codes do not look like names."""
    for name in (model.inputs[k].name for k in model.coded if model.inputs[k].kind == "number"):
        if (lowest := sample.features[name].min()) != 0 and not np.isnan(lowest):
            raise InputError(
                f"The model knows {name!r} only by the codes 0, 1, …, and on the reference of {where} it begins at "
                f"{lowest:g}; list the values behind the codes, in their order, under `categories`."
            )
    for k, kind in model.types.items():
        column = sample.features[model.inputs[k].name]
        if model.inputs[k].kind != "category" or not kind.texts or not column.notna().any():
            continue
        logged = column.cat.remove_unused_categories().cat.categories.tolist()
        is_alike = not set(map(_shape, logged)).isdisjoint(map(_shape, kind.texts))
        if not is_alike and not kind.converted(logged).isin(kind.present).any():
            raise InputError(
                f"On the reference of {where}, the model knows no value of {column.name!r} (logged: {logged[0]!r}; "
                f"trained on: {next(iter(kind.texts))!r}); log them as they were in training, or if the model "
                "served on these very values, name its logged predictions in columns.prediction."
            )


def _shape(text: str) -> str:
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", text))


def _has_odd_spellings(column: pd.Series) -> bool:
    return any(level != category_text(level) for level in column.cat.categories)


def _plainest(explainer: LossExplainer, wanted: Input, sample: Rows) -> Input:
    column = sample.features[wanted.name]
    whole = [level for level in column.cat.categories if category_text(level).removeprefix("-").isdecimal()]
    rows = sample.features[column.isin(whole)].head(TRIED_ROWS)
    logged = sample.logged_types.get(wanted.name)
    is_text = logged is not None and logged.values == "text"
    # The model's column types were learned from these spellings, so they cannot prove that it does not need them.
    if not len(rows) or (_has_odd_spellings(column) and (is_text or wanted.kind == "unknown")):
        return wanted

    def margins(spell: Callable[[str], str]) -> np.ndarray:
        try:
            return explainer.score(rows.assign(**{wanted.name: rows[wanted.name].astype(object).map(spell)})).margin
        except InputError:
            return np.array(np.nan)

    def is_same(spell: Callable[[str], str]) -> bool:
        return bool(np.allclose(margins(spell), usual, rtol=1e-6, atol=1e-6 * usual.std()))

    usual = margins(category_text)
    if not is_same(lambda level: f"{category_text(level)}.0"):
        return wanted
    may_be_amount = wanted.kind == "unknown" and not is_text
    is_long = len(whole) == len(column.cat.categories) and max(map(len, whole)) > 15
    if may_be_amount and is_long and is_same(lambda level: str(int(float(level)))):
        return Input(wanted.name, "number")
    return replace(wanted, verbatim=False)
