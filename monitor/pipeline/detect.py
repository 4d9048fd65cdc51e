"""Runs the detector over the days that it has not seen in their present form."""

from monitor.pipeline.attribute import require_done
from monitor.pipeline.planning import Plan
from monitor.pipeline.progress import Progress, silently
from monitor.pipeline.project import Project


def detect(project: Project, plan: Plan, progress: Progress = silently) -> None:
    require_done(project, plan)
