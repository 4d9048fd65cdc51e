"""The few machine operations that numba does not reach by itself, as portable LLVM vector code."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from monitor.models.compiled import pointers, spread, vector_at
from monitor.models.ranks import TESTED_ROWS, among

VECTOR_BYTES = 32
WORDS = 16
CHUNK = 64  # rows whose slopes are summed at once
LISTED = 4
INT32, INT64 = ir.IntType(32), ir.IntType(64)
# The stages of a transposition: the distance between paired rows, the lanes that the first takes of both, and how much
# higher the second's are.
_SHUFFLES = {
    4: [(1, [0, 4, 2, 6], 1), (2, [0, 1, 4, 5], 2)],
    8: [(1, [0, 8, 1, 9, 4, 12, 5, 13], 2), (2, [0, 1, 8, 9, 4, 5, 12, 13], 2), (4, [0, 1, 2, 3, 8, 9, 10, 11], 4)],
}


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(lanes)), lanes))


def multiply_add(builder: Any, total: Any, first: Any, second: Any) -> Any:
    return builder.fadd(total, builder.fmul(first, second, flags=["contract"]), flags=["contract"])


def transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """A square of 4 float64 or of 8 float32, by the shuffles that processors have an instruction for."""
    for step, low, rise in _SHUFFLES[len(rows)]:
        high = [lane + rise for lane in low]
        rows = [_shuffle(builder, rows[k & ~step], rows[k | step], high if k & step else low) for k in range(len(rows))]
    return rows if len(rows) == 4 else [rows[k] for k in (0, 2, 1, 3, 4, 6, 5, 7)]


def _add_scaled(typing: Any, target: Any, at: Any, source: Any, start: Any, factor: Any, size: Any) -> Any:
    """target.flat[at : at + size] += factor · source.flat[start : start + size], in float64, four at a time."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target, at, source, start, factor, size = pointers(context, builder, signature, arguments)
        vector = ir.VectorType(ir.DoubleType(), 4)
        with cgutils.for_range_slice(builder, INT64(0), size, INT64(4), INT64) as (k, _):
            pointer = vector_at(builder, target, builder.add(at, k), vector)
            added = builder.load(vector_at(builder, source, builder.add(start, k), vector), align=8)
            total = multiply_add(builder, builder.load(pointer, align=8), spread(builder, factor, vector), added)
            builder.store(total, pointer, align=8)
        return context.get_dummy_value()

    return types.void(target, at, source, start, types.float64, size), generate


def _mark_rows(typing: Any, ranks: Any, low: Any, span: Any, bit: Any, before: Any, after: Any) -> Any:
    """after[row] = before[row] | bit if the row's rank passes the test, else before[row]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = context.make_array(signature.args[0])(context, builder, arguments[0]).nitems
        ranks, low, span, bit, before, after = pointers(context, builder, signature, arguments)
        words = ir.VectorType(ir.IntType(16), TESTED_ROWS)
        bit = spread(builder, builder.trunc(bit, words.element), words)
        with cgutils.for_range_slice(builder, INT64(0), rows, INT64(TESTED_ROWS), INT64) as (row, _):
            marks = builder.and_(builder.sext(among(builder, ranks, row, low, span), words), bit)
            marked = builder.or_(builder.load(vector_at(builder, before, row, words), align=2), marks)
            builder.store(marked, vector_at(builder, after, row, words), align=2)
        return context.get_dummy_value()

    return types.void(ranks, low, span, bit, before, after), generate


def _common_bits(typing: Any, bits: Any, starts: Any, count: Any, first: Any, out: Any) -> Any:
    """out[first + k] = the AND of bits.flat[starts[j] + first + k] over j < count, for k < `WORDS`.

    Returns a word whose bit k says that the result k is not zero.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits, starts, count, first, out = pointers(context, builder, signature, arguments)
        vector = ir.VectorType(INT64, WORDS)
        total = cgutils.alloca_once(builder, vector)
        builder.store(ir.Constant(vector, [-1] * WORDS), total)
        with cgutils.for_range(builder, count) as loop:
            start = builder.add(builder.load(builder.gep(starts, [loop.index])), first)
            words = builder.load(vector_at(builder, bits, start, vector), align=8)
            builder.store(builder.and_(builder.load(total), words), total)
        builder.store(builder.load(total), vector_at(builder, out, first, vector), align=8)
        filled = builder.icmp_unsigned("!=", builder.load(total), ir.Constant(vector, None))
        return builder.zext(builder.bitcast(filled, ir.IntType(WORDS)), INT64)

    return types.int64(bits, starts, count, first, out), generate


