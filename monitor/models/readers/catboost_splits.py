"""CatBoost's splits, as lookups in the tables of statistics that the model keeps by hash."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost
import numpy as np
import pandas as pd

from monitor.arrays import Floats
from monitor.models.cells import Cells
from monitor.models.column_types import Types
from monitor.models.lookups import Lookup
from monitor.models.model import rounded

MULTIPLIER = 0x4906BA494954CB65  # a combination's hash takes in a value v as M · (hash + M · v)
MAX_REMEMBERED = 2**20
Json = dict[str, Any]


class Splits:
    """Encodes rows as their numbers and the hashes of their categories, followed by lines of 0 and 1.

    Each such line is a test of one column. Lines are added as they are asked for.
    """

    def __init__(self, content: Json, inputs: int, categorical: Sequence[int]) -> None:
        self._content, self._categorical, info = content, categorical, content["features_info"]
        self._numbers, self._categories = info.get("float_features", []), info.get("categorical_features", [])
        # split_index counts through the borders of the numbers, the one-hot values, and the borders of the statistics.
        self._owners = [one for one in self._numbers for _ in one["borders"] or []]
        self._owners += [one for one in self._categories for _ in one.get("values", [])]
        self._owners += [one for one in info.get("ctrs", []) for _ in one["borders"]]
        self.sources = list(range(inputs))
        self._lines: dict[Any, int] = {}
        self._borders: list[tuple[int, int, float, bool]] = []
        self._values: list[tuple[int, int, int]] = []
        self._statistics: dict[str, list[tuple[int, Json]]] = {}
        self._hashes: dict[str, int] = {}

    def combination(self, split: Json) -> str | None:
        """The name of the table that a split reads, if it is one of several columns."""
        owner = self._owners[split["split_index"]]
        return owner["identifier"] if len(owner.get("elements", ())) > 1 else None

    def test_of(self, split: Json) -> tuple[int, float, bool]:
        """A split of one column as the column, threshold and `missing_left` of a `Tree`."""
        if split["split_type"] != "FloatFeature":
            return self.line_of(split), 0.5, True
        owner = self._owners[split["split_index"]]
        return owner["flat_feature_index"], float(np.float32(split["border"])), owner["nan_value_treatment"] != "AsTrue"

    def line_of(self, split: Json) -> int:
        """The line with the outcome of a split of one column."""
        owner = self._owners[split["split_index"]]
        if split["split_type"] == "FloatFeature":
            return self._border_line(owner, split["border"])
        if split["split_type"] == "OneHotFeature":
            return self._value_line(owner, split["value"])
        if self._is_new(split["split_index"], self._element_line(owner["elements"][0])):
            self._statistics.setdefault(owner["identifier"], []).append((len(self.sources) - 1, split))
        return self._lines[split["split_index"]]

    def lookup(self, splits: Sequence[Json]) -> Lookup:
        """Splits that read one table."""
        first = self._owners[splits[0]["split_index"]]
        table, count = self._content["ctr_data"][first["identifier"]], len(first["elements"])
        entries, stride = table["hash_map"], table["hash_stride"]
        keys = np.array([int(key) for key in entries[::stride]], np.uint64)
        counts = np.array([[*entries[k::stride], 0] for k in range(1, stride)], np.float32)
        keys, kept = np.unique(keys, return_index=True)  # an empty place may be listed, and more than once
        counts = counts[:, [*kept, -1]]
        outcomes = [
            _statistic(self._owners[split["split_index"]], counts, table) > np.float32(split["border"])
            for split in splits
        ]
        multipliers = np.array([pow(MULTIPLIER, count - k + 1, 2**64) for k in range(count)], np.uint64)
        columns = np.array([self._element_line(element) for element in first["elements"]])
        return Lookup(columns, multipliers, pd.Index(keys), np.array(outcomes, np.uint8))

    def knows(self, column: int, texts: Sequence[str]) -> list[bool]:
        """Which of these categories a split or a table of one column singles out. It holds only their hashes."""
        values, keys = self._known_hashes[column]
        return [one in values or MULTIPLIER**2 * one % 2**64 in keys for one in self._hashed(texts)]

    @cached_property
    def _known_hashes(self) -> dict[int, tuple[set[int], set[int]]]:
        known: dict[int, tuple[set[int], set[int]]] = {
            one["flat_feature_index"]: (set(map(_signed, one.get("values", []))), set()) for one in self._categories
        }
        for name, table in self._content.get("ctr_data", {}).items():
            first, *others = json.loads(name)["identifier"]
            if not others:
                column = self._categories[first["cat_feature_index"]]["flat_feature_index"]
                known[column][1].update(map(int, table["hash_map"][:: table["hash_stride"]]))
        return known

    def encode(self, cells: Cells, types: Types) -> Floats:
        encoded = np.empty((len(self.sources), len(cells)))
        encoded[: len(cells.values)] = rounded(cells.values)
        for k in self._categorical:
            *hashes, missing = self._hashed([*types[k].converted(cells.levels[k]), types[k].missing])
            encoded[k] = cells.looked_up(k, np.array(hashes, dtype=float), missing)
        for line, column, border, missing_is_above in self._borders:
            encoded[line] = ~(encoded[column] <= border) if missing_is_above else encoded[column] > border
        for line, column, value in self._values:
            encoded[line] = encoded[column] == value
        for lines, lookup in self._single_lookups:
            encoded[lines] = lookup.of(encoded)
        return encoded

    @cached_property
    def _single_lookups(self) -> list[tuple[list[int], Lookup]]:
        return [
            ([line for line, _ in own], self.lookup([split for _, split in own])) for own in self._statistics.values()
        ]

    def _element_line(self, element: Json) -> int:
        if element["combination_element"] == "float_feature":
            return self._border_line(self._numbers[element["float_feature_index"]], element["border"])
        owner = self._categories[element["cat_feature_index"]]
        return self._value_line(owner, element["value"]) if "value" in element else int(owner["flat_feature_index"])

    def _border_line(self, owner: Json, border: float) -> int:
        column, border = owner["flat_feature_index"], float(np.float32(border))
        if self._is_new((column, border), column):
            self._borders.append((len(self.sources) - 1, column, border, owner["nan_value_treatment"] == "AsTrue"))
        return self._lines[column, border]

    def _value_line(self, owner: Json, value: int) -> int:
        column = owner["flat_feature_index"]
        if self._is_new((column, value), column):
            self._values.append((len(self.sources) - 1, column, _signed(value)))
        return self._lines[column, value]

    def _is_new(self, key: Any, column: int) -> bool:
        if is_new := key not in self._lines:
            self._lines[key] = len(self.sources)
            self.sources.append(column)
        return is_new

    def _hashed(self, texts: Sequence[str]) -> list[int]:
        known = self._hashes if len(self._hashes) < MAX_REMEMBERED else {}
        if new := [text for text in texts if text not in known]:
            self._hashes = known = known | _library_hashes(new)
        return [known[text] for text in texts]


def _statistic(settings: Json, counts: Floats, table: Json) -> Floats:
    """Its value for each key, in float32 as in the library."""
    kind, target = settings["ctr_type"], settings["target_border_idx"]
    if kind in ("Counter", "FeatureFreq"):
        good, total = counts[0], np.float32(table["counter_denominator"])
    elif kind.endswith("MeanValue"):
        good, total = counts
    else:
        good, total = counts[target] if kind == "Buckets" else counts[target + 1 :].sum(axis=0), counts.sum(axis=0)
    share = (good + settings["prior_numerator"]) / (total + settings["prior_denomerator"])
    value: Floats = (share + settings["shift"]) * settings["scale"]
    return value


def _library_hashes(texts: Sequence[str]) -> dict[str, int]:
    """The library shows its hashes only in a model that it exports with some rows, so it is given an empty one."""
    feature = {"feature_index": 0, "flat_feature_index": 0, "values": [0]}
    split = {"split_type": "OneHotFeature", "cat_feature_index": 0, "split_index": 0, "value": 0}
    tree = {"splits": [split], "leaf_values": [0, 0], "leaf_weights": [1, 1]}
    empty = {"features_info": {"categorical_features": [feature]}, "model_info": {}, "oblivious_trees": [tree]}
    found: dict[str, int] = {}
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        path.write_text(json.dumps(empty))
        model = catboost.CatBoost().load_model(str(path), format="json")
        while texts := [text for text in texts if text not in found]:  # of two with one hash, it lists one
            pool = catboost.Pool([[text] for text in texts], cat_features=[0], thread_count=1)
            model.save_model(str(path), format="json", pool=pool)
            listed = json.loads(path.read_bytes())["features_info"]["cat_features_hash"]
            if not any(one["value"] in texts for one in listed[:1]):
                raise ValueError(f"CatBoost cannot hash the category {texts[0]!r}")
            found |= {one["value"]: _signed(one["hash"]) for one in listed}
    return found


def _signed(value: int) -> int:
    return (value + 2**31) % 2**32 - 2**31
