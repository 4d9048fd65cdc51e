"""Finds the newest versions in an MLflow model registry."""

from contextlib import suppress

from monitor.models.files import ModelNotFoundError
from monitor.models.registry import registry_hash


def registered_versions(name: str) -> list[str]:
    """The newest version in each stage; none if the registry has no such model."""
    with suppress(ModelNotFoundError):
        registry_hash(f"models:/{name}/1")  # raises unless MLflow is installed, and a registry is named and answers
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    try:
        return [str(each.version) for each in MlflowClient().get_registered_model(name).latest_versions]
    except MlflowException:
        return []
