"""CatBoost, with symmetric trees or not."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost
import numpy as np
import pandas as pd

from monitor.arrays import Floats
from monitor.errors import InputError
from monitor.models.cells import Cells
from monitor.models.column_types import Types, typed_frame
from monitor.models.ensemble import MAX_NODES, Ensemble, Tree
from monitor.models.forms import Composition, Form, Part
from monitor.models.inputs import Input
from monitor.models.lookups import Lookup, LookupTrees
from monitor.models.model import REVISED, Model, Objective, Structure, texts
from monitor.models.readers.catboost_categories import MISSING_SPELLINGS, HashedText
from monitor.models.readers.catboost_splits import Json, Splits
from monitor.models.stages import Affine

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
MAX_COMBINED_DEPTH = 12  # a tree that splits on combinations costs twice as much for each level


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
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        native.save_model(str(path), format="json")
        content = json.loads(path.read_bytes())
    objective, named = _objective(native, content), names != [str(k) for k in range(len(names))]
    splits = Splits(content, len(names), categorical)
    form = _form(content, splits)

    def frame_output(frame: pd.DataFrame) -> Floats:
        pool = catboost.Pool(frame.set_axis(range(len(names)), axis=1), cat_features=categorical)
        pool.set_feature_names([""] * len(names))  # matched by position
        return np.asarray(catboost.CatBoost.predict(native, pool, "RawFormulaVal"))

    def with_types(types: Types) -> Model:
        encode, sources = partial(splits.encode, types=types), np.array(splits.sources)
        structure = None if form is None else Structure(form, encode, sources)
        return Model(
            native, inputs, objective, lambda cells: frame_output(typed_frame(cells, types, names)), structure, named,
            types=types, reading=REVISED if isinstance(form, Composition) else 1, frame_output=frame_output,
        )  # fmt: skip

    def learn(rows: Cells, from_log: bool) -> Model:
        return with_types({k: kind.learned(rows.levels[k], from_log) for k, kind in types.items()})

    types = {k: HashedText("text", missing=MISSING_SPELLINGS[0], knows=partial(splits.knows, k)) for k in categorical}
    return replace(with_types(types), learn=learn if categorical else None)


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


def _form(content: Json, splits: Splits) -> Form | None:
    scale, bias = content["scale_and_bias"]
    plain: list[Json] = []
    combined: list[Json] = []
    for tree in content.get("oblivious_trees", []):
        (combined if any(map(splits.combination, tree["splits"] or [])) else plain).append(tree)
    too_deep = any(len(tree["splits"]) > MAX_COMBINED_DEPTH for tree in combined)
    if too_deep or sum(len(tree["leaf_values"]) for tree in plain + combined) * 2 > MAX_NODES:
        return None
    trees = [_symmetric(tree, splits.test_of) for tree in plain]
    trees += [_nested(tree, splits.test_of) for tree in content.get("trees", [])]
    lookups = _lookup_trees(combined, splits, scale) if combined else None
    width = trees[0].value.shape[1] if trees else lookups.width if lookups else 1
    outputs = [[replace(tree, value=scale * tree.value[:, k]) for tree in trees] for k in range(width)]
    columns, bias = len(splits.sources), np.broadcast_to(bias or 0, width)
    if lookups is None:
        return Ensemble.of(outputs, bias, columns)
    parts: list[LookupTrees | Ensemble] = [
        lookups,
        *([Ensemble.of(outputs, np.zeros(width), columns)] if trees else []),
    ]
    mix = Affine.of(np.tile(np.eye(width), len(parts)), bias)
    return Composition(tuple(Part(part, slice(0, columns)) for part in parts), mix)


def _lookup_trees(trees: list[Json], splits: Splits, scale: float) -> LookupTrees:
    """A split of one column becomes a lookup too, of its own outcome."""
    by_table: dict[str | int, dict[int, Json]] = {}
    for split in (split for tree in trees for split in tree["splits"]):
        by_table.setdefault(splits.combination(split) or splits.line_of(split), {})[split["split_index"]] = split
    flags = pd.Index(np.ones(1, np.uint64))
    lookups = [
        splits.lookup(list(own.values()))
        if isinstance(key, str)
        else Lookup(np.array([key]), np.ones(1, np.uint64), flags, np.array([[1, 0]] * len(own), np.uint8))
        for key, own in by_table.items()
    ]
    place = {index: k for k, index in enumerate(index for own in by_table.values() for index in own)}
    depth, width = max(len(tree["splits"]) for tree in trees), len(trees[0]["leaf_values"]) >> len(trees[0]["splits"])
    chosen, values = np.full((len(trees), depth), -1), np.zeros((width, len(trees), 1 << depth))
    for k, tree in enumerate(trees):
        chosen[k, : len(tree["splits"])] = [place[split["split_index"]] for split in tree["splits"]]
        values[:, k, : 1 << len(tree["splits"])] = scale * np.reshape(tree["leaf_values"], (-1, width)).T
    return LookupTrees(tuple(lookups), chosen, values)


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
