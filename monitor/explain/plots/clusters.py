"""Rows in the plane of the first two principal components, by cluster."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from monitor.arrays import Floats, Ints
from monitor.explain.plots.layouts import COLOURS, GREY
from monitor.explain.plots.style import MARKERS, SMALL, figure, text, tidy
from monitor.wording import percent


def cluster_map(points: Floats, variance: Floats, members: Sequence[Ints], names: Sequence[str]) -> Figure:
    """The last cluster is the rest, and is grey."""
    canvas = figure(2.9 + 0.19 * len(names))
    axes = tidy(canvas.subplots(), "")
    looks = [*zip(COLOURS[: len(names) - 1], MARKERS, strict=False), (GREY, "o")]
    for place, (rows, (colour, marker)) in enumerate(zip(members, looks, strict=True)):
        x, y = points[rows].T
        axes.plot(x, y, marker, color=colour, markersize=3, mew=0, alpha=0.6, zorder=-place, rasterized=True)
    axes.set(xticks=[], yticks=[])
    axes.spines["left"].set(visible=True, color=GREY)
    axes.set_xlabel(f"First component ({percent(variance[0])} of the variance)")
    axes.set_ylabel(f"Second ({percent(variance[1])})")
    labels = [text(name, 50) for name in names]
    canvas.legend(axes.lines, labels, loc="outside lower left", frameon=False, fontsize=SMALL, markerscale=2)
    return canvas
