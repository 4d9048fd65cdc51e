"""Runs the detector over days that are held in memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from monitor.detection.reference_checks import reference_warnings
from monitor.incidents.public import public
from monitor.incidents.records import columns_of
from monitor.progress import Progress
from monitor.scoring.daily_sums import DaySums
from monitor.scoring.scored_days import ScoredDays
from monitor.watching.driver import Driver
from monitor.watching.in_memory import DaysInMemory


@dataclass(frozen=True)
class Findings:
    """What the detector concluded."""

    stored: list[dict[str, Any]]  # the incidents, with the columns of the `incidents` table
    listed: list[dict[str, Any]]  # the same, with the fields of `incidents --json`
    judged_through: date | None  # the newest day that was tested with labels
    warnings: list[str]
    days: DaysInMemory


def find_incidents(history: ScoredDays, sums: Mapping[date, DaySums], progress: Progress) -> Findings:
    """`sums` has every day from the reference's first on, excluded ones too."""
    scorer = history.scorer
    days = DaysInMemory.of(scorer, history.reference, {day: found.sums for day, found in sums.items()})
    driver, reference = Driver([days]), days.reference
    judged = {day: measured.sums for day, [(_, measured)] in driver.days(progress=progress) if measured.judged}
    common = {"model": scorer.name, "acknowledged_by": None, "muted_until": None}
    stored = [
        columns_of(each) | common | {"id": number, "version": each.version}
        for number, each in enumerate(driver.detector.tracker.incidents, start=1)
    ]
    warnings = reference_warnings(reference.slicing, reference.calibration, reference.days, judged)
    return Findings(stored, list(map(public, stored)), max(judged, default=None), warnings, days)
