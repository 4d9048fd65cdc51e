"""`monitor init`."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.common import say, tell

_OUTCOMES = {"written": "wrote", "unchanged": "already there", "kept": "kept your own"}


def init(folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path()) -> None:
    """Write a starter config, and the DAG, rule and dashboard files. Nothing is overwritten."""
    from monitor.starter.files import write_starter_files

    outcomes = write_starter_files(folder)
    for name, outcome in outcomes.items():
        say(f"{_OUTCOMES[outcome]:<14}{folder / name}")
    if outcomes["monitor.yaml"] == "written":
        tell(f"Next: describe your model in {folder / 'monitor.yaml'}, and run `monitor check`.")
