"""The one place where `analyze` calls the detector."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np

from monitor.incidents.reference import FIRST_WEEK, reference_warnings
from monitor.operations.listing import _public
from monitor.pipeline.reconcile import columns_of
from monitor.pipeline.replay import WITNESS_ROWS, new_watch
from monitor.progress import Progress
from monitor.scoring.daily_sums import DaySums
from monitor.scoring.scored_days import ScoredDays
from monitor.traffic.rows import Rows


@dataclass(frozen=True)
class Findings:
    """What the detector concluded."""

    stored: list[dict[str, Any]]  # the incidents, with the columns of the `incidents` table
    listed: list[dict[str, Any]]  # the same, with the fields of `incidents --json`
    judged_through: date | None  # the newest day that was tested with labels
    reference_loss: float | None
    warnings: list[str]


def find_incidents(history: ScoredDays, sums: Mapping[date, DaySums], progress: Progress) -> Findings:
    """`sums` has every day from the reference's first on, excluded ones too."""
    settings, scorer = history.settings, history.scorer
    totals = {day: history.total(found) for day, found in sums.items() if found.sums}

    def rows_of(day: date) -> Rows:
        rows = history.rows(day)
        return rows.take(np.arange(min(len(rows), WITNESS_ROWS)))

    watch = new_watch(scorer, {day: each for day, each in totals.items() if day in history.reference}, rows_of)  # type: ignore[arg-type]
    tested = [day for day in totals if day > history.reference.end and not settings.is_excluded(day)]
    judged = []
    for day in progress(tested, "Testing days"):
        if (
            watch.step(day, totals[day], settings.is_final(day, max(sums), totals[day].labelled == totals[day].rows))
            is not None
        ):
            judged.append(day)
    common = {"model": scorer.name, "version": scorer.version, "acknowledged_by": None, "muted_until": None}
    stored = [
        columns_of(each, watch.scene.slicing) | common | {"id": number}
        for number, each in enumerate(watch.ledger.incidents, start=1)
    ]
    adjoins = judged and judged[0] - history.reference.end <= timedelta(days=FIRST_WEEK)
    warnings = reference_warnings(watch.scene, [totals[day] for day in judged[: FIRST_WEEK if adjoins else 0]])
    listed = [_public(row, []) for row in stored]
    return Findings(stored, listed, max(judged, default=None), watch.scene.reference_loss, warnings)
