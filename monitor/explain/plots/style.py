"""One look for all figures. They use no pyplot, so they need no screen and leave no global state."""

import textwrap
import warnings
from pathlib import Path
from typing import IO, Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from monitor.explain.plots.layouts import DOWN, FAINT, GREY, INK, MUTED, UP
from monitor.wording import number, printable

MARKERS = ("o", "s", "^", "D", "v", "P", "X")
SIGNED = LinearSegmentedColormap.from_list("signed", ["#05467a", DOWN, "#f7f7f7", UP, "#7f2f00"])

PANEL = 4.4  # inches; at this width the text can still be read on a phone
SMALL = 9.0


def text(words: str, width: int | None = 26) -> str:
    """Users' text, safe from being read as mathematics."""
    return printable(words, width).replace("$", r"\$")


def wrapped(words: str, width: int = 48) -> str:
    return "\n".join(text(line, None) for line in textwrap.wrap(printable(words, 3 * width), width))


def figure(height: float, title: str = "", width: float = PANEL) -> Figure:
    canvas = Figure(figsize=(width, height + 0.4 * bool(title)), layout="constrained", facecolor="white")
    if title:
        canvas.suptitle(wrapped(title), x=0.01, ha="left", fontsize=9.5, fontweight="bold", color=INK)
    return canvas


def tidy(axes: Axes, numbers: str) -> Axes:
    """No box, and a faint grid along the axes named in `numbers`, such as "x" or "xy"."""
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(GREY)
    axes.tick_params(length=0, labelsize=SMALL, labelcolor=MUTED)
    axes.set_axisbelow(True)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set(fontsize=SMALL, color=MUTED)
        if axis.axis_name in numbers:
            axis.grid(color=FAINT, linewidth=0.7)
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(FuncFormatter(_tick))
    return axes


def _tick(value: float, _: int) -> str:
    # Ticks close together far from zero need more than three digits.
    return number(value) if float(f"{value:.3g}") == round(value, 10) else f"{value:,.10g}".replace("-", "−")


def heading(axes: Axes, words: str, width: int = 44) -> None:
    axes.set_title(text(words, width), loc="left", fontsize=9.5, fontweight="bold", color=INK)


def name_rows(axes: Axes, names: list[str], width: int = 26) -> None:
    """Labels rows 0, 1, … from the top."""
    axes.set_yticks(range(len(names)), [text(name, width) for name in names], color=INK)
    axes.set_ylim(len(names) - 0.4, -0.6)


def save(canvas: Figure, target: Path | IO[bytes], kind: str | None = None, dpi: int = 150) -> None:
    """In SVG, text stays text: the viewer's own fonts then draw the scripts that matplotlib's font lacks."""
    settings: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "monitor"}
    with mpl.rc_context(settings), warnings.catch_warnings():
        if kind == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        # Left to savefig, the layout would cost a second drawing.
        if (layout := canvas.get_layout_engine()) is not None:
            layout.execute(canvas)
            canvas.set_layout_engine(None)
        metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"]) if kind == "svg" else None
        canvas.savefig(target, format=kind, dpi=dpi, metadata=metadata)
