"""The step after detection: measures stored days that lack performance sums, and stores the daily metrics."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date

from monitor.errors import InputError
from monitor.performance.sums import PerformanceSums
from monitor.project.monitored import load_monitored
from monitor.project.project import Project
from monitor.store.results import performance
from monitor.store.results.performance import ServedDay

logger = logging.getLogger(__name__)

_ROWS_PER_COMMIT = 200_000


def update_performance(project: Project, name: str) -> None:
    """It may be repeated, and does nothing if no day and no break has changed."""
    settings = project.settings.model_named(name)
    with project.database.lock(f"model {name}"):
        with project.database.read() as connection:
            served = performance.served_days(connection, name)
        segments = performance.segments_text(settings.segments)
        if lacking := [each for each in served if each.segments != segments]:
            _fill_in(project, name, lacking)
            with project.database.read() as connection:
                served = performance.served_days(connection, name)
        _store_metrics(project, name, served)


def _fill_in(project: Project, name: str, lacking: Sequence[ServedDay]) -> None:
    """Score the rows of days that an earlier release stored. A day that has lost rows or labels stays unknown."""
    by_baseline = defaultdict(list)
    for each in lacking:
        by_baseline[each.baseline_id].append(each)
    for baseline_id, own in by_baseline.items():
        try:
            _measure(project, name, baseline_id, own)
        except InputError as error:  # such as a retired version whose file is gone, which must not stop the night
            logger.warning("The performance of some days of %r, from %s on, stays unknown. %s", name, own[0].day, error)
            with project.database.write() as connection:
                segments = project.settings.model_named(name).segments
                performance.mark_tried(connection, baseline_id, [each.day for each in own], segments)


def _measure(project: Project, name: str, baseline_id: int, served: Sequence[ServedDay]) -> None:
    monitored = load_monitored(project, name, baseline_id=baseline_id)
    for stretch in _stretches(served):
        measured: dict[date, PerformanceSums] = defaultdict(PerformanceSums)
        for rows in monitored.read(stretch[0].day, stretch[-1].day):
            for day, sums in monitored.meter.score_and_sum(rows).items():
                measured[day] += sums
        whole = [d.day for d in stretch if measured[d.day].rows >= d.rows and measured[d.day].labelled >= d.labelled]
        with project.database.write() as connection:
            performance.save(connection, baseline_id, {day: measured[day] for day in whole})
            performance.mark_tried(connection, baseline_id, [d.day for d in stretch], monitored.settings.segments)


def _stretches(served: Sequence[ServedDay]) -> Iterator[list[ServedDay]]:
    """Days that are close enough to be read in one go."""
    stretch: list[ServedDay] = []
    rows = 0
    for each in served:
        if stretch and (rows >= _ROWS_PER_COMMIT or (each.day - stretch[-1].day).days > 7):
            yield stretch
            stretch, rows = [], 0
        stretch.append(each)
        rows += each.rows
    yield stretch


def _store_metrics(project: Project, name: str, served: Sequence[ServedDay]) -> None:
    """From the first day that has changed, since each estimate rests on the days before it."""
    settings, by_day = project.settings.model_named(name), performance.group_by_day(served)
    with project.database.read() as connection:
        breaks, stored = performance.input_breaks(connection, name), performance.metric_fingerprints(connection, name)
        fingerprints, settled = {}, {each.day for each in performance.outlines(by_day, settings) if each.settled}
        for day, versions in by_day.items():
            sources = [(each.baseline_id, each.fingerprint, each.segments, each.known) for each in versions]
            harms = [(each.harm, each.values) for each in breaks if each.covers(day)]
            inputs = repr((sources, harms, day in settled, settings.is_excluded(day)))
            fingerprints[day] = hashlib.sha256(inputs.encode()).hexdigest()[:16]
        changed = [day for day in {*stored, *fingerprints} if stored.get(day) != fingerprints.get(day)]
        if not changed:
            return
        history = performance.read_history(connection, name, settings, since=min(changed))
    by_segment = ((segment, history.by(segment or None)) for segment in ("", *settings.segments))
    with project.database.write() as connection:
        performance.replace_metrics(connection, name, min(changed), fingerprints, settled, by_segment)
