"""Gathers the verdict and the evidence, and writes the page."""

import shlex
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from monitor.errors import InputError
from monitor.explain.words import percent, printable
from monitor.pipeline.status import status_of
from monitor.progress import Progress, silently
from monitor.project.periods import current_periods
from monitor.project.project import Project
from monitor.report import verdict
from monitor.report.chapter import Chapter
from monitor.report.history import History
from monitor.report.incident import incidents_of, numbered

DETAILED = 4
LISTED = 30
STALE_AFTER = timedelta(days=2)


def write_report(
    project: Project, name: str, out: Path, incident_id: int | None = None, progress: Progress = silently
) -> None:
    """Write the report on a model, or on one of its incidents. Nothing is stored or changed."""
    page = render(report_on(project, name, incident_id, progress))
    try:
        out.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {out} ({error.strerror}); name another file.") from None


def render(report: dict[str, Any]) -> str:
    templates = Environment(
        loader=PackageLoader("monitor.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
    )
    templates.filters |= {"day": verdict.day_words, "days": verdict.span_words, "percent": percent}
    templates.filters["word"] = shlex.quote
    return templates.get_template("report.html").render(report)


def report_on(project: Project, name: str, incident_id: int | None, progress: Progress) -> dict[str, Any]:
    incidents = incidents_of(project, name)
    status = next(entry for entry in status_of(project) if entry["model"] == name)
    status |= _if_stale(status)
    if incident_id is None:
        # Every page comes before any notice; a notice that is over is only listed.
        detailed = [each for each in incidents if each.is_page or each.is_open][:DETAILED]
        periods = [period for period in current_periods(project, name) if period.record.frozen_at]
        serving = [period for period in periods if period.in_force(status["newest_day"] or date.max)]
        baseline_ids = [period.record.id for period in serving[::-1] or periods[-1:]]
    else:
        detailed, baseline_ids = [numbered(incidents, name, incident_id)], []
    ids = dict.fromkeys([*baseline_ids, *(incident.baseline_id for incident in detailed)])
    chapters = {key: Chapter(History(project, key), incidents, key in baseline_ids) for key in ids}
    sections = [chapters[each.baseline_id].section(each) for each in progress(detailed, "Explaining incidents")]
    shown = incidents if incident_id is None else detailed
    return {
        "name": name,
        "status": status,
        "single": incident_id is not None,
        "headline": verdict.headline(incidents, status["state"]) if incident_id is None else detailed[0].summary,
        "incidents": shown[:LISTED],
        "unlisted": len(shown[LISTED:]),
        "detailed": {incident.id for incident in detailed},
        "sections": sections,
        "overviews": [
            chapter.overview([each for each in detailed if each.baseline_id == key])
            for key, chapter in chapters.items()
            if len(chapter.history.days)
        ],
    }


def _if_stale(status: dict[str, Any]) -> dict[str, str]:
    """A good state that nothing has renewed is no longer one."""
    ran = status["last_success_at"]
    if status["state"] != "ok" or datetime.now(UTC) - ran.replace(tzinfo=ran.tzinfo or UTC) < STALE_AFTER:
        return {}
    return {"state": "stale", "detail": f"It last ran on {verdict.day_words(ran)}; call `monitor run`."}
