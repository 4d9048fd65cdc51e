"""The rows that a stored incident struck."""

from dataclasses import replace
from datetime import date

from monitor.errors import InputError
from monitor.incidents.records import UNFINISHED_DAY
from monitor.operations.actions import find_incident
from monitor.pipeline.stored_history import stored_families
from monitor.project.periods import current_periods
from monitor.project.project import Project
from monitor.store.results import incidents
from monitor.watching.affected import AffectedRows


def affected_rows(project: Project, incident_id: int) -> AffectedRows:
    with project.database.read() as connection:
        row = find_incident(connection, incident_id)
        stored = incidents.find(connection, row["model"])
    if not (families := stored_families(project, current_periods(project, row["model"]))):
        raise InputError(f"Model {row['model']!r} has no baseline at present; call `monitor run`.")
    watched = [each.watched for each in families]
    if row.get(UNFINISHED_DAY):
        today = date.fromisoformat(row[UNFINISHED_DAY])
        serving = (family.root.serves(today) for family in families)
        watched = [
            replace(own, days=[*own.days, today]) if it else own for own, it in zip(watched, serving, strict=True)
        ]
    return AffectedRows(row, stored, watched)
