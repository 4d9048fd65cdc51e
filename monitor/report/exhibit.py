"""One piece of evidence on the page, and the pictures in it."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from matplotlib.figure import Figure

from monitor.errors import InputError, MonitorError
from monitor.explain.plots.style import save


@dataclass(frozen=True)
class Picture:
    """An SVG image as a data address. Shown through <img>, nothing in it can run or load anything."""

    source: str
    width: int
    height: int

    @classmethod
    def of(cls, figure: Figure) -> Self:
        drawn = io.BytesIO()
        save(figure, drawn, "svg")
        width, height = (round(100 * inches) for inches in figure.get_size_inches())
        return cls("data:image/svg+xml;base64," + base64.b64encode(drawn.getvalue()).decode(), width, height)


@dataclass(frozen=True)
class Exhibit:
    """A title and a caption over a chart, pictures or a table."""

    title: str
    caption: str
    pictures: Sequence[Picture] = ()
    chart: dict[str, Any] | None = None  # drawn by the page's script
    table: Sequence[Sequence[str]] = ()  # the first row is the heading
    command: str = ""
    wide: bool = False

    @classmethod
    def of(cls, title: str, caption: str, *figures: Figure, table: Sequence[Sequence[str]] = ()) -> Self:
        return cls(title, caption, [Picture.of(figure) for figure in figures], table=table)

    @classmethod
    def missing(cls, title: str, cause: Exception) -> Self:
        return cls(title, f"Not shown. {cause}")


def attempted(title: str, make: Callable[[], Sequence[Exhibit]]) -> Sequence[Exhibit]:
    """Whoever was paged needs the rest of the report most when the model file or the traffic is out of reach."""
    try:
        return make()
    except (InputError, MonitorError) as error:
        return [Exhibit.missing(title, error)]
