"""What the rest of the monitor knows of a model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.config.settings import LossName, Task
from monitor.errors import InputError
from monitor.models.cells import Cells
from monitor.models.ensemble import Ensemble
from monitor.models.inputs import Input, category_text

Link = Literal["identity", "log", "logit"]  # with many classes, "logit" is the softmax


@dataclass(frozen=True)
class Objective:
    """What the model was trained for. None where the model does not say, or says what has no loss here."""

    name: str  # in the library's words
    task: Task | None
    link: Link | None  # from prediction to margin; None if the model only offers predictions
    loss: LossName | None
    parameter: float | None = None  # the Tweedie power or the quantile
    classes: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Linear:
    """A margin that is a weighted sum of the encoded columns."""

    weights: Floats  # (outputs, columns)
    bias: Floats

    @property
    def width(self) -> int:
        return len(self.bias)

    def margin(self, encoded: Floats) -> Floats:
        margin: Floats = np.einsum("oc,cr->ro", self.weights, encoded) + self.bias
        return margin


@dataclass(frozen=True)
class Structure:
    """The inside of a model, for those whose inside can be read."""

    form: Ensemble | Linear
    encode: Callable[[Cells], Floats]  # -> (columns, rows), the numbers that the form reads
    sources: Ints  # for each encoded column, the one input that it is made from


@dataclass(frozen=True)
class Model:
    """A fitted model. Without a `structure` it is a black box."""

    native: Any  # the library's own object
    inputs: tuple[Input, ...]
    objective: Objective
    native_output: Callable[[Cells], Floats]  # the library's own margins, or its predictions if there is no link
    structure: Structure | None
    named: bool = True  # False if it was trained on a bare array, and the names of its inputs are made up
    coded: frozenset[int] = frozenset()  # inputs that are categories, of which the model kept only the codes


def texts(values: Iterable[object]) -> tuple[str, ...]:
    return tuple(category_text(value) for value in values)


def coder(inputs: Sequence[Input], single_precision: bool = False) -> Callable[[Cells], Floats]:
    """An encoder that leaves numbers as they are and turns a category into its position among the known ones."""
    known = {
        k: {text: code for code, text in enumerate(one.categories)}
        for k, one in enumerate(inputs)
        if one.kind == "category"
    }

    def encode(cells: Cells) -> Floats:
        encoded = rounded(cells.values) if single_precision else cells.values.copy()
        for column, codes in known.items():
            encoded[column] = cells.codes(column, codes)
        return encoded

    return encode


def without_gaps(values: Floats, inputs: Sequence[Input], allow_infinite: bool = False) -> Floats:
    """For a model whose library refuses missing values: it cannot have scored such rows."""
    gaps = (np.isnan(values) if allow_infinite else ~np.isfinite(values)).any(axis=1)
    if gaps.any():
        raise InputError(
            f"The model cannot score the missing or infinite values in {inputs[int(gaps.argmax())].name!r}; "
            "log the values that it was really given, or save it in a Pipeline with its imputer."
        )
    return values


def rounded(values: Floats) -> Floats:
    """The values as a library that works in float32 sees them."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32, order="C").astype(float)
