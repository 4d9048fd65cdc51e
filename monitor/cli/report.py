"""`monitor report`."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.common import ConfigOption, ModelArgument, open_project, progress, tell
from monitor.cli.outputs import check_target


def report(
    model: ModelArgument,
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    incident: Annotated[int | None, typer.Option(help="Only this incident.", show_default=False)] = None,
    config: ConfigOption = None,
) -> None:
    """Write the verdict on a model, and the evidence, as one HTML file that works offline."""
    check_target(out)

    from monitor.report.writing import write_report

    with open_project(config) as project:
        write_report(project, model, out, incident, progress)
    tell(f"Wrote {out}.")
