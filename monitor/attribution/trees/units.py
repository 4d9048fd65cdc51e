"""The pieces of trees that get tables, and the patterns of rows there.

What a leaf gives a row depends only on which of the players on its path the row fails. A *unit* is a leaf or a
small subtree. A row's *pattern* there has one bit for each slot above the unit, set if the row fails it, and one for
each split inside, set if it goes left. All that does not depend on the rows is worked out here, in numpy, so that
the compiled loops stay small and quick to compile.
"""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.attribution.trees.paths import Paths, route_to
from monitor.attribution.trees.vectors import mark_rows
from monitor.models.compiled import aligned_zeros, inner_loop
from monitor.models.descent import decide
from monitor.models.ranks import Ranking, ranking_of, ranks_of
from monitor.models.trees import Trees

MERGED_BITS = 7  # subtrees are merged while a table still fits the first-level cache
MAX_BITS = 12
SLOTS = 16  # MAX_BITS in whole vectors
# The columns of `Units.steps`. A step decides a split on categories, unless that is -1, into a spare line of ranks.
# Then it makes one level's patterns from another's, by setting a bit in the rows whose rank passes a test.
SPLIT, LINE, LOW, SPAN, SOURCE, TARGET, BIT = range(7)


class Units(NamedTuple):
    """Units in preorder, each with the steps that lead to it from the one before."""

    ranking: Ranking
    steps: Ints  # (steps, 7)
    stops: Ints  # for each unit, where its steps end
    levels: Ints  # at which they leave its patterns
    bits: Ints
    slots: Ints
    players: Ints  # (units, SLOTS); -1 past the last slot
    leaf_stops: Ints  # for each unit, where its leaves end
    values: Floats  # of the leaves
    passes: Ints  # (leaves, SLOTS): the pattern's bits that a slot reads on the way to a leaf
    wanted: Ints  # (leaves,): what those bits are in a row that reaches it


def bits_of(trees: Trees, paths: Paths) -> Ints:
    bits: Ints = paths.width + (trees.end - np.arange(len(trees.end))) // 2
    return bits


def unit_nodes(trees: Trees, paths: Paths, max_bits: int) -> Ints:
    """The largest subtrees that can be units."""
    bits = bits_of(trees, paths)
    small = (bits <= MERGED_BITS) | ((bits - paths.width <= 1) & (bits <= max_bits))
    return np.flatnonzero(small & ((paths.parent < 0) | ~small[paths.parent]) & (bits > 0))


def covered_by(trees: Trees, nodes: Ints) -> Flags:
    edges = np.zeros(len(trees.end) + 1, np.int8)
    edges[nodes] += 1
    edges[trees.end[nodes]] -= 1
    return np.cumsum(edges[:-1]) > 0


