"""Incidents in the form that users and their programs see."""

from typing import Any

from monitor.incidents.public import public
from monitor.project.project import Project
from monitor.store.results import incidents


def list_incidents(project: Project, model: str | None = None, only_open: bool = False) -> list[dict[str, Any]]:
    if model is not None:
        project.settings.model_named(model)
    with project.database.read() as connection:
        found = incidents.find(connection, model, only_open=only_open)
        actions = incidents.actions_on(connection, [row["id"] for row in found])
    return [public(row, actions[row["id"]]) for row in found]
