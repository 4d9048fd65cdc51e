"""Replays one baseline's stored days through the detector, from the first that is new or has changed."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import islice
from typing import Any

from monitor.detection.window import DAYS
from monitor.incidents.reference import FIRST_WEEK, reference_warnings
from monitor.incidents.scene import Policy
from monitor.incidents.watch import Watch
from monitor.incidents.witness import Witness
from monitor.pipeline.planning import is_final
from monitor.progress import Progress
from monitor.project.monitored import Monitored, load_monitored
from monitor.project.periods import BaselinePeriod, digest
from monitor.project.project import Project
from monitor.stats.sums import Sums
from monitor.store.results import days
from monitor.traffic.rows import Rows
from monitor.traffic.sampling import draw

STATE_FORMAT = 1  # raise it when stored detector states stop fitting, and history is judged anew
WITNESS_ROWS = 4000  # a day
_WITNESS_CELLS = 400_000
_READ_AT_MOST = 100_000  # rows of a day, to draw those from
_STATISTIC_DAYS = 60
_CHUNK_DAYS = 30


@dataclass
class Replay:
    """What the detector concluded, not yet stored."""

    period: BaselinePeriod
    watch: Watch
    first_day: date  # whatever was concluded from this day on is void
    policy_hash: str
    warnings: list[str]
    days: dict[date, dict[str, Any]] = field(default_factory=dict)  # new values of their columns
    statistics: dict[date, list[float]] = field(default_factory=dict)
    blind_through: date = date.min  # the last day whose rows a diagnosis needed and retention had taken


def new_watch(
    monitored: Monitored, reference: Mapping[date, Sums], rows_of: Callable[[date], Rows], state: Any = ()
) -> Watch:
    """A detector for the baseline. `rows_of` gives a repeatable sample of a day, of about WITNESS_ROWS."""
    baseline, settings = monitored.baseline, monitored.settings
    # The model is loaded only if a diagnosis needs it.
    witness = Witness(baseline.slicing, baseline.sample, rows_of, lambda *rows: monitored.explainer.score(*rows))
    healthy = {day: sums for day, sums in reference.items() if sums.rows and not settings.is_excluded(day)}
    policy = Policy(settings.false_pages_per_year, settings.min_added_loss)
    return Watch(baseline.slicing, baseline.calibration, healthy, policy, witness, state)


def replay(project: Project, period: BaselinePeriod, through: date, progress: Progress) -> Replay | None:
    """None if there is nothing to redo."""
    record, settings = period.record, period.settings
    with project.database.read() as connection:
        stored = days.index(connection, record.id)
    wanted = {
        day: {
            "in_force": period.in_force(day) and found.rows > 0,
            "final": is_final(project, record.model, day, through, found.labelled == found.rows),
        }
        for day, found in stored.items()
    }
    policy = settings.model_dump(include={"false_pages_per_year", "min_added_loss", "exclude"})
    policy_hash = digest([STATE_FORMAT, policy])
    stale = [
        day
        for day, found in stored.items()
        if not found.watched
        or policy_hash != record.policy_hash
        or wanted[day] != {"in_force": found.in_force, "final": found.final}
    ]
    if not stale:
        return None
    first_day, monitored = stale[0], load_monitored(project, record.model, baseline_id=record.id)
    counted = [
        day
        for day in stored
        if day > record.reference_end and wanted[day]["in_force"] and not settings.is_excluded(day)
    ]
    earlier = [day for day in counted if day < first_day]
    with project.database.read() as connection:
        reference = days.load_sums(connection, record.id, record.reference_start, record.reference_end)
        state = days.watch_state(connection, record.id, earlier[-1])["incidents"] if earlier else []

    def rows_of(day: date) -> Rows:
        shards = math.ceil(stored[day].rows / _READ_AT_MOST)
        size = min(WITNESS_ROWS, max(_WITNESS_CELLS // len(monitored.baseline.inputs), 500))
        rows = draw(monitored.read(day, day, 0, shards), size) or monitored.sample(day, day, size)
        if not len(rows):
            result.blind_through = max(result.blind_through, day)
        return rows

    watch = new_watch(monitored, reference, rows_of, state)
    result = Replay(period, watch, first_day, policy_hash, record.warnings)
    result.days = {day: wanted[day] | {"watch": {}} for day in stored if day >= first_day}
    recalled = [day for day in earlier if day > first_day - timedelta(days=DAYS)]
    for day, sums in _stored_sums(project, record.id, recalled):
        watch.recall(day, sums, wanted[day]["final"])
    pending = counted[len(earlier) :]
    for _, (day, sums) in zip(
        progress(pending, "Testing days"), _stored_sums(project, record.id, pending), strict=True
    ):
        statistic = watch.step(day, sums, wanted[day]["final"])
        result.days[day]["watch"] = {"judged": statistic is not None, "incidents": watch.state()}
        if statistic is not None:
            result.statistics[day] = statistic.round(3).tolist()
            result.statistics.pop(day - timedelta(days=_STATISTIC_DAYS), None)
    if len(earlier) < FIRST_WEEK:
        first_week = list(islice((day for day in counted if wanted[day]["final"] and stored[day].labelled), FIRST_WEEK))
        adjoins = first_week and first_week[0] - record.reference_end <= timedelta(days=FIRST_WEEK)
        after = [sums for _, sums in _stored_sums(project, record.id, first_week if adjoins else [])]
        result.warnings = reference_warnings(watch.scene, after)
    return result


def _stored_sums(project: Project, baseline_id: int, wanted: list[date]) -> Iterator[tuple[date, Sums]]:
    for start in range(0, len(wanted), _CHUNK_DAYS):
        chunk = wanted[start : start + _CHUNK_DAYS]
        with project.database.read() as connection:
            loaded = days.load_sums(connection, baseline_id, chunk[0], chunk[-1])
        yield from ((day, loaded[day]) for day in chunk)
