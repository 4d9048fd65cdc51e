"""Writes the report on a project's model. Nothing is stored or changed."""

from pathlib import Path

from monitor.progress import Progress, silently
from monitor.project.project import Project
from monitor.report.page import write_page
from monitor.report.stored import subject_of


def write_report(
    project: Project, name: str, out: Path, incident_id: int | None = None, progress: Progress = silently
) -> None:
    """The report on a model, or on one of its incidents."""
    settings = project.settings.model_named(name)
    served = project.folder / Path(settings.report_folder or "").expanduser()
    is_served = settings.report_url is not None and out.parent.resolve() == served.resolve()
    write_page(subject_of(project, name), out, incident_id, progress, is_served)
