"""One piece of evidence on the page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from monitor.errors import InputError, MonitorError

Chart = dict[str, Any]  # what the page's script draws; its `kind` is one of those in charts.js


@dataclass(frozen=True)
class Bar:
    """One line of a bar chart. It reaches from `left` to `right`, as shares of the chart's width."""

    name: str
    figure: str
    left: float
    right: float
    tone: Literal["up", "down", "plain", "level"]


@dataclass(frozen=True)
class Bars:
    """A bar chart, which the page draws without a script."""

    bars: Sequence[Bar]
    title: str = ""


@dataclass(frozen=True)
class Exhibit:
    """A title and a caption over charts or a table."""

    title: str
    caption: str
    charts: Sequence[Chart] = ()
    bars: Sequence[Bars] = ()
    table: Sequence[Sequence[str]] = ()  # the first row is the heading
    copied: str = ""  # what the table's button puts on the clipboard
    command: str = ""
    wide: bool = False

    @classmethod
    def missing(cls, title: str, cause: Exception) -> Self:
        return cls(title, f"Not shown. {cause}")


def attempted(title: str, make: Callable[[], Sequence[Exhibit]]) -> Sequence[Exhibit]:
    """Whoever was paged needs the rest of the report most when the model file or the traffic is out of reach."""
    try:
        return make()
    except (InputError, MonitorError) as error:
        return [Exhibit.missing(title, error)]
