"""Compiles numerical loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Machine code that frees the GIL and is kept between runs: beside the source, else in the user's cache folder."""
    try:
        return cast(Function, njit(nogil=True, error_model="numpy", cache=True)(function))
    except RuntimeError:  # no folder can be written to, so every process compiles
        return cast(Function, njit(nogil=True, error_model="numpy")(function))
