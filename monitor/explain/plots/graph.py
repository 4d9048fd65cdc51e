"""The causal graph, with each edge as thick as its credit."""

from collections.abc import Mapping

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.path import Path
from matplotlib.text import Text

from monitor.explain.plots.layouts import DOWN, FAINT, GREY, INK, UP, Edge, graph_nodes
from monitor.explain.plots.style import SMALL, figure, text
from monitor.wording import number

FAINTEST = 0.03  # an edge with less of the largest credit is grey and has no label
LEFT, RIGHT, MODEL = 0.32, 0.75, 0.93


def flow_graph(own: Mapping[str, float], edges: Mapping[Edge, float], outcome: str, title: str = "") -> Figure:
    """One node a line, with the credit that begins in it. Causes come in at the left; the model is at the right."""
    names = graph_nodes(own, edges)
    kept = {(a, b): credit for (a, b), credit in edges.items() if a in names and (b is None or b in names)}
    strongest = max(map(abs, [*kept.values(), *own.values()])) or 1.0
    canvas = figure(0.4 + 0.55 * max(len(names), 3), title)
    axes = canvas.add_subplot(xlim=(0, 1), ylim=(len(names) - 0.5, -0.5))
    axes.set_axis_off()
    for row, name in enumerate(names):
        strong = abs(own[name]) > 0.5 * max(map(abs, own.values()))
        look = {"fc": "white", "ec": _colour(own[name], strongest) if strong else GREY, "lw": 1 + strong}
        axes.add_patch(Rectangle((LEFT, row - 0.36), RIGHT - LEFT, 0.72, zorder=2, **look))  # type: ignore[arg-type]
        part = number(own[name], signed=True) if abs(own[name]) > 1e-4 * strongest else "0"
        _write(axes, (LEFT + RIGHT) / 2, row, f"{text(name, 19)}\nown part {part}", "bold" if strong else "normal")
    axes.add_patch(Rectangle((MODEL, -0.4), 1 - MODEL, len(names) - 0.2, fc=FAINT, lw=0))
    axes.text(
        (1 + MODEL) / 2, (len(names) - 1) / 2, text(outcome, 30), rotation=90, ha="center", va="center", size=SMALL
    )
    longest = max((names.index(end) - names.index(start) for start, end in kept if end is not None), default=1)
    for (start, end), credit in kept.items():
        top = names.index(start)
        if end is None:
            route, middle = Path([(RIGHT, top), (MODEL, top)]), ((RIGHT + MODEL) / 2 - 0.01, top - 0.22)
        else:
            bottom = names.index(end)
            bend = LEFT - 0.14 - 0.2 * (bottom - top) / longest
            corners = [(LEFT, top + 0.15), (bend, top + 0.15), (bend, bottom - 0.15), (LEFT, bottom - 0.15)]
            route = Path(corners, [Path.MOVETO, *[Path.CURVE4] * 3])
            middle = (LEFT + 0.68 * (bend - LEFT), top + 0.1 + 0.28 * (bottom - top))
        size = abs(credit) / strongest
        stroke = {"color": _colour(credit, strongest), "lw": 0.7 + 3.5 * size, "mutation_scale": 9, "zorder": 1 + size}
        axes.add_patch(FancyArrowPatch(path=route, arrowstyle="-|>", joinstyle="miter", **stroke))  # type: ignore[arg-type]
        if size > FAINTEST:
            _write(axes, *middle, number(credit, signed=True)).set_bbox({"fc": "white", "lw": 0, "pad": 1})
    return canvas


def _write(axes: Axes, x: float, y: float, words: str, weight: str = "normal") -> Text:
    return axes.text(x, y, words, ha="center", va="center", size=SMALL, color=INK, weight=weight, zorder=3)


def _colour(credit: float, strongest: float) -> str:
    return GREY if abs(credit) <= FAINTEST * strongest else UP if credit > 0 else DOWN
