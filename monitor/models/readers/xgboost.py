"""XGBoost: trees, DART, random forests and the linear booster."""

import json
import re
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xgboost

from monitor.arrays import Floats
from monitor.errors import InputError
from monitor.models.cells import Cells
from monitor.models.column_types import ColumnType
from monitor.models.ensemble import Ensemble, Tree
from monitor.models.forms import Linear
from monitor.models.inputs import Input
from monitor.models.model import Model, Objective, Structure, coder

OBJECTIVES = {
    objective.name: objective
    for objective in [
        Objective("reg:squarederror", "regression", "identity", "squared_error"),
        Objective("reg:absoluteerror", "regression", "identity", "absolute_error"),
        Objective("reg:quantileerror", "regression", "identity", "quantile"),
        Objective("reg:pseudohubererror", "regression", "identity", None),
        Objective("reg:squaredlogerror", "regression", "identity", None),
        Objective("count:poisson", "regression", "log", "poisson"),
        Objective("reg:gamma", "regression", "log", "gamma"),
        Objective("reg:tweedie", "regression", "log", "tweedie"),
        Objective("reg:logistic", "binary", "logit", "log_loss"),
        Objective("binary:logistic", "binary", "logit", "log_loss"),
        Objective("binary:logitraw", "binary", "logit", "log_loss"),
        Objective("multi:softprob", "multiclass", "logit", "log_loss"),
        Objective("multi:softmax", "multiclass", "logit", "log_loss"),
    ]
}
# By its number in a file, the type of whole-number categories. The library takes them in no other.
CATEGORY_DTYPES = dict(enumerate(map(np.dtype, ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]), start=9))


def load(content: bytes) -> Model:
    """The model in a JSON or UBJSON file, cut at its best round if a scikit-learn wrapper saved it."""
    if content.startswith(b"{L") and not re.search(rb"version\[.{6,}\}\Z", content[-48:], re.DOTALL):
        raise ValueError("it ends early")  # the library would read on past the end, and crash
    booster = xgboost.Booster()
    booster.load_model(bytearray(content))
    return read(booster, saved_by_wrapper=bool(booster.attr("scikit_learn")))


def read(native: Any, saved_by_wrapper: bool = False) -> Model:
    # As in the library, the scikit-learn wrappers stop at the best round and a bare booster uses every round.
    wrapped = not isinstance(native, xgboost.Booster)
    booster = native.get_booster() if wrapped else native
    learner = json.loads(booster.save_raw("json"))["learner"]
    objective = _objective(learner)
    if wrapped and callable(native.objective) and objective.task == "regression":
        objective = replace(objective, name="a custom objective", loss=None)
    gradient_booster = learner["gradient_booster"]
    content = gradient_booster.get("gbtree", gradient_booster)["model"]
    best = booster.attr("best_iteration") if "trees" in content else None
    best_rounds = 0 if best is None else min(int(best) + 1, booster.num_boosted_rounds())  # 0 is all
    rounds = best_rounds if wrapped or saved_by_wrapper else 0
    names = booster.feature_names or [f"f{k}" for k in range(booster.num_features())]
    recorded = _categories(content)
    inputs = tuple(
        Input.of_categories(name, recorded[k]) if recorded.get(k) else Input(name, "number")
        for k, name in enumerate(names)
    )
    types = {
        k: ColumnType.of(
            known, categorical=True, closed=True, dtype=CATEGORY_DTYPES.get(content["cats"]["enc"][k].get("type"))
        )
        for k, known in recorded.items()
        if known
    }
    to_codes = coder(types, single_precision=True)
    missing = np.float32(native.missing if wrapped and native.missing is not None else np.nan)

    def encode(cells: Cells) -> Floats:
        encoded = to_codes(cells)
        if not np.isnan(missing):
            encoded[encoded == missing] = np.nan
        return encoded

    def margins(matrix: Any, rounds: int) -> Floats:
        return np.asarray(
            booster.predict(matrix, output_margin=True, validate_features=False, iteration_range=(0, rounds))
        )

    def native_output(cells: Cells, rounds: int = rounds) -> Floats:
        largest = np.finfo(np.float32).max  # the library refuses infinities
        values = encode(cells).T.clip(-largest, largest)
        return margins(xgboost.DMatrix(values, feature_types=booster.feature_types, enable_categorical=True), rounds)

    def frame_output(frame: pd.DataFrame) -> Floats:
        named = frame.set_axis(names, axis=1)
        return margins(xgboost.DMatrix(named, missing=float(missing), enable_categorical=True), rounds)

    bias, columns = _bias(learner, objective), np.arange(len(inputs))
    structure = None
    if gradient_booster["name"] == "gblinear":
        weights = np.array(content["weights"], dtype=np.float32).astype(float).reshape(-1, len(bias))
        linear = Linear(weights[:-1].T, bias + weights[-1])
        structure = Structure(linear, lambda cells: np.nan_to_num(encode(cells)), columns)
    elif all(int(tree["tree_param"]["size_leaf_vector"]) <= 1 for tree in content["trees"]):
        scales = gradient_booster.get("weight_drop") or content.get("weight_drop") or [1.0] * len(content["trees"])
        outputs: list[list[Tree]] = [[] for _ in bias]
        used = content["trees"][: content["iteration_indptr"][rounds] if rounds else None]
        for tree, output, scale in zip(used, content["tree_info"], scales, strict=False):
            outputs[output].append(_tree(tree, scale))
        structure = Structure(Ensemble.of(outputs, bias, len(inputs)), encode, columns)
    coded = frozenset(k for k, kind in enumerate(booster.feature_types or []) if kind == "c" and not recorded.get(k))
    other_rounds = None
    if 0 < best_rounds < booster.num_boosted_rounds():
        other_rounds = (
            _other_rounds(best_rounds, bool(rounds)),
            lambda cells: native_output(cells, best_rounds - rounds) - native_output(cells),
        )
    return Model(
        booster, inputs, objective, native_output, structure, bool(booster.feature_names), coded, types, float(bias[0]),
        sparse_is_missing=True, frame_output=frame_output, other_rounds=other_rounds,
    )  # fmt: skip


