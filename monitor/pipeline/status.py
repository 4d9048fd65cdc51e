"""Records and reports the state that each model is in."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from typing import Any, Literal

from sqlalchemy import Connection

from monitor.config.settings import ModelSettings
from monitor.errors import InputError, MonitorError
from monitor.project.project import Project
from monitor.store.results import baselines, incidents, states
from monitor.wording import WITHOUT_LABELS

State = Literal["ok", "warming_up", "no_traffic", "waiting_for_labels", "unwatched", "failed"]
_VERSIONS_NAMED = 5


def record_state(connection: Connection, project: Project, name: str, state: State, detail: str, **more: Any) -> None:
    settings, now = project.settings.model_named(name), datetime.now(UTC)
    if state != "failed":
        more["last_success_at"] = now
    states.record(
        connection, name, state=state, detail=detail, last_run_at=now, timezone=settings.timezone, left_on=None, **more
    )


@contextmanager
def failure_recorded(project: Project, name: str, prefix: str = "") -> Iterator[None]:
    """Put the model in the failed state if the block raises."""
    try:
        yield
    except Exception as error:
        # Only our own messages are known to hold no secret.
        told = isinstance(error, InputError | MonitorError)
        detail = str(error) if told else f"The run stopped with a {type(error).__name__}; see its log."
        with suppress(MonitorError), project.database.write() as connection:
            record_state(connection, project, name, "failed", prefix + detail)
        raise


def record_departures(project: Project) -> None:
    """Mark the models that the config no longer lists. Their pages leave the views, and return if they do."""
    with project.database.write() as connection:
        states.mark_all_but(connection, list(project.settings.models), datetime.now(UTC).date())


def limits_of(settings: ModelSettings, state: Mapping[str, Any]) -> list[str]:
    """What to say beside the figures of a model without labels or without a file. `state` is its row of `models`."""
    found = [] if settings.columns.label else [WITHOUT_LABELS]
    if settings.has_surrogate and state.get("fidelity") is not None:
        from monitor.surrogate.fidelity import Fidelity

        found.append(str(Fidelity(state["fidelity"], state["fidelity_days"])))
    return found


def status_of(project: Project, only: str | None = None) -> list[dict[str, Any]]:
    """One entry for each model in the config, or for the one named."""
    with project.database.read() as connection:
        recorded = states.by_model(connection, only)
        return [_entry(connection, name, recorded.get(name)) for name in ([only] if only else project.settings.models)]


def _entry(connection: Connection, name: str, row: dict[str, Any] | None) -> dict[str, Any]:
    row = row or {"state": "never_run", "detail": "Call `monitor run`."}
    severities = [incident["severity"] for incident in incidents.find(connection, name, only_open=True)]
    current = [record for record in baselines.of_model(connection, name) if not record.superseded]
    doubts = filter(None, baselines.frozen_entries(connection, name, "doubt").values())
    warnings = [*doubts, *(line for record in current for line in record.warnings)]
    return {
        "model": name,
        **{
            key: row.get(key)
            for key in ("state", "detail", "newest_day", "judged_through", "last_success_at", "fidelity")
        },
        "open_pages": severities.count("page"),
        "open_notices": severities.count("notice"),
        "recent_days": states.label_coverage(connection, name),
        "warnings": [*dict.fromkeys(warnings), *_incomplete_days(connection, name)],
    }


def _incomplete_days(connection: Connection, name: str) -> Iterator[str]:
    found = states.incomplete_days(connection, name)
    if refused := sorted({row.day for row in found if row.refused_fingerprint}):
        yield (
            f"The traffic of {_some_days(refused)} now has under half of its rows or labels, so the earlier results "
            "are kept. Restore it, or if it is right as it is, call `monitor run --allow-shrink`."
        )
    waiting: dict[str, list[date]] = {}
    for row in found:
        for unscored in (row.unscored or {}).values():
            waiting.setdefault(unscored["reason"], []).append(row.day)
    for reason, own in list(waiting.items())[-_VERSIONS_NAMED:]:
        yield f"Some rows of {_some_days(own)} wait to be scored. {reason}"
    if len(waiting) > _VERSIONS_NAMED:
        yield f"Rows of {len(waiting) - _VERSIONS_NAMED:,} earlier versions wait to be scored, too."


def _some_days(ordered: list[date]) -> str:
    return str(ordered[0]) if len(ordered) == 1 else f"{len(ordered):,} days from {ordered[0]} to {ordered[-1]}"
