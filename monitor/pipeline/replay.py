"""Replays a model's stored days through the detector, from the first that is new or has changed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from itertools import islice
from typing import Any

from monitor.detection.reference_checks import FIRST_WEEK, reference_warnings
from monitor.diagnosis.detector import Detector
from monitor.incidents import records
from monitor.pipeline.stored_history import StoredFamily, stored_families
from monitor.progress import Progress
from monitor.project.periods import BaselinePeriod, digest
from monitor.project.project import Project
from monitor.store.results import days, incidents
from monitor.store.results.upgrades import judged_before_upgrade
from monitor.watching.driver import Driver

_POLICY = 2  # raise it to have all stored days tested again
_STATISTIC_DAYS = 60
_BEFORE_THE_UPGRADE = timedelta(days=7)  # a change that began this shortly before it could not have been found yet


@dataclass
class Replay:
    """What the detector concluded, not yet stored."""

    model: str
    families: list[StoredFamily]
    policy_hash: str
    stale: dict[int, date]  # by root baseline, its first day whose row must be written again
    first_day: date = date.max  # whatever was concluded from this day on is void
    untested_through: date = date.min  # see `judged_before_upgrade`
    detector: Detector | None = None
    pace: int | None = None  # days from one batch to the next, if the detector ran
    states: dict[tuple[int, date], dict[str, Any]] = field(default_factory=dict)  # by root baseline and day
    statistics: dict[int, dict[date, list[float]]] = field(default_factory=dict)  # by any baseline
    warnings: dict[int, list[str]] = field(default_factory=dict)


def replay(project: Project, periods: Sequence[BaselinePeriod], through: date, progress: Progress) -> Replay | None:
    """Test the days from the first stale one up to `through`. None if there is nothing to redo."""
    model, settings = periods[0].record.model, periods[0].settings
    families = stored_families(project, periods, through)
    policy = settings.model_dump(include={"false_pages_per_year", "min_added_loss", "exclude"})
    policy_hash = digest([_POLICY, policy])
    stale = {each.root.record.id: day for each in families if (day := each.first_stale(policy_hash))}
    if not stale:
        return None
    result = Replay(model, families, policy_hash, stale)
    # If a reference day has changed, all days that its baseline tests are due, but no earlier ones.
    starts = [(each, stale[each.root.record.id]) for each in families if each.root.record.id in stale and each.tested]
    due = [each.tested[0] if day <= each.root.record.reference_end else day for each, day in starts]
    if due:
        _detect(project, result, min(due), progress)
    for family in families:
        if stale.get(family.root.record.id, date.max) <= max(family.tested[:FIRST_WEEK], default=through):
            result.warnings[family.root.record.id] = _warnings(family)
    return result


def stored_driver(
    project: Project, families: Sequence[StoredFamily], first: date, with_later_pages: bool = True
) -> Driver[StoredFamily]:
    """A driver that resumes from the state stored with the day before `first`, and follows the pages seen since."""
    model = families[0].root.record.model
    with project.database.read() as connection:
        upgraded = judged_before_upgrade(connection, model)
        first = max(first, upgraded + timedelta(days=1)) if upgraded else first
        earlier = [(day, each.root.record.id) for each in families for day in each.tested if day < first]
        state = days.watch_state(connection, *max(earlier)[::-1]) if earlier else None
        rows = [row for row in incidents.find(connection, model) if row["severity"] == "page"]
        rows = [row for row in rows if row["open_through"] >= first.isoformat()]
        rows = [row for row in rows if with_later_pages or row["opened_on"] < first]
        actions = incidents.actions_on(connection, [row["id"] for row in rows])
    accepted = {key for key, own in actions.items() if any(each["action"] == "accept" for each in own)}
    pages = [replace(records.from_record(row), accepted=row["id"] in accepted) for row in rows]
    held = records.from_state(state) if state else []
    return Driver(families, first, held, pages, upgraded and upgraded - _BEFORE_THE_UPGRADE)


def _detect(project: Project, result: Replay, first: date, progress: Progress) -> None:
    driver = stored_driver(project, result.families, first)
    result.first_day, result.detector, result.pace = driver.first, driver.detector, driver.pace
    with project.database.read() as connection:
        result.untested_through = judged_before_upgrade(connection, result.model) or date.min
    newest = max(each.tested[-1] for each in result.families if each.tested)
    with_statistics = max(driver.first, newest - timedelta(days=_STATISTIC_DAYS * driver.pace - 1))
    for day, found in driver.days(since=first, progress=progress):
        state = records.to_state(driver.detector.current())
        for family, own in found:
            result.states[family.root.record.id, day] = state | {"judged": own.judged}
            if own.judged and day >= with_statistics:
                for key in (key for key, stored in family.index.items() if day in stored and stored[day].rows):
                    result.statistics.setdefault(key, {})[day] = driver.detector.statistics(own)


def _warnings(family: StoredFamily) -> list[str]:
    judged = (pair for pair in family.measured(family.tested[: 2 * FIRST_WEEK]) if pair[1].judged)
    reference = family.reference
    after = {day: each.sums for day, each in islice(judged, FIRST_WEEK)}
    return reference_warnings(reference.slicing, reference.calibration, reference.days, after)
