"""What the rest of the monitor knows of a model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from monitor.arrays import Floats, Ints
from monitor.config.settings import LossName, Task
from monitor.errors import InputError
from monitor.models.cells import Cells
from monitor.models.column_types import Types
from monitor.models.ensemble import Ensemble
from monitor.models.forms import Composition, Form
from monitor.models.inputs import Input, category_texts
from monitor.models.stages import EXP, EXPIT, LOG_SOFTMAX, Stage

REVISED = 2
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
class Structure:
    """The inside of a model, for those whose inside can be read."""

    form: Form  # gives what `Model.native_output` gives, but of two probabilities only the second
    encode: Callable[[Cells], Floats]  # -> (columns, rows), the numbers that the form reads
    sources: Ints  # for each encoded column, the one input that it is made from

    @property
    def composition(self) -> Composition:
        return Composition.of(self.form, len(self.sources))

    def inputs_read(self) -> Ints:
        """Those that a split or a weight makes use of."""
        return np.concatenate([self.sources[lines][form.columns_read()] for form, lines in self.composition.parts])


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
    types: Types = field(default_factory=dict)  # in which its library wants the categories
    base_margin: float = 0.0  # the part of the margin that an offset takes the place of
    sparse_is_missing: bool = False  # it reads what a sparse matrix leaves out as missing, not as 0
    reading: int = 1  # `REVISED` if its values are not those that release 0.1.0 gave
    # Gives the model with what only rows can show: its columns' types, and whether its steps keep them apart.
    learn: Callable[[Cells, bool], "Model"] | None = None
    may_open: bool = False  # learning may give it a structure
    # What `native_output` gives, but from the library's own reading of a frame with the inputs in their order.
    frame_output: Callable[[pd.DataFrame], Any] | None = None
    # How else a model that stopped early may have been served: in words, and what that adds to its margins.
    other_rounds: tuple[str, Callable[[Cells], Floats]] | None = None
    verified: bool = False  # an earlier run held its reading of the same rows against its library
    unchanged: "Model | None" = None  # as it was read, if it has been `changed` since

    @property
    def method(self) -> str:
        """How its values are found, in words that follow "its SHAP values are"."""
        if self.structure is None:
            sampled = "those of a black box: sampled beyond 10 features, and for a sample of each day's rows"
            return (
                f"exact if its steps prove to work column by column, and else {sampled}" if self.may_open else sampled
            )
        form = self.structure.composition
        if form.has_network:
            return "Deep SHAP's, by the rescale rule: they add up exactly, but are not Shapley values"
        if form.head and len(form.mix.bias) > 1:
            return "exact for each model inside, and joined by the rescale rule"
        return "exact, for a sample of each day's rows" if form.has_lookups else "exact"

    @property
    def needs_no_library(self) -> bool:
        """Trees that have passed once need not be compared again; importing their library can take a second."""
        return self.verified and self.structure is not None and isinstance(self.structure.form, Ensemble)

    def learned(self, rows: Cells, from_log: bool) -> "Model":
        """`from_log` says that the rows' types are those of a log, and need not be those of training."""
        return replace(self.learn(rows, from_log), learn=None, may_open=False) if self.learn else self

    def changed(
        self, change: Callable[["Model"], "Model"], convert: Callable[[Cells], Cells] = lambda cells: cells
    ) -> "Model":
        """The changed model, which stays so after learning. `convert` makes this model's rows of the new one's."""

        def learn(rows: Cells, from_log: bool) -> Model:
            return self.learned(convert(rows), from_log).changed(change)

        return replace(change(self), learn=learn if self.learn else None, unchanged=self.unchanged or self)

    def behind(self, convert: Callable[[Cells], Cells], inputs: tuple[Input, ...]) -> "Model":
        """A model of `inputs` that converts its rows and gives them to this one, column for column."""

        def change(model: Model) -> Model:
            inside, rounds = model.structure, model.other_rounds
            return replace(
                model,
                inputs=inputs,
                structure=inside and replace(inside, encode=lambda cells: inside.encode(convert(cells))),
                native_output=lambda cells: model.native_output(convert(cells)),
                other_rounds=rounds and (rounds[0], lambda cells: rounds[1](convert(cells))),
            )

        return self.changed(change, convert)

    def to_prediction(self, width: int) -> tuple[Stage, ...]:
        """The stages that undo the link."""
        if self.objective.link == "logit":
            return (EXPIT,) if width == 1 else (LOG_SOFTMAX, EXP)
        return (EXP,) if self.objective.link == "log" else ()


def texts(values: Iterable[object]) -> tuple[str, ...]:
    return category_texts(values)


def coder(types: Types, single_precision: bool = False) -> Callable[[Cells], Floats]:
    """An encoder that leaves numbers as they are and turns a category into its position among the known ones."""

    def encode(cells: Cells) -> Floats:
        encoded = rounded(cells.values) if single_precision else cells.values.copy()
        for column, kind in types.items():
            encoded[column] = kind.codes(cells, column)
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
