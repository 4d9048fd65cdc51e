"""Asks the detector what is wrong with a reference."""

from datetime import timedelta

from monitor.incidents.reference import FIRST_WEEK, reference_warnings
from monitor.pipeline.replay import new_watch
from monitor.scoring.scored_days import ScoredDays


def warnings_about(history: ScoredDays) -> list[str]:
    """From the reference's days, and the first week after them whose labels are due."""
    settings = history.settings
    due = settings.today() - timedelta(days=1 + settings.labels_final_after_days)
    week = history.days_served(min(due, history.reference.end + timedelta(days=2 * FIRST_WEEK)))
    after = [sums for _, found in history.sums(week) if (sums := history.total(found)).labelled]
    watch = new_watch(history.scorer, history.reference_sums, history.rows)  # type: ignore[arg-type]
    return reference_warnings(watch.scene, after[:FIRST_WEEK])
