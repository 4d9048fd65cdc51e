"""The few machine operations that numba does not reach by itself, as portable LLVM vector code."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from monitor.models.compiled import spread

VECTOR_BYTES = 32
WORDS = 16
INT32, INT64 = ir.IntType(32), ir.IntType(64)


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
              terms: Any, out: Any, targets: Any) -> Any:  # fmt: skip
    """For each row and lane: out[targets[lane] + row] += Σ_k coefficients[row, k] · the table's entry.

    The entry is table[start + patterns[row]·stride + k·slots + lane]. A vector holds one row's lanes; a square of
    them is transposed, so that the sums go to `out` as whole vectors too. `coefficients` is laid out by squares:
    [square, k, row in the square]. Its terms are `stride / slots`, of which the first `terms` are used.
    """
    lanes = VECTOR_BYTES * 8 // table.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = builder.extract_value(context.make_array(signature.args[4])(context, builder, arguments[4]).shape, 0)
        table, start, stride, slots, patterns, coefficients, terms, out, targets = _pointers(
            context, builder, signature, arguments
        )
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

    return types.void(table, start, stride, slots, patterns, coefficients, terms, out, targets), generate


def _add_four(typing: Any, target: Any, at: Any, source: Any, start: Any, factor: Any) -> Any:
    """target.flat[at : at + 4] += factor · source.flat[start : start + 4], in float64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target, at, source, start, factor = _pointers(context, builder, signature, arguments)
        vector = ir.VectorType(ir.DoubleType(), 4)
        pointer = _vector_at(builder, target, at, vector)
        added = builder.load(_vector_at(builder, source, start, vector), align=8)
        total = _multiply_add(builder, builder.load(pointer, align=8), spread(builder, factor, vector), added)
        builder.store(total, pointer, align=8)
        return context.get_dummy_value()

    return types.void(target, at, source, start, types.float64), generate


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


def _lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit, or 64."""
    return types.int64(types.int64), lambda context, builder, _, given: builder.cttz(given[0], ir.IntType(1)(0))


def _count_bits(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, given: builder.ctpop(given[0])


add_rows, add_four, common_bits = intrinsic(_add_rows), intrinsic(_add_four), intrinsic(_common_bits)
lowest_bit, count_bits = intrinsic(_lowest_bit), intrinsic(_count_bits)
