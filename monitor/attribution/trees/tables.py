"""Tables that hold a weighted sum over the whole background, so that a row's cost does not depend on its size.

What a leaf gives a row depends only on which of the players on its path the row fails. A *unit* is a leaf or a
small subtree. A row's *pattern* there has one bit for each slot above the unit, set if the row fails it, and one for
each split inside, set if it goes left. The unit's table is indexed [pattern, term, slot].
"""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.attribution.trees.paths import Paths, route_to, shapley_shares
from monitor.attribution.trees.vectors import VECTOR_BYTES, add_four, add_rows, count_bits, lowest_bit
from monitor.models.compiled import compiled
from monitor.models.ensemble import Trees, decide

MERGED_BITS = 7  # subtrees are merged while a table still fits the first-level cache
MAX_BITS = 12


class Tables(NamedTuple):
    route: Ints  # the units and the nodes above them
    start: Ints  # for each node on the route, where its table begins; -1 if it is no unit
    levels: int
    terms: int
    entries: Floats


def build_tables(
    trees: Trees, paths: Paths, background: Floats, weights: Floats, max_bytes: int
) -> tuple[Tables, Flags]:
    """Tables for the smallest units that fit in `max_bytes`, and the nodes that they cover."""
    terms = weights.shape[1]
    dtype = np.dtype(np.float64 if terms <= 2 else np.float32)  # a longer series is cut off near float32's precision
    splits = (trees.end - np.arange(len(trees.end))) // 2
    bits = paths.width + splits
    small = (bits <= MERGED_BITS) | ((splits <= 1) & (bits <= MAX_BITS))
    units = np.flatnonzero(small & ((paths.parent < 0) | ~small[paths.parent]) & (bits > 0))
    sizes = (terms * bits[units] << bits[units]).astype(np.int64)  # a unit has at most as many slots as bits
    by_size = np.argsort(sizes, kind="stable")
    kept = np.sort(by_size[np.cumsum(sizes[by_size]) * dtype.itemsize <= max_bytes])
    units, sizes = units[kept], sizes[kept]
    starts = np.full(len(bits), -1)
    starts[units] = np.cumsum(sizes) - sizes
    route = route_to(trees, starts >= 0)
    entries = np.zeros(sizes.sum() + VECTOR_BYTES, dtype)  # the last vector load runs past the last slot
    tables = Tables(route, starts[route], int(paths.depth[route].max(initial=0)) + 1, terms, entries)
    padded = np.zeros((len(weights), -(-terms // 4) * 4))
    padded[:, :terms] = weights / len(weights)
    _fill(trees, paths, tables, background, padded, shapley_shares(MAX_BITS))
    edges = np.zeros(len(bits) + 1, np.int8)
    edges[units] += 1
    edges[trees.end[units]] -= 1
    return tables, np.cumsum(edges[:-1]) > 0


def add_table_values(
    trees: Trees, paths: Paths, tables: Tables, encoded: Floats, coefficients: Floats, terms: Ints, out: Floats
) -> None:
    """Add to out[channel, player, row], whose last player is a spare. Rows come in multiples of 8.

    Channel c uses the first terms[c] of coefficients[c, term, row].
    """
    lanes = VECTOR_BYTES // tables.entries.itemsize
    squares = coefficients.reshape(len(coefficients), tables.terms, -1, lanes).transpose(0, 2, 1, 3)
    _look_up(trees, paths, tables, encoded, np.ascontiguousarray(squares, tables.entries.dtype), terms, out)


@compiled
def _visit(
    trees: Trees, paths: Paths, node: int, is_unit: bool, encoded: Floats, left: Ints, patterns: Ints, players: Ints
) -> int:
    """Bring patterns[depth] up to date for a node on the route. For a unit, list its players and count them."""
    depth, above = paths.depth[node], paths.parent[node]
    pattern, goes_left = patterns[depth], left[depth]
    if above < 0:
        pattern[:] = 0
    else:
        before, went_left = patterns[depth - 1], left[depth - 1]
        side, bit = np.uint8(node == above + 1), np.uint16(1 << paths.slot[above])
        for row in range(len(pattern)):
            pattern[row] = before[row] | (bit if went_left[row] != side else np.uint16(0))
    if not is_unit:
        decide(trees, node, encoded, goes_left)
        return 0
    while above >= 0:
        players[paths.slot[above]] = paths.player[above]
        above = paths.parent[above]
    slots = position = int(paths.width[node])
    for inner in range(node, trees.end[node]):
        if trees.right[inner] >= 0:
            decide(trees, inner, encoded, goes_left)
            bit = np.uint16(1 << position)
            for row in range(len(pattern)):
                pattern[row] |= bit if goes_left[row] else np.uint16(0)
            position += 1
            players[slots] = paths.player[inner]
            slots += _slot_of(players, paths.player[inner]) == slots
    return slots


@compiled
def _slot_of(players: Ints, player: int) -> int:
    slot = 0
    while players[slot] != player:
        slot += 1
    return slot


@compiled
def _look_up(
    trees: Trees, paths: Paths, tables: Tables, encoded: Floats, coefficients: Floats, terms: Ints, out: Floats
) -> None:
    rows, lanes, spare = encoded.shape[1], coefficients.shape[3], out.shape[1] - 1
    left, patterns = np.empty((tables.levels, rows), np.uint8), np.empty((tables.levels, rows), np.uint16)
    players, targets = np.empty(MAX_BITS + 1, np.int64), np.empty(lanes, np.int64)
    for step in range(len(tables.route)):
        node, start = tables.route[step], tables.start[step]
        slots = _visit(trees, paths, node, start >= 0, encoded, left, patterns, players)
        for first in range(0, slots, lanes):
            for lane in range(lanes):
                targets[lane] = out.shape[2] * (players[first + lane] if first + lane < slots else spare)
            for channel in range(len(out)):
                add_rows(
                    tables.entries, start + first, tables.terms * slots, slots, patterns[paths.depth[node]],
                    coefficients[channel], terms[channel], out[channel], targets,
                )  # fmt: skip


@compiled
def _fill(trees: Trees, paths: Paths, tables: Tables, background: Floats, weights: Floats, shares: Floats) -> None:
    rows, wide = weights.shape
    left, patterns = np.empty((tables.levels, rows), np.uint8), np.empty((tables.levels, rows), np.uint16)
    players, failed = np.empty(MAX_BITS + 1, np.int64), np.empty(1 << MAX_BITS, np.int64)
    for step in range(len(tables.route)):
        node, start = tables.route[step], tables.start[step]
        slots = _visit(trees, paths, node, start >= 0, background, left, patterns, players)
        if start < 0:
            continue
        count = 1 << (paths.width[node] + (trees.end[node] - node) // 2)
        mass, table = np.zeros((count, wide)), np.zeros((count, slots, wide))
        for row in range(rows):
            for term in range(0, wide, 4):
                add_four(mass, patterns[paths.depth[node], row] * wide + term, weights, row * wide + term, 1.0)
        for leaf in range(node, trees.end[node]):
            if trees.right[leaf] < 0:
                on_path = _failed_slots(trees, paths, node, leaf, players, failed[:count])
                _add_leaf(table, mass, failed, on_path, trees.value[leaf], shares)
        for pattern in range(count):
            for term in range(tables.terms):
                for slot in range(slots):
                    tables.entries[start + (pattern * tables.terms + term) * slots + slot] = table[pattern, slot, term]


@compiled
def _failed_slots(trees: Trees, paths: Paths, unit: int, leaf: int, players: Ints, failed: Ints) -> int:
    """For each of the unit's patterns, the slots in which it fails one of its leaves. Returns the leaf's slots."""
    on_path = (1 << int(paths.width[unit])) - 1
    for pattern in range(len(failed)):
        failed[pattern] = pattern & on_path
    position = paths.width[unit]
    for inner in range(unit, leaf):
        if trees.right[inner] >= 0:
            if leaf < trees.end[inner]:
                bit, is_left = 1 << _slot_of(players, paths.player[inner]), leaf < trees.right[inner]
                on_path |= bit
                for pattern in range(len(failed)):
                    failed[pattern] |= bit * ((pattern >> position & 1) != is_left)
            position += 1
    return on_path


@compiled
def _add_leaf(table: Floats, mass: Floats, failed: Ints, on_path: int, value: float, shares: Floats) -> None:
    """A row and a background row reach the leaf together only if no slot fails both. Then the slots that the
    background row fails gain, and those that the row fails lose."""
    count, slots, wide = table.shape
    by_failure, values = np.zeros((1 << slots, wide)), np.zeros((1 << slots, slots + 1, wide))
    for pattern in range(count):
        for term in range(0, wide, 4):
            add_four(by_failure, failed[pattern] * wide + term, mass, pattern * wide + term, value)
    for theirs in range(1 << slots):
        if by_failure[theirs, 0] == 0:
            continue
        a, free = count_bits(theirs), on_path & ~theirs
        ours = free
        for _ in range(1 << count_bits(free)):
            b = count_bits(ours)
            for term in range(0, wide, 4):
                at, source, rest = ours * (slots + 1) * wide + term, theirs * wide + term, theirs
                add_four(values, at + slots * wide, by_failure, source, -shares[b, a])  # all losers lose alike
                while rest:
                    add_four(values, at + lowest_bit(rest) * wide, by_failure, source, shares[a, b])
                    rest &= rest - 1
            ours = (ours - 1) & free
    for pattern in range(count):
        ours = failed[pattern]
        for slot in range(slots):
            source = (ours * (slots + 1) + (slots if ours >> slot & 1 else slot)) * wide
            for term in range(0, wide, 4):
                add_four(table, (pattern * slots + slot) * wide + term, values, source + term, 1.0)
