"""What is frozen from a model's reference days, and its stored form."""

import io
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from monitor.arrays import Floats, Ints
from monitor.baseline.last_steps import LastSteps
from monitor.errors import require_format
from monitor.models.inputs import Input
from monitor.stats.calibration import Calibration
from monitor.stats.feature_slices import FeatureSlices
from monitor.stats.slice_index import Slicing
from monitor.traffic.logged_types import name_of, type_named
from monitor.traffic.rows import Rows

_FORMAT = 3


@dataclass(frozen=True)
class _StoredBaseline:
    """The part of a baseline that is stored as JSON."""

    inputs: tuple[Input, ...]
    slices: tuple[FeatureSlices, ...]
    calibration: Calibration
    background_rows: int
    prediction_spread: float
    segments: tuple[FeatureSlices, ...]
    objective: str | None
    reading: int
    doubt: str | None
    logged_types: dict[str, str]
    last_steps: LastSteps
    first_predictions: dict[str, list[float]]


_STORED = TypeAdapter(_StoredBaseline)


@dataclass(frozen=True)
class Baseline:
    """The background, slices and calibration with which every day is measured."""

    inputs: tuple[Input, ...]  # the columns to read: the model's own, then any others, such as segments
    slicing: Slicing
    calibration: Calibration
    background_rows: int
    prediction_spread: float  # standard deviation on the reference
    sample: Rows
    objective: str | None = None  # the loss and classes that it measures, in words, if they are known
    reading: int = 1  # the `Model.reading` with which it was fitted
    doubt: str | None = None  # a warning, if the model may not be read as it served
    last_steps: LastSteps = field(default_factory=LastSteps)
    first_predictions: dict[str, list[float]] = field(default_factory=dict)  # by version, for the sample's first rows

    @property
    def background(self) -> pd.DataFrame:
        return self.sample.features.head(self.background_rows)

    @property
    def outputs(self) -> int:
        return max(1, len(self.calibration.slopes))

    @cached_property
    def sample_codes(self) -> Ints:
        return self.slicing.codes(self.sample.features)

    @cached_property
    def slice_shares(self) -> Floats:
        return np.bincount(self.sample_codes.ravel(), minlength=len(self.slicing)) / len(self.sample)

    def stored(self) -> tuple[dict[str, Any], bytes]:
        features, segments = (
            self.slicing.features[: self.slicing.explained],
            self.slicing.features[self.slicing.explained :],
        )
        frozen = _StoredBaseline(
            self.inputs,
            features,
            self.calibration,
            self.background_rows,
            self.prediction_spread,
            segments,
            self.objective,
            self.reading,
            self.doubt,
            {name: name_of(kind) for name, kind in self.sample.logged_types.items()},
            self.last_steps,
            self.first_predictions,
        )
        # Features go by position, so that none can clash with a column of the log.
        numbered = self.sample.features.set_axis([str(k) for k in range(len(self.inputs))], axis=1)
        parquet = pd.concat([numbered, self.sample.log], axis=1).to_parquet(compression="zstd")
        return {"format": _FORMAT, **asdict(frozen)}, parquet

    @classmethod
    def from_stored(cls, stored: dict[str, Any], parquet: bytes) -> Self:
        require_format("A baseline", stored["format"], _FORMAT)
        frozen = _STORED.validate_python(stored)
        table, count = pq.ParquetFile(io.BytesIO(parquet)).read().to_pandas(), len(frozen.inputs)
        features = table.iloc[:, :count].set_axis([each.name for each in frozen.inputs], axis=1)
        types = {name: type_named(kind) for name, kind in frozen.logged_types.items()}
        sample = Rows(features, table.iloc[:, count:], types)
        slicing = Slicing(frozen.slices, frozen.segments)
        return cls(
            frozen.inputs,
            slicing,
            frozen.calibration,
            frozen.background_rows,
            frozen.prediction_spread,
            sample,
            frozen.objective,
            frozen.reading,
            frozen.doubt,
            frozen.last_steps,
            frozen.first_predictions,
        )


def settled_inputs(inputs: tuple[Input, ...], sample: pd.DataFrame) -> tuple[Input, ...]:
    """The inputs, each as a number or a category. Where the model does not say, the reference's sample decides."""
    categories = set(sample.select_dtypes("category").columns)
    return tuple(
        replace(each, kind="category") if each.name in categories else replace(each, kind="number", verbatim=False)
        for each in inputs
    )
