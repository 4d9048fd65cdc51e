"""Follows each raw column through scikit-learn's transformers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from monitor.models.column_types import ColumnType
from monitor.models.readers.recorded import encoder_types

ONE_TO_ONE = frozenset(
    {
        "Binarizer",
        "MaxAbsScaler",
        "MinMaxScaler",
        "PowerTransformer",
        "QuantileTransformer",
        "RobustScaler",
        "StandardScaler",
    }
)


class Origin(NamedTuple):
    source: int  # the raw column
    untouched: bool  # still holds the raw values, but for imputed ones


@dataclass
class Tracer:
    """Notes on the way which raw columns are read as numbers, and the categories of those that are encoded."""

    categories: dict[int, ColumnType] = field(default_factory=dict)
    numbers: set[int] = field(default_factory=set)

    def through(self, step: Any, columns: Sequence[Origin] | None) -> list[Origin] | None:
        """The origin of each column that a step puts out. None if any may mix raw columns."""
        if columns is None:
            return None
        if step is None or isinstance(step, str):
            return [] if step == "drop" else list(columns)
        name = type(step).__name__ if type(step).__module__.startswith("sklearn.") else ""
        if name == "Pipeline":
            return self.through_all([part for _, part in step.steps], columns)
        if name == "ColumnTransformer":
            chosen = step._transformer_to_input_indices
            parts = [(part, [columns[k] for k in chosen[key]]) for key, part, _ in step.transformers_]
            return self._side_by_side([(part, given) for part, given in parts if given])
        if name == "FeatureUnion":
            return self._side_by_side([(part, columns) for _, part in step.transformer_list])
        if name == "FunctionTransformer" and step.func is None:
            return list(columns)
        if name and hasattr(step, "get_support"):
            return [columns[k] for k in step.get_support(indices=True)]
        if name == "SimpleImputer":
            return self._imputed(step, columns)
        if name == "MissingIndicator":
            return [Origin(columns[k].source, False) for k in step.features_]
        widths = self._widths(name, step, columns)
        if widths is None:
            return None
        return [Origin(one.source, False) for one, width in zip(columns, widths, strict=True) for _ in range(width)]

    def through_all(self, steps: Sequence[Any], columns: Sequence[Origin]) -> list[Origin] | None:
        traced: list[Origin] | None = list(columns)
        for step in steps:
            traced = self.through(step, traced)
        return traced

    def _side_by_side(self, parts: Sequence[tuple[Any, Sequence[Origin]]]) -> list[Origin] | None:
        traced = [self.through(part, columns) for part, columns in parts]
        return None if None in traced else [origin for origins in traced for origin in origins or []]

    def _imputed(self, step: Any, columns: Sequence[Origin]) -> list[Origin]:
        # A column that was empty in training has NaN for its statistic, and is dropped.
        kept = [one for one, fill in zip(columns, step.statistics_, strict=True) if not pd.isna(fill)]
        if step.keep_empty_features:
            kept = list(columns)
        return kept + (self.through(step.indicator_, columns) or [] if step.add_indicator else [])

    def _widths(self, name: str, step: Any, columns: Sequence[Origin]) -> Sequence[int] | None:
        """How many columns the step makes of each, for steps that treat each column alone."""
        if name in ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder"):
            for one, known in zip(columns, step.categories_, strict=True):
                if one.untouched:
                    self.categories.setdefault(one.source, ColumnType.of(known))
            if name == "OneHotEncoder":
                return list(step._n_features_outs)
            return [len(step.classes_) if getattr(step, "target_type_", "") == "multiclass" else 1] * len(columns)
        if name == "KBinsDiscretizer":
            widths = [1] * len(columns) if step.encode == "ordinal" else list(step.n_bins_)
        elif name == "SplineTransformer":
            widths = [step.n_features_out_ // len(columns)] * len(columns)
        elif name in ONE_TO_ONE or (name == "FunctionTransformer" and _is_elementwise(step.func)):
            widths = [1] * len(columns)
        else:
            # Another library's encoder: what it makes of the columns is found by probing.
            recorded = encoder_types(step)
            for one, key in zip(columns, getattr(step, "feature_names_in_", ()) if recorded else (), strict=False):
                if one.untouched and str(key) in recorded:
                    self.categories.setdefault(one.source, recorded[str(key)])
            return None
        self.numbers.update(one.source for one in columns if one.untouched)
        return widths


def _is_elementwise(function: Any) -> bool:
    return isinstance(function, np.ufunc) and function.nin == 1
