"""All that a report is made from, free of any storage. A project's database and `analyze` each fill it in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from monitor.attribution.explainer import LossExplainer
from monitor.attribution.results import Scores
from monitor.baseline.frozen import Baseline
from monitor.baseline.served import ServedPredictions
from monitor.config.section import Span
from monitor.config.settings import ModelSettings
from monitor.incidents.outlook import Outlook
from monitor.performance.periods import Every, PeriodPerformance
from monitor.stats.sums import Sums
from monitor.traffic.rows import Rows, Traffic
from monitor.watching.repairing import Watched

Entry = Mapping[str, Any]
# By a segment or for all rows; every day or week, or the range as one; from a first day through a last.
PerformanceReader = Callable[[str | None, Every | None, date, date], Sequence[PeriodPerformance]]


@dataclass(frozen=True)
class ServedVersion:
    """One version of the model under one baseline. The callables may raise `InputError`; the report then says why."""

    name: str
    baseline: Baseline
    reference: Span  # the days that `baseline` was fitted on
    sums: Callable[[], Iterable[tuple[date, Sums]]]  # of the days on which it served
    explainer: Callable[[], LossExplainer]
    score: Callable[[Rows], Scores]  # the model's own, of rows as logged; the explainer may be a surrogate's
    read: Callable[[date, date], Iterable[Rows]]  # the rows that it served, both days included
    watched: Callable[[], Watched]  # for the detector's repairs of those rows

    def served_scores(self, rows: Rows, own: Scores, threshold: float) -> Scores:
        """The scores of what it logged for those rows, from the model's own."""
        return ServedPredictions(self.explainer(), self.baseline, threshold).scores(rows, own)


@dataclass(frozen=True)
class Subject:
    """A model with its history."""

    name: str
    settings: ModelSettings
    versions: Sequence[ServedVersion]  # oldest first
    incidents: Sequence[Entry]  # with the columns of the `incidents` table, and optionally `actions`
    status: Entry  # state, detail and judged_through; optionally warnings, upkeep and last_success_at
    performance: PerformanceReader | None = None
    traffic: Callable[[], Traffic] | None = None  # for example rows, and columns of `causes` that are no input
    drift: Callable[[date, date], Sequence[Entry]] = field(default=lambda first, last: ())
    outlook: Callable[[], Outlook | None] = field(default=lambda: None)  # while a change in the world is paged
    has_project: bool = False  # whether commands such as `monitor ack` can be offered
