"""The columns that a model reads."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Input:
    """One raw column.

    In a checked frame a `number` is float64 with NaN for missing, and a `category` is a pandas Categorical of
    `category_text` strings. `unknown` is for models that do not say: the column is a number if its data is.
    """

    name: str
    kind: Literal["number", "category", "unknown"]
    categories: tuple[str, ...] = ()  # those seen in training, where the model records them


def category_text(value: object) -> str:
    """The one spelling of a category or class: 6, 6.0 and "6" are "6"; True is "True"."""
    text = str(value)
    whole, point, fraction = text.partition(".")
    if point and whole.removeprefix("-").isdecimal() and not fraction.strip("0"):
        return whole
    return text


def bare_array_advice(missing: Iterable[str]) -> str:
    """What to do if the columns that rows lack have the names that libraries make up; else nothing."""
    if not all(re.fullmatch(r"(x|f|Column_)?\d+", name) for name in missing):
        return ""
    return (
        "the model was trained on a bare array, so it does not know the names of its columns; "
        "list them under `features`, in the order of training."
    )
