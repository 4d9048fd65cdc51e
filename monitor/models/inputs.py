"""The columns that a model reads."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

EXACT_WHOLE = 2**53  # beyond it a float64 skips whole numbers
TRUE_WORDS = ("true", "t", "yes", "wahr", "vrai", "verdadero")
FALSE_WORDS = ("false", "f", "no", "falsch", "faux", "falso")
_LONG_FLOAT = re.compile(r"-?(\d+\.\d{8,}|\d\.\d{8,}e[-+]\d+)")


@dataclass(frozen=True)
class Input:
    """One raw column.

    In a checked frame a `number` is float64 with NaN for missing, and a `category` is a pandas Categorical of
    `category_text` strings. `unknown` is for models that do not say: the column is a number if its data is.
    """

    name: str
    kind: Literal["number", "category", "unknown"]
    categories: tuple[str, ...] = ()  # those seen in training, where the model records them
    verbatim: bool = False  # text keeps its spelling, since to the model "2.0" may not be "2"

    @classmethod
    def of_categories(cls, name: str, known: Iterable[object]) -> Self:
        texts = category_texts(known)
        return cls(name, "category", texts, any(text != category_text(text) for text in texts))

    @property
    def as_logged(self) -> Self:
        """For reading a column before a baseline has shown which spellings the model tells apart."""
        return replace(self, verbatim=True) if self.kind != "number" and not self.categories else self


def category_text(value: object) -> str:
    """The one spelling of a category or class: 6, 6.0 and "6" are "6"; True is "True"."""
    text = str(value)
    whole, point, fraction = text.partition(".")
    if point and whole.removeprefix("-").isdecimal() and not fraction.strip("0"):
        return whole
    return text


def category_texts(values: Iterable[object]) -> tuple[str, ...]:
    """The `category_text` of each of a model's categories. Those that would share one keep their own spelling."""
    pairs = [(value, category_text(value)) for value in values]
    counts = Counter(text for _, text in pairs)
    return tuple(str(value) if counts[text] > 1 else text for value, text in pairs)


def other_spellings(known: Sequence[str]) -> dict[str, str]:
    """From what else a log may call the known categories, in lower case: a flag's words, and a float32's short form."""
    for no, yes in (("False", "True"), ("0", "1")):
        if known and len(known) <= 2 and set(known) <= {no, yes}:
            return dict.fromkeys(["0", *FALSE_WORDS], no) | dict.fromkeys(["1", *TRUE_WORDS], yes)
    with np.errstate(over="ignore"):
        narrowed = {text: np.float32(text) for text in known if _LONG_FLOAT.fullmatch(text)}
    short = {str(number): text for text, number in narrowed.items() if float(number) == float(text)}
    return {spelling: short[spelling] for spelling in short.keys() - set(known)}


def bare_array_advice(missing: Iterable[str]) -> str:
    """What to do if the columns that rows lack have the names that libraries make up; else nothing."""
    if not all(re.fullmatch(r"(x|f|Column_)?\d+", name) for name in missing):
        return ""
    return (
        "the model was trained on a bare array, so it does not know the names of its columns; "
        "list them under `features`, in the order of training."
    )
