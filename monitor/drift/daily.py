"""The daily drift tests. What they find is stored and exported, and never pages."""

from dataclasses import replace
from datetime import date, timedelta
from typing import Any

from monitor.drift.columns import DriftColumn
from monitor.drift.distances import drift_score
from monitor.drift.windows import WEEK, DriftWindow, WindowSampler, window_on
from monitor.errors import InputError
from monitor.progress import Progress, silently
from monitor.project.monitored import load_monitored
from monitor.project.project import Project
from monitor.store.results import baselines, days, drift, states

_LOOK_BACK_DAYS = 2 * WEEK


def check_drift(
    project: Project, name: str, until: date | None = None, since: date | None = None, progress: Progress = silently
) -> list[date]:
    """Test the newest finished day up to `until`, or with `since` each day from then on. Returns those days.

    A day whose window has not changed since it was tested costs nothing.
    """
    with project.database.lock(f"drift {name}"):
        windows = _windows(project, name, since, until)
        for baseline_id, own in windows.items():
            with project.database.read() as connection:
                tested = drift.fingerprints(connection, baseline_id, own[0].day)
            if due := [window for window in own if tested.get(window.day) != window.fingerprint]:
                _test(project, name, baseline_id, due, progress)
    return sorted({window.day for own in windows.values() for window in own})


def drift_report(project: Project, name: str, day: date) -> str:
    """Evidently's HTML report for a finished day. Of versions that served side by side, it shows the busier."""
    from monitor.drift.evidently_report import html_report

    candidates = [(own[0], baseline_id) for baseline_id, own in _windows(project, name, day, day).items()]
    if not candidates:
        raise InputError(f"Model {name!r} has no finished day {day} after its reference; choose one that has.")
    window, baseline_id = max(candidates, key=lambda pair: pair[0].inputs.rows)
    columns = WindowSampler(load_monitored(project, name, baseline_id=baseline_id)).columns(window)
    if not columns:
        raise InputError(f"The rows of {name!r} up to {day} are no longer kept; choose a later day.")
    return html_report([found for found in map(drift_score, columns) if found])


def _windows(project: Project, name: str, since: date | None, until: date | None) -> dict[int, list[DriftWindow]]:
    """The windows to test, for each baseline that served on one of the days."""
    project.settings.model_named(name)
    with project.database.read() as connection:
        judged_through = states.by_model(connection).get(name, {}).get("judged_through")
        newest = max(days.newest_days(connection, name, until or date.max).values(), default=None)
        if newest is None:
            return {}
        # A window reaches back a week from its day, or from the last one that has labels before it.
        reach = min(since or newest, judged_through or newest) - timedelta(days=_LOOK_BACK_DAYS)
        records = {record.id: record for record in baselines.of_model(connection, name)}
        served = {
            key: {
                day: stored
                for day, stored in own.items()
                if stored.in_force and records[key].reference_end < day <= newest
            }
            for key, own in days.index_of_model(connection, name, reach).items()
        }
    first = since or max((day for own in served.values() for day in own), default=date.max)
    # A week is that of all versions which share a baseline: part of one would lack some weekdays.
    weeks: dict[int, dict[date, days.DayRecord]] = {}
    for key, own in served.items():
        shared = weeks.setdefault(records[key].root_id, {})
        shared |= {
            day: replace(stored, rows=stored.rows + (shared[day].rows if day in shared else 0))
            for day, stored in own.items()
        }
    found = {
        key: [window_on(day, weeks[records[key].root_id], judged_through) for day in own if day >= first]
        for key, own in served.items()
    }
    return {baseline_id: windows for baseline_id, windows in found.items() if windows}


def _test(project: Project, name: str, baseline_id: int, windows: list[DriftWindow], progress: Progress) -> None:
    sampler = WindowSampler(load_monitored(project, name, baseline_id=baseline_id))
    for window in progress(windows, "Testing for drift"):
        if scores := [_score(column) for column in sampler.columns(window)]:
            with project.database.write() as connection:
                drift.save(connection, baseline_id, window.day, window.fingerprint, scores)


def _score(column: DriftColumn) -> dict[str, Any]:
    found = drift_score(column)
    return {
        "subject": column.subject,
        "name": column.name,
        "method": found.comparison.method if found else "untested",
        "score": found.score if found else None,
        "threshold": found.threshold if found else None,
        "drifted": found is not None and found.strength >= 1,
    }
