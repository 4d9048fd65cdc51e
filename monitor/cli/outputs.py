"""How commands hand over their tables and files."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from monitor.cli.common import plain, tell
from monitor.errors import InputError
from monitor.files import whole_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import RenderableType

PlotOption = Annotated[
    Path | None, typer.Option(help="Also draw it, into this .png, .svg or .pdf file.", show_default=False)
]


def show(view: "RenderableType") -> None:
    from rich.console import Console

    # A pipe has no width, and wrapped lines would defeat grep.
    Console(width=None if Console().is_terminal else 200).print(view)


def csv_text(value: object) -> str:
    """Users' text as a cell that no spreadsheet takes for a formula: behind an apostrophe, if it looks like one."""
    text = plain(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def check_target(path: Path) -> None:
    """Before the work, not after it."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}; name a file in a folder that exists.")


def check_plot(path: Path | None) -> None:
    if path is not None:
        check_target(path)
        if path.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError(f"Cannot draw into {path}; name a .png, .svg or .pdf file.")


def write_output(path: Path, content: bytes) -> None:
    with output_file(path) as file:
        file.write(content)


@contextmanager
def output_file(path: Path) -> Iterator[BinaryIO]:
    try:
        with whole_file(path) as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot write {path} ({error.strerror}); name another file.") from None
    tell(f"Wrote {path}.")


def write_plot(figure: "Figure", path: Path) -> None:
    from monitor.explain.plots.style import save

    save(figure, drawn := io.BytesIO(), path.suffix[1:].lower())
    write_output(path, drawn.getvalue())
