"""Loads a model as its settings describe it. `ingest` needs no more, so this does not import the kernels."""

from pathlib import Path
from typing import Any

from monitor.config.settings import ModelSettings
from monitor.models.loading import load_model
from monitor.models.model import Model


def load_as_configured(source: Any, settings: ModelSettings, folder: Path) -> Model:
    """A version's model, with what the settings add to it."""
    return load_model(
        source,
        trusted_pickle=settings.trusted_pickle,
        features=settings.features,
        categories=settings.categories,
        folder=folder,
        offset=settings.columns.offset,
        target_transform=settings.target_transform,
        missing_value=settings.missing_value,
    )