def units_at(trees: Trees, paths: Paths, nodes: Ints) -> Units:
    count, is_unit = len(nodes), np.zeros(len(trees.end), bool)
    is_unit[nodes] = True
    # Inside the units: each node's unit, and for a split its bit.
    inside = np.flatnonzero(covered_by(trees, nodes))
    unit: Ints = np.cumsum(is_unit) - 1
    splits_before: Ints = np.cumsum(trees.right >= 0) - (trees.right >= 0)
    splits, leaves = inside[trees.right[inside] >= 0], inside[trees.right[inside] < 0]
    position, slot = np.zeros(len(unit), int), np.zeros(len(unit), int)
    position[splits] = paths.width[nodes[unit[splits]]] + splits_before[splits] - splits_before[nodes[unit[splits]]]

    players, slots = np.full((count, SLOTS), -1), paths.width[nodes].astype(int)
    own, above = np.arange(count), paths.parent[nodes]
    while len(own := own[above >= 0]):
        above = above[above >= 0]
        players[own, paths.slot[above]] = paths.player[above]
        above = paths.parent[above]
    for bit in range(MAX_BITS):
        now = splits[position[splits] == bit]
        taken = players[unit[now]] == paths.player[now, None]
        slot[now] = np.where(taken.any(axis=1), taken.argmax(axis=1), slots[unit[now]])
        players[unit[now], slot[now]] = paths.player[now]
        slots[unit[now]] += ~taken.any(axis=1)

    upper = np.arange(SLOTS) < paths.width[nodes[unit[leaves]], None]
    passes, wanted = (upper << np.arange(SLOTS)).astype(np.uint16), np.zeros(len(leaves), np.uint16)
    own = np.arange(len(leaves))
    below: Ints = leaves
    while len(own := own[~is_unit[below]]):
        below = below[~is_unit[below]]
        above = paths.parent[below]
        passes[own, slot[above]] |= (1 << position[above]).astype(np.uint16)
        wanted[own] |= ((below == above + 1) << position[above]).astype(np.uint16)
        below = above

    ranking, steps, stops = _steps(trees, paths, is_unit, splits, nodes[unit[splits]], position[splits])
    levels, bits = paths.depth[nodes] + 1, bits_of(trees, paths)[nodes].astype(int)
    leaf_stops = np.searchsorted(leaves, trees.end[nodes])
    return Units(ranking, steps, stops, levels, bits, slots, players, leaf_stops, trees.value[leaves], passes, wanted)


def _steps(
    trees: Trees, paths: Paths, is_unit: Flags, splits: Ints, homes: Ints, positions: Ints
) -> tuple[Ranking, Ints, Ints]:
    """Level 0 is always empty, and a node's pattern is at its depth plus 1."""
    route = route_to(trees, is_unit)
    above, depth, level = paths.parent[route], paths.depth[route], paths.depth[homes] + 1
    tested = np.concatenate([np.where(above >= 0, above, route), splits])
    ranking, (line, low, span) = ranking_of(trees, tested)
    # On the way down a bit marks the rows that take the other branch, and within a unit those that go left.
    marks_left = np.concatenate([route != above + 1, np.ones(len(splits), bool)])
    low, span = np.where(marks_left, (low + span) % 256, low), np.where(marks_left, 256 - span, span)
    bit = np.concatenate([np.where(above >= 0, 1 << np.minimum(paths.slot[above], MAX_BITS), 0), 1 << positions])
    source, target = np.concatenate([depth, level]), np.concatenate([depth + 1, level])
    keys = np.concatenate([2 * route, 2 * splits + 1])
    order = np.argsort(keys)
    steps = np.column_stack([np.where(line < 0, tested, -1), line, low, span, source, target, bit])[order]
    return ranking, steps.astype(np.int32), np.searchsorted(keys[order], 2 * trees.end[is_unit])


def pattern_scratch(units: Units, encoded: Floats) -> tuple[Ints, Ints]:
    """For `find_patterns`: the rows' ranks, and room for their patterns at each level."""
    ranks = ranks_of(units.ranking, encoded, spare_lines=1)
    return ranks, aligned_zeros((int(units.levels.max(initial=0)) + 1, ranks.shape[1]), np.uint16)


@inner_loop
def find_patterns(
    trees: Trees, steps: Ints, start: int, stop: int, encoded: Floats, ranks: Ints, patterns: Ints
) -> None:
    for step in range(start, stop):
        line, before, after = ranks[steps[step, LINE]], patterns[steps[step, SOURCE]], patterns[steps[step, TARGET]]
        if steps[step, SPLIT] >= 0:
            # As int64, like its other callers' nodes, so that it is compiled once.
            decide(trees, np.int64(steps[step, SPLIT]), encoded, line)  # type: ignore[arg-type]
        mark_rows(line, steps[step, LOW], steps[step, SPAN], steps[step, BIT], before, after)


@inner_loop
def failed_slots(passes: Ints, wanted: int, slots: int, pattern: int) -> int:
    """The slots in which a pattern fails a leaf."""
    failed = 0
    for slot in range(slots):
        failed |= ((pattern ^ wanted) & passes[slot] != 0) << slot
    return failed
