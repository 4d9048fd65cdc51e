"""One model's whole run."""

from datetime import date

from monitor.pipeline.attribute import attribute, merge
from monitor.pipeline.detect import detect
from monitor.pipeline.planning import plan
from monitor.pipeline.status import failure_recorded
from monitor.progress import Progress, silently
from monitor.project.project import Project


def run_model(
    project: Project, name: str, until: date | None = None, since: date | None = None, progress: Progress = silently
) -> int:
    """Do every day that is due or has changed, and return how many there were."""
    with project.database.lock(f"model {name}"), failure_recorded(project, name):
        planned = plan(project, name, until, since)
        attribute(project, planned.work, progress)
        merge(project, planned)
        detect(project, planned, progress)
    return len({item.day for item in planned.work})
