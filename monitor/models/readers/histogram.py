"""scikit-learn's HistGradientBoosting."""

from typing import Any

import numpy as np
import pandas as pd

from monitor.arrays import Floats
from monitor.models.cells import Cells
from monitor.models.column_types import ColumnType, as_trained
from monitor.models.ensemble import Ensemble, Tree
from monitor.models.inputs import Input
from monitor.models.model import Model, Objective, Structure, coder
from monitor.models.readers.estimators import classifier_objective, input_names, native_frame


def read(native: Any) -> Model:
    names, named = input_names(native)
    sources = np.arange(len(names))
    known = {}
    if native.is_categorical_ is not None:
        sources = np.argsort(~native.is_categorical_, kind="stable")  # its own encoder puts the categories first
        lists = native._preprocessor.named_transformers_["encoder"].categories_
        known = {int(k): values[~pd.isna(values)].tolist() for k, values in zip(sources, lists, strict=False)}
    inputs = tuple(
        Input.of_categories(name, known[k]) if k in known else Input(name, "number") for k, name in enumerate(names)
    )
    types = {k: ColumnType.of(values) for k, values in known.items()}
    to_codes = coder(types)

    def native_output(cells: Cells) -> Floats:
        return np.asarray(native._raw_predict(native_frame(native, cells, types)), dtype=float)

    def frame_output(frame: pd.DataFrame) -> Any:
        return native._raw_predict(as_trained(frame, getattr(native, "feature_names_in_", None)))

    outputs = [[_tree(predictor) for predictor in trees] for trees in zip(*native._predictors, strict=True)]
    ensemble = Ensemble.of(outputs, np.ravel(native._baseline_prediction), len(names))
    structure = Structure(ensemble, lambda cells: to_codes(cells)[sources], sources)
    return Model(
        native, inputs, _objective(native), native_output, structure, named, types=types, frame_output=frame_output
    )


def _objective(native: Any) -> Objective:
    if hasattr(native, "classes_"):
        return classifier_objective(native, "logit")
    link: Any = "log" if type(native._loss.link).__name__ == "LogLink" else "identity"
    if not isinstance(native.loss, str):
        return Objective(type(native.loss).__name__, "regression", link, None)
    loss: Any = native.loss
    return Objective(loss, "regression", link, loss, native.quantile if loss == "quantile" else None)


def _tree(predictor: Any) -> Tree:
    nodes = predictor.nodes
    splits = nodes["is_leaf"] == 0
    categories = {}
    for node in np.flatnonzero(splits & (nodes["is_categorical"] != 0)):
        bits = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]].astype("<u4").view(np.uint8)
        categories[int(node)] = np.flatnonzero(np.unpackbits(bits, bitorder="little")).tolist()
    left = np.where(splits, nodes["left"].astype(int), -1)
    missing_left = nodes["missing_go_to_left"] != 0
    right, column, threshold = nodes["right"], nodes["feature_idx"], nodes["num_threshold"]
    return Tree(left, right, column, threshold, missing_left, nodes["value"], nodes["count"], nodes["gain"], categories)
