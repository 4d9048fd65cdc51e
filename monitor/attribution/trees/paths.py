"""Each node's place on its path, in terms of players."""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.models.compiled import compiled
from monitor.models.ensemble import Trees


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
    paths = Paths(parent, depth, width, player, slot, earlier)
    parent[trees.roots] = -1
    _trace(trees.right, paths)
    return paths


@compiled
def _trace(right: Ints, paths: Paths) -> None:
    parent, depth, width, player, slot, earlier = paths
    for node in range(len(right)):
        if right[node] < 0:
            continue
        above = parent[node]
        while above >= 0 and player[above] != player[node]:
            above = parent[above]
        slot[node] = slot[above] if above >= 0 else width[node]
        earlier[node] = depth[above] if above >= 0 else -1
        for child in (node + 1, np.int64(right[node])):
            parent[child], depth[child], width[child] = node, depth[node] + 1, width[node] + (above < 0)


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
