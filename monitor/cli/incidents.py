"""`monitor incidents`."""

from typing import Annotated, Any

import typer

from monitor.cli.common import ConfigOption, JsonOption, open_project, print_json, print_table, say


def incidents(
    model: Annotated[str | None, typer.Argument(help="Default: every model.", show_default=False)] = None,
    only_open: Annotated[bool, typer.Option("--open", help="Leave out resolved incidents.")] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List pages and notices, resolved ones too."""
    from monitor.operations.listing import list_incidents

    with open_project(config) as project:
        found = list_incidents(project, model, only_open)
    if as_json:
        print_json(found)
    elif found:
        print_incidents(found)
    else:
        say("No incidents. `monitor status` says whether the models are being watched.")


def print_incidents(found: list[dict[str, Any]]) -> None:
    def standing(incident: dict[str, Any]) -> str:
        if incident["resolved_on"]:
            return str(incident["resolved_on"])
        return "no, muted" if incident["muted_until"] else "no, acked" if incident["acknowledged_by"] else "no"

    print_table(
        ["id", "model", "severity", "origin", "opened", "resolved", "summary"],
        ([i["id"], i["model"], i["severity"], i["origin"], i["opened_on"], standing(i), i["summary"]] for i in found),
    )
