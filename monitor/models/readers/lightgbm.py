"""LightGBM: boosted trees, DART and random forests."""

import json
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from monitor.arrays import Floats
from monitor.errors import InputError
from monitor.models.cells import Cells
from monitor.models.column_types import ColumnType
from monitor.models.ensemble import Ensemble, Tree
from monitor.models.inputs import Input
from monitor.models.model import Model, Objective, Structure, coder, texts

OBJECTIVES = {
    objective.name: objective
    for objective in [
        Objective("regression", "regression", "identity", "squared_error"),
        Objective("regression_l1", "regression", "identity", "absolute_error"),
        Objective("quantile", "regression", "identity", "quantile"),
        Objective("huber", "regression", "identity", None),
        Objective("fair", "regression", "identity", None),
        Objective("mape", "regression", "identity", None),
        Objective("poisson", "regression", "log", "poisson"),
        Objective("gamma", "regression", "log", "gamma"),
        Objective("tweedie", "regression", "log", "tweedie"),
        Objective("binary", "binary", "logit", "log_loss"),
        Objective("cross_entropy", "binary", "logit", "log_loss"),
        Objective("multiclass", "multiclass", "logit", "log_loss"),
    ]
}
ZERO = float(np.float32(1e-35))  # the library takes anything this small for zero
CATEGORICAL, DEFAULT_LEFT = 1, 2  # bits of a split's decision_type; the next two say what counts as missing
NOTHING_IS_MISSING, ZERO_IS_MISSING = 0, 1


@dataclass
class SavedBooster:
    """A model's text. The library is slow to import, so it gets the text only when its own predictions are wanted."""

    text: str

    def predict(self, rows: Any, raw_score: bool) -> Any:
        return self._booster.predict(rows, raw_score=raw_score)

    @cached_property
    def _booster(self) -> Any:
        import lightgbm

        # Without the sizes the trees are parsed on one thread, where a fault is an exception and not an abort.
        with redirect_stdout(sys.stderr):  # it prints its warnings, and stdout is for results
            return lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", self.text))


def load(content: bytes) -> Model:
    text = content.decode().replace("\r\n", "\n")
    # The library aborts the process on some cut files, and loads others without their category names.
    if "\nend of parameters\n" not in text:
        raise ValueError("it ends early")
    sizes = re.search(r"\ntree_sizes=(.*)", text)
    if sizes and len(sizes[1].split()) != text.count("\nTree="):
        raise ValueError("some of its trees are missing")
    if text.rpartition("\nend of parameters\n")[2].strip() and "\npandas_categorical:" not in text:
        raise ValueError("it ends early")
    return _read(SavedBooster(text), text, json.loads(text.partition("\npandas_categorical:")[2] or "null"))


def read(native: Any) -> Model:
    booster = getattr(native, "booster_", native)
    model = _read(
        booster, booster.model_to_string(), booster.pandas_categorical
    )  # cut at the best round, as predict is
    if hasattr(native, "classes_"):
        return replace(model, objective=replace(model.objective, classes=texts(native.classes_)))
    return model


def _read(booster: Any, text: str, pandas_categories: Sequence[Any] | None) -> Model:
    body, _, tail = text.partition("\nend of trees")
    header, *trees = (_fields(block) for block in body.split("\nTree="))
    parameters = dict(line[1:-1].split(": ", 1) for line in tail.split("\n") if line.startswith("[") and ": " in line)
    name, *options = header.get("objective", "custom").split()
    objective = _objective(name, parameters)
    names = header["feature_names"].split(" ")
    infos = header["feature_infos"].split()
    declared = {int(k) for k in parameters.get("categorical_feature", "").split(",") if k.isdecimal()}
    declared |= {k for k, info in enumerate(infos) if info != "none" and not info.startswith("[")}
    recorded = _match_categories(pandas_categories or [], infos, declared)
    inputs = tuple(
        Input.of_categories(name, recorded[k]) if k in recorded else Input(name, "number")
        for k, name in enumerate(names)
    )
    types = {k: ColumnType.of(known, categorical=True) for k, known in recorded.items()}
    to_codes = coder(types)
    outputs = int(header["num_tree_per_iteration"])
    scale = next((float(option.partition(":")[2]) for option in options if option.startswith("sigmoid:")), 1.0)
    if "average_output" in header:
        scale *= outputs / len(trees)

    def output(rows: Any) -> Floats:
        raw = "sqrt" not in options
        return np.asarray(booster.predict(rows, raw_score=raw) * (scale if raw else 1))

    def native_output(cells: Cells) -> Floats:
        return output(to_codes(cells).T)

    zero_is_missing = sorted({column for tree in trees for column in _zero_is_missing(tree)})

    def encode(cells: Cells) -> Floats:
        encoded = to_codes(cells)
        encoded[np.abs(encoded) <= ZERO] = 0
        if zero_is_missing:
            encoded[zero_is_missing] = np.where(encoded[zero_is_missing] == 0, np.nan, encoded[zero_is_missing])
        return encoded

    structure = None
    if "sqrt" not in options and all(tree.get("is_linear", "0") == "0" for tree in trees):
        by_output = [[_tree(tree, scale) for tree in trees[k::outputs]] for k in range(outputs)]
        structure = Structure(Ensemble.of(by_output, np.zeros(outputs), len(names)), encode, np.arange(len(names)))
    named = names != [f"Column_{k}" for k in range(len(names))]
    return Model(booster, inputs, objective, native_output, structure, named, types=types, frame_output=output)


