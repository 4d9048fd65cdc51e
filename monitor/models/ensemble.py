"""The one form into which every tree model is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.errors import InputError
from monitor.models.compiled import COMPARED, at_most, compiled

MAX_NODES = 50_000_000
SMALL_TREE = 256  # nodes; up to here it is quicker to test every split on every row than to follow each row


@dataclass(frozen=True)
class Tree:
    """One tree as a reader finds it, with node 0 as its root. A row goes left if its value is <= the threshold."""

    left: Ints  # negative at a leaf
    right: Ints
    column: Ints
    threshold: Floats
    missing_left: Flags
    value: Floats  # read at leaves only
    cover: Floats  # the training weight that reached the node
    gain: Floats  # of a split, in training; NaN if the library keeps none
    categories: Mapping[int, Sequence[int]] = field(default_factory=dict)  # node -> the codes that go left


class Trees(NamedTuple):
    """All trees of one output, in preorder: a node's left child is the next node, and its subtree ends before `end`."""

    roots: Ints
    end: Ints
    right: Ints  # -1 at a leaf
    column: Ints
    threshold: Floats
    missing_left: Flags
    set_start: Ints  # a split on categories owns the bits of sets[set_start[node]:set_start[node + 1]]
    sets: Ints
    value: Floats  # 0 at a split
    cover: Floats
    gain: Floats  # 0 at a leaf


@dataclass(frozen=True)
class Ensemble:
    """Each output's margin is its bias plus one leaf of each of its trees."""

    outputs: tuple[Trees, ...]
    bias: Floats

    @classmethod
    def of(cls, outputs: Sequence[Sequence[Tree]], bias: Sequence[float] | Floats, columns: int) -> "Ensemble":
        nodes = sum(len(tree.left) for trees in outputs for tree in trees)
        if nodes > MAX_NODES:
            raise InputError(f"The model has {nodes:,} tree nodes and the limit is {MAX_NODES:,}; use a smaller one.")
        if not all(outputs):
            raise InputError("The model has no trees; train it for at least one round.")
        return cls(tuple(_join(trees, columns) for trees in outputs), np.asarray(bias, dtype=float))

    @property
    def width(self) -> int:
        return len(self.bias)

    def margin(self, encoded: Floats) -> Floats:
        """(rows, outputs) from the encoded (columns, rows)."""
        margin = np.zeros((len(self.outputs), encoded.shape[1]))
        for trees, total in zip(self.outputs, margin, strict=True):
            small = (trees.end[trees.roots] - trees.roots).max() <= SMALL_TREE
            (_add_small_trees if small else _add_large_trees)(trees, np.ascontiguousarray(encoded), total)
        return margin.T + self.bias

    def columns_read(self) -> Ints:
        return np.unique(np.concatenate([trees.column[trees.right >= 0] for trees in self.outputs]))

    def bounds(self) -> tuple[float, float]:
        """No row's first margin is outside these."""
        trees = self.outputs[0]
        low, high = (extreme.reduceat(trees.value, trees.roots).sum() for extreme in (np.minimum, np.maximum))
        return float(self.bias[0] + low), float(self.bias[0] + high)


def _join(trees: Sequence[Tree], columns: int) -> Trees:
    starts = np.cumsum([0] + [len(tree.left) for tree in trees])

    def joined(name: str, dtype: type) -> Any:
        return np.concatenate([getattr(tree, name) for tree in trees]).astype(dtype)

    order, roots, right, end = _preorder(joined("left", np.int64), joined("right", np.int64), starts)
    splits = right >= 0
    column = np.where(splits, joined("column", np.int32)[order], 0)
    value = np.where(splits, 0.0, joined("value", float)[order])
    if not len(order) or column.min() < 0 or column.max() >= columns or not np.isfinite(value).all():
        raise InputError("The model's trees are damaged; save the model again.")
    bitsets = {
        start + node: _bitset(codes)
        for start, tree in zip(starts, trees, strict=False)
        for node, codes in tree.categories.items()
    }
    sizes = np.zeros(starts[-1], np.int64)
    sizes[list(bitsets)] = [len(bits) for bits in bitsets.values()]
    sets = np.concatenate([np.zeros(0, np.uint8), *(bitsets[node] for node in order[sizes[order] > 0])])
    set_start = np.concatenate([[0], np.cumsum(sizes[order])])
    threshold, missing_left = joined("threshold", float)[order], joined("missing_left", bool)[order]
    cover, gain = joined("cover", float)[order], np.where(splits, joined("gain", float)[order], 0.0)
    return Trees(roots, end, right, column, threshold, missing_left, set_start, sets, value, cover, gain)


