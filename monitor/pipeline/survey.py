"""What a model's traffic holds now, asked once for all its baselines."""

from collections.abc import Iterable
from datetime import date, timedelta
from functools import cached_property

import pandas as pd

from monitor.errors import InputError
from monitor.traffic.rows import DayStamp, Traffic

Counts = tuple[int, int]  # rows, and labelled rows
_DAY = timedelta(days=1)


class TrafficSurvey:
    """A cache of the traffic's stamps and counts from `first` on, as a source must be read to give them."""

    def __init__(self, traffic: Traffic, first: date) -> None:
        self.traffic, self._first = traffic, first
        self._stamped: tuple[date, date] | None = None
        self._stamps: dict[date, DayStamp] = {}
        self._counts: dict[date, dict[str, Counts]] = {}

    @cached_property
    def oldest(self) -> date:
        return (self.traffic.span(self._first) or (date.max,))[0]

    def stamps(self, first: date, last: date) -> dict[date, DayStamp]:
        if self._stamped is None:
            self._stamps, self._stamped = dict(self.traffic.stamps(first, last)), (first, last)
        low, high = self._stamped
        if first < low:
            self._stamps |= self.traffic.stamps(first, low - _DAY)
        if last > high:
            self._stamps |= self.traffic.stamps(high + _DAY, last)
        self._stamped = min(first, low), max(last, high)
        return {day: stamp for day, stamp in self._stamps.items() if first <= day <= last}

    def counts(self, days: Iterable[date]) -> dict[date, dict[str, Counts]]:
        """For each day, by the logged version: the empty string where there is none."""
        days = sorted(days)
        runs: list[list[date]] = []
        for day in (day for day in days if day not in self._counts):
            if not runs or day - runs[-1][-1] > _DAY:
                runs.append([])
            runs[-1].append(day)
        for run in runs:
            self._counts |= {day: {} for day in run}
            try:
                for batch in self.traffic.read((), run[0], run[-1]):
                    self._count(batch.log)
            except InputError:
                if not self.traffic.bad_rows((), run[0], run[-1]):  # bad rows are reported by the plan
                    raise
        return {day: self._counts[day] for day in days}

    def _count(self, log: pd.DataFrame) -> None:
        found = log["label"].groupby([log["day"], log["version"].fillna("")]).agg(["size", "count"])
        for (day, version), rows, labelled in found.itertuples():
            before = self._counts[day.date()].get(version, (0, 0))
            self._counts[day.date()][version] = before[0] + rows, before[1] + labelled
