"""A project's stored baselines, ready to measure rows with."""

from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING

from monitor.baseline.frozen import Baseline
from monitor.errors import InputError
from monitor.project.periods import periods_of, require_same_model
from monitor.project.project import Project
from monitor.project.sources import open_traffic
from monitor.project.surrogates import stored_surrogates
from monitor.scoring.deployment import Deployment
from monitor.scoring.scorer import Explainers, Scorer
from monitor.store.results import baselines, days
from monitor.store.results.baselines import BaselineRecord

if TYPE_CHECKING:
    from monitor.models.model import Model


class Monitored(Scorer):
    """A `Scorer` of a project's model. `record` is None for a baseline that is not stored."""

    def __init__(
        self, project: Project, name: str, version: str, baseline: Baseline, record: BaselineRecord | None = None
    ) -> None:
        family: Sequence[BaselineRecord] = ()
        shared = Explainers()
        if record:
            with project.database.read() as connection:
                family = baselines.family(connection, record.root_id)
                served = days.newest_days(connection, name)
            [root] = (each for each in family if each.id == record.root_id)
            shared = project.explainers.get(key := (root.id, root.frozen_at), shared)
            shared.scored_before = {root.version, *(each.version for each in family if each.id in served)}
            project.explainers = {key: shared}
        super().__init__(deployment_of(project, name, family), version, baseline, shared)
        self.project, self.record = project, record


def deployment_of(project: Project, name: str, family: Sequence[BaselineRecord] = ()) -> Deployment:
    """The project's model. A version that has a baseline in `family` must still be the model that it was then."""
    settings = project.settings.model_named(name)
    if surrogates := stored_surrogates(project, name):
        return Deployment(name, settings, surrogates.traffic, surrogates.model, surrogates=surrogates)
    unchecked = {record.version: record for record in family if record.frozen_at}

    def model(version: str) -> "Model":
        if version in unchecked:
            require_same_model(project, unchecked[version])
            del unchecked[version]
        return project.model(name, version)

    return Deployment(name, settings, lambda: open_traffic(project, name), model)


def load_monitored(
    project: Project, name: str, day: date | None = None, baseline_id: int | None = None, version: str | None = None
) -> Monitored:
    """The baseline with that id; else the one in force on `day`; else the newest."""
    settings, day = project.settings.model_named(name), day or project.today(name)
    with project.database.read() as connection:
        records = [record for record in baselines.of_model(connection, name) if record.frozen_at]
        if baseline_id is None:
            periods = [period for period in periods_of(settings, records) if version in (None, period.record.version)]
            records = [period.record for period in [each for each in periods if each.in_force(day)] or periods]
            if not settings.versions.listed:  # a pattern's newest version is the one that served last
                served = days.newest_days(connection, name, day)
                records.sort(key=lambda record: served.get(record.id, date.min))
        else:
            records = [record for record in records if record.id == baseline_id]
        if not records:
            raise InputError(f"Model {name!r} has no baseline yet; load its reference days and call `monitor run`.")
        record = records[-1]
        baseline = Baseline.from_stored(*baselines.frozen_parts(connection, record.id))
    return Monitored(project, name, record.version, baseline, record)
