"""The arrays in which compiled code finds a model's trees."""

from typing import NamedTuple

from monitor.arrays import Flags, Floats, Ints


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
