"""Keeps a report for each open incident in the model's `report_folder`."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monitor.errors import InputError
from monitor.incidents.records import UNFINISHED_DAY
from monitor.project.project import Project
from monitor.store.results import incidents, outbox, states


def report_path(project: Project, name: str, incident_id: int) -> Path | None:
    """The id makes the file's name unique. The model's name is there for people, as far as it is safe in a URL."""
    folder = project.settings.model_named(name).report_folder
    slug = re.sub(r"[^A-Za-z0-9_]+", "-", name)[:60].strip("-") or "model"
    return project.folder / Path(folder).expanduser() / f"{slug}-incident-{incident_id}.html" if folder else None


def write_incident_reports(project: Project, name: str) -> int:
    """Write those that are missing or out of date, and return how many. A closed incident's is written a last time."""
    settings = project.settings.model_named(name)
    if not settings.report_folder:
        return 0
    with project.database.read() as connection:
        found, written = incidents.find(connection, name), outbox.reports(connection, name)
        run = states.by_model(connection).get(name, {})
    due, records = {}, []
    # A report is drawn from stored days.
    for incident in (each for each in found if not each.get(UNFINISHED_DAY)):
        path, before = report_path(project, name, incident["id"]), written.get(incident["id"])
        assert path is not None
        url = settings.report_url and f"{settings.report_url.rstrip('/')}/{path.name}"
        fingerprint, exists = _fingerprint(incident, run, url), path.is_file()
        changed = before is None or before.fingerprint != fingerprint
        if (changed or not exists) if incident["resolved_on"] is None else (changed and before and exists):
            due[incident["id"]] = path
            records.append({"incident_id": incident["id"], "fingerprint": fingerprint, "url": url})
    if not due:
        return 0
    from monitor.report.writing import write_report

    folder = next(iter(due.values())).parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder} ({error.strerror}); correct `report_folder`.") from None
    for number, path in due.items():
        write_report(project, name, path, number)
    with project.database.write() as connection:
        outbox.save_reports(connection, records)
    return len(due)


def _fingerprint(incident: Mapping[str, Any], run: Mapping[str, Any], url: str | None) -> str:
    shown = [url, *(incident[key] for key in ("summary", "severity", "resolved_on", "acknowledged_by", "muted_until"))]
    shown += filter(None, [incident["impact"]])
    if incident["resolved_on"] is None:
        shown += [run.get("newest_day"), run.get("judged_through")]
    return hashlib.sha256(repr(shown).encode()).hexdigest()[:16]
