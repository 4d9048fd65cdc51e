"""CatBoost, with symmetric trees or not.

The model keeps only hashes of its categories. So each split on a category becomes a column of 0 and 1, which the
library itself fills, through a copy of the model that has one stump for each such split.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost
import numpy as np
import pandas as pd

from monitor.arrays import Floats
from monitor.errors import InputError
from monitor.models.cells import Cells
from monitor.models.ensemble import MAX_NODES, Ensemble, Tree
from monitor.models.inputs import Input
from monitor.models.model import Model, Objective, Structure, rounded, texts

OBJECTIVES = {
    objective.name: objective
    for objective in [
        Objective("RMSE", "regression", "identity", "squared_error"),
        Objective("MAE", "regression", "identity", "absolute_error"),
        Objective("Quantile", "regression", "identity", "quantile", 0.5),
        *(Objective(name, "regression", "identity", None) for name in ("Huber", "MAPE", "Expectile", "LogCosh", "Lq")),
        Objective("Poisson", "regression", "log", "poisson"),
        Objective("Tweedie", "regression", "log", "tweedie"),
        Objective("Logloss", "binary", "logit", "log_loss"),
        Objective("CrossEntropy", "binary", "logit", "log_loss"),
        Objective("MultiClass", "multiclass", "logit", "log_loss"),
    ]
}
MISSING = "nan"  # the library refuses a missing category; this is what astype(str) used to make of one
Json = dict[str, Any]


def load(path: Path, content: bytes) -> Any:
    # The library would load a file that is cut short, if given its bytes or if it is JSON.
    is_json = not content.startswith(b"CBM1") and json.loads(content)
    return catboost.CatBoost().load_model(str(path), format="json" if is_json else "cbm")


def read(native: Any) -> Model:
    if not native.is_fitted():
        raise InputError(f"This {type(native).__name__} is not fitted; fit it first.")
    if native.get_text_feature_indices() or native.get_embedding_feature_indices():
        raise InputError("CatBoost's text and embedding features are not supported; name a module:function instead.")
    names, categorical = list(native.feature_names_), native.get_cat_feature_indices()
    inputs = tuple(Input(name, "category" if k in categorical else "number") for k, name in enumerate(names))

    def native_output(cells: Cells) -> Floats:
        columns: dict[int, Any] = dict(enumerate(cells.values))
        for k in categorical:
            columns[k] = pd.Series(
                cells.looked_up(k, np.array(cells.spellings(k), dtype=object), MISSING), dtype=object
            )
        return np.asarray(catboost.CatBoost.predict(native, _pool(columns, categorical), "RawFormulaVal"))

    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        native.save_model(str(path), format="json")
        content = json.loads(path.read_bytes())
    objective, named = _objective(native, content), names != [str(k) for k in range(len(names))]
    return Model(native, inputs, objective, native_output, _structure(content, len(names), categorical), named)


def _objective(native: Any, content: Json) -> Objective:
    settings = content["model_info"].get("params", {}).get("loss_function")
    if not settings:
        return Objective("an unknown objective", None, "identity", None)
    if settings["type"] not in OBJECTIVES:
        raise InputError(f"CatBoost's loss {settings['type']} is not supported; these are: {', '.join(OBJECTIVES)}.")
    objective = OBJECTIVES[settings["type"]]
    key = {"Quantile": "alpha", "Tweedie": "variance_power"}.get(objective.name, "")
    if key in settings["params"]:
        return replace(objective, parameter=float(settings["params"][key]))
    return replace(objective, classes=texts(native.classes_.tolist()) or None)


def _pool(columns: dict[int, Any], categorical: list[int]) -> Any:
    pool = catboost.Pool(pd.DataFrame(columns), cat_features=categorical)
    pool.set_feature_names([""] * len(columns))  # matched by position
    return pool


def _structure(content: Json, inputs: int, categorical: list[int]) -> Structure | None:
    """None if a split reads a combination of columns, which no single feature can be charged for."""
    info = content["features_info"]
    numbers, categories = info.get("float_features", []), info.get("categorical_features", [])
    # split_index counts through the borders of the numbers, the one-hot values, and the borders of the statistics.
    owners = [one for one in numbers for _ in one["borders"] or []]
    owners += [one for one in categories for _ in one.get("values", [])]
    for statistic in info.get("ctrs", []):
        if len(statistic["elements"]) > 1:
            return None
        owners += [categories[statistic["elements"][0]["cat_feature_index"]]] * len(statistic["borders"])
    if sum(len(tree["leaf_values"]) for tree in content.get("oblivious_trees", [])) * 2 > MAX_NODES:
        return None
    probed: dict[int, tuple[int, Json]] = {}

    def test_of(split: Json) -> tuple[int, float, bool]:
        owner = owners[split["split_index"]]
        if split["split_type"] == "FloatFeature":
            border = float(np.float32(split["border"]))
            return owner["flat_feature_index"], border, owner["nan_value_treatment"] != "AsTrue"
        return probed.setdefault(split["split_index"], (inputs + len(probed), split))[0], 0.5, True

    scale, bias = content["scale_and_bias"]
    trees = [_symmetric(tree, test_of) for tree in content.get("oblivious_trees", [])]
    trees += [_nested(tree, test_of) for tree in content.get("trees", [])]
    width = trees[0].value.shape[1] if trees else 1
    outputs = [[replace(tree, value=scale * tree.value[:, k]) for tree in trees] for k in range(width)]
    sources = np.array([*range(inputs), *(owners[index]["flat_feature_index"] for index in probed)])
    stumps = _stumps(content, [split for _, split in probed.values()], width) if probed else None

    def encode(cells: Cells) -> Floats:
        encoded = np.empty((len(sources), len(cells)))
        encoded[:inputs] = rounded(cells.values)
        if stumps is not None:
            # Probe row k holds each column's level k, and the last one holds no level.
            rows = 1 + max(len(cells.levels[k]) for k in categorical)
            columns: dict[int, Any] = dict.fromkeys(range(inputs), np.zeros(rows))
            for k in categorical:
                columns[k] = pd.Series((cells.spellings(k) + [MISSING] * rows)[:rows], dtype=object)
            sides = stumps.calc_leaf_indexes(_pool(columns, categorical), thread_count=1).T
            for k in categorical:
                own = np.flatnonzero(sources[inputs:] == k)
                encoded[inputs + own] = sides[own][:, np.nan_to_num(cells.values[k], nan=-1).astype(int)]
        return encoded

    return Structure(Ensemble.of(outputs, np.broadcast_to(bias or 0, width), len(sources)), encode, sources)


def _stumps(content: Json, splits: list[Json], width: int) -> Any:
    stumps = [{"splits": [split], "leaf_values": [0] * 2 * width, "leaf_weights": [1, 1]} for split in splits]
    copy = {key: value for key, value in content.items() if key != "trees"} | {"oblivious_trees": stumps}
    with TemporaryDirectory() as folder:
        path = Path(folder) / "stumps.json"
        path.write_text(json.dumps(copy, ensure_ascii=False), encoding="utf-8")
        return catboost.CatBoost().load_model(str(path), format="json")


def _symmetric(tree: Json, test_of: Callable[[Json], tuple[int, float, bool]]) -> Tree:
    """Laid out as a heap. The first split is the lowest bit of a leaf's number, so the last one is the root."""
    tests = np.array([*(test_of(split) for split in reversed(tree["splits"] or [])), (0, 0, 0)], dtype=float)
    leaves = 2 ** (len(tests) - 1)
    covers = [np.array(tree.get("leaf_weights") or [np.nan] * leaves, dtype=float)]
    while len(covers[0]) > 1:
        covers.insert(0, covers[0].reshape(-1, 2).sum(axis=1))
    column, threshold, missing_left = np.repeat(tests, [len(cover) for cover in covers], axis=0).T
    nodes, values = np.arange(2 * leaves - 1), np.reshape(tree["leaf_values"], (leaves, -1))
    left, value = np.where(nodes < leaves - 1, 2 * nodes + 1, -1), np.pad(values, [(leaves - 1, 0), (0, 0)])
    return Tree(left, left + 1, column, threshold, missing_left, value, np.concatenate(covers), nodes * np.nan)


def _nested(root: Json, test_of: Callable[[Json], tuple[int, float, bool]]) -> Tree:
    def in_preorder(node: Json) -> Iterator[Json]:
        yield node
        for side in ("left", "right") if "split" in node else ():
            yield from in_preorder(node[side])

    nodes = list(in_preorder(root))
    place = {id(node): k for k, node in enumerate(nodes)}
    left, right = (np.array([place.get(id(node.get(side)), -1) for node in nodes]) for side in ("left", "right"))
    column, threshold, missing_left = np.array([test_of(n["split"]) if "split" in n else (0, 0, 0) for n in nodes]).T
    value, cover = np.zeros((len(nodes), np.size(nodes[-1]["value"]))), np.zeros(len(nodes))
    for k, node in reversed(list(enumerate(nodes))):
        value[k], cover[k] = node.get("value", 0), node.get("weight", cover[left[k]] + cover[right[k]])
    return Tree(left, right, column, threshold, missing_left, value, cover, cover * np.nan)
