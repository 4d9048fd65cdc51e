"""From a start to an end, one step a feature."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from monitor.explain.plots.layouts import DOWN, GREY, INK, UP
from monitor.explain.plots.style import SMALL, figure, name_rows, text, tidy
from monitor.wording import number


def waterfall(
    start: float,
    steps: Sequence[tuple[str, float]],
    unit: str,
    title: str = "",
    ends: tuple[str, str] = ("Base", "Total"),
) -> Figure:
    canvas = figure(0.55 + 0.24 * (len(steps) + 2), title)
    axes = tidy(canvas.subplots(), "x")
    sizes = np.array([size for _, size in steps])
    levels = start + np.concatenate([[0], np.cumsum(sizes)])
    last = len(steps) + 1
    colours = [UP if size > 0 else DOWN for size in sizes]
    axes.barh(range(1, last), sizes, left=levels[:-1], height=0.66, color=colours)
    axes.vlines(levels, np.arange(last), np.arange(last) + 1, color=GREY, linewidth=0.7, zorder=0.9)
    axes.scatter(levels[[0, -1]], [0, last], marker="D", s=22, color=INK, zorder=3)
    figures = [number(start), *(number(size, signed=True) for size in sizes), number(levels[-1])]
    for row, words in enumerate(figures):
        axes.annotate(
            words,
            (1, row),
            (48, 0),
            xycoords=("axes fraction", "data"),
            textcoords="offset points",
            ha="right",
            va="center",
            fontsize=SMALL,
            color=INK,
            fontweight="bold" if row in (0, last) else "normal",
        )
    name_rows(axes, [ends[0], *(name for name, _ in steps), ends[1]])
    for row in (0, last):
        axes.get_yticklabels()[row].set_fontweight("bold")
    axes.use_sticky_edges = False
    axes.locator_params(axis="x", nbins=3)
    axes.set_xlabel(text(unit, 40))
    return canvas