def _bitset(codes: Sequence[int]) -> Ints:
    members = np.zeros(max(codes, default=0) + 1, bool)
    members[list(codes)] = True
    return np.packbits(members, bitorder="little")


@compiled
def _preorder(left: Ints, right: Ints, starts: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """The reachable nodes in preorder, and the roots, right children and ends in that order. Empty if no forest."""
    order = np.empty(len(left), np.int32)
    place = np.full(len(left), -1, np.int32)
    stack = np.empty(len(left) + 1, np.int32)
    new_right = np.full(len(left), -1, np.int32)
    end = np.empty(len(left), np.int32)
    roots = np.empty(len(starts) - 1, np.int32)
    count = 0
    for tree in range(len(roots)):
        start = starts[tree]
        roots[tree], stack[0], height = count, start, 1
        while height:
            height -= 1
            node = stack[height]
            if node < start or node >= starts[tree + 1] or place[node] >= 0:
                return order[:0], roots, new_right[:0], end[:0]
            order[count], place[node] = node, count
            count += 1
            if left[node] >= 0:
                stack[height], stack[height + 1] = start + right[node], start + left[node]
                height += 2
        for at in range(count - 1, roots[tree] - 1, -1):
            end[at] = at + 1
            if left[order[at]] >= 0:
                new_right[at] = place[start + right[order[at]]]
                end[at] = end[new_right[at]]
    return order[:count], roots, new_right[:count], end[:count]


@compiled
def _in_set(sets: Ints, start: int, stop: int, value: float) -> bool:
    if not 0 <= value < 8 * (stop - start):
        return False
    code = int(value)
    return bool(sets[start + (code >> 3)] >> (code & 7) & 1)


@compiled
def decide(trees: Trees, node: int, encoded: Floats, goes_left: Ints) -> None:
    """Write 1 for each row that goes left at a node, else 0."""
    values, threshold = encoded[trees.column[node]], trees.threshold[node]
    sets, start, stop = trees.sets, trees.set_start[node], trees.set_start[node + 1]
    missing_left = trees.missing_left[node]
    if stop > start:
        for row in range(len(values)):
            goes_left[row] = missing_left if np.isnan(values[row]) else _in_set(sets, start, stop, values[row])
        return
    whole = len(values) - len(values) % COMPARED
    for row in range(0, whole, COMPARED):
        at_most(values, row, threshold, missing_left, goes_left)
    for row in range(whole, len(values)):
        goes_left[row] = (values[row] <= threshold) | (missing_left & np.isnan(values[row]))


@compiled
def _add_small_trees(trees: Trees, encoded: Floats, total: Floats) -> None:
    # From the last node up, a stack holds the leaf that each row would reach in each finished subtree.
    rows = len(total)
    stack, goes_left = np.empty((SMALL_TREE // 2 + 1, rows), np.uint8), np.empty(rows, np.uint8)
    for root in trees.roots:
        height = 0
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


@compiled
def _add_large_trees(trees: Trees, encoded: Floats, total: Floats) -> None:
    # Many rows descend a level at a time, without branches, so that the processor overlaps their look-ups.
    roots, _, right, column, threshold, missing_left, set_start, sets, leaf_value, _, _ = trees
    rows, at = np.empty(512, np.uint32), np.empty(512, np.uint32)
    has_sets = len(sets) > 0
    for first in range(0, len(total), 512):
        size = min(512, len(total) - first)
        for root in roots:
            for k in range(size):
                rows[k], at[k] = k, root
            active = size if right[root] >= 0 else 0
            reached = at[:size].copy()
            while active:
                kept = np.uint64(0)
                for k in range(active):
                    row, node = rows[k], at[k]
                    value = encoded[np.uint32(column[node]), np.uint64(first + row)]
                    left = (value <= threshold[node]) | (np.isnan(value) & missing_left[node])
                    if has_sets and set_start[node + 1] > set_start[node] and not np.isnan(value):
                        left = _in_set(sets, set_start[node], set_start[node + 1], value)
                    child = np.uint32(right[node] + left * (node + 1 - right[node]))
                    reached[row], rows[kept], at[kept] = child, row, child
                    kept += np.uint64(right[child] >= 0)
                active = int(kept)
            for k in range(size):
                total[np.uint64(first + k)] += leaf_value[reached[k]]
