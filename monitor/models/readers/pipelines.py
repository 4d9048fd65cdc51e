"""scikit-learn's Pipeline. Its inputs are the raw columns, and all that is made of one column plays as one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd

from monitor.arrays import Floats, Ints
from monitor.errors import InputError
from monitor.models.cells import Cells, read_cells
from monitor.models.column_types import ColumnType, Types, as_trained, typed_frame
from monitor.models.inputs import Input
from monitor.models.model import REVISED, Model, Structure
from monitor.models.readers import black_box
from monitor.models.readers.dependence import UNKNOWN, probed_sources, with_guesses
from monitor.models.readers.estimators import input_names
from monitor.models.readers.recorded import recorded_types, with_digit_codes
from monitor.models.readers.transformers import Origin, Tracer
from monitor.models.type_probing import learn_types


@dataclass(frozen=True)
class _Steps:
    """The transformers, and the model that they feed."""

    steps: Sequence[Any]
    names: Sequence[str] | None  # None if the first step was trained on a bare array
    types: Types
    last: Any
    inner: Model
    lock: Lock = field(default_factory=Lock)  # the user's own steps need not be safe for threads

    def transformed(self, rows: Cells | pd.DataFrame) -> Any:
        step = self.steps[0]
        try:
            data = (
                typed_frame(rows, self.types, self.names) if isinstance(rows, Cells) else as_trained(rows, self.names)
            )
            with self.lock:
                for step in self.steps:
                    data = step.transform(data)
        except MemoryError:
            raise
        except Exception as error:  # it may be the user's own code
            cause = str(error).strip().partition("\n")[0][:300]
            raise InputError(f"The model's {type(step).__name__} refuses these rows ({cause}); mend them.") from error
        return data

    def inner_frame(self, rows: Cells | pd.DataFrame) -> pd.DataFrame:
        data = self.transformed(rows)
        if hasattr(data, "tocoo"):
            stored, data = data.tocoo(), np.full(data.shape, np.nan if self.inner.sparse_is_missing else 0.0)
            data[stored.row, stored.col] = stored.data
        frame, names = pd.DataFrame(data, copy=False), [one.name for one in self.inner.inputs]
        if frame.shape != (len(rows), len(names)):
            raise InputError(
                f"The model's steps make {frame.shape[1]} columns of these rows, and it reads {len(names)}."
            )
        return frame.set_axis(names, axis=1)

    def inner_cells(self, rows: Cells | pd.DataFrame) -> Cells:
        return read_cells(self.inner_frame(rows), self.inner.inputs, self.inner.coded)

    def native_output(self, rows: Cells | pd.DataFrame) -> Floats:
        if type(self.last).__module__.startswith("xgboost."):
            return np.asarray(self.last.predict(self.transformed(rows), output_margin=True))
        if self.inner.objective.link is None:
            return np.asarray(black_box.predictor_of(self.last)(self.transformed(rows)))
        if isinstance(rows, pd.DataFrame) and self.inner.types and self.inner.frame_output:
            return np.asarray(self.inner.frame_output(self.inner_frame(rows)))
        return self.inner.native_output(self.inner_cells(rows))

    def structure(self, sources: Ints | None) -> Structure | None:
        inside = self.inner.structure
        if sources is None or inside is None:
            return None
        return Structure(inside.form, lambda cells: inside.encode(self.inner_cells(cells)), sources[inside.sources])

    def probed(self, rows: Cells, inputs: Sequence[str]) -> Ints | None:
        """The raw column behind each that the inner model reads."""
        sources = probed_sources(self.inner_cells, rows, self.types)
        if sources is None or self.inner.structure is None:
            return None
        sources = with_guesses(sources, [one.name for one in self.inner.inputs], inputs)
        return None if (sources[self.inner.structure.inputs_read()] == UNKNOWN).any() else np.maximum(sources, 0)


def read(native: Any, read_part: Callable[..., Model], scores: bool, features: Sequence[str] | None) -> Model:
    *steps, last = (step for _, step in native.steps)
    # A resampler of imbalanced-learn acts in training only.
    steps = [step for step in steps if step not in (None, "passthrough") and not hasattr(step, "fit_resample")]
    inner = read_part(last, scores, None if steps else features)
    if not steps:
        return inner
    names, named = input_names(steps[0])
    if not names and features:
        names, named = list(features), True
    if not names:
        return replace(black_box.read(native, read_part), objective=inner.objective)
    tracer = Tracer()
    origins = tracer.through_all(steps, [Origin(k, True) for k in range(len(names))])
    if origins is not None and len(origins) != len(inner.inputs):
        origins = None
    inputs, types = _inputs(names, tracer, origins, inner)
    doubtful = [k for k, one in enumerate(inputs) if one.kind == "unknown"]
    recorded = recorded_types(native, names, read_part) if doubtful else {}
    inputs = with_digit_codes(inputs, recorded)
    traced = None if origins is None else np.array([origin.source for origin in origins])
    known = _Steps(steps, names if named else None, types, last, inner)
    model = Model(
        native, inputs, inner.objective, known.native_output, known.structure(traced), named,
        types=types, base_margin=inner.base_margin, reading=inner.reading if origins else 1,
        frame_output=known.native_output,
    )  # fmt: skip

    def learn(rows: Cells, from_log: bool) -> Model:
        fixed = {**_in_single_precision(rows, inputs), **types}

        def output(cells: Cells, tried: Types) -> Floats:
            return replace(known, types={**fixed, **tried}).native_output(cells)

        found = learn_types(output, rows, doubtful, recorded, from_log)
        typed = replace(known, types={**fixed, **found.types})
        if inner.learn and (inner.structure or inner.may_open):
            typed = replace(typed, inner=inner.learned(typed.inner_cells(rows), from_log=False))
        structure = typed.structure(typed.probed(rows, names) if traced is None and typed.inner.structure else traced)
        # Release 0.1.0 gave other libraries' encoders numbers for text made of digits.
        retyped = traced is None and any(
            one.values == "text" and rows.dtypes[k].kind == "f" for k, one in types.items()
        )
        revised = found.mended or retyped or (structure and (traced is None or typed.inner.reading == REVISED))
        return replace(
            model, native_output=typed.native_output, structure=structure, types=typed.types,
            reading=REVISED if revised else 1,
        )  # fmt: skip

    return replace(model, learn=learn, may_open=bool(inner.structure or inner.may_open))


def _in_single_precision(rows: Cells, inputs: Sequence[Input]) -> Types:
    """Steps that are given float32 round in it, and a split after them may lie at one of the very results."""
    numbers = [k for k, one in enumerate(inputs) if one.kind == "number" and k not in rows.levels]
    if not any(dtype == np.dtype(np.float32) for dtype in rows.dtypes):
        return {}
    return {k: ColumnType.as_given(rows, k) for k in numbers}


def _inputs(
    names: list[str], tracer: Tracer, origins: list[Origin] | None, inner: Model
) -> tuple[tuple[Input, ...], Types]:
    inputs = [Input(name, "number" if k in tracer.numbers else "unknown") for k, name in enumerate(names)]
    types: dict[int, ColumnType] = {}
    for place, origin in enumerate(origins or []):
        if origin.untouched:
            inputs[origin.source] = replace(inner.inputs[place], name=names[origin.source])
            types |= {origin.source: inner.types[place]} if place in inner.types else {}
    for k, kind in tracer.categories.items():
        if k not in tracer.numbers:
            # A log has its own spelling of a date, which only the type can match.
            is_time = kind.values in ("date", "datetime", "timedelta")
            inputs[k] = Input.of_categories(names[k], () if is_time else kind.texts.values())
            types[k] = kind
    return tuple(inputs), types
