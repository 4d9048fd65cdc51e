"""Exact values without tables, for leaves of any depth and slopes of any form.

A block of rows and the whole background go down each tree together. At a leaf, background rows that fail the same
slots form a group, and bit sets give the rows that pass all those slots: only such pairs can reach the leaf.
"""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.attribution.trees.paths import Paths, route_to, shapley_shares
from monitor.attribution.trees.vectors import WORDS, clear, common_bits, count_bits, lowest_bit
from monitor.models.compiled import inner_loop, outer_loop
from monitor.models.descent import decide
from monitor.models.trees import Trees

MIX = -7046029254386353131  # 2**64 over the golden ratio, for hashing


class Walk(NamedTuple):
    route: Ints  # the leaves to be walked and the nodes above them
    levels: int
    shares: Floats
    background: Floats  # (columns, rows)
    weights: Floats  # (rows, terms); no terms if a slope is given for each pair


def plan_walk(trees: Trees, paths: Paths, covered: Flags, background: Floats, weights: Floats | None) -> Walk:
    route = route_to(trees, (trees.right < 0) & ~covered & (paths.parent >= 0) & (trees.value != 0))
    levels, width = (int(values[route].max(initial=0)) for values in (paths.depth, paths.width))
    weights = np.zeros((background.shape[1], 0)) if weights is None else np.ascontiguousarray(weights)
    return Walk(route, levels + 1, shapley_shares(width), background, weights)


class _LeafScratch(NamedTuple):
    last: Ints  # a hash table of the groups
    firsts: Ints  # the first background row of each group
    successor: Ints  # each background row's in its group, or -1
    alive: Ints
    hits: Ints
    starts: Ints
    gainers: Ints
    mass: Floats
    slope: Floats


