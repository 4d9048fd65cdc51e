"""Sends rows down trees, in compiled code. Only scoring imports it: loading a model needs no compiler."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from monitor.arrays import Floats, Ints
from monitor.models.compiled import COMPARED, at_most, inner_loop, outer_loop, pointers, spread, vector_at
from monitor.models.ranks import TESTED_ROWS, RankTests, among, ranking_of, ranks_of
from monitor.models.trees import Trees

SMALL_TREE = 511  # nodes, so that a leaf's number is one byte. Testing all splits is then quicker than following a row
RANKED = 4096  # rows that descend small trees together
FOLLOWED = 512  # rows that descend a large tree together


class Descent:
    """One output's trees, ready for rows."""

    def __init__(self, trees: Trees) -> None:
        self.trees = trees
        self._is_small = (trees.end[trees.roots] - trees.roots).max() <= SMALL_TREE
        if self._is_small:
            nodes = np.concatenate([np.arange(root, trees.end[root]) for root in trees.roots])
            is_leaf = trees.right[nodes] < 0
            self._splits, self._leaves = nodes[~is_leaf], nodes[is_leaf]
            self._ranking, self._tests = ranking_of(trees, self._splits)

    def add_leaf_values(self, encoded: Floats, total: Floats) -> None:
        """Add to each row's total the leaf that it reaches in every tree."""
        if not self._is_small:
            _add_large_trees(self.trees, np.ascontiguousarray(encoded), total, np.empty((3, FOLLOWED), np.uint32))
            return
        values = self.trees.value[self._leaves]
        for rows in (slice(start, start + RANKED) for start in range(0, len(total), RANKED)):
            part = np.ascontiguousarray(encoded[:, rows])
            ranks = ranks_of(self._ranking, part, spare_lines=2)
            _add_small_trees(self.trees, self._splits, self._tests, values, part, ranks, total[rows])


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


def _turn_right(typing: Any, ranks: Any, low: Any, span: Any, leftmost: Any, right: Any, reached: Any) -> Any:
    """reached[row] = right, where it is `leftmost` and the row's rank passes the test."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = context.make_array(signature.args[0])(context, builder, arguments[0]).nitems
        ranks, low, span, leftmost, right, reached = pointers(context, builder, signature, arguments)
        vector = ir.VectorType(ir.IntType(8), TESTED_ROWS)
        leftmost, right = (spread(builder, builder.trunc(one, vector.element), vector) for one in (leftmost, right))
        with cgutils.for_range_slice(builder, rows.type(0), rows, rows.type(TESTED_ROWS), rows.type) as (row, _):
            place = vector_at(builder, reached, row, vector)
            leaf = builder.load(place, align=1)
            turns = builder.and_(among(builder, ranks, row, low, span), builder.icmp_unsigned("==", leaf, leftmost))
            builder.store(builder.select(turns, right, leaf), place, align=1)
        return context.get_dummy_value()

    return types.void(ranks, low, span, leftmost, right, reached), generate


turn_right = intrinsic(_turn_right)


@outer_loop
def _add_small_trees(
    trees: Trees, splits: Ints, tests: RankTests, values: Floats, encoded: Floats, ranks: Ints, total: Floats
) -> None:
    # Each row starts at the leftmost leaf. A split, taken in preorder, moves on those that are at its own leftmost.
    reached, first_split, first_leaf = ranks[-2], 0, 0
    for root in trees.roots:
        count = (trees.end[root] - root) // 2
        for row in range(len(reached)):
            reached[row] = 0
        for k in range(first_split, first_split + count):
            node = splits[k]
            if tests.line[k] < 0:
                decide(trees, node, encoded, ranks[-1])
            leftmost = node - root - (k - first_split)
            right = leftmost + (trees.right[node] - node) // 2
            turn_right(ranks[tests.line[k]], tests.low[k], tests.span[k], leftmost, right, reached)
        own = values[first_leaf:]
        for row in range(len(total)):
            total[row] += own[reached[row]]
        first_split, first_leaf = first_split + count, first_leaf + count + 1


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
