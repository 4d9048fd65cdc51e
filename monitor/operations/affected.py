"""The rows that a stored incident struck."""

from monitor.errors import InputError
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
    return AffectedRows(row, stored, [each.watched for each in families])
