"""Turns numbers into one-byte ranks among a model's thresholds, so that one instruction tests a split on 32 rows."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from monitor.arrays import Floats, Ints
from monitor.models.compiled import aligned_zeros, outer_loop, spread, vector_at
from monitor.models.trees import Trees

POINTS = 254  # thresholds of one line. Its ranks are 1 to 255, and 0 for a missing value
TESTED_ROWS = 64  # at once


class Ranking(NamedTuple):
    """Each line ranks one column among some of its thresholds. A column with many of them has several lines."""

    columns: Ints
    counts: Ints
    points: Floats  # (lines, 256), sorted and filled up with infinity


class RankTests(NamedTuple):
    """A row goes right at a split if its rank is among the `span` that begin at `low`, counting on from 255 to 0.

    A split on categories has the line -1, and a test that fits the flags which `decide` writes.
    """

    line: Ints
    low: Ints
    span: Ints


def ranking_of(trees: Trees, splits: Ints) -> tuple[Ranking, RankTests]:
    """The lines that some splits need, and the test of each."""
    column, threshold = trees.column[splits], trees.threshold[splits]
    ranked = np.flatnonzero((trees.set_start[splits + 1] == trees.set_start[splits]) & ~np.isnan(threshold))
    ranked = ranked[np.lexsort((threshold[ranked], column[ranked]))]
    column, threshold = column[ranked], threshold[ranked]
    is_new = column != np.roll(column, 1)
    is_new[:1] = True
    distinct = np.cumsum(is_new | (threshold != np.roll(threshold, 1))) - 1
    place = (distinct - np.maximum.accumulate(distinct * is_new)) % POINTS
    _, firsts, line = np.unique(distinct - place, return_index=True, return_inverse=True)
    points, counts = np.full((len(firsts), 256), np.inf), np.zeros(len(firsts), np.int64)
    points[line, place] = threshold
    np.maximum.at(counts, line, place + 1)
    tests = RankTests(*(np.full(len(splits), value, np.int32) for value in (-1, 0, 1)))
    tests.line[ranked], tests.low[ranked] = line, place + 2
    tests.span[ranked] = POINTS - place + ~trees.missing_left[splits[ranked]]
    return Ranking(column[firsts], counts, points), tests


def ranks_of(ranking: Ranking, encoded: Floats, spare_lines: int) -> Ints:
    """(lines, rows), with rows in whole lots of `TESTED_ROWS`. The spare lines come last."""
    shape = len(ranking.columns) + spare_lines, -(-encoded.shape[1] // TESTED_ROWS) * TESTED_ROWS
    ranks: Ints = aligned_zeros(shape, np.uint8)
    _rank(*ranking, encoded, ranks)
    return ranks


def among(builder: Any, ranks: Any, row: Any, low: Any, span: Any) -> Any:
    """LLVM code for a `RankTests` test of `TESTED_ROWS` rows."""
    vector = ir.VectorType(ir.IntType(8), TESTED_ROWS)
    given = builder.load(vector_at(builder, ranks, row, vector), align=1)
    low, span = (spread(builder, builder.trunc(one, vector.element), vector) for one in (low, span))
    # Shifted by 128, as processors compare bytes only with a sign.
    half = ir.Constant(vector, [-128] * TESTED_ROWS)
    return builder.icmp_signed("<", builder.sub(given, builder.xor(low, half)), builder.xor(span, half))


@outer_loop
def _rank(columns: Ints, counts: Ints, points: Floats, encoded: Floats, ranks: Ints) -> None:
    # A binary search of all rows together, a step at a time, so that no look-up waits for another.
    for line in range(len(columns)):
        values, found = encoded[columns[line]], ranks[line]
        for bit in range(7, -1, -1):
            if counts[line] >> bit:
                ahead = points[line, (1 << bit) - 1 :]
                for row in range(len(values)):
                    found[row] |= np.uint8(ahead[found[row]] < values[row]) << bit
        for row in range(len(values)):
            found[row] += values[row] == values[row]
