"""Explanations as tables. Every cell is a `Text`, so that no name is taken for markup."""

from collections.abc import Iterable, Mapping, Sequence

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from monitor.wording import number, percent, printable

BAR_WIDTH = 10


class Printable:
    """A result that `print` shows as its terminal view."""

    def __rich__(self) -> RenderableType:
        raise NotImplementedError

    def __str__(self) -> str:
        console = Console(color_system=None, force_jupyter=False, width=100)
        with console.capture() as captured:
            console.print(self.__rich__())
        return "\n".join(line.rstrip() for line in captured.get().splitlines())


def line(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]], right: Sequence[int] = ()) -> Table:
    grid = Table(box=None, pad_edge=False, header_style="dim")
    for place, heading in enumerate(headings):
        grid.add_column(line(heading), justify="right" if place in right else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(text if isinstance(text, Text) else line(text) for text in row))
    return grid


def bar(value: float, largest: float) -> Text:
    """A bar to the left or right of an axis, so that the sign needs no colour."""
    blocks = "█" * round(BAR_WIDTH * abs(value) / largest) if largest else ""
    if value < 0:
        return Text.assemble((blocks.rjust(BAR_WIDTH), "blue"), "│")
    return Text.assemble(" " * BAR_WIDTH, "│", (blocks, "yellow"))


def credit_table(heading: str, steps: Sequence[tuple[str, float]], errors: Sequence[float] = ()) -> Table:
    largest = max((abs(value) for _, value in steps), default=0.0)
    margins = [f" ± {number(error)}" if error else "" for error in errors] + [""] * (len(steps) - len(errors))
    rows = [
        (name, number(value, signed=True) + margin, bar(value, largest))
        for (name, value), margin in zip(steps, margins, strict=True)
    ]
    return table([heading, "credit", ""], rows, right=[1])


def seat_table(seats: Mapping[str, int], votes: Mapping[str, float], before: Mapping[str, int] | None = None) -> Table:
    total, most = sum(votes.values()), max(seats.values())
    seated = [party for party in seats if seats[party] or (before and before[party])]
    rows: list[list[str | Text]] = []
    for party in seated:
        change = [str(before[party]), number(seats[party] - before[party], signed=True)] if before else []
        blocks = Text("█" * round(2 * BAR_WIDTH * seats[party] / most), style="blue")
        rows.append([party, percent(votes[party] / total), str(seats[party]), *change, blocks])
    if unseated := len(seats) - len(seated):
        rows.append([f"{unseated:,} without a seat", percent(1 - sum(votes[party] for party in seated) / total), "0"])
    headings = ["party", "votes", "seats", *(["reference", "change"] if before else []), ""]
    return table(headings, rows, right=[1, 2, 3, 4] if before else [1, 2])
