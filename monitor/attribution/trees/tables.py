"""Tables that hold a weighted sum over the whole background, so that a row's cost does not depend on its size.

Each unit has one, indexed [pattern, term, slot].
"""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.attribution.trees.paths import Paths, shapley_shares
from monitor.attribution.trees.units import (
    MAX_BITS,
    Units,
    bits_of,
    failed_slots,
    find_patterns,
    pattern_scratch,
    unit_nodes,
)
from monitor.attribution.trees.vectors import VECTOR_BYTES, add_rows, add_scaled, clear, count_bits, lowest_bit
from monitor.models.compiled import inner_loop, outer_loop
from monitor.models.ensemble import Trees


class Tables(NamedTuple):
    units: Units
    starts: Ints  # where each unit's table begins
    terms: int
    entries: Floats


def nodes_that_fit(trees: Trees, paths: Paths, terms: int, max_bytes: int) -> Ints:
    """The smallest units whose tables fit in `max_bytes`."""
    nodes = unit_nodes(trees, paths, MAX_BITS)
    bits = bits_of(trees, paths)[nodes]
    sizes = terms * _dtype(terms).itemsize * bits << bits  # a unit has at most as many slots as bits
    by_size = np.argsort(sizes, kind="stable")
    return nodes[np.sort(by_size[np.cumsum(sizes[by_size]) <= max_bytes])]


def build_tables(trees: Trees, units: Units, background: Floats, weights: Floats) -> Tables:
    rows, terms = weights.shape
    sizes = terms * units.slots << units.bits
    entries = np.zeros(sizes.sum() + VECTOR_BYTES, _dtype(terms))  # the last vector load runs past the last slot
    tables = Tables(units, np.cumsum(sizes) - sizes, terms, entries)
    padded = np.zeros((rows, -(-terms // 4) * 4))
    padded[:, :terms] = weights / rows
    bits = int(units.bits.max(initial=0))
    sums, failed = np.zeros((4, (bits + 1 << bits) * padded.shape[1])), np.zeros(1 << bits, np.int64)
    left, patterns = pattern_scratch(units, rows)
    _fill(
        trees,
        units,
        tables.starts,
        terms,
        entries,
        background,
        padded,
        shapley_shares(MAX_BITS),
        left,
        patterns,
        sums,
        failed,
    )
    return tables


def add_table_values(
    trees: Trees, tables: Tables, encoded: Floats, coefficients: Floats, terms: Ints, out: Floats
) -> None:
    """Add to out[channel, player, row], whose last player is a spare. Rows come in multiples of 8.

    Channel c uses the first terms[c] of coefficients[c, term, row].
    """
    units, starts, width, entries = tables
    lanes = VECTOR_BYTES // entries.itemsize
    squares = coefficients.reshape(len(coefficients), width, -1, lanes).transpose(0, 2, 1, 3)
    _look_up(
        trees, units.steps, units.stops, units.levels, units.slots, units.players % out.shape[1] * out.shape[2], starts,
        entries, encoded, np.ascontiguousarray(squares, entries.dtype), terms, out,
        *pattern_scratch(units, encoded.shape[1]),
    )  # fmt: skip


def _dtype(terms: int) -> np.dtype[np.floating]:
    return np.dtype(np.float64 if terms <= 2 else np.float32)  # a longer series is cut off near float32's precision


@outer_loop
def _look_up(
    trees: Trees, steps: Ints, stops: Ints, levels: Ints, slots: Ints, targets: Ints, starts: Ints, entries: Floats,
    encoded: Floats, coefficients: Floats, terms: Ints, out: Floats, left: Ints, patterns: Ints,
) -> None:  # fmt: skip
    (channels, _, width, lanes), step = coefficients.shape, 0
    for unit in range(len(stops)):
        find_patterns(trees, steps, step, stops[unit], encoded, left, patterns)
        step = stops[unit]
        for first in range(0, slots[unit], lanes):
            for channel in range(channels):
                add_rows(
                    entries, starts[unit] + first, width * slots[unit], slots[unit], patterns[levels[unit]],
                    coefficients[channel], terms[channel], out[channel], targets[unit], first,
                )  # fmt: skip


@outer_loop
def _fill(
    trees: Trees, units: Units, starts: Ints, terms: int, entries: Floats, background: Floats, weights: Floats,
    shares: Floats, left: Ints, patterns: Ints, sums: Floats, failed: Ints,
) -> None:  # fmt: skip
    (rows, wide), step, leaf = weights.shape, 0, 0
    mass, table, by_failure, values = sums[0], sums[1], sums[2], sums[3]
    for unit in range(len(starts)):
        find_patterns(trees, units.steps, step, units.stops[unit], background, left, patterns)
        step, count, slots = units.stops[unit], 1 << units.bits[unit], units.slots[unit]
        clear(mass, count * wide)
        clear(table, count * slots * wide)
        for row in range(rows):
            add_scaled(mass, patterns[units.levels[unit], row] * wide, weights, row * wide, 1.0, wide)
        while leaf < units.leaf_stops[unit]:
            clear(by_failure, wide << slots)
            clear(values, (slots + 1) * wide << slots)
            on_path = 0
            for pattern in range(count):
                failed[pattern] = failed_slots(units.passes[leaf], units.wanted[leaf], slots, pattern)
                on_path |= failed[pattern]
                add_scaled(by_failure, failed[pattern] * wide, mass, pattern * wide, units.values[leaf], wide)
            _share_out(by_failure, values, slots, on_path, wide, shares)
            for pattern in range(count):
                for slot in range(slots):
                    source = failed[pattern] * (slots + 1) + (slots if failed[pattern] >> slot & 1 else slot)
                    add_scaled(table, (pattern * slots + slot) * wide, values, source * wide, 1.0, wide)
            leaf += 1
        for pattern in range(count):
            for place in range(terms * slots):
                found = table[(pattern * slots + place % slots) * wide + place // slots]
                entries[starts[unit] + pattern * terms * slots + place] = found


@inner_loop
def _share_out(by_failure: Floats, values: Floats, slots: int, on_path: int, wide: int, shares: Floats) -> None:
    """A row and a background row reach a leaf together only if no slot fails both. Then the slots that the
    background row fails gain, and those that the row fails lose. `values` is [the row's failures, slot, term]."""
    for theirs in range(1 << slots):
        if by_failure[theirs * wide] == 0:
            continue
        a, free = count_bits(theirs), on_path & ~theirs
        ours = free
        for _ in range(1 << count_bits(free)):
            b, at, rest = count_bits(ours), ours * (slots + 1), theirs
            add_scaled(values, (at + slots) * wide, by_failure, theirs * wide, -shares[b, a], wide)  # all lose alike
            while rest:
                add_scaled(values, (at + lowest_bit(rest)) * wide, by_failure, theirs * wide, shares[a, b], wide)
                rest &= rest - 1
            ours = (ours - 1) & free
