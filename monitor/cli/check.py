"""`monitor check`."""

from dataclasses import asdict
from typing import Annotated

import typer

from monitor.cli.common import ConfigOption, JsonOption, open_project, print_json, print_table, progress, say, tell


def check(
    model: Annotated[str | None, typer.Argument(help="Default: every model.", show_default=False)] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Say whether config, database, model and traffic fit together, and how to mend what doesn't."""
    from monitor.checks.project import check_model
    from monitor.notify.checking import check_messages

    with open_project(config) as project:
        names = progress([model] if model else list(project.settings.models), "Checking models")
        found = [
            {"model": name, **asdict(finding)}
            for name in names
            for finding in (*check_model(project, name), *check_messages(project, name))
        ]
        place = project.database.place
    if as_json:
        print_json(found)
    else:
        say(f"The config is valid, and the database at {place} is ready.")
        print_table(["model", "level", "topic", "finding"], (list(each.values()) for each in found))
    levels = [each["level"] for each in found]
    if stopping := [each for each in found if each["level"] in ("error", "failure")]:
        tell(f"Error: {stopping[0]['model']}: {stopping[0]['message']}")
        raise typer.Exit(2 if "error" in levels else 1)
    if not as_json:
        warnings = levels.count("warning")
        say(f"No errors, and {warnings} warning{'' if warnings == 1 else 's'}." if warnings else "Everything fits.")