def _other_rounds(best: int, stops_at_best: bool) -> str:
    if stops_at_best:
        return (
            f"The service used every round, and this model stops at its best round, {best}, as after early stopping "
            "a scikit-learn wrapper does; give `model.get_booster()[:]`, which has them all."
        )
    return (
        f"The service stopped at the best round of early stopping, and a bare Booster uses every round; "
        f"give `booster[:{best}]`, which ends there."
    )


def _objective(learner: dict[str, Any]) -> Objective:
    settings = learner["objective"]
    if settings["name"] not in OBJECTIVES:
        raise InputError(
            f"XGBoost's objective {settings['name']} is not supported; these are: {', '.join(OBJECTIVES)}."
        )
    if int(learner["learner_model_param"].get("num_target", 1)) > 1:
        raise InputError("XGBoost models with several targets or quantiles are not supported; train one for each.")
    objective = OBJECTIVES[settings["name"]]
    if objective.loss == "tweedie":
        return replace(objective, parameter=_numbers(settings["tweedie_regression_param"]["tweedie_variance_power"])[0])
    if objective.loss == "quantile":
        return replace(objective, parameter=_numbers(settings["quantile_loss_param"]["quantile_alpha"])[0])
    return objective


def _numbers(text: str) -> list[float]:
    """A parameter that is one number or a list, each as short as float32 allows: 0.9, not 0.899999976."""
    return [float(str(np.float32(part))) for part in text.strip("[]()").split(",") if part.strip()]


def _bias(learner: dict[str, Any], objective: Objective) -> Floats:
    parameters = learner["learner_model_param"]
    score = np.array(_numbers(parameters["base_score"]), dtype=np.float32).astype(float)
    if objective.link == "log":
        score = np.log(score)
    elif objective.name in ("binary:logistic", "reg:logistic"):
        score = np.log(score / (1 - score))
    return np.broadcast_to(score, max(1, int(parameters["num_class"])))


def _categories(content: dict[str, Any]) -> dict[int, list[Any]]:
    """The names behind the codes, which releases from 3.1 keep: text as bytes with offsets, integers as they are.

    The library counts letters for bytes, and so cuts off names unless all are ASCII. Then only the codes are known.
    """
    found = {}
    for column, entry in enumerate(content.get("cats", {}).get("enc", [])):
        letters = entry["values"]
        if "offsets" not in entry:
            found[column] = letters
        elif all(0 <= letter < 128 for letter in letters):
            found[column] = [bytes(letters[a:b]).decode() for a, b in pairwise(entry["offsets"])]
    return found


def _tree(tree: dict[str, Any], scale: float) -> Tree:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    missing_left = np.array(tree["default_left"], dtype=bool)
    conditions = np.array(tree["split_conditions"], dtype=np.float32)
    spans = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    categories = {node: tree["categories"][start : start + size] for node, start, size in spans}
    flipped = [node for node in categories if left[node] >= 0]  # XGBoost sends the listed categories right
    left[flipped], right[flipped], missing_left[flipped] = right[flipped], left[flipped], ~missing_left[flipped]
    threshold = np.nextafter(conditions.astype(float), -np.inf)  # it tests <, not <=
    value = conditions.astype(float) * scale
    column, cover, gain = (np.array(tree[key]) for key in ("split_indices", "sum_hessian", "loss_changes"))
    return Tree(left, right, column, threshold, missing_left, value, cover, gain, categories)
