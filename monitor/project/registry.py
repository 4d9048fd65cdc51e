"""Finds the newest versions in an MLflow model registry."""

from monitor.errors import InputError


def registered_versions(name: str) -> list[str]:
    """Empty if the registry has no such model."""
    try:
        from mlflow import MlflowClient
        from mlflow.exceptions import MlflowException
    except ModuleNotFoundError:
        raise InputError("A `models:/` path needs MLflow; install shap-loss-monitor with its [mlflow] extra.") from None
    try:
        return [str(each.version) for each in MlflowClient().get_registered_model(name).latest_versions]
    except MlflowException:
        return []
