"""Seats as half circles of dots."""

import math
from collections.abc import Mapping

from matplotlib.figure import Figure

from monitor.explain.plots.layouts import INK, seat_blocks, seat_places
from monitor.explain.plots.style import MARKERS, PANEL, SMALL, figure, text


def parliaments(houses: Mapping[str, Mapping[str, int]]) -> Figure:
    """One chamber for each house, side by side. A party has the same colour and shape in all."""
    blocks = [(*block, marker) for block, marker in zip(seat_blocks(houses), [*MARKERS, "o"], strict=False)]
    width = PANEL / max(len(houses), 1.5)
    canvas = figure(0.5 * width + 0.45 + 0.2 * math.ceil(len(blocks) / 2))
    panels = canvas.subplots(1, len(houses), squeeze=False)[0]
    for house, (axes, title) in enumerate(zip(panels, houses, strict=True)):
        places, gap = seat_places(sum(houses[title].values()))
        taken = 0
        for _, seats, colour, marker in blocks:
            x, y = places[taken : taken + seats[house]].T
            axes.scatter(x, y, s=(0.31 * 72 * width * gap) ** 2, color=colour, marker=marker, linewidths=0)
            taken += seats[house]
        axes.set(xlim=(-1.14, 1.14), ylim=(-0.14, 1.14), aspect="equal")
        axes.set_title(text(title), fontsize=9.5, fontweight="bold", color=INK)
        axes.set_axis_off()
    labels = [f"{text(party, 19)}: {' → '.join(map(str, seats))}" for party, seats, _, _ in blocks]
    legend = canvas.legend(
        panels[0].collections,
        labels,
        loc="outside lower center",
        ncols=2,
        frameon=False,
        fontsize=SMALL - 0.5,
        handletextpad=0,
        columnspacing=0.6,
    )
    for handle in legend.legend_handles:
        handle.set(sizes=[40])  # type: ignore[union-attr]
    return canvas
