"""The kernel's innermost loop, as LLVM vector code: look up a table's entry for each row, weigh it, and add it up."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from monitor.attribution.trees.vectors import INT32, INT64, VECTOR_BYTES, multiply_add, transposed
from monitor.models.compiled import pointers, spread, vector_at


def _add_rows(typing: Any, table: Any, start: Any, width: Any, patterns: Any, coefficients: Any, terms: Any,
              out: Any, targets: Any, first_slot: Any, slots: Any, ahead: Any, pace: Any) -> Any:  # fmt: skip
    """out.flat[targets[slot] + row] += Σ_k coefficients[row, k] · entry, for one vector of slots from `first_slot`.

    The entry is table[start + (patterns[row]·all terms + k)·width + slot], and the first `terms` are used. A vector
    holds one row's slots; a square of them is transposed, so that the sums go to `out` as whole vectors too.
    `coefficients` is laid out by squares: [square, k, row in the square].
    Meanwhile the table from `ahead` on is fetched into the cache, twice `pace` entries for each square.
    """
    lanes = VECTOR_BYTES * 8 // table.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shape = context.make_array(signature.args[4])(context, builder, arguments[4]).shape
        squares, all_terms, _ = cgutils.unpack_tuple(builder, shape)
        table, start, width, patterns, coefficients, terms, out, targets, first_slot, slots, ahead, pace = pointers(
            context, builder, signature, arguments
        )
        vector = ir.VectorType(context.get_value_type(signature.args[0].dtype), lanes)
        own, stride = builder.gep(table, [builder.add(start, first_slot)]), builder.mul(all_terms, width)
        targets, used = builder.gep(targets, [first_slot]), builder.sub(slots, first_slot)
        places = [builder.gep(out, [builder.load(builder.gep(targets, [INT64(lane)]))]) for lane in range(lanes)]
        sums = [cgutils.alloca_once(builder, vector) for _ in range(lanes)]

        def add_term(entries: Any, offsets: list[Any], factors: Any, is_first: bool = False) -> None:
            for row, total in enumerate(sums):
                factor = spread(builder, builder.load(builder.gep(factors, [INT64(row)])), vector)
                entry = builder.load(vector_at(builder, entries, offsets[row], vector), align=4)
                before = ir.Constant(vector, [-0.0] * lanes) if is_first else builder.load(total)
                builder.store(multiply_add(builder, before, factor, entry), total)

        def add_squares(count: int | None) -> None:
            with cgutils.for_range(builder, squares) as square:
                first = builder.mul(square.index, INT64(lanes))
                fetched = builder.gep(table, [builder.add(ahead, builder.mul(square.index, builder.add(pace, pace)))])
                _prefetch(builder, fetched)
                _prefetch(builder, builder.gep(fetched, [pace]))
                found = (builder.load(builder.gep(patterns, [builder.add(first, INT64(row))])) for row in range(lanes))
                offsets = [builder.mul(builder.zext(pattern, INT64), stride) for pattern in found]
                factors = builder.gep(coefficients, [builder.mul(first, all_terms)])
                add_term(own, offsets, factors, is_first=True)
                if count == 2:
                    add_term(builder.gep(own, [width]), offsets, builder.gep(factors, [INT64(lanes)]))
                elif count is None:
                    with cgutils.for_range(builder, terms, start=INT64(1)) as term:
                        entries = _opaque(builder, builder.gep(own, [builder.mul(term.index, width)]))
                        add_term(entries, offsets, builder.gep(factors, [builder.mul(term.index, INT64(lanes))]))
                done = builder.append_basic_block()
                for lane, column in enumerate(transposed(builder, [builder.load(total) for total in sums])):
                    if lane:
                        going_on = builder.append_basic_block()
                        builder.cbranch(builder.icmp_signed("<", INT64(lane), used), going_on, done)
                        builder.position_at_end(going_on)
                    pointer = vector_at(builder, places[lane], first, vector)
                    builder.store(builder.fadd(builder.load(pointer, align=4), column), pointer, align=4)
                builder.branch(done)
                builder.position_at_end(done)

        # Plain values and squared error get loops of their own, without one over the terms inside.
        end = builder.append_basic_block()
        blocks = {count: builder.append_basic_block() for count in (1, 2, None)}
        switch = builder.switch(terms, blocks[None])
        for count, block in blocks.items():
            if count:
                switch.add_case(INT64(count), block)
            builder.position_at_end(block)
            add_squares(count)
            builder.branch(end)
        builder.position_at_end(end)
        return context.get_dummy_value()

    given = table, start, width, patterns, coefficients, terms, out, targets, first_slot, slots, ahead, pace
    return types.void(*given), generate


def _opaque(builder: Any, value: Any) -> Any:
    """The same value. LLVM would otherwise keep a pointer for each row, and run out of registers."""
    return builder.asm(ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], side_effect=False)


def _prefetch(builder: Any, pointer: Any) -> None:
    byte = ir.IntType(8).as_pointer()
    kind = ir.FunctionType(ir.VoidType(), [byte, INT32, INT32, INT32])
    read, second_level, data = INT32(0), INT32(2), INT32(1)
    prefetch = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
    builder.call(prefetch, [builder.bitcast(pointer, byte), read, second_level, data])


add_rows = intrinsic(_add_rows)
