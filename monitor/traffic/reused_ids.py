"""Tells ids that start again, which would erase earlier rows, from corrections."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from monitor.errors import InputError
from monitor.traffic.cells import PackedCells, text_hashes

MIN_REFUSED_ROWS = 10
MAX_SHARE = 0.1  # of a load, or of a stored day; fewer are taken for retries and corrections
MIN_REFUSED_MAJORITY = 3
COMPARED_ROWS = 500
_TIME, _LABEL = 0, 1  # as column names, which no cell has
_MINUTE = 60_000_000

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReusedIds:
    """The rows, or labels, that a different one with the same id takes the place of."""

    count: int = 0
    example: tuple[str, ...] | None = None  # the id, and what tells the earlier from the later: a day, or a label
    are_labels: bool = False

    def __add__(self, other: "ReusedIds") -> "ReusedIds":
        return ReusedIds(self.count + other.count, self.example or other.example)

    def are_many_of(self, rows: int) -> bool:
        is_half = self.count >= MIN_REFUSED_MAJORITY and 2 * self.count >= rows
        return is_half or (self.count >= MIN_REFUSED_ROWS and self.count > MAX_SHARE * rows)

    def refusal(self, column: str) -> InputError:
        return InputError(
            f"{self._sentence()}, which they would erase, so nothing was loaded. If {column!r} starts again in each "
            "file, make it unique or remove columns.id; if these rows correct the earlier ones, pass --replace."
        )

    def warn(self) -> None:
        if self.count:
            logger.warning("%s, and took their place.", self._sentence())

    def _sentence(self) -> str:
        row_id, earlier, later = self.example or ("", "", "")
        other = f"another label (id {row_id!r}: {earlier}, and {later})"
        if not self.are_labels:
            other = f"other values (id {row_id!r}: on {earlier}, and on {later})"
        return f"{self.count:,} of the rows had the id of an earlier row with {other}"


def comparable(log: pa.Table, cells: PackedCells) -> pd.DataFrame:
    """Some rows as `are_other_rows` takes them."""
    frame = cells.value_hashes()
    frame[_TIME] = log["at"].cast(pa.int64()).to_numpy()
    frame[_LABEL] = text_hashes(log["label"].combine_chunks())
    return frame.astype(object)  # a join with other columns would make floats of the hashes


def are_other_rows(earlier: pd.DataFrame, later: pd.DataFrame) -> bool:
    """Whether rows that share their ids, pair by pair, are of other events. A correction leaves most columns alone."""
    earlier, later = earlier.dropna(axis=1).align(later.dropna(axis=1), join="inner", axis=1)
    labelled = (earlier[_LABEL] != 0) & (later[_LABEL] != 0)
    changed = {}
    for name in earlier.columns:
        old, new = (each[name][labelled if name == _LABEL else slice(None)].to_numpy() for each in (earlier, later))
        if len({*old, *new}) > 1:
            changed[name] = np.mean(old != new)
    # Rows that keep their labels or exact times are corrections: new events under reused ids would differ in both.
    if changed.get(_LABEL) == 0 or (changed.get(_TIME) == 0 and (earlier[_TIME] % _MINUTE).any()):
        return False
    return bool(2 * sum(share > MAX_SHARE for share in changed.values()) > len(changed))
