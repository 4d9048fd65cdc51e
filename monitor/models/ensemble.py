"""The one form into which every tree model is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.errors import InputError
from monitor.models.trees import Trees

if TYPE_CHECKING:
    from monitor.models.descent import Descent

MAX_NODES = 50_000_000
_DAMAGED = "The model's trees are damaged; save the model again."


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
        for descent, total in zip(self._descents, margin, strict=True):
            descent.add_leaf_values(encoded, total)
        return margin.T + self.bias

    @cached_property
    def _descents(self) -> list["Descent"]:
        from monitor.models.descent import Descent

        return [Descent(trees) for trees in self.outputs]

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
    if column.min() < 0 or column.max() >= columns or not np.isfinite(value).all():
        raise InputError(_DAMAGED)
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


def _preorder(left: Ints, right: Ints, starts: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """The reachable nodes in preorder, and the roots, right children and ends in that order. A level at a time."""
    sizes, count = np.diff(starts), len(left)
    first, limit = np.repeat(starts[:-1], sizes), np.repeat(sizes, sizes)
    splits = left >= 0
    levels, nodes, reached = [], starts[:-1], np.zeros(count, bool)
    while len(nodes):
        reached[nodes] = True
        above = nodes[splits[nodes]]
        children = np.array([left[above], right[above]])
        if (children < 0).any() or (children >= limit[above]).any():
            raise InputError(_DAMAGED)
        children += first[above]
        nodes = children.ravel()
        if reached[nodes].any() or (np.diff(np.sort(nodes)) == 0).any():
            raise InputError(_DAMAGED)
        levels.append((above, *children))
    size, place = np.ones(count, np.int32), np.zeros(count, np.int32)
    for above, on_left, on_right in reversed(levels):
        size[above] += size[on_left] + size[on_right]
    roots = place[starts[:-1]] = np.cumsum(size[starts[:-1]], dtype=np.int32) - size[starts[:-1]]
    order, new_right = np.empty(reached.sum(), np.int32), np.full(reached.sum(), -1, np.int32)
    for above, on_left, on_right in levels:
        place[on_left] = place[above] + 1
        place[on_right] = new_right[place[above]] = place[on_left] + size[on_left]
    order[place[reached]] = np.flatnonzero(reached)
    return order, roots, new_right, place[order] + size[order]
