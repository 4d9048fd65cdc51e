"""Picks the reader for a fitted object."""

from typing import Any

from monitor.errors import InputError
from monitor.models.files import reader_of
from monitor.models.model import Model
from monitor.models.readers import histogram


def read(native: Any) -> Model:
    library = type(native).__module__.partition(".")[0]
    if library in ("xgboost", "lightgbm"):
        model: Model = reader_of(library).read(native)
        return model
    if type(native).__name__.startswith("HistGradientBoosting"):
        return histogram.read(native)
    raise InputError(f"{type(native).__name__} is not supported.")
