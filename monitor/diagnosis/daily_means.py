"""A signal's mean on each day, and how sure one can be of a step in it. Rows of one day are not independent."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.detection.sample import Sample


@dataclass(frozen=True)
class DailyMeans:
    """Arrays over the days on which the signal has a value."""

    days: Ints
    means: Floats
    counts: Floats
    row_variance: float  # within a day

    @classmethod
    def of(cls, signal: Floats | Flags, rows: Sample, weighted: bool = False) -> Self:
        known = ~np.isnan(signal)
        days, member = np.unique(rows.day[known], return_inverse=True)
        values, weights = signal[known].astype(float), rows.weight[known] if weighted else np.ones(len(member))
        mass = np.bincount(member, weights) + 1e-300
        means = np.bincount(member, weights * values) / mass
        within = np.sum((values - means[member]) ** 2) / max(len(values) - len(days), 1)
        spread = within if len(values) > len(days) else values.var() if len(values) else 0.0
        return cls(days, means, mass * (len(values) / max(mass.sum(), 1e-300)), float(spread))

    @property
    def rows(self) -> float:
        return float(self.counts.sum())

    @property
    def mean(self) -> float:
        return float(self.means @ self.counts / self.rows) if len(self.days) else np.nan

    @property
    def day_variance(self) -> float:
        """What the days differ by beyond their rows' luck. The worst day is left out, as one glitch says little."""
        if len(self.days) < 3:
            return 0.0
        kept = np.argsort(np.abs(self.means - self.mean) * np.sqrt(self.counts))[: -1 if len(self.days) > 7 else None]
        means, counts = self.means[kept], self.counts[kept]
        scatter = counts @ (means - means @ counts / counts.sum()) ** 2 - (len(kept) - 1) * self.row_variance
        return max(float(scatter / (counts.sum() - counts @ counts / counts.sum())), 0.0)

    def error(self, day_variance: float | None = None) -> float:
        """The standard error of the mean."""
        if not len(self.days):
            return np.inf
        between = self.day_variance if day_variance is None else day_variance
        return float(np.sqrt(self.row_variance / self.rows + between * (self.counts @ self.counts) / self.rows**2))

    def part(self, chosen: Flags | slice) -> Self:
        return type(self)(self.days[chosen], self.means[chosen], self.counts[chosen], self.row_variance)

    def rise_from(self, before: Self) -> tuple[float, float]:
        """How far the mean lies above that of earlier days, and the standard error of that."""
        if not len(self.days) or not len(before.days):
            return 0.0, np.inf
        noise = type(self)(self.days, self.means, self.counts, max(self.row_variance, before.row_variance))
        return self.mean - before.mean, float(np.hypot(noise.error(before.day_variance), before.error())) + 1e-100


def dispersion_of(share: DailyMeans) -> float:
    """How many rows count as one: 1 for an age, and a whole day's for the weather."""
    if not share.rows or not 0 < share.mean < 1:
        return 1.0
    rows_a_day = float(share.counts @ share.counts) / share.rows
    return 1 + share.day_variance / (share.mean * (1 - share.mean)) * (rows_a_day - 1)
