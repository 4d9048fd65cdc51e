"""Tables that hold a weighted sum over the whole background, so that a row's cost does not depend on its size.

Each unit has one, indexed [pattern, term, slot].
"""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.attribution.trees.paths import Paths, shapley_shares
from monitor.attribution.trees.table_rows import add_rows
from monitor.attribution.trees.units import (
    MAX_BITS,
    Units,
    bits_of,
    failed_slots,
    find_patterns,
    pattern_scratch,
    unit_nodes,
)
from monitor.attribution.trees.vectors import VECTOR_BYTES, add_scaled, clear, count_bits, lowest_bit
from monitor.models.compiled import aligned_zeros, inner_loop, outer_loop
from monitor.models.trees import Trees

Precision = type[np.float32] | type[np.float64]
UNITS_SUMMED = 1024  # in float32, before their sum moves into float64


class Tables(NamedTuple):
    units: Units
    starts: Ints  # where each unit's table begins, and where the last one ends
    widths: Ints  # each unit's slots, and any padding
    scales: Floats  # by which each term's entries are divided, to keep them within the range of float32
    entries: Floats


def nodes_that_fit(trees: Trees, paths: Paths, terms: int, dtype: Precision, max_bytes: int) -> Ints:
    """The smallest units whose tables fit in `max_bytes`."""
    nodes = unit_nodes(trees, paths, MAX_BITS)
    bits = bits_of(trees, paths)[nodes].astype(int)
    sizes = terms * np.dtype(dtype).itemsize * bits << bits  # a unit has at most as many slots as bits
    by_size = np.argsort(sizes, kind="stable")
    return nodes[np.sort(by_size[np.cumsum(sizes[by_size]) <= max_bytes])]


def build_tables(
    trees: Trees, units: Units, background: Floats, weights: Floats, dtype: Precision, max_bytes: int
) -> Tables:
    rows, terms = weights.shape
    # If there is room, slots that nearly fill a vector get a whole one, so that no load lies across two cache lines.
    widths = np.where((units.slots > 4) & (units.slots < 8), 8, units.slots)
    if dtype is np.float64 or (4 * terms * widths << units.bits).sum() > max_bytes:
        widths = units.slots
    starts = np.concatenate([[0], np.cumsum(terms * widths << units.bits)])
    entries = aligned_zeros((starts[-1] + VECTOR_BYTES,), dtype)  # the last vector load runs past the last slot
    scales = _power_of_two(np.abs(weights).max(axis=0) * np.abs(units.values).max(initial=0))
    padded = np.zeros((rows, -(-terms // 4) * 4))
    padded[:, :terms] = weights / scales / rows
    bits = int(units.bits.max(initial=0))
    sums, failed = np.zeros((4, (bits + 1 << bits) * padded.shape[1])), np.zeros(1 << bits, np.int64)
    _fill(
        trees, units, starts, widths, terms, entries, background, padded, shapley_shares(MAX_BITS),
        *pattern_scratch(units, background), sums, failed,
    )  # fmt: skip
    return Tables(units, starts, widths, scales, entries)


def set_table_values(
    trees: Trees, tables: Tables, encoded: Floats, coefficients: Floats, terms: Ints, out: Floats
) -> None:
    """Fill out[channel, player, row], which must be all 0. Rows come in multiples of 64.

    Channel c uses the first terms[c] of coefficients[c, term, row].
    """
    units, starts, widths, scales, entries = tables
    (channels, _, rows), lanes = coefficients.shape, VECTOR_BYTES // entries.itemsize
    coefficients = coefficients * scales[:, None]
    row_scales = _power_of_two(np.abs(coefficients).max(axis=1, keepdims=True))
    squares = (coefficients / row_scales).reshape(channels, len(scales), -1, lanes).transpose(0, 2, 1, 3)
    squares, part = np.ascontiguousarray(squares, entries.dtype), aligned_zeros(out.shape, entries.dtype)
    targets, scratch = units.players * out.shape[2], pattern_scratch(units, encoded)
    for first in range(0, len(widths), UNITS_SUMMED):
        last = min(first + UNITS_SUMMED, len(widths))
        _look_up(trees, units, widths, targets, starts, entries, first, last, encoded, squares, terms, part, *scratch)
        out += part
        part.fill(0)
    out[..., :rows] *= row_scales


def _power_of_two(sizes: Floats) -> Floats:
    """One near each size, or 1 for 0. Dividing by it rounds nothing."""
    powers: Floats = np.ldexp(1.0, np.frexp(sizes)[1] - (sizes > 0))
    return powers


@outer_loop
def _look_up(
    trees: Trees, units: Units, widths: Ints, targets: Ints, starts: Ints, entries: Floats, first_unit: int,
    last_unit: int, encoded: Floats, coefficients: Floats, terms: Ints, out: Floats, ranks: Ints, patterns: Ints,
) -> None:  # fmt: skip
    (channels, squares, _, lanes), step = coefficients.shape, units.stops[first_unit - 1] * (first_unit > 0)
    for unit in range(first_unit, last_unit):
        find_patterns(trees, units.steps, step, units.stops[unit], encoded, ranks, patterns)
        step, slots, ahead = units.stops[unit], units.slots[unit], starts[unit + 1]
        pace = (starts[unit + 1 + (unit + 1 < len(widths))] - ahead) // (2 * squares)
        for first in range(0, slots, lanes):
            for channel in range(channels):
                add_rows(
                    entries, starts[unit], widths[unit], patterns[units.levels[unit]], coefficients[channel],
                    terms[channel], out[channel], targets[unit], first, slots, ahead, pace,
                )  # fmt: skip
                pace = 0


@outer_loop
def _fill(
    trees: Trees, units: Units, starts: Ints, widths: Ints, terms: int, entries: Floats, background: Floats,
    weights: Floats, shares: Floats, ranks: Ints, patterns: Ints, sums: Floats, failed: Ints,
) -> None:  # fmt: skip
    (rows, wide), step, leaf = weights.shape, 0, 0
    mass, table, by_failure, values = sums[0], sums[1], sums[2], sums[3]
    for unit in range(len(widths)):
        find_patterns(trees, units.steps, step, units.stops[unit], background, ranks, patterns)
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
            for term in range(terms):
                at = starts[unit] + (pattern * terms + term) * widths[unit]
                for slot in range(slots):
                    entries[at + slot] = table[(pattern * slots + slot) * wide + term]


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
