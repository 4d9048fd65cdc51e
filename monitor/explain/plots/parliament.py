"""Seats as half circles of dots."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from monitor.arrays import Floats
from monitor.explain.plots.style import COLOURS, GREY, INK, MARKERS, PANEL, SMALL, figure, text

INNER_RADIUS = 0.4


def parliaments(houses: Mapping[str, Mapping[str, int]]) -> Figure:
    """One chamber for each house, side by side. A party has the same colour and shape in all."""
    parties = dict.fromkeys(party for seats in houses.values() for party in seats)
    counts = {party: [seats.get(party, 0) for seats in houses.values()] for party in parties}
    seated = sorted((party for party in counts if any(counts[party])), key=lambda party: -max(counts[party]))
    named, others = seated[: len(COLOURS)], seated[len(COLOURS) :]
    blocks = [(party, counts[party], COLOURS[place], MARKERS[place]) for place, party in enumerate(named)]
    if others:
        rest = np.sum([counts[party] for party in others], axis=0).tolist()
        blocks.append((f"{len(others)} other{'s' * (len(others) > 1)}", rest, GREY, "o"))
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


def seat_places(seats: int) -> tuple[Floats, float]:
    """Where the seats stand, from left to right, and the gap between rows."""
    rows = max(1, round(math.sqrt(seats * (1 - INNER_RADIUS) / (math.pi * (1 + INNER_RADIUS) / 2))))
    radii = np.linspace(1, INNER_RADIUS, rows)
    per_row = np.diff(np.round(np.cumsum([0, *radii]) / radii.sum() * seats)).astype(int)
    angles = np.concatenate([np.linspace(math.pi, 0, count) for count in per_row])
    distances = np.repeat(radii, per_row)
    order = np.argsort(-angles, kind="stable")
    places = np.column_stack([distances * np.cos(angles), distances * np.sin(angles)])[order]
    return places, min(0.25, (1 - INNER_RADIUS) / max(rows - 1, 1), math.pi / per_row[0])
