"""The gate and the comparison, on a project's stored days. Neither stores anything."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

from monitor.diagnosis.detector import Detector
from monitor.errors import InputError
from monitor.files import scratch_folder
from monitor.models.model import Model
from monitor.operations.ingest import checked_files
from monitor.pipeline.replay import stored_driver
from monitor.pipeline.stored_history import stored_families
from monitor.project.periods import current_periods
from monitor.project.project import Project
from monitor.remedies.comparison import compare
from monitor.remedies.gate import Verdict, gate
from monitor.scoring.configured_model import load_as_configured
from monitor.scoring.patterns import available_versions
from monitor.store.results import incidents, outbox
from monitor.traffic.files.held import HeldTraffic
from monitor.traffic.files.opening import files_in
from monitor.traffic.files.reader import FileOptions, Scratch
from monitor.watching.known_faults import incident_of, proven_faults
from monitor.watching.repairing import Watched


class StoredDays:
    """A model's `TestedDays`, as its last run left them."""

    def __init__(self, project: Project, name: str) -> None:
        project.settings.model_named(name)
        with project.database.read() as connection:
            through = outbox.checked_through(connection, name) or date.min
        self._project, self.families = project, stored_families(project, current_periods(project, name), through)

    def watching(self, day: date) -> list[Watched]:
        roots = ((each, each.root) for each in self.families)
        return [each.watched for each, root in roots if day > root.record.reference_end and root.serves(day)]

    def detector_before(self, day: date) -> Detector:
        untested = (own for each in self.families for own in each.tested if not each.stored[own].watched)
        return stored_driver(self._project, self.families, min([day, *untested]), with_later_pages=False).recalled()


def gate_files(project: Project, name: str, paths: Sequence[Path], options: FileOptions | None = None) -> Verdict:
    settings = project.settings.model_named(name)
    with scratch_folder() as folder, Scratch(folder) as scratch:
        found = checked_files(project, name, files_in(paths), options or FileOptions(), scratch, wants_labels=False)
        batches = [each for each in found if len(each.log)]
    if not batches:
        raise InputError("The batch holds no rows, so there is nothing to test.")
    if any(each.cells is None for each in batches):
        raise InputError("The batch has a file of labels without features; give the scored rows.")
    return gate(HeldTraffic(batches, settings, "The batch"), StoredDays(project, name))


def compare_candidate(project: Project, name: str, candidate: str, since: date | None = None) -> dict[str, Any]:
    """`candidate` is a model's source, as under `model` in the config, or the name of one of its versions."""
    if not (families := StoredDays(project, name).families):
        raise InputError(f"Model {name!r} has no baseline yet; load its reference days and call `monitor run`.")
    with project.database.read() as connection:
        faults = proven_faults(map(incident_of, incidents.find(connection, name)))
    return compare([each.watched for each in families], faults, _candidate(project, name, candidate), since)


def _candidate(project: Project, name: str, given: str) -> Model:
    if not Path(given).exists() and given in _versions(project, name):
        return project.model(name, given)
    return load_as_configured(given, project.settings.model_named(name), Path())


def _versions(project: Project, name: str) -> list[str]:
    settings = project.settings.model_named(name)
    pattern = settings.versions.pattern
    return available_versions(pattern, project.folder) if pattern else list(settings.versions.listed)
