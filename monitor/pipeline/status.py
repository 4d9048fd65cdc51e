"""Records and reports the state that each model is in."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import Connection

from monitor.errors import InputError, MonitorError
from monitor.project.project import Project
from monitor.store.results import baselines, incidents, states

State = Literal["ok", "warming_up", "no_traffic", "waiting_for_labels", "failed"]


def record_state(connection: Connection, project: Project, name: str, state: State, detail: str, **more: Any) -> None:
    settings, now = project.settings.model_named(name), datetime.now(UTC)
    if state != "failed":
        more["last_success_at"] = now
    states.record(connection, name, state=state, detail=detail, last_run_at=now, timezone=settings.timezone, **more)


@contextmanager
def failure_recorded(project: Project, name: str) -> Iterator[None]:
    """Put the model in the failed state if the block raises."""
    try:
        yield
    except Exception as error:
        # Only our own messages are known to hold no secret.
        told = isinstance(error, InputError | MonitorError)
        detail = str(error) if told else f"The run stopped with a {type(error).__name__}; see its log."
        with suppress(MonitorError), project.database.write() as connection:
            record_state(connection, project, name, "failed", detail)
        raise


def status_of(project: Project) -> list[dict[str, Any]]:
    """One entry for each model in the config."""
    with project.database.read() as connection:
        recorded, still_open = states.by_model(connection), incidents.find(connection, only_open=True)
        records = {name: baselines.of_model(connection, name) for name in project.settings.models}
        coverage = {name: states.label_coverage(connection, name) for name in project.settings.models}
    never_run = {"state": "never_run", "detail": "Call `monitor run`."}
    entries = []
    for name in project.settings.models:
        row = recorded.get(name, never_run)
        severities = [incident["severity"] for incident in still_open if incident["model"] == name]
        shown = ("state", "detail", "newest_day", "judged_through", "last_success_at")
        entries.append(
            {"model": name}
            | {key: row.get(key) for key in shown}
            | {
                "open_pages": severities.count("page"),
                "open_notices": severities.count("notice"),
                "recent_days": coverage[name],
                "warnings": [line for record in records[name] if not record.superseded for line in record.warnings],
            }
        )
    return entries
