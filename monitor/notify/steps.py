"""The last steps of a scheduled run."""

import logging

from monitor.errors import MonitorError
from monitor.notify.reports import write_incident_reports
from monitor.notify.sending import send_messages
from monitor.project.project import Project

logger = logging.getLogger(__name__)


def write_reports(name: str) -> None:
    with Project.open() as project:
        write_incident_reports(project, name)


def send(names: list[str]) -> None:
    """Raises if a recipient was not reached, so that the scheduler tries again."""
    with Project.open() as project:
        done = send_messages(project, names)
    for sentence in done.warnings:
        logger.warning(sentence)
    if done.errors:
        raise MonitorError(" ".join(done.errors))
