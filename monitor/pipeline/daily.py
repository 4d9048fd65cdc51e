"""One model's whole run."""

from datetime import date

from monitor.drift.daily import check_drift
from monitor.errors import InputError
from monitor.pipeline.attribute import attribute, merge
from monitor.pipeline.detect import detect
from monitor.pipeline.impact import update_impacts
from monitor.pipeline.performance import update_performance
from monitor.pipeline.planning import plan, settled
from monitor.pipeline.status import failure_recorded
from monitor.progress import Progress, silently
from monitor.project.project import Project


def run_model(
    project: Project,
    name: str,
    until: date | None = None,
    since: date | None = None,
    progress: Progress = silently,
    allow_shrink: bool = False,
) -> int:
    """Do every day that is due or has changed, and return how many there were."""
    with project.database.lock(f"model {name}"), failure_recorded(project, name):
        planned = plan(project, name, until, since, allow_shrink=allow_shrink)
        attribute(project, planned.work, progress)
        merge(project, planned)
        planned = settled(project, planned)
        detect(project, planned, progress)
        update_impacts(project, name)
        update_performance(project, name)
        if planned.failure:
            raise InputError(planned.failure)
    return len({item.day for item in planned.work})


def run_drift(project: Project, name: str, until: date | None = None) -> None:
    """The night's drift tests. If they fail, so does the model, though its pages are up to date."""
    with failure_recorded(project, name, "The days were tested for pages, but the drift tests failed. "):
        check_drift(project, name, until)
