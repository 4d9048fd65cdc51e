"""Runs the detector over days that are held in memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from monitor.detection.reference_checks import reference_warnings
from monitor.diagnosis.detector import Detector
from monitor.diagnosis.history import MeasuredDay
from monitor.incidents.public import public
from monitor.incidents.records import columns_of
from monitor.progress import Progress
from monitor.scoring.daily_sums import DaySums
from monitor.scoring.detector_input import DaySampler, models_of, parameters_of, reference_model
from monitor.scoring.repairing import Watched
from monitor.scoring.scored_days import ScoredDays
from monitor.stats.sums import Sums


@dataclass(frozen=True)
class Findings:
    """What the detector concluded."""

    stored: list[dict[str, Any]]  # the incidents, with the columns of the `incidents` table
    listed: list[dict[str, Any]]  # the same, with the fields of `incidents --json`
    judged_through: date | None  # the newest day that was tested with labels
    warnings: list[str]
    watched: Watched


def find_incidents(history: ScoredDays, sums: Mapping[date, DaySums], progress: Progress) -> Findings:
    """`sums` has every day from the reference's first on, excluded ones too."""
    settings, scorer, through = history.settings, history.scorer, max(sums)
    totals = {day: history.total(found) for day, found in sums.items() if found.sums}
    tested = {day: own for day, own in totals.items() if day > history.reference.end and not settings.is_excluded(day)}
    sampler = DaySampler(scorer, {day: own.rows for day, own in tested.items()})
    reference = reference_model(scorer, {d: own for d, own in totals.items() if d in history.reference}, sampler.read)
    detector = Detector(models_of(lambda _: scorer), parameters_of(settings))
    judged: dict[date, Sums] = {}
    for day in progress(list(tested), "Testing days"):
        final = settings.is_final(day, through, tested[day].labelled == tested[day].rows)
        detector.step(day, [measured := MeasuredDay(reference, sums[day].sums, final)])
        judged |= {day: tested[day]} if measured.judged else {}
    common = {"model": scorer.name, "acknowledged_by": None, "muted_until": None}
    stored = [
        columns_of(each) | common | {"id": number, "version": each.version}
        for number, each in enumerate(detector.tracker.incidents, start=1)
    ]
    warnings = reference_warnings(reference.slicing, reference.calibration, reference.days, judged)
    watched = Watched(scorer, lambda: reference, list(tested))
    return Findings(stored, list(map(public, stored)), max(judged, default=None), warnings, watched)