def _add_listed(typing: Any, entries: Any, lines: Any, start: Any, stop: Any, factors: Any, row: Any, out: Any) -> Any:
    """out[row] = Σ_k entries[k] · factors.flat[lines[k] + row] over k from start to stop, `LISTED` at a time."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entries, lines, start, stop, factors, row, out = pointers(context, builder, signature, arguments)
        vector, factors = ir.VectorType(ir.FloatType(), 8), builder.gep(factors, [row])
        sums = [cgutils.alloca_once(builder, vector) for _ in range(2)]
        for total in sums:
            builder.store(ir.Constant(vector, None), total)
        with cgutils.for_range_slice(builder, start, stop, INT64(LISTED), INT64) as (first, _):
            for step in range(LISTED):
                k, total = builder.add(first, INT64(step)), sums[step % 2]
                line = builder.zext(builder.load(builder.gep(lines, [k])), INT64)
                factor = spread(builder, builder.load(builder.gep(factors, [line])), vector)
                entry = builder.load(vector_at(builder, entries, builder.mul(k, INT64(8)), vector), align=4)
                builder.store(multiply_add(builder, builder.load(total), factor, entry), total)
        place = vector_at(builder, out, builder.mul(row, INT64(8)), vector)
        builder.store(builder.fadd(*map(builder.load, sums)), place, align=4)
        return context.get_dummy_value()

    return types.void(entries, lines, start, stop, factors, row, out), generate


def _sum_lines(typing: Any, source: Any, members: Any, start: Any, stop: Any, out: Any, line: Any) -> Any:
    """out[line] = Σ_k source[members[k]] over k from start to stop, for lines of `CHUNK` float32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, members, start, stop, out, line = pointers(context, builder, signature, arguments)
        vector = ir.VectorType(ir.FloatType(), CHUNK)
        total = cgutils.alloca_once(builder, vector)
        builder.store(ir.Constant(vector, None), total)
        with cgutils.for_range_slice(builder, start, stop, INT64(1), INT64) as (k, _):
            at = builder.mul(builder.zext(builder.load(builder.gep(members, [k])), INT64), INT64(CHUNK))
            added = builder.load(vector_at(builder, source, at, vector), align=4)
            builder.store(builder.fadd(builder.load(total), added), total)
        builder.store(builder.load(total), vector_at(builder, out, builder.mul(line, INT64(CHUNK)), vector), align=4)
        return context.get_dummy_value()

    return types.void(source, members, start, stop, out, line), generate


def _add_turned(typing: Any, source: Any, row: Any, out: Any, first: Any, targets: Any) -> Any:
    """out.flat[targets[lane] + first + row + k] += source[row + k, lane], for a square of 8 float32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, row, out, first, targets = pointers(context, builder, signature, arguments)
        vector, wide = ir.VectorType(ir.FloatType(), 8), ir.VectorType(ir.DoubleType(), 8)
        starts = [builder.mul(builder.add(row, INT64(k)), INT64(8)) for k in range(8)]
        square = [builder.load(vector_at(builder, source, start, vector), align=4) for start in starts]
        for lane, column in enumerate(transposed(builder, square)):
            at = builder.add(builder.load(builder.gep(targets, [INT64(lane)])), builder.add(first, row))
            pointer = vector_at(builder, out, at, wide)
            builder.store(builder.fadd(builder.load(pointer, align=8), builder.fpext(column, wide)), pointer, align=8)
        return context.get_dummy_value()

    return types.void(source, row, out, first, targets), generate


def _clear(typing: Any, array: Any, count: Any) -> Any:
    """Zeroes the start of a contiguous array. A slice assignment would take a second to compile."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = context.make_array(signature.args[0])(context, builder, arguments[0])
        cgutils.memset(builder, given.data, builder.mul(arguments[1], given.itemsize), 0)
        return context.get_dummy_value()

    return (types.void(array, types.int64), generate) if array.layout == "C" else None


def _lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit, or 64."""
    return types.int64(types.int64), lambda context, builder, _, given: builder.cttz(given[0], ir.IntType(1)(0))


def _count_bits(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, given: builder.ctpop(given[0])


add_scaled, mark_rows = intrinsic(_add_scaled), intrinsic(_mark_rows)
common_bits = intrinsic(_common_bits)
add_listed, sum_lines, add_turned = intrinsic(_add_listed), intrinsic(_sum_lines), intrinsic(_add_turned)
lowest_bit, count_bits, clear = intrinsic(_lowest_bit), intrinsic(_count_bits), intrinsic(_clear)
