"""Runs the detector over days that are held in memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

from monitor.detection.reference_checks import reference_warnings
from monitor.diagnosis.detector import Detector
from monitor.incidents.incident import Incident
from monitor.incidents.public import Record
from monitor.incidents.records import record_of
from monitor.progress import Progress
from monitor.scoring.daily_sums import DaySums
from monitor.scoring.scored_days import ScoredDays
from monitor.stats.sums import Sums
from monitor.watching.driver import Driver
from monitor.watching.in_memory import DaysInMemory
from monitor.watching.repairing import Watched


@dataclass(frozen=True)
class Findings:
    """What the detector concluded. These are the gate's `TestedDays`."""

    stored: list[Record]
    judged_through: date | None  # the newest day that was tested with labels
    warnings: list[str]
    days: DaysInMemory
    reference_end: date
    detector: Detector  # after the last day
    held: Mapping[date, list[Incident]]  # by the detector, after each day

    def watching(self, day: date) -> list[Watched]:
        return [self.days.watched] * (day > self.reference_end)

    def detector_before(self, day: date) -> Detector:
        if day.toordinal() > self.detector.today:
            return self.detector
        eve = max((each for each in self.held if each < day), default=None)
        return Driver([self.days], day, self.held[eve] if eve else ()).recalled()


def find_incidents(history: ScoredDays, sums: Mapping[date, DaySums], progress: Progress) -> Findings:
    """`sums` has every day from the reference's first on, excluded ones too."""
    scorer = history.scorer
    days = DaysInMemory.of(scorer, history.reference, {day: found.sums for day, found in sums.items()})
    driver, reference = Driver([days]), days.reference
    judged: dict[date, Sums] = {}
    held = {}
    for day, [(_, measured)] in driver.days(progress=progress):
        judged |= {day: measured.sums} if measured.judged else {}
        held[day] = driver.detector.current()
    stored = [
        record_of(each, scorer.name) | {"id": number}
        for number, each in enumerate(driver.detector.tracker.incidents, start=1)
    ]
    warnings = reference_warnings(reference.slicing, reference.calibration, reference.days, judged)
    through = max(judged, default=None)
    return Findings(stored, through, warnings, days, history.reference.end, driver.detector, held)
