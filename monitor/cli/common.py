"""Options and printing that the commands share."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.cli import collecting
from monitor.progress import shown

if TYPE_CHECKING:
    from monitor.project.project import Project

progress = shown

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", help="The config file. Default: MONITOR_CONFIG, else ./monitor.yaml.", show_default=False),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]
ModelArgument = Annotated[str, typer.Argument(help="A model's name in the config.", show_default=False)]

_CONTROL_CHARACTERS = {code: repr(chr(code))[1:-1] for code in [*range(32), *range(127, 160)]}


def parse_day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is no date; write it like 2022-05-24.") from None


def day_option(description: str) -> Any:
    """For `Annotated[date | None, day_option("...")]`."""
    return typer.Option(parser=parse_day, metavar="DATE", help=description, show_default=False)


def open_project(config: Path | None) -> "Project":
    from monitor.project.project import Project

    collecting.after_imports()
    return Project.open(config)


def plain(value: object) -> str:
    """One line of text in which nothing can steer the terminal."""
    return "" if value is None else str(value).translate(_CONTROL_CHARACTERS)


def say(message: str) -> None:
    """Print a line of results."""
    print(plain(message), flush=True)


def tell(message: str) -> None:
    """Print a line that is not a result."""
    print(plain(message), file=sys.stderr, flush=True)


def to_json(value: object) -> str:
    return json.dumps(value, default=_iso_8601, allow_nan=False)


def print_json(value: object) -> None:
    sys.stdout.write(to_json(value) + "\n")


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The last column wraps; the others stay whole."""
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        table.add_column(header, overflow="fold", no_wrap=header != headers[-1])
    for row in rows:
        table.add_row(*map(plain, row))
    # A pipe has no width, and wrapped lines would defeat grep. Markup is off, so that users' text stays text.
    Console(markup=False, highlight=False, emoji=False, width=None if Console().is_terminal else 10_000).print(table)


def _iso_8601(value: object) -> str:
    if isinstance(value, datetime):  # SQLite hands back UTC without a zone
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).astimezone(UTC).isoformat(timespec="seconds")
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"{type(value).__name__} has no JSON form")
