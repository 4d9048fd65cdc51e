"""The recent days of many series, as deviations from normal."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.detection.normal import Normal
from monitor.detection.readings import Readings

DAYS = 120  # how far back the detector looks; this bounds the cost of a night


@dataclass
class Window:
    """Arrays of (DAYS, series), oldest day first and `today` last. A day without a reading has precision 0."""

    normal: Normal
    today: int  # an ordinal
    deviation: Floats
    precision: Floats
    jump: Floats
    sampling_share: Floats  # of the day's variance

    @classmethod
    def empty(cls, normal: Normal, today: int) -> Self:
        return cls(normal, today, *np.zeros((4, DAYS, len(normal.day_variance))))

    @property
    def _arrays(self) -> tuple[Floats, ...]:
        return self.deviation, self.precision, self.jump, self.sampling_share

    @property
    def days(self) -> Ints:
        return np.arange(self.today - DAYS + 1, self.today + 1)

    def of(self, series: Ints) -> Self:
        return type(self)(self.normal.of(series), self.today, *(array[:, series] for array in self._arrays))

    def only_on(self, days: Flags) -> Self:
        return self if days.all() else replace(self, precision=self.precision * days[:, None])

    def advance(self, day: int, readings: Readings | None) -> None:
        gap = min(day - self.today, DAYS)
        for array in self._arrays:
            array[: DAYS - gap] = array[gap:]
            array[DAYS - gap :] = 0
        self.today = day
        if readings is not None:
            self.deviation[-1], self.precision[-1] = self.normal.deviations(readings, np.array(day % 7))
            known = self.precision[-1] > 0
            self.jump[-1] = np.where(known, readings.jump, 0)
            self.sampling_share[-1] = np.where(known, readings.variance, 0) * readings.turbulence * self.precision[-1]

    def mean(self, first: int, last: int | None = None) -> Floats:
        """Each series' mean deviation over some days; 0 without readings."""
        chosen = (self.days >= first) & (self.days <= (self.today if last is None else last))
        weights = self.precision[chosen]
        mean: Floats = (weights * self.deviation[chosen]).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
        return mean
