"""`monitor run`."""

import traceback
from datetime import date
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.common import ConfigOption, day_option, open_project, progress, say, tell
from monitor.cli.notify import send_after_run
from monitor.errors import InputError, MonitorError

if TYPE_CHECKING:
    from monitor.project.project import Project


def run(
    model: Annotated[str | None, typer.Argument(help="Default: every model.", show_default=False)] = None,
    until: Annotated[date | None, day_option("The last day. Default: the newest complete one with traffic.")] = None,
    since: Annotated[date | None, day_option("Search a source table for changes from this day on.")] = None,
    allow_shrink: Annotated[
        bool, typer.Option("--allow-shrink", help="Recompute days that have lost most of their rows or labels.")
    ] = False,
    today: Annotated[
        bool, typer.Option("--today", help="Also test the unfinished day, and page for a gross break.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Do every day that is due or has changed, in order."""
    from monitor.files import remove_abandoned_scratch
    from monitor.operations.retention import apply_retention
    from monitor.pipeline.daily import run_drift, run_model
    from monitor.pipeline.status import record_departures, status_of
    from monitor.store.results import incidents

    if today and until:
        raise InputError("--today tests the day after the last finished one; leave out --until.")
    exit_codes = set()
    remove_abandoned_scratch()
    with open_project(config) as project:
        if model is not None:
            project.settings.model_named(model)
        record_departures(project)
        names = [model] if model else list(project.settings.models)
        for name in names:
            try:
                done = run_model(project, name, until, since, progress, allow_shrink)
                run_drift(project, name, until)
                looked = f" {_look_at_today(project, name)}" if today else ""
            except Exception as error:  # the other models still get their run
                if not isinstance(error, InputError | MonitorError):
                    traceback.print_exc()
                tell(f"Error: {name}: {error}")
                exit_codes.add(2 if isinstance(error, InputError) else 1)
                continue
            [entry] = status_of(project, name)
            say(f"{name}: {done} day{'' if done == 1 else 's'} done. {entry['detail']}{looked}")
            for warning in entry["warnings"]:
                tell(f"Warning: {name}: {warning}")
            with project.database.read() as connection:
                for incident in incidents.find(connection, name, only_open=True):
                    say(f"  open {incident['severity']} {incident['id']}: {incident['summary']}")
        if not send_after_run(project, names):
            exit_codes.add(1)
        for name in names:
            if removed := apply_retention(project, name):
                say(f"{name}: removed {removed:,} rows, as keep_rows_days asks.")
    if exit_codes:
        raise typer.Exit(min(exit_codes))


def _look_at_today(project: "Project", name: str) -> str:
    from monitor.pipeline.today import look_at_today

    return look_at_today(project, name)
