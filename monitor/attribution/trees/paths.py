"""Each node's place on its path, in terms of players."""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.models.trees import Trees


class Paths(NamedTuple):
    """The distinct players on a path take slots 0, 1, … in the order in which they first split."""

    parent: Ints  # -1 at a root
    depth: Ints
    width: Ints  # the slots taken above the node
    player: Ints  # of a split
    slot: Ints  # of a split
    earlier: Ints  # the depth of the nearest split above by the same player, or -1


def paths_of(trees: Trees, player_of_column: Ints) -> Paths:
    player = player_of_column[trees.column].astype(np.int32)
    parent, depth, width, slot, earlier = (np.zeros(len(player), np.int32) for _ in range(5))
    parent[trees.roots] = -1
    # A level at a time, each split looks up its path for the nearest one by the same player.
    splits = trees.roots[trees.right[trees.roots] >= 0]
    while len(splits):
        slot[splits], earlier[splits] = width[splits], -1
        searching, above = splits[parent[splits] >= 0], parent[splits][parent[splits] >= 0]
        while len(searching):
            same = player[above] == player[searching]
            slot[searching[same]], earlier[searching[same]] = slot[above[same]], depth[above[same]]
            going_on = ~same & (parent[above] >= 0)
            searching, above = searching[going_on], parent[above[going_on]]
        children = np.array([splits + 1, trees.right[splits]])
        parent[children], depth[children] = splits, depth[splits] + 1
        width[children] = width[splits] + (earlier[splits] < 0)
        splits = children[trees.right[children] >= 0]
    return Paths(parent, depth, width, player, slot, earlier)


def route_to(trees: Trees, chosen: Flags) -> Ints:
    """The chosen nodes and all above them, in preorder."""
    before = np.concatenate([[0], np.cumsum(chosen)])
    return np.flatnonzero(before[trees.end] > before[:-1])


def shapley_shares(width: int) -> Floats:
    """[a, b] is (a−1)!·b!/(a+b)!: what each of a players gains if all of them must join and b others must not."""
    shares = np.zeros((width + 2, width + 2))
    a, b = np.arange(1, width + 2)[:, None], np.arange(1, width + 2)
    shares[1:, :1] = 1 / a
    shares[1:, 1:] = np.cumprod(b / (a + b), axis=1) / a
    return shares
