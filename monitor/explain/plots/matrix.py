"""Interaction values as a grid."""

import numpy as np
from matplotlib.figure import Figure

from monitor.arrays import Floats
from monitor.explain.plots.layouts import INK
from monitor.explain.plots.style import SIGNED, SMALL, figure, name_rows, text, tidy
from monitor.wording import number


def pair_grid(names: list[str], values: Floats, title: str) -> Figure:
    canvas = figure(3.9, title)
    axes = tidy(canvas.subplots(), "")
    # Scaled to the pairs: the features' own effects on the diagonal are usually far larger.
    reach = np.abs(values - np.diag(np.diag(values))).max() or np.abs(values).max() or 1.0
    axes.imshow(values, cmap=SIGNED, vmin=-1.5 * reach, vmax=1.5 * reach, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        if abs(value) > 0.02 * reach:
            colour = "white" if abs(value) > 0.6 * reach else INK
            axes.text(column, row, number(float(value)), ha="center", va="center", size=SMALL - 1, color=colour)
    name_rows(axes, names, 18)
    axes.set_xticks(range(len(names)), [text(name, 18) for name in names], rotation=35, ha="right", color=INK)
    axes.spines["bottom"].set_visible(False)
    return canvas
