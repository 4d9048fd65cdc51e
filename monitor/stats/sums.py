"""A day's sums. Those of any two sets of rows add up to those of both.

Losses are those of the predictions that were served. Residuals and SHAP values are those of the model's own.
"""

import struct
import zlib
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from monitor.arrays import Floats
from monitor.errors import require_format

_HEADER = struct.Struct("<4I")  # format, slices, features, outputs
_FORMAT = 1  # leads the stored bytes, so that a later release can tell these from its own


class Total(IntEnum):
    """Sums over all rows. Here and below, all but counts are weighted."""

    ROWS = 0
    LABELLED = 1
    MISMATCHED = 2  # rows whose logged prediction is not the model's
    LOSS = 3
    CAPPED_LOSS_SQUARED = 4
    EXPLAINED_WEIGHT_SQUARED = 5
    JUDGED_WEIGHT_SQUARED = 6


class BySlice(IntEnum):
    """Sums over a slice's rows. Judged rows are those both labelled and explained."""

    ROWS = 0
    WEIGHT = 1  # of the labelled rows
    WEIGHT_SQUARED = 2
    CAPPED_LOSS = 3
    RESIDUAL_SQUARED = 4
    EXPLAINED_WEIGHT = 5  # a sampled row counts for those that it stands for
    SHAP = 6
    EXPECTED = 7
    JUDGED_WEIGHT = 8
    SHAP_LOSS = 9
    EXCESS = 10


class ByFeature(IntEnum):
    """Sums over explained rows (the first two) or judged rows."""

    SHAP_SQUARED = 0
    EXPECTED_SQUARED = 1
    CAPPED_SHAP_LOSS = 2
    CAPPED_SHAP_LOSS_SQUARED = 3
    MISLEADING = 4  # −residual × SHAP: the excess, made of bounded residuals
    MISLEADING_VARIANCE = 5


@dataclass(frozen=True)
class Sums:
    """Sums for the whole day, by slice and by feature."""

    total: Floats  # (Total,)
    by_slice: Floats  # (BySlice, slices)
    by_feature: Floats  # (ByFeature, explained features)
    residual: Floats  # (outputs, slices)
    residual_variance: Floats  # (outputs, slices)
    judged_shap: Floats  # (outputs, features)

    @classmethod
    def zeros(cls, slices: int, features: int, outputs: int) -> Self:
        return cls(
            np.zeros(len(Total)),
            np.zeros((len(BySlice), slices)),
            np.zeros((len(ByFeature), features)),
            np.zeros((outputs, slices)),
            np.zeros((outputs, slices)),
            np.zeros((outputs, features)),
        )

    @property
    def arrays(self) -> tuple[Floats, ...]:
        return self.total, self.by_slice, self.by_feature, self.residual, self.residual_variance, self.judged_shap

    @property
    def rows(self) -> int:
        return int(self.total[Total.ROWS])

    @property
    def labelled(self) -> int:
        return int(self.total[Total.LABELLED])

    def __add__(self, other: Self) -> Self:
        return type(self)(*(mine + theirs for mine, theirs in zip(self.arrays, other.arrays, strict=True)))

    def to_bytes(self) -> bytes:
        outputs, slices = self.residual.shape
        numbers = np.concatenate([array.ravel() for array in self.arrays]).astype("<f8")
        return _HEADER.pack(_FORMAT, slices, self.by_feature.shape[1], outputs) + zlib.compress(numbers.tobytes(), 1)

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        form, *sizes = _HEADER.unpack_from(stored)
        require_format("A day", form, _FORMAT)
        numbers = np.frombuffer(zlib.decompress(stored[_HEADER.size :]), "<f8")
        like = cls.zeros(*sizes).arrays
        parts = np.split(numbers, np.cumsum([array.size for array in like])[:-1])
        return cls(*(part.reshape(array.shape) for part, array in zip(parts, like, strict=True)))
