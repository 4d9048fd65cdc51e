"""The step after detection: measures the days whose sums are lacking or need other repairs, and stores the metrics."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date

import numpy as np

from monitor.errors import InputError
from monitor.incidents.incident import Hypothesis
from monitor.pipeline.stored_history import stored_families
from monitor.project.monitored import load_monitored
from monitor.project.periods import current_periods, digest
from monitor.project.project import Project
from monitor.store.results import performance
from monitor.store.results.performance import ServedDay
from monitor.watching.known_faults import breaks_on, can_repair
from monitor.watching.measuring import measure_days
from monitor.watching.repairing import Repairer

logger = logging.getLogger(__name__)

_ROWS_PER_COMMIT = 200_000
REFITTED_ROWS = 200_000  # the most rows that a night measures again only because a repair was fitted anew


def update_performance(project: Project, name: str, refitted_rows: int = REFITTED_ROWS) -> None:
    """It may be repeated, and does nothing if no day and no break has changed."""
    segments = performance.segments_text(project.settings.model_named(name).segments)
    with project.database.lock(f"model {name}"):
        with project.database.read() as connection:
            served, breaks = performance.served_days(connection, name), performance.breaks_of(connection, name)
        repairs = {each.day: _digest_of_repairs(each.day, breaks) for each in served}
        if due := _due(served, segments, repairs, refitted_rows):
            _fill_in(project, name, due, breaks, repairs)
            with project.database.read() as connection:
                served = performance.served_days(connection, name)
        _store_metrics(project, name, served, breaks)


def _digest_of_repairs(day: date, breaks: Sequence[Hypothesis]) -> str:
    """Empty if the day gets none."""
    if not can_repair(day, breaks):
        return ""
    return digest([(each.repair, each.onset, each.rows.within) for each in breaks_on(day, breaks)])[:16]


def _due(served: Sequence[ServedDay], segments: str, repairs: Mapping[date, str], room: int) -> list[ServedDay]:
    """A young fault is fitted anew each night, which changes little. So such days take turns, the newest first."""
    due = []
    for each in reversed(served):
        if each.segments != segments or bool(each.repairs) != bool(repairs[each.day]):
            due.append(each)
        elif each.repairs != repairs[each.day] and room > 0:
            due.append(each)
            room -= each.rows
    return due[::-1]


def _fill_in(
    project: Project, name: str, due: Sequence[ServedDay], breaks: Sequence[Hypothesis], repairs: Mapping[date, str]
) -> None:
    """Score the days' rows again. A day that has lost rows or labels keeps the sums that it has, if any."""
    by_baseline = defaultdict(list)
    for each in due:
        by_baseline[each.baseline_id].append(each)
    for baseline_id, own in by_baseline.items():
        try:
            _measure(project, name, baseline_id, own, breaks, repairs)
        except InputError as error:  # such as a retired version whose file is gone, which must not stop the night
            logger.warning("The performance of some days of %r, from %s on, stays unknown. %s", name, own[0].day, error)
            with project.database.write() as connection:
                segments = project.settings.model_named(name).segments
                performance.mark_tried(connection, baseline_id, {d.day: repairs[d.day] for d in own}, segments)


def _measure(
    project: Project,
    name: str,
    baseline_id: int,
    served: Sequence[ServedDay],
    breaks: Sequence[Hypothesis],
    repairs: Mapping[date, str],
) -> None:
    monitored, repairer = load_monitored(project, name, baseline_id=baseline_id), None
    if any(repairs[each.day] for each in served):
        families = stored_families(project, current_periods(project, name))
        repairer = Repairer(next(each for each in families if baseline_id in each.members).watched, breaks)
    for stretch in _stretches(served):
        tried = {each.day: repairs[each.day] for each in stretch}
        wanted, batches = np.array(list(tried), "datetime64[D]"), monitored.read(stretch[0].day, stretch[-1].day)
        own = (rows.take(np.isin(rows.log["day"].to_numpy("datetime64[D]"), wanted)) for rows in batches)
        measured = measure_days(monitored, own, repairer)
        whole = [d.day for d in stretch if measured[d.day].rows >= d.rows and measured[d.day].labelled >= d.labelled]
        with project.database.write() as connection:
            performance.save(connection, baseline_id, {d: measured[d] for d in whole}, [d for d in whole if tried[d]])
            performance.mark_tried(connection, baseline_id, tried, monitored.settings.segments)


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


def _store_metrics(project: Project, name: str, served: Sequence[ServedDay], breaks: Sequence[Hypothesis]) -> None:
    """From the first day that has changed, since each estimate rests on the days before it."""
    settings, by_day = project.settings.model_named(name), performance.group_by_day(served)
    with project.database.read() as connection:
        stored, fingerprints = performance.metric_fingerprints(connection, name), {}
        outlines = performance.outlines(by_day, settings, breaks)
        settled = {each.day for each in outlines if each.settled}
        for outline in outlines:
            sources = [(d.baseline_id, d.fingerprint, d.segments, d.known, d.repairs) for d in by_day[outline.day]]
            state = outline.broken, outline.repaired, outline.settled, settings.is_excluded(outline.day)
            fingerprints[outline.day] = digest((sources, state))[:16]
        changed = [day for day in {*stored, *fingerprints} if stored.get(day) != fingerprints.get(day)]
        if not changed:
            return
        history = performance.read_history(connection, name, settings, since=min(changed))
    by_segment = ((segment, history.by(segment or None)) for segment in ("", *settings.segments))
    with project.database.write() as connection:
        performance.replace_metrics(connection, name, min(changed), fingerprints, settled, by_segment)
