"""Asymmetric Shapley values (Frye, Rowat and Feige 2020): only the orders in which causes come before effects."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
import pandas as pd

from monitor.arrays import Floats
from monitor.explain.case import Case
from monitor.explain.causal.graph import Causes, Graph
from monitor.explain.causal.structural import BATCHES, CausalModel, Pairs, Values
from monitor.explain.credit import Credit

MAX_EXACT_NODES = 5


def asymmetric_shap(case: Case, causes: Causes, reference: pd.DataFrame | None = None, *, seed: int = 0) -> Credit:
    """`causes` maps a column to those it is derived from. Mechanisms are fitted on `reference`, or the background."""
    causal = CausalModel(case, causes, reference, seed)
    graph = causal.graph
    places = {name: place for place, name in enumerate(graph.columns)}

    def play(order: Sequence[str], pairs: Pairs) -> tuple[float, Floats]:
        outcomes = causal.outcomes(pairs, _steps(causal, order, pairs))
        credit = np.zeros(len(places))
        credit[[places[name] for name in order]] = np.diff(outcomes)
        return outcomes[0], credit

    every = None
    if len(places) <= MAX_EXACT_NODES:
        edges = [(parent, child) for child, parents in graph.parents.items() for parent in parents]
        every = [order for order in permutations(places) if all(order.index(a) < order.index(b) for a, b in edges)]
    drawn = iter(causal_orders(graph, 2 * BATCHES, causal.rng))
    found = causal.estimate(play, len(places), every, lambda: [next(drawn), next(drawn)])
    method = "Asymmetric Shapley values"
    return Credit(**case.credit_fields(method, found.base, found.credit, found.standard_errors, graph.columns))


def _steps(causal: CausalModel, order: Sequence[str], pairs: Pairs) -> list[dict[str, Values]]:
    """Each node in turn takes the row's value, and those not yet taken follow their mechanisms."""
    graph = causal.graph
    values = {name: causal.observed(name, pairs.background) for name in graph.linked}
    steps = []
    for taken in order:
        changed = {taken: causal.observed(taken, pairs.rows)}
        values |= changed
        for name in graph.linked:
            if any(parent in changed for parent in graph.parents.get(name, ())):
                values[name] = changed[name] = causal.value(name, values, pairs.background, pairs)
        steps.append({name: value for name, value in changed.items() if name in graph.features})
    return steps


def causal_orders(graph: Graph, count: int, rng: np.random.Generator) -> list[tuple[str, ...]]:
    """Orders drawn evenly from those that put parents first.

    Neighbours that no edge joins change places at random until the start is forgotten. Taking any free node next
    would be simpler, but would favour some orders.
    """
    size = len(graph.linked)
    joined = np.array([[child in graph.children[name] for child in graph.linked] for name in graph.linked])
    linked = np.tile(np.arange(size), (count, 1))
    for sweep in range(4 * size**2):
        left, right = linked[:, sweep % 2 : -1 : 2], linked[:, sweep % 2 + 1 :: 2]
        swap = ~joined[left, right] & (rng.random(left.shape) < 0.5)
        left[swap], right[swap] = right[swap], left[swap]
    names = [*graph.linked, *(name for name in graph.columns if name not in graph.linked)]
    orders = []
    for order in linked:
        times = rng.random(len(names))
        times[order] = np.sort(times[:size])
        orders.append(tuple(names[place] for place in np.argsort(times)))
    return orders
