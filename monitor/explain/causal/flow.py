"""Shapley Flow (Wang, Wiens and Lundberg 2020): credit on the edges of a causal graph.

The row's values enter one at a time, and each runs depth first along every path to the model. A path earns the change
in the output when it arrives, averaged over the orders of the search; an edge earns what its paths do.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, permutations, product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from rich.console import Group, RenderableType

from monitor.arrays import Floats
from monitor.explain.case import Case
from monitor.explain.causal.graph import Causes, Graph
from monitor.explain.causal.structural import CausalModel, Pairs, Values
from monitor.explain.credit import SHOWN_FEATURES, Credit
from monitor.explain.terminal import credit_table, line

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_EXACT_ORDERS = 120

Edge = tuple[str, str | None]  # None is the model
Path = tuple[str | None, ...]
Search = dict[Path, tuple[str | None, ...]]  # where to go from the end of each path, in order


@dataclass(frozen=True, kw_only=True)
class Flow(Credit):
    """Credit on a causal graph. `values` begin at each column and leave along `edges`, where None is the model."""

    edges: dict[Edge, float]

    def to_dict(self) -> dict[str, Any]:
        edges = [{"from": start, "to": end, "credit": credit} for (start, end), credit in self.edges.items()]
        return super().to_dict() | {"edges": edges}

    def plot(self) -> "Figure":
        from monitor.explain.plots.graph import flow_graph

        return flow_graph(self.values, self.edges, self.of, self._title())

    def __rich__(self) -> RenderableType:
        linked = {name for edge in self.edges if edge[1] is not None for name in edge}
        edges = [
            (f"{start} → {end or 'model'}", value) for (start, end), value in self.edges.items() if start in linked
        ]
        edges = sorted(edges, key=lambda edge: -abs(edge[1]))[: 2 * SHOWN_FEATURES]
        return Group(super().__rich__(), line(""), credit_table("edge", edges)) if edges else super().__rich__()


def shapley_flow(case: Case, causes: Causes, reference: pd.DataFrame | None = None, *, seed: int = 0) -> Flow:
    """`causes` maps a column to those it is derived from. Mechanisms are fitted on `reference`, or the background."""
    causal = CausalModel(case, causes, reference, seed)
    graph = causal.graph
    forks = _forks(graph)
    edges = [(name, end) for name in graph.columns for end in _ends(graph, name)]
    places = {key: place for place, key in enumerate([*graph.columns, *edges])}

    def play(search: Search, pairs: Pairs) -> tuple[float, Floats]:
        paths, steps = _arrivals(causal, search, pairs)
        outcomes = causal.outcomes(pairs, steps)
        credit = np.zeros(len(places))
        for path, change in zip(paths, np.diff(outcomes), strict=True):
            credit[[places[key] for key in (path[0], *pairwise(path))]] += change
        return outcomes[0], credit

    def draw() -> list[Search]:
        search = {path: tuple(ends[k] for k in causal.rng.permutation(len(ends))) for path, ends in forks.items()}
        return [search, {path: ends[::-1] for path, ends in search.items()}]

    every = None
    if math.prod(math.factorial(min(len(ends), 10)) for ends in forks.values()) <= MAX_EXACT_ORDERS:
        every = [dict(zip(forks, choice, strict=True)) for choice in product(*map(permutations, forks.values()))]
    found = causal.estimate(play, len(forks), every, draw)
    nodes = len(graph.columns)
    errors = None if found.standard_errors is None else found.standard_errors[:nodes]
    fields = case.credit_fields("Shapley Flow", found.base, found.credit[:nodes], errors, graph.columns)
    return Flow(**fields, edges=dict(zip(edges, found.credit[nodes:].tolist(), strict=True)))


def _ends(graph: Graph, name: str) -> tuple[str | None, ...]:
    return (*graph.children[name], *([None] if name in graph.features else []))


def _forks(graph: Graph) -> Search:
    """Every path that goes on, from the empty one. A path begins at the node whose own part it carries."""
    forks: Search = {(): tuple(graph.columns)}
    waiting: list[tuple[str, ...]] = [(name,) for name in graph.columns]
    while waiting:
        path = waiting.pop()
        forks[path] = _ends(graph, path[-1])
        waiting += [(*path, child) for child in graph.children[path[-1]]]
    return forks


def _depth_first(search: Search, path: Path = ()) -> Iterator[Any]:
    for end in search.get(path, ()):
        yield (*path, end)
        yield from _depth_first(search, (*path, end))


def _arrivals(causal: CausalModel, search: Search, pairs: Pairs) -> tuple[list[Any], list[dict[str, Values]]]:
    """The paths in the order in which they reach the model, and the value that each brings."""
    own = dict.fromkeys(causal.graph.columns, pairs.background)
    # A node sees a parent's new value only once the search has come down that edge.
    seen = {
        name: {parent: causal.observed(parent, pairs.background) for parent in parents}
        for name, parents in causal.graph.parents.items()
    }
    values: dict[str, Values] = {}
    paths, steps = [], []
    for path in _depth_first(search):
        name = path[-1]
        if name is None:
            paths.append(path)
            steps.append({path[-2]: values[path[-2]]})
            continue
        if len(path) == 1:
            own[name] = pairs.rows
        else:
            seen[name][path[-2]] = values[path[-2]]
        values[name] = causal.value(name, seen.get(name, {}), own[name], pairs)
    return paths, steps
