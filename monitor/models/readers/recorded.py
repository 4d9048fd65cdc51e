"""Looks inside an object for what its fitted parts recorded of their columns."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from monitor.errors import InputError
from monitor.models.column_types import ColumnType, Types
from monitor.models.inputs import Input
from monitor.models.model import Model

MAX_OBJECTS = 2000
_BOOSTERS = ("xgboost.", "lightgbm.", "catboost.")


def encoder_types(step: Any) -> dict[str, ColumnType]:
    """By column, the categories that an encoder of scikit-learn, category_encoders or feature-engine knows."""
    state = getattr(step, "__dict__", {})
    known: dict[Any, Any] = {}
    if isinstance(state.get("categories_"), list) and "feature_names_in_" in state:
        known = dict(zip(state["feature_names_in_"], state["categories_"], strict=False))
    elif type(step).__module__.startswith("feature_engine."):
        known = state.get("encoder_dict_", {})
    elif type(step).__module__.startswith("category_encoders."):
        mapping = getattr(state.get("ordinal_encoder") or step, "mapping", None) or {}
        pairs = mapping.items() if isinstance(mapping, dict) else ((one["col"], one["mapping"]) for one in mapping)
        known = {name: getattr(table, "index", table) for name, table in pairs}
    return {str(name): ColumnType.of(values) for name, values in known.items()}


def recorded_types(native: Any, names: Sequence[str], read: Callable[[Any], Model]) -> dict[int, ColumnType]:
    """For each column, the type of one that has its name somewhere inside. It may be another column."""
    found: dict[str, ColumnType] = {}
    for part in _parts(native):
        types = encoder_types(part)
        if type(part).__module__.startswith(_BOOSTERS) and hasattr(part, "predict"):
            with suppress(InputError):
                model = read(part)
                types = {model.inputs[k].name: kind for k, kind in model.types.items()}
        for name, kind in types.items():
            earlier = found.setdefault(name.replace(" ", "_"), kind)
            if kind.categorical and kind.values == earlier.values:  # encoders take a Categorical too
                found[name.replace(" ", "_")] = kind
    return {k: found[key] for k, name in enumerate(names) if (key := name.replace(" ", "_")) in found}


def with_digit_codes(inputs: Sequence[Input], recorded: Types) -> tuple[Input, ...]:
    """A column whose recorded categories are text made of digits is a category, though a CSV file has numbers."""

    def is_coded(kind: ColumnType | None) -> bool:
        return kind is not None and kind.values == "text" and _are_mostly_numbers(kind.texts)

    return tuple(
        Input(one.name, "category") if one.kind == "unknown" and is_coded(recorded.get(k)) else one
        for k, one in enumerate(inputs)
    )


def _are_mostly_numbers(texts: Collection[str]) -> bool:
    return sum(re.fullmatch(r"-?\d+(\.\d+)?", text) is not None for text in texts) > len(texts) / 2


def original_names(native: Any, names: Sequence[str]) -> list[str]:
    """LightGBM writes the spaces of a name as underscores, and wrappers copy that. Other parts may know better."""
    if any("_" in name for name in names):
        for held in (held for part in _parts(native) for held in _held(part)):
            is_line = isinstance(held, list | tuple) or (hasattr(held, "tolist") and getattr(held, "ndim", 0) == 1)
            if is_line and len(held) == len(names) and all(isinstance(name, str) for name in held):
                own = [str(name) for name in held]
                if own != list(names) and [name.replace(" ", "_") for name in own] == list(names):
                    return own
    return list(names)


def _parts(native: Any) -> Iterator[Any]:
    """The object and those that it holds, the nearest first. A function holds what its code names."""
    waiting, seen = deque([native]), {id(native): native}
    while waiting:
        yield (part := waiting.popleft())
        for held in _held(part):
            is_data = isinstance(held, str | int | float | type | ModuleType | None) or hasattr(held, "__array__")
            if not is_data and id(held) not in seen and len(seen) < MAX_OBJECTS:
                seen[id(held)] = held
                waiting.append(held)


def _held(part: Any) -> list[Any]:
    if isinstance(part, dict):
        return list(part.values())[:MAX_OBJECTS]
    if isinstance(part, list | tuple):
        return list(part[:MAX_OBJECTS])
    if isinstance(part, MethodType):
        return [part.__self__]
    if isinstance(part, partial):
        return [part.func, part.args, part.keywords]
    if isinstance(part, FunctionType):
        held = [part.__globals__.get(name) for name in part.__code__.co_names]
        for cell in part.__closure__ or ():
            with suppress(ValueError):  # not assigned yet
                held.append(cell.cell_contents)
        return [one for one in held if not isinstance(one, FunctionType) or one.__globals__ is part.__globals__]
    return [] if type(part).__module__.startswith(_BOOSTERS) else list(getattr(part, "__dict__", {}).values())
