"""Tables for slopes that are given pair by pair, as those of many classes or of a calibration are.

At a unit, background rows with the same pattern form a group. For each pattern of a row, a list holds the groups
with which it can reach the unit, a third of them or so, and the values that it then gets. A row's slopes are summed
by group, and weigh its list.
"""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.attribution.trees.paths import Paths, shapley_shares
from monitor.attribution.trees.units import Units, failed_slots, find_patterns, pattern_scratch, unit_nodes, units_at
from monitor.attribution.trees.vectors import (
    CHUNK,
    LISTED,
    add_listed,
    add_turned,
    clear,
    count_bits,
    sum_lines,
)
from monitor.models.compiled import aligned_zeros, outer_loop
from monitor.models.trees import Trees

LANES = 8  # the most slots, and bits, of a unit
PATTERNS = 1 << LANES
MOST_LEAVES = LANES + 1


class PairTables(NamedTuple):
    units: Units
    members: Ints  # (units, background): its rows, group after group
    group_stops: Ints  # (units, groups): where each ends in `members`; 0 past the last
    lists: Ints  # (units, patterns + 1): where each pattern's entries begin
    lines: Ints  # for each entry, its group times `CHUNK`
    entries: Floats  # (entries, LANES)


def build_pairs(trees: Trees, paths: Paths, background: Floats, max_bytes: int) -> tuple[PairTables, Ints]:
    """Lists for as many units as fit in `max_bytes`, and their nodes."""
    nodes, others = unit_nodes(trees, paths, LANES), background.shape[1]
    nodes = nodes[: max_bytes // (4 * others + 8 * PATTERNS) // 4]
    units = units_at(trees, paths, nodes)
    most = ((np.minimum(others, 1 << units.bits) + LISTED) << units.bits).sum()
    room = int(min(most, max_bytes // (4 * LANES + 2)))  # pages that stay empty take no memory
    pairs = PairTables(
        units, np.zeros((len(nodes), others), np.uint32), np.zeros((len(nodes), PATTERNS + 1), np.int32),
        np.zeros((len(nodes), PATTERNS + 1), np.int32), np.zeros(room, np.uint16),
        aligned_zeros((room, LANES), np.float32),
    )  # fmt: skip
    failed, sums = np.zeros((MOST_LEAVES + 2, PATTERNS), np.int64), np.zeros(LANES)
    shares = shapley_shares(LANES) / others
    done = _fill(trees, *pairs, background, shares, *pattern_scratch(units, background), failed, sums)
    return pairs._replace(units=units._replace(stops=units.stops[:done])), nodes[:done]


def add_pair_values(trees: Trees, pairs: PairTables, encoded: Floats, slopes: Floats, out: Floats) -> None:
    """Add to out[channel, player, row], given slopes[channel, background, row]. Rows come in whole chunks."""
    units, (channels, others, rows) = pairs.units, slopes.shape
    chunks = aligned_zeros((channels, rows // CHUNK, others, CHUNK), np.float32)
    chunks[:] = slopes.reshape(channels, others, -1, CHUNK).transpose(0, 2, 1, 3)
    _look_up(
        trees, units.steps, units.stops, units.levels, units.players % out.shape[1] * out.shape[2], *pairs[1:], encoded,
        chunks, out, *pattern_scratch(units, encoded), aligned_zeros((PATTERNS, CHUNK), np.float32),
        aligned_zeros((CHUNK, LANES), np.float32),
    )  # fmt: skip


@outer_loop
def _look_up(
    trees: Trees, steps: Ints, stops: Ints, levels: Ints, targets: Ints, members: Ints, group_stops: Ints, lists: Ints,
    lines: Ints, entries: Floats, encoded: Floats, chunks: Floats, out: Floats, ranks: Ints, patterns: Ints,
    by_group: Floats, found: Floats,
) -> None:  # fmt: skip
    step = 0
    for unit in range(len(stops)):
        find_patterns(trees, steps, step, stops[unit], encoded, ranks, patterns)
        step, own, starts, ends = stops[unit], patterns[levels[unit]], lists[unit], group_stops[unit]
        for channel in range(len(out)):
            for chunk in range(chunks.shape[1]):
                group = start = 0
                while ends[group]:
                    sum_lines(chunks[channel, chunk], members[unit], start, ends[group], by_group, group)
                    start, group = ends[group], group + 1
                for row in range(CHUNK):
                    pattern = own[np.uint64(chunk * CHUNK + row)]
                    add_listed(entries, lines, starts[pattern], starts[pattern + np.uint64(1)], by_group, row, found)
                for row in range(0, CHUNK, LANES):
                    add_turned(found, row, out[channel], chunk * CHUNK, targets[unit])


@outer_loop
def _fill(
    trees: Trees, units: Units, members: Ints, group_stops: Ints, lists: Ints, lines: Ints, entries: Floats,
    background: Floats, shares: Floats, ranks: Ints, patterns: Ints, failed: Ints, sums: Floats,
) -> int:  # fmt: skip
    """Returns how many units there was room for."""
    step = first_leaf = at = 0
    places, groups = failed[-1], failed[-2]
    for unit in range(len(units.stops)):
        find_patterns(trees, units.steps, step, units.stops[unit], background, ranks, patterns)
        step, count, slots = units.stops[unit], 1 << units.bits[unit], units.slots[unit]
        theirs, leaves = patterns[units.levels[unit]], units.leaf_stops[unit] - first_leaf
        # A counting sort of the background by pattern.
        clear(places, count)
        for other in range(background.shape[1]):
            places[theirs[other]] += 1
        placed = group_count = 0
        for pattern in range(count):
            size, places[pattern] = places[pattern], placed
            if size:
                placed += size
                groups[group_count], group_stops[unit, group_count] = pattern, placed
                group_count += 1
            for leaf in range(leaves):
                passes, wanted = units.passes[first_leaf + leaf], units.wanted[first_leaf + leaf]
                failed[leaf, pattern] = failed_slots(passes, wanted, slots, pattern)
        for other in range(background.shape[1]):
            members[unit, places[theirs[other]]] = other
            places[theirs[other]] += 1
        if at + count * (group_count + LISTED) > len(lines):
            return unit
        above = (count >> leaves - 1) - 1
        for pattern in range(count):
            lists[unit, pattern] = at
            for group in range(group_count):
                if pattern & groups[group] & above or pattern == groups[group]:
                    continue
                clear(sums, LANES)
                for leaf in range(leaves):
                    losers, gainers = failed[leaf, pattern], failed[leaf, groups[group]]
                    if not losers & gainers:
                        a, b, value = count_bits(gainers), count_bits(losers), units.values[first_leaf + leaf]
                        gain, loss = value * shares[a, b], value * shares[b, a]
                        for slot in range(LANES):
                            sums[slot] += gain * (gainers >> slot & 1) - loss * (losers >> slot & 1)
                for slot in range(LANES):
                    entries[at, slot] = sums[slot]
                lines[at] = group * CHUNK
                at += 1
            at += -at % LISTED
        lists[unit, count] = at
        first_leaf += leaves
    return len(units.stops)
