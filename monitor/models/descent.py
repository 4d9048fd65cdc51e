"""Sends rows down trees, in compiled code. Only scoring imports it: loading a model needs no compiler."""

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.models.compiled import COMPARED, at_most, inner_loop, outer_loop
from monitor.models.ensemble import Trees

SMALL_TREE = 256  # nodes; up to here it is quicker to test every split on every row than to follow each row
FOLLOWED = 512  # rows that descend a large tree together


def add_leaf_values(trees: Trees, encoded: Floats, total: Floats) -> None:
    """Add to each row's total the leaf that it reaches in every tree."""
    if (trees.end[trees.roots] - trees.roots).max() <= SMALL_TREE:
        _add_small_trees(trees, encoded, total, np.empty((SMALL_TREE // 2 + 2, len(total)), np.uint8))
    else:
        _add_large_trees(trees, encoded, total, np.empty((3, FOLLOWED), np.uint32))


@inner_loop
def _in_set(sets: Ints, start: int, stop: int, value: float) -> bool:
    if not 0 <= value < 8 * (stop - start):
        return False
    code = int(value)
    return sets[start + (code >> 3)] >> (code & 7) & 1 != 0  # type: ignore[no-any-return]


@inner_loop
def decide(trees: Trees, node: int, encoded: Floats, goes_left: Ints) -> None:
    """Write 1 for each row that goes left at a node, else 0."""
    values, threshold = encoded[trees.column[node]], trees.threshold[node]
    sets, start, stop = trees.sets, trees.set_start[node], trees.set_start[node + 1]
    missing_left = trees.missing_left[node]
    whole = len(values) // COMPARED * COMPARED * (stop == start)
    for row in range(0, whole, COMPARED):
        at_most(values, row, threshold, missing_left, goes_left)
    for row in range(whole, len(values)):
        value = values[row]
        if value != value:
            goes_left[row] = missing_left
        else:
            goes_left[row] = _in_set(sets, start, stop, value) if stop > start else value <= threshold


@outer_loop
def _add_small_trees(trees: Trees, encoded: Floats, total: Floats, stack: Ints) -> None:
    # From the last node up, a stack holds the leaf that each row would reach in each finished subtree.
    rows, goes_left = len(total), stack[-1]
    for tree in range(len(trees.roots)):
        root, height = trees.roots[tree], 0
        for node in range(trees.end[root] - 1, root - 1, -1):
            if trees.right[node] < 0:
                reached = stack[height]
                for row in range(rows):
                    reached[row] = node - root
                height += 1
            else:
                height -= 1
                decide(trees, node, encoded, goes_left)
                on_left, reached = stack[height], stack[height - 1]
                for row in range(rows):
                    reached[row] ^= (reached[row] ^ on_left[row]) & -goes_left[row]
        values, reached = trees.value[root:], stack[0]
        for row in range(rows):
            total[row] += values[reached[row]]


@outer_loop
def _add_large_trees(trees: Trees, encoded: Floats, total: Floats, scratch: Ints) -> None:
    # Many rows descend a level at a time, without branches, so that the processor overlaps their look-ups.
    roots, _, right, column, threshold, missing_left, set_start, sets, leaf_value, _, _ = trees
    rows, at, reached = scratch[0], scratch[1], scratch[2]
    has_sets = len(sets) > 0
    for first in range(0, len(total), FOLLOWED):
        size = min(FOLLOWED, len(total) - first)
        for root in roots:
            for k in range(size):
                rows[k], at[k], reached[k] = k, root, root
            active = size if right[root] >= 0 else 0
            while active:
                kept = np.uint64(0)
                for k in range(active):
                    row, node = rows[k], at[k]
                    value = encoded[np.uint32(column[node]), np.uint64(first + row)]
                    left = (value <= threshold[node]) | ((value != value) & missing_left[node])
                    if has_sets and set_start[node + 1] > set_start[node] and value == value:
                        left = _in_set(sets, set_start[node], set_start[node + 1], value)
                    child = np.uint32(right[node] + left * (node + 1 - right[node]))
                    reached[row], rows[kept], at[kept] = child, row, child
                    kept += np.uint64(right[child] >= 0)
                active = int(kept)
            for k in range(size):
                total[np.uint64(first + k)] += leaf_value[reached[k]]
