"""Series of numbers in the short form that the page's script unpacks."""

import base64
import zlib

import numpy as np
from numpy.typing import ArrayLike


def packed(series: ArrayLike) -> str:
    """Single precision, deflated, in base64. Fractions keep four digits; like bytes lie together, to shrink more."""
    with np.errstate(over="ignore"):
        numbers = np.ascontiguousarray(series, dtype="<f4").ravel()
    bits = numbers.view("<u4")
    short = np.where(np.isfinite(numbers) & (numbers != np.round(numbers)), (bits + 0x80) & 0xFFFFFF00, bits)
    planes = short.astype("<u4").view(np.uint8).reshape(-1, 4).T
    return base64.b64encode(zlib.compress(planes.tobytes())).decode()