def add_walk_values(
    trees: Trees, paths: Paths, walk: Walk, encoded: Floats, coefficients: Floats, terms: Ints, out: Floats
) -> None:
    """Add to out[channel, player, row]. Rows come in multiples of 64, up to 4,096.

    Channel c uses the first terms[c] of coefficients[c, term, row]; one with a single term and no weights is plain.
    """
    levels, slots, rows, others = walk.levels, len(walk.shares), encoded.shape[1], walk.background.shape[1]
    # Level h describes the step from depth h − 1 to depth h.
    left, other_left = np.empty((levels, rows), np.uint8), np.empty((levels, others), np.uint8)
    passes = np.ones((levels, rows), np.uint8)  # every split so far by the step's player
    pass_bits = np.zeros((levels, -(-rows // (64 * WORDS)) * WORDS), np.int64)
    pass_bits[0, : rows // 64] = -1
    failures, other_failed = np.zeros((levels, rows), np.uint16), np.zeros((levels, slots // 64 + 1, others), np.int64)
    # What the leaves below a step take from each player that a row fails. A step's first child adds to its account.
    owed, account = np.zeros((levels, len(out), rows + 8)), np.zeros(levels, np.int64)
    scratch = _LeafScratch(
        np.empty(1 << (4 * others - 1).bit_length(), np.int32), np.empty(others, np.int32), np.empty(others, np.int32),
        np.empty(pass_bits.shape[1], np.int64), np.empty(rows + 4, np.uint32), np.zeros(slots, np.int64),
        np.empty(slots, np.uint32), np.empty(walk.weights.shape[1]), np.empty(rows),
    )  # fmt: skip
    _walk(
        trees, paths, walk, encoded, coefficients, terms, out, left, other_left, passes, passes.view(np.uint64),
        pass_bits, pass_bits.view(np.uint8), failures, other_failed, owed, account, np.empty(levels, np.int64),
        np.empty(slots, np.int64), scratch,
    )  # fmt: skip


@outer_loop
def _walk(
    trees: Trees, paths: Paths, walk: Walk, encoded: Floats, coefficients: Floats, terms: Ints, out: Floats,
    left: Ints, other_left: Ints, passes: Ints, eight_passes: Ints, pass_bits: Ints, pass_bytes: Ints, failures: Ints,
    other_failed: Ints, owed: Floats, account: Ints, player_at: Ints, level_of: Ints, scratch: _LeafScratch,
) -> None:  # fmt: skip
    others, last = walk.background.shape[1], len(walk.route)
    top = 0
    for step in range(last + 1):
        node = walk.route[step - (step == last)]
        depth = paths.depth[node] * (step < last)
        while top >= depth and top:
            _settle(owed, account[top], account[top - 1], failures[top - 1], failures[top], out, player_at[top])
            top -= 1
        if step == last:
            break
        if not depth:
            clear(owed, owed[0].size)
        else:
            account[depth] = account[depth - 1] + (walk.route[step - 1] != paths.parent[node])
            above, top = paths.parent[node], depth
            side, player_at[depth] = np.uint8(node == above + 1), paths.player[above]
            _step(left[depth - 1], side, passes[paths.earlier[above] + 1], passes[depth], failures, depth)
            _pack(eight_passes[depth], pass_bytes[depth])
            _step_others(other_left[depth - 1], side, paths.slot[above], other_failed, depth)
        if trees.right[node] >= 0:
            decide(trees, node, encoded, left[depth])
            decide(trees, node, walk.background, other_left[depth])
            continue
        clear(level_of, len(level_of))
        above = paths.parent[node]
        while above >= 0:
            if not level_of[paths.slot[above]]:  # the deepest split of each slot
                level_of[paths.slot[above]] = paths.depth[above] + 1
            above = paths.parent[above]
        _add_leaf(
            walk, trees.value[node] / others, other_failed[depth], level_of, player_at, pass_bits, failures[depth],
            coefficients, terms, owed[account[depth]], out, scratch,
        )  # fmt: skip


@inner_loop
def _step(went_left: Ints, side: np.uint8, passed: Ints, passes: Ints, failures: Ints, depth: int) -> None:
    before, after = failures[depth - 1], failures[depth]
    for row in range(len(passes)):
        passes[row] = passed[row] & (went_left[row] == side)
    for row in range(len(passes)):
        after[row] = before[row] + (passed[row] ^ passes[row])


@inner_loop
def _pack(eights: Ints, packed: Ints) -> None:
    for k in range(len(eights)):
        packed[k] = eights[k] * np.uint64(0x0102040810204080) >> np.uint64(56)


@inner_loop
def _step_others(went_left: Ints, side: np.uint8, slot: int, failed: Ints, depth: int) -> None:
    for word in range(failed.shape[1]):
        before, after, bit = failed[depth - 1, word], failed[depth, word], (slot >> 6 == word) << (slot & 63)
        for other in range(len(after)):
            after[other] = before[other] | (bit if went_left[other] != side else 0)


@inner_loop
def _settle(owed: Floats, own: int, parents: int, before: Ints, after: Ints, out: Floats, player: int) -> None:
    """On leaving a step, charge its player for the rows that first failed it there, and pass the sum up."""
    for channel in range(len(out)):
        below, above, values = owed[own, channel], owed[parents, channel], out[channel, player]
        for row in range(len(after)):
            values[row] -= below[row] * np.int32(after[row] - before[row])
        for row in range(len(after) if own != parents else 0):
            above[row] += below[row]
            below[row] = 0.0


@inner_loop
def _group(failed: Ints, last: Ints, firsts: Ints, successor: Ints) -> int:
    """Groups the background rows that fail the same slots, and counts the groups."""
    words, others = failed.shape
    mask, size_bits = len(last) - 1, lowest_bit(len(last))
    for place in range(len(last)):
        last[place] = -1
    groups = 0
    for other in range(others):
        mixed, successor[other] = 0, -1
        for word in range(words):
            mixed = (mixed ^ failed[word, other]) * MIX
        place = mixed >> (64 - size_bits) & mask
        while last[place] >= 0:
            differs = 0
            for word in range(words):
                differs |= failed[word, other] ^ failed[word, last[place]]
            if not differs:
                break
            place = (place + 1) & mask
        if last[place] < 0:
            firsts[groups] = other
            groups += 1
        else:
            successor[last[place]] = other
        last[place] = other
    return groups


@inner_loop
def _add_leaf(
    walk: Walk, value: float, failed: Ints, level_of: Ints, player_at: Ints, pass_bits: Ints, failures: Ints,
    coefficients: Floats, terms: Ints, owed: Floats, out: Floats, scratch: _LeafScratch,
) -> None:  # fmt: skip
    shares, weights, (_, words) = walk.shares, walk.weights, pass_bits.shape
    last, firsts, successor, alive, hits, starts, gainers, mass, slope = scratch
    for group in range(_group(failed, last, firsts, successor)):
        first = firsts[group]
        a = 0
        for word in range(len(failed)):
            rest = failed[word, first]
            while rest:
                level = level_of[64 * word + lowest_bit(rest)]
                starts[a + 1], gainers[a] = level * words, player_at[level]
                a += 1
                rest &= rest - 1
        filled = count = 0
        for word in range(0, words, WORDS):
            filled |= common_bits(pass_bits, starts, a + 1, word, alive) << word
        if not filled:
            continue
        while filled:
            word = lowest_bit(filled)
            filled &= filled - 1
            rest, at = alive[np.uint64(word)], count
            count += count_bits(rest)
            while rest:  # four at a time, whether there or not: a branch for each would be mispredicted
                for extra in range(4):
                    hits[np.uint64(at + extra)] = 64 * word + lowest_bit(rest)
                    rest &= rest - 1
                at += 4
        members, other = 0, first
        while other >= 0:
            for term in range(1, len(mass)):
                mass[term] = weights[other, term] + (mass[term] if members else 0.0)
            members += 1
            other = successor[other]
        for channel in range(len(out)):
            if terms[channel] > 1 and not len(mass):
                clear(slope, count)
                other = first
                while other >= 0:
                    for k in range(count):
                        slope[k] += coefficients[channel, np.uint64(other), hits[k]]
                    other = successor[other]
            else:
                for k in range(count):
                    slope[k] = members * coefficients[channel, 0, hits[k]]
                for term in range(1, terms[channel]):
                    factor = mass[term]
                    for k in range(count):
                        slope[k] += factor * coefficients[channel, np.uint64(term), hits[k]]
            for k in range(count):
                row, weight = hits[k], value * slope[k]
                owed[channel, row] += weight * shares[failures[row], np.uint64(a)]
                slope[k] = weight * shares[np.uint64(a), failures[row]]
            for gainer in range(a):
                player = gainers[gainer]
                for k in range(count):
                    out[channel, player, hits[k]] += slope[k]
