"""Finds the newest versions in an MLflow model registry."""

from contextlib import suppress

from monitor.models.files import ModelNotFoundError
from monitor.models.registry import registry_hash

NEWEST_VERSIONS = 2  # each that is used must be downloaded


def registered_versions(name: str) -> list[str]:
    """The newest versions; none if the registry has no such model."""
    with suppress(ModelNotFoundError):
        registry_hash(f"models:/{name}/1")  # raises unless MLflow is installed, and a registry is named and answers
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    # Unity Catalog has no `latest_versions`, and cannot sort a search.
    client, numbers, token = MlflowClient(), list[int](), None
    quoted = f'"{name}"' if "'" in name else f"'{name}'"
    with suppress(MlflowException):
        while page := client.search_model_versions(f"name={quoted}", page_token=token):
            numbers += (int(each.version) for each in page)
            if not (token := page.token):
                break
    return [str(number) for number in sorted(numbers)[-NEWEST_VERSIONS:]]
