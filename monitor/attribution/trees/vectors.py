"""The few machine operations that numba does not reach by itself, as portable LLVM vector code."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from monitor.models.compiled import spread

VECTOR_BYTES = 32
WORDS = 16
CHUNK = 64  # rows whose slopes are summed at once
LISTED = 4
INT32, INT64 = ir.IntType(32), ir.IntType(64)


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Any:
    """An array that starts on a cache line, so that no vector lies across two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    spare = np.zeros(size + 64, np.uint8)
    return spare[-spare.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def _pointers(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Each array as a pointer to its data and each integer as 64 bits."""
    lowered = []
    for kind, value in zip(signature.args, arguments, strict=True):
        if isinstance(kind, types.Array):
            lowered.append(context.make_array(kind)(context, builder, value).data)
        else:
            lowered.append(context.cast(builder, value, kind, types.int64) if kind in types.integer_domain else value)
    return lowered


def _vector_at(builder: Any, pointer: Any, index: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), vector.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(lanes)), lanes))


def _multiply_add(builder: Any, total: Any, first: Any, second: Any) -> Any:
    return builder.fadd(total, builder.fmul(first, second, flags=["contract"]), flags=["contract"])


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    size, step = len(rows), 1
    while step < size:
        low = [size + lane - step if lane & step else lane for lane in range(size)]
        high = [size + lane if lane & step else lane + step for lane in range(size)]
        rows = [_shuffle(builder, rows[k & ~step], rows[k | step], high if k & step else low) for k in range(size)]
        step *= 2
    return rows


def _add_rows(typing: Any, table: Any, start: Any, stride: Any, slots: Any, patterns: Any, coefficients: Any,
              terms: Any, out: Any, targets: Any, skipped: Any) -> Any:  # fmt: skip
    """For each row and lane: out[targets[skipped + lane] + row] += Σ_k coefficients[row, k] · the table's entry.

    The entry is table[start + patterns[row]·stride + k·slots + lane]. A vector holds one row's lanes; a square of
    them is transposed, so that the sums go to `out` as whole vectors too. `coefficients` is laid out by squares:
    [square, k, row in the square]. Its terms are `stride / slots`, of which the first `terms` are used.
    """
    lanes = VECTOR_BYTES * 8 // table.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = builder.extract_value(context.make_array(signature.args[4])(context, builder, arguments[4]).shape, 0)
        table, start, stride, slots, patterns, coefficients, terms, out, targets, skipped = _pointers(
            context, builder, signature, arguments
        )
        targets = builder.gep(targets, [skipped])
        vector = ir.VectorType(context.get_value_type(signature.args[0].dtype), lanes)
        wide = ir.VectorType(ir.DoubleType(), lanes)
        sums = [cgutils.alloca_once(builder, vector) for _ in range(lanes)]
        places = [builder.gep(out, [builder.load(builder.gep(targets, [INT64(lane)]))]) for lane in range(lanes)]
        all_terms = builder.udiv(stride, slots)
        with cgutils.for_range(builder, builder.udiv(rows, INT64(lanes))) as square:
            first = builder.mul(square.index, INT64(lanes))
            entries = []
            for row, total in enumerate(sums):
                pattern = builder.zext(builder.load(builder.gep(patterns, [builder.add(first, INT64(row))])), INT64)
                entries.append(builder.gep(table, [builder.add(start, builder.mul(pattern, stride))]))
                builder.store(ir.Constant(vector, None), total)
            with cgutils.for_range(builder, terms) as term:
                at = builder.add(builder.mul(first, all_terms), builder.mul(term.index, INT64(lanes)))
                factors, offset = builder.gep(coefficients, [at]), builder.mul(term.index, slots)
                for row, total in enumerate(sums):
                    factor = spread(builder, builder.load(builder.gep(factors, [INT64(row)])), vector)
                    entry = builder.load(_vector_at(builder, entries[row], offset, vector), align=4)
                    builder.store(_multiply_add(builder, builder.load(total), factor, entry), total)
            for place, column in zip(places, _transposed(builder, [builder.load(s) for s in sums]), strict=True):
                pointer = _vector_at(builder, place, first, wide)
                column = column if vector == wide else builder.fpext(column, wide)
                builder.store(builder.fadd(builder.load(pointer, align=8), column), pointer, align=8)
        return context.get_dummy_value()

    return types.void(table, start, stride, slots, patterns, coefficients, terms, out, targets, skipped), generate


def _add_scaled(typing: Any, target: Any, at: Any, source: Any, start: Any, factor: Any, size: Any) -> Any:
    """target.flat[at : at + size] += factor · source.flat[start : start + size], in float64, four at a time."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target, at, source, start, factor, size = _pointers(context, builder, signature, arguments)
        vector = ir.VectorType(ir.DoubleType(), 4)
        with cgutils.for_range_slice(builder, INT64(0), size, INT64(4), INT64) as (k, _):
            pointer = _vector_at(builder, target, builder.add(at, k), vector)
            added = builder.load(_vector_at(builder, source, builder.add(start, k), vector), align=8)
            total = _multiply_add(builder, builder.load(pointer, align=8), spread(builder, factor, vector), added)
            builder.store(total, pointer, align=8)
        return context.get_dummy_value()

    return types.void(target, at, source, start, types.float64, size), generate


def _mark_rows(typing: Any, went_left: Any, side: Any, bit: Any, before: Any, after: Any) -> Any:
    """after[row] = before[row] | bit if went_left[row] is not `side`, else before[row]; in whole chunks of rows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = context.make_array(signature.args[0])(context, builder, arguments[0]).nitems
        went_left, side, bit, before, after = _pointers(context, builder, signature, arguments)
        flags, words = ir.VectorType(ir.IntType(8), CHUNK), ir.VectorType(ir.IntType(16), CHUNK)
        side, bit = (spread(builder, builder.trunc(one, words.element), words) for one in (side, bit))
        with cgutils.for_range_slice(builder, INT64(0), rows, INT64(CHUNK), INT64) as (row, _):
            went = builder.zext(builder.load(_vector_at(builder, went_left, row, flags), align=1), words)
            marks = builder.mul(builder.xor(went, side), bit)
            marked = builder.or_(builder.load(_vector_at(builder, before, row, words), align=2), marks)
            builder.store(marked, _vector_at(builder, after, row, words), align=2)
        return context.get_dummy_value()

    return types.void(went_left, side, bit, before, after), generate


def _common_bits(typing: Any, bits: Any, starts: Any, count: Any, first: Any, out: Any) -> Any:
    """out[first + k] = the AND of bits.flat[starts[j] + first + k] over j < count, for k < `WORDS`.

    Returns a word whose bit k says that the result k is not zero.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits, starts, count, first, out = _pointers(context, builder, signature, arguments)
        vector = ir.VectorType(INT64, WORDS)
        total = cgutils.alloca_once(builder, vector)
        builder.store(ir.Constant(vector, [-1] * WORDS), total)
        with cgutils.for_range(builder, count) as loop:
            start = builder.add(builder.load(builder.gep(starts, [loop.index])), first)
            words = builder.load(_vector_at(builder, bits, start, vector), align=8)
            builder.store(builder.and_(builder.load(total), words), total)
        builder.store(builder.load(total), _vector_at(builder, out, first, vector), align=8)
        filled = builder.icmp_unsigned("!=", builder.load(total), ir.Constant(vector, None))
        return builder.zext(builder.bitcast(filled, ir.IntType(WORDS)), INT64)

    return types.int64(bits, starts, count, first, out), generate


def _add_listed(typing: Any, entries: Any, lines: Any, start: Any, stop: Any, factors: Any, row: Any, out: Any) -> Any:
    """out[row] = Σ_k entries[k] · factors.flat[lines[k] + row] over k from start to stop, `LISTED` at a time."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entries, lines, start, stop, factors, row, out = _pointers(context, builder, signature, arguments)
        vector, factors = ir.VectorType(ir.FloatType(), 8), builder.gep(factors, [row])
        sums = [cgutils.alloca_once(builder, vector) for _ in range(2)]
        for total in sums:
            builder.store(ir.Constant(vector, None), total)
        with cgutils.for_range_slice(builder, start, stop, INT64(LISTED), INT64) as (first, _):
            for step in range(LISTED):
                k, total = builder.add(first, INT64(step)), sums[step % 2]
                line = builder.zext(builder.load(builder.gep(lines, [k])), INT64)
                factor = spread(builder, builder.load(builder.gep(factors, [line])), vector)
                entry = builder.load(_vector_at(builder, entries, builder.mul(k, INT64(8)), vector), align=4)
                builder.store(_multiply_add(builder, builder.load(total), factor, entry), total)
        place = _vector_at(builder, out, builder.mul(row, INT64(8)), vector)
        builder.store(builder.fadd(*map(builder.load, sums)), place, align=4)
        return context.get_dummy_value()

    return types.void(entries, lines, start, stop, factors, row, out), generate


def _sum_lines(typing: Any, source: Any, members: Any, start: Any, stop: Any, out: Any, line: Any) -> Any:
    """out[line] = Σ_k source[members[k]] over k from start to stop, for lines of `CHUNK` float32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, members, start, stop, out, line = _pointers(context, builder, signature, arguments)
        vector = ir.VectorType(ir.FloatType(), CHUNK)
        total = cgutils.alloca_once(builder, vector)
        builder.store(ir.Constant(vector, None), total)
        with cgutils.for_range_slice(builder, start, stop, INT64(1), INT64) as (k, _):
            at = builder.mul(builder.zext(builder.load(builder.gep(members, [k])), INT64), INT64(CHUNK))
            added = builder.load(_vector_at(builder, source, at, vector), align=4)
            builder.store(builder.fadd(builder.load(total), added), total)
        builder.store(builder.load(total), _vector_at(builder, out, builder.mul(line, INT64(CHUNK)), vector), align=4)
        return context.get_dummy_value()

    return types.void(source, members, start, stop, out, line), generate


def _add_turned(typing: Any, source: Any, row: Any, out: Any, first: Any, targets: Any) -> Any:
    """out.flat[targets[lane] + first + row + k] += source[row + k, lane], for a square of 8 float32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, row, out, first, targets = _pointers(context, builder, signature, arguments)
        vector, wide = ir.VectorType(ir.FloatType(), 8), ir.VectorType(ir.DoubleType(), 8)
        starts = [builder.mul(builder.add(row, INT64(k)), INT64(8)) for k in range(8)]
        square = [builder.load(_vector_at(builder, source, start, vector), align=4) for start in starts]
        for lane, column in enumerate(_transposed(builder, square)):
            at = builder.add(builder.load(builder.gep(targets, [INT64(lane)])), builder.add(first, row))
            pointer = _vector_at(builder, out, at, wide)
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


add_rows, add_scaled, mark_rows = intrinsic(_add_rows), intrinsic(_add_scaled), intrinsic(_mark_rows)
common_bits = intrinsic(_common_bits)
add_listed, sum_lines, add_turned = intrinsic(_add_listed), intrinsic(_sum_lines), intrinsic(_add_turned)
lowest_bit, count_bits, clear = intrinsic(_lowest_bit), intrinsic(_count_bits), intrinsic(_clear)
