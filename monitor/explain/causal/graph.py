"""A causal graph over a model's features and any columns upstream of them."""

from collections.abc import Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from monitor.config.section import suggestion
from monitor.errors import InputError

MAX_NODES = 100
MAX_PATHS = 1000

Causes = Mapping[str, Sequence[str]]


def names_in(causes: Causes) -> list[str]:
    return list(dict.fromkeys(name for child, parents in causes.items() for name in (*parents, child)))


class Graph:
    """The causal graph. `linked` are the nodes with an edge, parents first; each other feature stands alone."""

    def __init__(self, causes: Causes, features: Mapping[str, Sequence[str]], columns: Collection[str]) -> None:
        listed = {child: [parents] if isinstance(parents, str) else parents for child, parents in causes.items()}
        self.parents = {child: tuple(dict.fromkeys(parents)) for child, parents in listed.items() if parents}
        try:
            self.linked = list(TopologicalSorter(self.parents).static_order())
        except CycleError as error:
            raise InputError(f"The causes run in a circle, {' → '.join(error.args[1])}; remove one edge.") from None
        group_of = {column: feature for feature, members in features.items() for column in members}
        for name in self.linked:
            if name in features:
                continue
            if name in group_of:
                raise InputError(f"The causes name {name!r}, which is part of {group_of[name]!r}; name the group.")
            if name not in columns:
                known = list(dict.fromkeys([*features, *columns]))
                raise InputError(f"The causes name {name!r}, which is no logged column; {suggestion(name, known)}")
        self.columns = {name: tuple(features.get(name, (name,))) for name in dict.fromkeys([*features, *self.linked])}
        self.features = frozenset(features)
        self.children: dict[str, list[str]] = {name: [] for name in self.columns}
        paths: dict[str, int] = {}
        for name in self.linked:
            paths[name] = 1 + sum(paths[parent] for parent in self.parents.get(name, ()))
            for parent in self.parents.get(name, ()):
                self.children[parent].append(name)
        if len(paths) > MAX_NODES or sum(paths.values()) > MAX_PATHS:
            raise InputError(
                f"The causes link {len(paths)} columns by {sum(paths.values()):,} paths, and the limits are "
                f"{MAX_NODES} and {MAX_PATHS:,}; keep the edges that matter."
            )


def around(causes: Causes, names: Collection[str]) -> Causes:
    """The parts of the graph that are connected to any of the names."""
    reached = set(names)
    for _ in causes:
        for child, parents in causes.items():
            if reached & {child, *parents}:
                reached |= {child, *parents}
    return {child: parents for child, parents in causes.items() if child in reached and parents}
