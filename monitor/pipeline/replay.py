"""Replays a model's stored days through the detector, from the first that is new or has changed."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from itertools import groupby, islice
from typing import Any

from monitor.detection.reference_checks import FIRST_WEEK, reference_warnings
from monitor.detection.residual_scan import DAYS
from monitor.diagnosis.detector import Detector
from monitor.diagnosis.history import MeasuredDay
from monitor.incidents import records
from monitor.pipeline.stored_history import StoredFamily, stored_families
from monitor.progress import Progress
from monitor.project.periods import BaselinePeriod, digest
from monitor.project.project import Project
from monitor.scoring.detector_input import models_of, parameters_of
from monitor.store.results import days, incidents
from monitor.store.results.upgrades import judged_before_upgrade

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
    detector: Detector | None = None
    pace: int | None = None  # days from one batch to the next, if the detector ran
    states: dict[tuple[int, date], dict[str, Any]] = field(default_factory=dict)  # by root baseline and day
    statistics: dict[int, dict[date, list[float]]] = field(default_factory=dict)  # by any baseline
    warnings: dict[int, list[str]] = field(default_factory=dict)


def replay(project: Project, periods: Sequence[BaselinePeriod], through: date, progress: Progress) -> Replay | None:
    """None if there is nothing to redo."""
    model, settings = periods[0].record.model, periods[0].settings
    with project.database.read() as connection:
        upgraded = judged_before_upgrade(connection, model)
    families = stored_families(project, periods, through)
    policy = settings.model_dump(include={"false_pages_per_year", "min_added_loss", "exclude"})
    policy_hash = digest([_POLICY, policy])
    stale = {each.root.record.id: day for each in families if (day := each.first_stale(policy_hash))}
    if not stale:
        return None
    result = Replay(model, families, policy_hash, stale)
    # A baseline's reference days bear only on the days that it tests.
    starts = [(each, stale[each.root.record.id]) for each in families if each.root.record.id in stale and each.tested]
    due = [each.tested[0] if day <= each.root.record.reference_end else day for each, day in starts]
    if due:
        _detect(project, result, min(due), upgraded, progress)
    for family in families:
        if stale.get(family.root.record.id, date.max) <= max(family.tested[:FIRST_WEEK], default=through):
            result.warnings[family.root.record.id] = _warnings(family)
    return result


def _detect(project: Project, result: Replay, first: date, upgraded: date | None, progress: Progress) -> None:
    """Days that an earlier release has judged are recalled, but never tested again."""
    families, settings = result.families, result.families[0].root.settings
    result.first_day = max(first, upgraded + timedelta(days=1)) if upgraded else first
    earlier = [(day, each.root.record.id) for each in families for day in each.tested if day < result.first_day]
    with project.database.read() as connection:
        state = days.watch_state(connection, *max(earlier)[::-1]) if earlier else None
        rows = [row for row in incidents.find(connection, result.model) if row["severity"] == "page"]
        rows = [row for row in rows if row["details"]["open_through"] >= result.first_day.isoformat()]
        actions = incidents.actions_on(connection, [row["id"] for row in rows])
    pages = []
    for row in rows:
        accepted = any(action["action"] == "accept" for action in actions[row["id"]])
        if accepted or not (row["details"].get("inherited") and row["resolved_on"]):
            pages.append(replace(records.from_row(row), accepted=accepted))
    owners = {period.record.version: each for each in families for period in each.members.values()}
    parameters = parameters_of(settings)
    detector = result.detector = Detector(
        models_of(lambda version: owners.get(version, families[-1]).monitored),
        parameters,
        records.from_state(state) if state else [],
        pages,
        upgraded and upgraded - _BEFORE_THE_UPGRADE,
    )
    since = min(first, max(each.tested[-1] for each in families if each.tested))  # the new days may have no rows
    pace = result.pace = max(each.reference.pace for each in families if each.tested and each.tested[-1] >= since)
    start = min(first, result.first_day - timedelta(days=DAYS * pace))
    tested = sorted({day for each in families for day in each.tested if day >= start})
    for _, (day, found) in zip(progress(tested, "Testing days"), _measured(families, start), strict=True):
        measured = [each for _, each in found]
        if day < result.first_day:
            detector.recall(day, measured, with_rows=(result.first_day - day).days < parameters.row_days * pace)
        else:
            detector.step(day, measured)
        if day < first:
            continue
        state = records.to_state(detector.current())
        for family, own in found:
            result.states[family.root.record.id, day] = state | {"judged": own.judged}
            if own.judged and day >= max(result.first_day, tested[-1] - timedelta(days=_STATISTIC_DAYS * pace - 1)):
                for key in (key for key, stored in family.index.items() if day in stored and stored[day].rows):
                    result.statistics.setdefault(key, {})[day] = detector.statistics(own)


def _measured(
    families: list[StoredFamily], start: date
) -> Iterator[tuple[date, list[tuple[StoredFamily, MeasuredDay]]]]:
    def own(family: StoredFamily) -> Iterator[tuple[date, StoredFamily, MeasuredDay]]:
        return ((day, family, each) for day, each in family.measured([day for day in family.tested if day >= start]))

    merged = heapq.merge(*map(own, families), key=lambda each: each[0])
    return ((day, [each[1:] for each in found]) for day, found in groupby(merged, lambda each: each[0]))


def _warnings(family: StoredFamily) -> list[str]:
    judged = (pair for pair in family.measured(family.tested[: 2 * FIRST_WEEK]) if pair[1].judged)
    reference = family.reference
    after = {day: each.sums for day, each in islice(judged, FIRST_WEEK)}
    return reference_warnings(reference.slicing, reference.calibration, reference.days, after)
