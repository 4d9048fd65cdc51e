"""MLflow's model registry, which MLFLOW_TRACKING_URI or MLFLOW_REGISTRY_URI names."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from monitor.errors import InputError, MonitorError
from monitor.models.files import ModelNotFoundError, require_extra

SCHEME = "models:/"
_VERSION = re.compile(r"models:/(?P<name>[^/@]+)/(?P<version>[^/]+)")


def registry_hash(uri: str) -> str:
    """A version never changes, but its name and number can be deleted and used again."""
    version = _version(uri)
    return hashlib.sha256(f"{version.source} {version.creation_timestamp}".encode()).hexdigest()


@contextmanager
def downloaded(uri: str) -> Iterator[Path]:
    """The version's folder, until the block ends."""
    _version(uri)
    from mlflow.artifacts import download_artifacts

    with TemporaryDirectory(prefix="monitor-model-") as scratch:
        try:
            folder = download_artifacts(uri, dst_path=scratch)
        except Exception as error:  # each artifact store has its own errors
            raise MonitorError(f"The files of {uri} cannot be fetched ({_cause(error)}).") from error
        try:
            yield Path(folder)
        except InputError as error:  # the temporary folder means nothing to the user
            raise InputError(str(error).replace(scratch, uri)) from error


def _version(uri: str) -> Any:
    named = _VERSION.fullmatch(uri)
    if not named or not named["version"].isdecimal():
        raise ModelNotFoundError(
            f"{uri} is no numbered version, and an alias or a stage can move to another model; "
            "write models:/name/7, or models:/name/{version} with the numbers in `columns.version`."
        )
    require_extra("mlflow")
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    import mlflow

    # Left to its default, MLflow would make an empty registry in the working folder.
    if not (mlflow.is_tracking_uri_set() or os.environ.get("MLFLOW_REGISTRY_URI")):
        raise InputError(f"{uri} is in an MLflow registry, but none is named; set MLFLOW_TRACKING_URI.")
    try:
        version = mlflow.MlflowClient().get_model_version(named["name"], named["version"])
    except Exception as error:  # each store has its own errors
        if getattr(error, "error_code", None) in ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND"):
            raise ModelNotFoundError(f"The MLflow registry has no {uri}; register it, or correct `model`.") from None
        raise MonitorError(f"The MLflow registry cannot be asked for {uri} ({_cause(error)}).") from error
    if version.status == "PENDING_REGISTRATION":
        raise ModelNotFoundError(f"{uri} is still being registered; try again later.")
    return version


def _cause(error: Exception) -> str:
    return re.sub(r"://[^/@\s]*@", "://", str(error).strip().partition("\n")[0])[:200]  # without a URL's password
