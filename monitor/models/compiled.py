"""Compiles numerical loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
COMPARED = 32


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Loads machine code without first importing all that numba could compile, which takes longer than a small day."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def compiled(function: Function, **options: Any) -> Function:
    """Machine code that frees the GIL and is kept between runs: beside the source, else in the user's cache folder."""
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return cast(Function, njit(cache=True, **options)(function))
    except RuntimeError:  # no folder can be written to, so every process compiles
        return cast(Function, njit(**options)(function))


def outer_loop(function: Function) -> Function:
    """`compiled`, for a function that makes no array. Without reference counts it compiles in half the time."""
    loop: Any = compiled(function, _nrt=False, no_rewrites=True)
    if isinstance(getattr(loop, "_cache", None), FunctionCache):
        loop._cache = _QuickCache(function)
    return cast(Function, loop)


def inner_loop(function: Function) -> Function:
    """Like `outer_loop`, for a function that only compiled ones call. It is kept as a part of them."""
    return cast(Function, register_jitable(_nrt=False, no_rewrites=True, error_model="numpy")(function))


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Any:
    """An array that starts on a cache line, so that no vector lies across two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    spare = np.zeros(size + 64, np.uint8)
    return spare[-spare.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def pointers(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Each array as a pointer to its data and each integer as 64 bits."""
    lowered = []
    for kind, value in zip(signature.args, arguments, strict=True):
        if isinstance(kind, types.Array):
            lowered.append(context.make_array(kind)(context, builder, value).data)
        else:
            lowered.append(context.cast(builder, value, kind, types.int64) if kind in types.integer_domain else value)
    return lowered


def vector_at(builder: Any, pointer: Any, index: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), vector.as_pointer())


def spread(builder: Any, scalar: Any, vector: Any) -> Any:
    """LLVM code for a vector with one value in every lane."""
    index = ir.IntType(32)
    single = builder.insert_element(ir.Constant(vector, ir.Undefined), scalar, index(0))
    return builder.shuffle_vector(single, single, ir.Constant(ir.VectorType(index, vector.count), None))


def _at_most(typing: Any, values: Any, start: Any, threshold: Any, if_missing: Any, out: Any) -> Any:
    """out[k] = values[k] <= threshold, for `COMPARED` k from `start`. Left to itself, LLVM does four at a time."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        numbers, flags = ir.VectorType(ir.DoubleType(), COMPARED), ir.VectorType(ir.IntType(8), COMPARED)

        def pointer(argument: int, vector: Any) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, arguments[argument])
            return builder.bitcast(builder.gep(array.data, [arguments[1]]), vector.as_pointer())

        given, limit = builder.load(pointer(0, numbers), align=8), spread(builder, arguments[2], numbers)
        with builder.if_else(arguments[3]) as branches:
            for branch, compare in zip(branches, (builder.fcmp_unordered, builder.fcmp_ordered), strict=True):
                with branch:
                    builder.store(builder.zext(compare("<=", given, limit), flags), pointer(4, flags), align=1)
        return context.get_dummy_value()

    return types.void(values, types.int64, types.float64, types.boolean, out), generate


at_most = intrinsic(_at_most)
