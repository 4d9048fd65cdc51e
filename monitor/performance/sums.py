"""The sums behind every performance metric. Those of any two sets of rows add up to those of both."""

import json
import struct
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Self

import numpy as np

from monitor.arrays import Floats
from monitor.errors import require_format
from monitor.performance.histogram import EMPTY, ScoreHistogram
from monitor.performance.segments import ALL_ROWS, MOST_VALUES, SegmentValue

_FORMAT = 4
_HEADER = struct.Struct("<2I")  # format, length of the description


class Tally(IntEnum):
    """Sizes of a group of rows, and a regressor's sums of its labels y and errors e under weights w."""

    ROWS = 0
    LABELLED = 1
    WEIGHT = 2
    LABELLED_WEIGHT = 3
    LABELLED_WEIGHT_SQUARED = 4
    REPAIRED = 5  # rows whose inputs were broken
    COVERED = 6  # w, where y is at most the prediction
    LABEL_SIZE = 7  # w |y|
    LABEL_SIZE_SQUARED = 8  # (w |y|)²
    LABEL_SIZE_BY_ERROR = 9  # w² |y| |e|
    EXPECTED_SIZE = 10  # w |the right prediction|, over all rows
    EXPECTED_SIZE_LABELLED = 11


class Quantity(IntEnum):
    """What is averaged over rows. A classifier has only the first."""

    LOSS = 0
    ABSOLUTE_ERROR = 1
    SQUARED_ERROR = 2
    ERROR = 3  # prediction − label


class Moment(IntEnum):
    """Sums of a quantity x under weights w, and of the loss model's forecast m of it."""

    WX = 0
    WWX = 1
    WWXX = 2
    WM = 3  # over all rows; those above are over labelled ones
    WM_LABELLED = 4
    WS = 5  # over all rows: what serving something else than the right prediction is expected to add to m


TOTALS = len(Tally) + len(Moment) * len(Quantity)


def moments(totals: Floats, moment: Moment) -> Floats:
    """One moment of every quantity, from totals on the last axis."""
    start = len(Tally) + moment * len(Quantity)
    return totals[..., start : start + len(Quantity)]


@dataclass(frozen=True)
class GroupSums:
    """The sums of all rows, or of those with one value of a segment."""

    totals: Floats  # each Tally, then each Moment of each Quantity
    histogram: ScoreHistogram = EMPTY

    @classmethod
    def merged(cls, parts: Sequence[Self], outputs: int) -> Self:
        if len(parts) == 1:
            return parts[0]
        histogram = ScoreHistogram.merged([part.histogram for part in parts], outputs) if outputs and parts else EMPTY
        return cls(sum((part.totals for part in parts), np.zeros(TOTALS)), histogram)


NO_ROWS = GroupSums(np.zeros(TOTALS))


@dataclass(frozen=True)
class PerformanceSums:
    """Some rows' sums, for all of them and by segment value. Without arguments, those of no rows."""

    groups: dict[SegmentValue, GroupSums] = field(default_factory=dict)
    segments: tuple[str, ...] = ()  # those whose values are all here; one with too many values is dropped
    outputs: int = 0  # 0 for regression, 1 for two classes, else the number of classes
    loss_name: str = ""

    @property
    def rows(self) -> int:
        return int(self.groups.get(ALL_ROWS, NO_ROWS).totals[Tally.ROWS])

    @property
    def labelled(self) -> int:
        return int(self.groups.get(ALL_ROWS, NO_ROWS).totals[Tally.LABELLED])

    def __add__(self, other: Self) -> Self:
        if not (self.groups and other.groups):
            return self if self.groups else other
        parts = defaultdict(list)
        for key, group in (*self.groups.items(), *other.groups.items()):
            parts[key].append(group)
        values = Counter(segment for segment, _ in parts)
        kept = tuple(name for name in self.segments if name in other.segments and values[name] <= MOST_VALUES)
        groups = {
            key: GroupSums.merged(own, self.outputs) for key, own in parts.items() if key == ALL_ROWS or key[0] in kept
        }
        return type(self)(groups, kept, self.outputs, self.loss_name)

    def coarse(self) -> Self:
        """With smaller histograms, for a day that only estimates will read."""
        if not self.outputs:
            return self
        groups = {key: GroupSums(own.totals, own.histogram.coarse(self.outputs)) for key, own in self.groups.items()}
        return replace(self, groups=groups)

    def to_bytes(self) -> bytes:
        listed = [(*key, len(group.histogram.keys), group.histogram.level) for key, group in self.groups.items()]
        description = json.dumps([listed, self.segments, self.outputs, self.loss_name]).encode()
        parts = [description]
        for group in self.groups.values():
            parts.append(np.concatenate([group.totals, group.histogram.weights.ravel()], dtype="<f8").tobytes())
            parts.append(group.histogram.keys.astype("<i8").tobytes())
        return _HEADER.pack(_FORMAT, len(description)) + zlib.compress(b"".join(parts), 1)

    @classmethod
    def from_bytes(cls, stored: bytes, only: Collection[str] | None = None) -> Self:
        """`only` names the segments to keep, where not all are needed."""
        found, offset = _HEADER.unpack_from(stored)
        require_format("A day's performance", found, _FORMAT)
        content = zlib.decompress(stored[_HEADER.size :])
        listed, segments, outputs, loss_name = json.loads(content[:offset])
        groups, kept = {}, tuple(name for name in segments if only is None or name in only)
        for segment, value, cells, level in listed:
            numbers = np.frombuffer(content, "<f8", TOTALS + 4 * cells, offset)
            keys = np.frombuffer(content, "<i8", cells, offset + numbers.nbytes)
            offset += numbers.nbytes + keys.nbytes
            if not segment or segment in kept:  # copied, so that the rest of the content can be freed
                sums, weights = numbers[:TOTALS].copy(), numbers[TOTALS:].reshape(4, cells).copy()
                groups[segment, value] = GroupSums(sums, ScoreHistogram(keys.copy(), weights, level))
        return cls(groups, kept, outputs, loss_name)
