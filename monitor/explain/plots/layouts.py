"""Colours and places that Matplotlib's figures and the report's charts share. It does not import Matplotlib."""

import math
from collections.abc import Mapping

import numpy as np

from monitor.arrays import Floats

# Okabe and Ito's colours, which stay apart in every common kind of colour blindness.
UP, DOWN = "#D55E00", "#0072B2"
COLOURS = (UP, DOWN, "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000")
INK, MUTED, GREY, FAINT = "#1c2430", "#566070", "#9aa3af", "#e4e7ec"

INNER_RADIUS = 0.4
MAX_NODES = 10

Edge = tuple[str, str | None]  # it ends in None where the model reads its start


def seat_blocks(houses: Mapping[str, Mapping[str, int]]) -> list[tuple[str, list[int], str]]:
    """The largest parties and then all others as one, each with its seats in every house and its colour."""
    parties = dict.fromkeys(party for seats in houses.values() for party in seats)
    counts = {party: [seats.get(party, 0) for seats in houses.values()] for party in parties}
    seated = sorted((party for party in counts if any(counts[party])), key=lambda party: -max(counts[party]))
    blocks = [(party, counts[party], colour) for party, colour in zip(seated, COLOURS, strict=False)]
    if others := seated[len(COLOURS) :]:
        rest = np.sum([counts[party] for party in others], axis=0).tolist()
        blocks.append((f"{len(others)} other{'s' * (len(others) > 1)}", rest, GREY))
    return blocks


def graph_nodes(own: Mapping[str, float], edges: Mapping[Edge, float]) -> list[str]:
    """The nodes of a causal graph that are worth drawing, from the top down."""
    return _causes_first(_busiest(own, edges), edges)


def _busiest(own: Mapping[str, float], edges: Mapping[Edge, float]) -> list[str]:
    """Nodes of the graph come before features that stand alone, of which a few are shown for scale."""
    traffic = {name: abs(credit) for name, credit in own.items()}
    for (start, _), credit in edges.items():
        traffic[start] = max(traffic[start], abs(credit))
    linked = {name for edge in edges if edge[1] is not None for name in edge}
    ranked = sorted(traffic, key=lambda name: -traffic[name])
    alone = [name for name in ranked if name not in linked][: 2 if linked else MAX_NODES]
    return [name for name in ranked if name in linked][: MAX_NODES - len(alone)] + alone


def _causes_first(names: list[str], edges: Mapping[Edge, float]) -> list[str]:
    """Each node comes soon after its parents, which keeps the arcs short."""
    ordered: list[str] = []

    def place(name: str) -> None:
        if name not in ordered:
            for parent in names:
                if (parent, name) in edges:
                    place(parent)
            ordered.append(name)

    for name in sorted(names, key=lambda name: any((name, child) in edges for child in names)):
        place(name)
    return ordered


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
