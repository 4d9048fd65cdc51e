"""Asks the detector what is wrong with a reference."""

from datetime import timedelta

from monitor.detection.reference_checks import FIRST_WEEK, reference_warnings
from monitor.scoring.scored_days import ScoredDays


def warnings_about(history: ScoredDays) -> list[str]:
    """From the reference's days, and the first week after them whose labels are due."""
    settings = history.settings
    due = settings.today() - timedelta(days=1 + settings.labels_final_after_days)
    week = history.days_served(min(due, history.reference.end + timedelta(days=2 * FIRST_WEEK)))
    after = {day: sums for day, found in history.sums(week) if (sums := history.total(found)).labelled}
    baseline = history.scorer.baseline
    return reference_warnings(baseline.slicing, baseline.calibration, history.reference_sums, after)
