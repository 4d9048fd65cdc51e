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
from monitor.attribution.trees.vectors import CHUNK, aligned_zeros, mark_rows
from monitor.models.compiled import inner_loop
from monitor.models.descent import decide
from monitor.models.ensemble import Trees

MERGED_BITS = 7  # subtrees are merged while a table still fits the first-level cache
MAX_BITS = 12
SLOTS = 16  # MAX_BITS in whole vectors
# The columns of `Units.steps`: test a split unless it is -1, and then make a pattern from that at another level.
SPLIT, TESTED, SOURCE, TARGET, SIDE, BIT = range(6)


class Units(NamedTuple):
    """Units in preorder, each with the steps that lead to it from the one before."""

    steps: Ints  # (steps, 6)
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

    steps, stops = _steps(trees, paths, is_unit, splits, nodes[unit[splits]], position[splits])
    levels, bits = paths.depth[nodes] + 1, bits_of(trees, paths)[nodes].astype(int)
    leaf_stops = np.searchsorted(leaves, trees.end[nodes])
    return Units(steps, stops, levels, bits, slots, players, leaf_stops, trees.value[leaves], passes, wanted)


def _steps(trees: Trees, paths: Paths, is_unit: Flags, splits: Ints, homes: Ints, positions: Ints) -> tuple[Ints, Ints]:
    """Level 0 is always empty, and a node's pattern is at its depth plus 1."""
    route = route_to(trees, is_unit)
    above, depth = paths.parent[route], paths.depth[route]
    is_first = (above >= 0) & (np.roll(route, 1) == above)  # the first child that is visited tests the split
    bit = np.where(above >= 0, 1 << np.minimum(paths.slot[above], MAX_BITS), 0)
    down = [np.where(is_first, above, -1), depth, depth, depth + 1, route == above + 1, bit]
    level = paths.depth[homes] + 1
    within = [splits, level, level, level, np.zeros_like(splits), 1 << positions]
    keys = np.concatenate([2 * route, 2 * splits + 1])
    order = np.argsort(keys)
    steps = np.concatenate([np.column_stack(down), np.column_stack(within)])[order].astype(np.int32)
    return steps, np.searchsorted(keys[order], 2 * trees.end[is_unit])


def pattern_scratch(units: Units, rows: int) -> tuple[Ints, Ints]:
    """For `find_patterns`: at each level, which rows go left, and their patterns."""
    levels = int(units.levels.max(initial=0)) + 1
    shape = levels, -(-rows // CHUNK) * CHUNK
    return aligned_zeros(shape, np.uint8), aligned_zeros(shape, np.uint16)


@inner_loop
def find_patterns(
    trees: Trees, steps: Ints, start: int, stop: int, encoded: Floats, left: Ints, patterns: Ints
) -> None:
    for step in range(start, stop):
        goes_left, before, after = (
            left[steps[step, TESTED]],
            patterns[steps[step, SOURCE]],
            patterns[steps[step, TARGET]],
        )
        if steps[step, SPLIT] >= 0:
            # As int64, like its other callers' nodes, so that it is compiled once.
            decide(trees, np.int64(steps[step, SPLIT]), encoded, goes_left)  # type: ignore[arg-type]
        mark_rows(goes_left, steps[step, SIDE], steps[step, BIT], before, after)


@inner_loop
def failed_slots(passes: Ints, wanted: int, slots: int, pattern: int) -> int:
    """The slots in which a pattern fails a leaf."""
    failed = 0
    for slot in range(slots):
        failed |= ((pattern ^ wanted) & passes[slot] != 0) << slot
    return failed
