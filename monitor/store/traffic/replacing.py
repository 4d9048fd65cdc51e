"""Makes room for corrected rows that have no ids, by removing the stored rows of the hours that they cover.

A file's day need not be the model's: one cut at midnight in Berlin has an hour of the day before in UTC.
"""

import logging
from collections.abc import Iterable
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa

from monitor.store.traffic.blocks import Blocks
from monitor.traffic.times import Calendar

_DAY, _TICK = pd.Timedelta(days=1), pd.Timedelta(microseconds=1)
_LONGEST_PAUSE = pd.Timedelta(hours=20)  # a longer one may be a day of some zone that the load leaves out

logger = logging.getLogger(__name__)


def clear_covered(blocks: Blocks, times: Iterable[pa.Table], rows: int, whole_days: bool) -> None:
    """Remove the stored rows that a load of so many `rows` at these `times` replaces."""
    stored, removed, kept = blocks.rows_by_day(), 0, dict[date, int]()
    for day, (start, end) in _covered(blocks.calendar, times, whole_days).items():
        if day in stored:
            gone = blocks.clear(day, start.to_datetime64(), end.to_datetime64())
            removed += gone
            kept |= {day: stored[day] - gone} if gone < stored[day] else {}
    if removed:
        level = logging.WARNING if removed > rows else logging.INFO
        logger.log(level, "These %s rows take the place of %s stored ones.", f"{rows:,}", f"{removed:,}")
    if kept:
        logger.warning(
            "%s stored rows of %s lie before or after the hours of these files, and were kept; "
            "--replace-days replaces whole days.",
            f"{sum(kept.values()):,}",
            " and ".join(map(str, sorted({min(kept), max(kept)}))) if len(kept) <= 2 else f"{len(kept):,} days",
        )


def _covered(calendar: Calendar, times: Iterable[pa.Table], whole_days: bool) -> dict[date, list[pd.Timestamp]]:
    """For each day, the first and the last clock time that the load covers. A bare date covers its day."""
    spans: dict[date, list[pd.Timestamp]] = {}
    for batch in times:
        clock = pd.Series(calendar.clock(batch["at"], batch["zoned"]))
        midnight, is_whole = clock.dt.normalize(), np.asarray(batch["zoned"].is_null()) | whole_days
        ends = pd.concat([clock.mask(is_whole, midnight), clock.mask(is_whole, midnight + _DAY - _TICK)])
        for day, *span in ends.groupby(ends.dt.normalize()).agg(["min", "max"]).itertuples():
            both = [*span, *spans.get(day.date(), ())]
            spans[day.date()] = [min(both), max(both)]
    for day, span in sorted(spans.items()):
        if (following := spans.get(day + timedelta(days=1))) and following[0] - span[1] < _LONGEST_PAUSE:
            following[0] = following[0].normalize()
            span[1] = following[0] - _TICK
    return spans
