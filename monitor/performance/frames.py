"""Performance of rows in memory, and its form as a DataFrame."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from monitor.attribution.explainer import LossExplainer
from monitor.baseline.frozen import Baseline
from monitor.config.settings import ModelSettings
from monitor.performance.breaks import InputBreak
from monitor.performance.meter import PerformanceMeter
from monitor.performance.periods import Every, PerformanceDay, PerformanceHistory, PeriodPerformance
from monitor.performance.segments import refuse_id_like
from monitor.performance.sums import PerformanceSums
from monitor.traffic.rows import Rows

ServedRows = tuple[LossExplainer, Baseline, Rows]  # one version, and rows that it scored
_BATCH_CELLS = 2_000_000


def measure_days(versions: Iterable[ServedRows], settings: ModelSettings) -> list[PerformanceDay]:
    """Score the rows and add them up. This is the costly part, so keep its result."""
    by_day: dict[date, PerformanceSums] = {}
    for explainer, baseline, rows in versions:
        refuse_id_like(baseline.sample.features, settings.segments)
        meter, step = (
            PerformanceMeter(explainer, baseline, settings),
            max(1, _BATCH_CELLS // len(rows.features.columns)),
        )
        for start in range(0, len(rows), step):
            for day, sums in meter.score_and_sum(rows.take(np.arange(start, min(start + step, len(rows))))).items():
                by_day[day] = by_day.get(day, PerformanceSums()) + sums
    newest = max(by_day, default=date.min)
    return [
        PerformanceDay(day, sums.rows, sums.labelled, (newest - day).days >= settings.labels_final_after_days, sums)
        for day, sums in sorted(by_day.items())
    ]


def performance_of(
    days: Sequence[PerformanceDay],
    settings: ModelSettings,
    incidents: Iterable[Mapping[str, Any]],
    reference_loss: float | None,
    by: str | None = None,
    every: Every | None = "day",
    since: date | None = None,
    until: date | None = None,
) -> list[PeriodPerformance]:
    """`incidents` have the fields of `incidents --json`. Where `every` is None, the range is one period."""
    breaks = [found for each in incidents if (found := InputBreak.of(each, reference_loss))]
    chosen = [each for each in days if each.day <= (until or date.max)]
    return PerformanceHistory(chosen, settings, breaks, every, since).by(by)


def to_frame(entries: Sequence[PeriodPerformance]) -> pd.DataFrame:
    """A row for each entry: the fields of `performance --json`, then each metric, its interval and its estimate."""
    rows = []
    for entry in entries:
        row = dict(vars(entry))
        for name, value in entry.metrics.items():
            numbers = (value, *(entry.intervals[name] or (None, None)), entry.estimated[name])
            columns = (name, f"{name}_low", f"{name}_high", f"estimated_{name}")
            row |= {column: np.nan if x is None else x for column, x in zip(columns, numbers, strict=True)}
        rows.append(row)
    return pd.DataFrame(rows, columns=None if rows else [field.name for field in fields(PeriodPerformance)])


def performance_frame(
    versions: Iterable[ServedRows],
    settings: ModelSettings,
    incidents: Iterable[Mapping[str, Any]],
    reference_loss: float | None,
    by: str | None = None,
    every: Every = "day",
) -> pd.DataFrame:
    """All of the above in one call."""
    return to_frame(performance_of(measure_days(versions, settings), settings, incidents, reference_loss, by, every))
