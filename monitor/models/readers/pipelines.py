"""scikit-learn's Pipeline. Its inputs are the raw columns, and all that is made of one column plays as one."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from monitor.arrays import Floats
from monitor.errors import InputError
from monitor.models.cells import Cells, read_cells
from monitor.models.inputs import Input
from monitor.models.model import Model, Structure, texts
from monitor.models.readers import black_box
from monitor.models.readers.estimators import input_names, native_frame
from monitor.models.readers.transformers import Origin, Tracer


def read(native: Any, read_last: Callable[[Any], Model]) -> Model:
    *steps, last = (step for _, step in native.steps)
    # A resampler of imbalanced-learn acts in training only.
    steps = [step for step in steps if step not in (None, "passthrough") and not hasattr(step, "fit_resample")]
    inner = read_last(last)
    if not steps:
        return inner
    names, named = input_names(steps[0])
    if not names:
        return black_box.read(native)
    tracer = Tracer()
    origins = tracer.through_all(steps, [Origin(k, True) for k in range(len(names))])
    if origins is not None and len(origins) != len(inner.inputs):
        origins = None
    inputs = _inputs(names, tracer, origins, inner)
    sparse_is_missing = type(last).__module__.startswith("xgboost.")

    def transformed(cells: Cells) -> Any:
        data = native_frame(steps[0], cells, tracer.categories)
        try:
            for step in steps:
                data = step.transform(data)
        except (ValueError, TypeError) as error:
            cause = str(error).strip().partition("\n")[0][:300]
            raise InputError(f"The model's {type(step).__name__} refuses these rows ({cause}); mend them.") from error
        return data

    def inner_cells(cells: Cells) -> Cells:
        data = transformed(cells)
        if issparse(data):
            stored, data = data.tocoo(), np.full(data.shape, np.nan if sparse_is_missing else 0.0)
            data[stored.row, stored.col] = stored.data
        frame = pd.DataFrame(data, copy=False).set_axis([one.name for one in inner.inputs], axis=1)
        return read_cells(frame, inner.inputs, inner.coded)

    def native_output(cells: Cells) -> Floats:
        if sparse_is_missing:
            return np.asarray(last.predict(transformed(cells), output_margin=True))
        if inner.objective.link is None:
            return np.asarray(black_box.predictor_of(last)(transformed(cells)))
        return inner.native_output(inner_cells(cells))

    structure = None
    if origins is not None and inner.structure is not None:
        encode, sources = inner.structure.encode, np.array([origin.source for origin in origins])
        structure = Structure(
            inner.structure.form, lambda cells: encode(inner_cells(cells)), sources[inner.structure.sources]
        )
    return Model(native, inputs, inner.objective, native_output, structure, named)


def _inputs(names: list[str], tracer: Tracer, origins: list[Origin] | None, inner: Model) -> tuple[Input, ...]:
    inputs = [Input(name, "number" if k in tracer.numbers else "unknown") for k, name in enumerate(names)]
    for origin, one in zip(origins or [], inner.inputs, strict=False):
        if origin.untouched:
            inputs[origin.source] = replace(one, name=names[origin.source])
    for k, known in tracer.categories.items():
        if k not in tracer.numbers:
            inputs[k] = Input(names[k], "category", texts(value for value in known if not pd.isna(value)))
    return tuple(inputs)