def _fields(block: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def _objective(name: str, parameters: dict[str, str]) -> Objective:
    if name == "custom":
        return Objective("a custom objective", None, "identity", None)
    if name not in OBJECTIVES:
        raise InputError(f"LightGBM's objective {name} is not supported; these are: {', '.join(OBJECTIVES)}.")
    key = {"tweedie": "tweedie_variance_power", "quantile": "alpha"}.get(name, "")
    return replace(OBJECTIVES[name], parameter=float(parameters[key]) if key in parameters else None)


def _match_categories(lists: Sequence[Any], infos: Sequence[str], declared: set[int]) -> dict[int, Any]:
    """The column of each list of pandas categories. The file has the lists in order, but not their columns.

    Usually they are the columns declared categorical. An ordered Categorical is not declared, and a column of
    integers may be; then the range of values that each column had in training must settle it.
    """

    seen = [[] if info == "none" else [float(part) for part in info.strip("[]").split(":")] for info in infos]

    def fits(column: int, categories: Any) -> bool:
        return all(value.is_integer() and -1 <= value < len(categories) for value in seen[column])

    if len(lists) == len(declared) and all(map(fits, sorted(declared), lists)):
        return dict(zip(sorted(declared), lists, strict=True))
    # matches[k]: the best ways to place the first k lists, as (score, columns); two are enough to see a tie.
    matches: list[list[tuple[int, tuple[int, ...]]]] = [[(0, ())], *([] for _ in lists)]
    for column in range(len(infos)):
        for k in reversed(range(len(lists))):
            if fits(column, lists[k]):
                gain = 2 * (column in declared) + (len(lists[k]) - 1 in seen[column])
                longer = [(score + gain, (*columns, column)) for score, columns in matches[k]]
                matches[k + 1] = sorted(matches[k + 1] + longer, reverse=True)[:2]
    best = matches[-1]
    if not best or (len(best) == 2 and best[0][0] == best[1][0]):
        raise InputError(
            "This LightGBM model does not say which columns its pandas categories belong to; train it with every "
            "Categorical column, and no other, in categorical_feature, or name a module:function that calls it."
        )
    return dict(zip(best[0][1], lists, strict=True))


def _array(tree: dict[str, str], key: str, dtype: type) -> Any:
    return np.array(tree.get(key, "").split(), dtype=dtype)


def _zero_is_missing(tree: dict[str, str]) -> list[int]:
    kind = _array(tree, "decision_type", int)
    return list(_array(tree, "split_feature", int)[(kind >> 2 == ZERO_IS_MISSING) & (kind & CATEGORICAL == 0)])


def _tree(tree: dict[str, str], scale: float) -> Tree:
    leaves, kind = _array(tree, "leaf_value", float) * scale, _array(tree, "decision_type", int)
    threshold, splits = _array(tree, "threshold", float), len(kind)
    if not len(leaves) == splits + 1 == int(tree["num_leaves"]):
        raise ValueError("a tree has the wrong number of leaves")
    missing_left = np.where(kind >> 2 == NOTHING_IS_MISSING, threshold >= 0, kind & DEFAULT_LEFT > 0)
    bounds, words = _array(tree, "cat_boundaries", int), _array(tree, "cat_threshold", np.uint32).astype("<u4")
    categories = {}
    for node in np.flatnonzero(kind & CATEGORICAL):
        bits = words[bounds[int(threshold[node])] : bounds[int(threshold[node]) + 1]].view(np.uint8)
        categories[int(node)] = np.flatnonzero(np.unpackbits(bits, bitorder="little")).tolist()
        missing_left[node] = False

    def with_leaves(values: Any, fill: int = 0) -> Any:
        return np.concatenate([values, np.full(len(leaves), fill, dtype=values.dtype)])

    children = (_array(tree, key, int) for key in ("left_child", "right_child"))
    left, right = (with_leaves(np.where(child < 0, splits + ~child, child), -1) for child in children)
    column, value = with_leaves(_array(tree, "split_feature", int)), np.concatenate([np.zeros(splits), leaves])
    cover = (
        np.concatenate([_array(tree, key, float) for key in ("internal_count", "leaf_count")]) if splits else leaves * 0
    )
    gain = with_leaves(_array(tree, "split_gain", float))
    return Tree(left, right, column, with_leaves(threshold), with_leaves(missing_left), value, cover, gain, categories)
