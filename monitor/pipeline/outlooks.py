"""Keeps the advice on retraining with each open page on a change in the world, so that a report fits no model."""

from contextlib import suppress
from dataclasses import asdict

from monitor.diagnosis.detector import Detector
from monitor.diagnosis.scoring import VersionUnavailableError
from monitor.project.project import Project
from monitor.store.results import incidents

_REFRESH_DAYS = 14


def store_outlook(project: Project, model: str, detector: Detector) -> None:
    """Refresh the stored advice, unless a fault of another origin has a page, which then decides the advice."""
    origins = {each.lead.origin for each in detector.tracker.incidents if each.is_open and each.is_page}
    if origins != {"world"}:
        return
    with project.database.read() as connection:
        pages = [each for each in incidents.find(connection, model, only_open=True) if each["severity"] == "page"]
    if all(0 <= detector.today - each.get("advised_on", 0) < _REFRESH_DAYS for each in pages):
        return
    with suppress(VersionUnavailableError):
        if found := detector.outlook():
            with project.database.write() as connection:
                for page in pages:
                    incidents.change(connection, page["id"], {"outlook": asdict(found), "advised_on": detector.today})
