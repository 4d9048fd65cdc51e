"""ONNX graphs, as black boxes: one matrix of all columns, or one input for each."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from monitor.arrays import Floats
from monitor.errors import InputError
from monitor.models.cells import Cells
from monitor.models.inputs import EXACT_WHOLE, Input
from monitor.models.model import Model, Objective, texts, without_gaps

DTYPES = {"float": np.float32, "double": np.float64, "int32": np.int32, "int64": np.int64, "bool": np.bool_}


def load(path: Path) -> Model:
    """By its path, since its weights may lie beside it."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return read(onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"]))


def read(session: Any) -> Model:
    inputs: list[Input] = []
    feeds = []
    for tensor in session.get_inputs():
        element, width = tensor.type.removeprefix("tensor(").removesuffix(")"), [*tensor.shape[1:], 1][0]
        if element not in (*DTYPES, "string") or len(tensor.shape) > 2 or not isinstance(width, int):
            raise InputError(
                f"The ONNX input {tensor.name!r} is a {tensor.type} of shape {tensor.shape}, not rows of a fixed "
                "number of columns; name a module:function that prepares it."
            )
        feeds.append((tensor, element, range(len(inputs), len(inputs) + width)))
        names = [tensor.name] if width == 1 else [f"x{k}" for k in feeds[-1][2]]
        inputs += [Input(name, "category" if element == "string" else "number") for name in names]

    def run(cells: Cells, outputs: list[str]) -> list[Any]:
        given = {}
        values: Any
        for tensor, element, columns in feeds:
            if element == "string":
                values = [cells.looked_up(k, np.array(cells.levels[k], dtype=object), "") for k in columns]
            elif np.issubdtype(DTYPES[element], np.floating):
                values = cells.values[columns].astype(DTYPES[element])
            else:
                values = _whole(cells.values[columns], [inputs[k] for k in columns]).astype(DTYPES[element])
            matrix = np.ascontiguousarray(np.transpose(values))
            given[tensor.name] = matrix if len(tensor.shape) == 2 else matrix[:, 0]
        return list(session.run(outputs, given))

    # A classifier has its label first, and then its probabilities: a matrix, or for each row a map from the classes.
    scores = [one for one in session.get_outputs() if "float" in one.type or "double" in one.type]
    if not scores:
        raise InputError("This ONNX model gives labels but no probabilities, so it has no log loss; export those too.")
    output, objective = scores[0], Objective("ONNX", None, None, None)
    if output.type.startswith("seq(map"):
        levels = {k: ("",) for k, one in enumerate(inputs) if one.kind == "category"}
        classes = texts(run(Cells(np.zeros((len(inputs), 1)), levels), [output.name])[0][0])
        objective = Objective("ONNX", "binary" if len(classes) == 2 else "multiclass", None, "log_loss", None, classes)
    elif output.shape[1:] == [2] and len(session.get_outputs()) > len(scores):
        objective = Objective("ONNX", "binary", None, "log_loss")

    def native_output(cells: Cells) -> Any:
        found = run(cells, [output.name])[0]
        return [list(row.values()) for row in found] if isinstance(found, list) else found

    return Model(session, tuple(inputs), objective, native_output, None, named=len(feeds) == len(inputs) > 1)


def _whole(values: Floats, inputs: list[Input]) -> Floats:
    too_long = (np.abs(without_gaps(values, inputs)) > EXACT_WHOLE).any(axis=1)
    if too_long.any():
        raise InputError(
            f"{inputs[int(too_long.argmax())].name!r} has whole numbers of over 15 digits, which would reach the ONNX "
            "model rounded; name a module:function that calls it."
        )
    return values
