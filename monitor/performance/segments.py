"""The values of a segment, and the limit on their number."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from monitor.arrays import Ints
from monitor.errors import InputError
from monitor.models.inputs import category_text

SegmentValue = tuple[str, str]  # a segment's name, and one of its values
ALL_ROWS: SegmentValue = ("", "")
MISSING = "(missing)"
MOST_VALUES = 500
_FEWEST_ROWS_TO_JUDGE = 50
_LONGEST_VALUE = 200  # characters; a value is part of a key in the database, and a label in Prometheus


def segment_values(column: pd.Series) -> tuple[Ints, list[str]]:
    """Each row's place in a list of the column's values as text."""
    codes, distinct = pd.factorize(column)
    # pandas gives a missing value the code -1, which picks the last entry.
    places, texts = pd.factorize(np.array([*map(_text, distinct.tolist()), MISSING], dtype=object))
    return places[codes], texts.tolist()


def _text(value: object) -> str:
    return category_text(value)[:_LONGEST_VALUE].replace("\0", "\N{REPLACEMENT CHARACTER}")


def refuse_id_like(rows: pd.DataFrame, segments: Sequence[str]) -> None:
    """Raise if a segment has so many values that none has rows enough to say anything about."""
    for name in segments:
        count = rows[name].nunique()
        if count > MOST_VALUES or (len(rows) >= _FEWEST_ROWS_TO_JUDGE and count > len(rows) / 2):
            raise InputError(
                f"The segment {name!r} has {count:,} values in {len(rows):,} rows, like an id or a measurement. A "
                f"segment may have {MOST_VALUES}, each shared by several rows; remove it from `segments`, or log a "
                "coarser column."
            )
