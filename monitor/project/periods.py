"""Which baseline answers for which days, and keeping the stored ones in step with the config."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from sqlalchemy import Connection

from monitor.config.settings import ModelSettings, Span, Version
from monitor.errors import InputError
from monitor.models.loading import model_hash
from monitor.project.project import Project
from monitor.store.results import baselines, days
from monitor.store.results.baselines import BaselineRecord

RETIRED_AFTER_DAYS = 7  # without rows, where a column chooses the version
_SHAPES_THE_SUMS = {
    "task", "timezone", "timestamps_are_utc", "groups",
    "background_rows", "features", "categories", "classes", "loss", "loss_parameter",
    "segments", "target_transform", "missing_value", "threshold",
}  # fmt: skip


@dataclass(frozen=True)
class BaselinePeriod:
    """A baseline answers for its version's days from `first` until an accepted one takes over after `last`."""

    settings: ModelSettings
    record: BaselineRecord
    first: date
    last: date

    @property
    def reference(self) -> Span:
        return Span(start=self.record.reference_start, end=self.record.reference_end)

    def in_force(self, day: date) -> bool:
        serves = self.settings.columns.version is not None or self.settings.version_on(day) == self.record.version
        return serves and self.first <= day <= self.last

    def covers(self, day: date) -> bool:
        return self.record.reference_start <= day <= self.record.reference_end or self.in_force(day)


def periods_of(settings: ModelSettings, records: Sequence[BaselineRecord]) -> list[BaselinePeriod]:
    """The periods of the baselines that still count, oldest first."""
    current = [record for record in records if not record.superseded]
    periods = []
    for record in current:
        successors = [r.first_day for r in current if r.version == record.version and r.id > record.id and r.frozen_at]
        last = min((day - timedelta(days=1) for day in successors if day), default=date.max)
        periods.append(BaselinePeriod(settings, record, record.first_day or record.reference_start, last))
    return periods


def current_periods(project: Project, name: str) -> list[BaselinePeriod]:
    with project.database.read() as connection:
        return periods_of(project.settings.model_named(name), baselines.of_model(connection, name))


def last_days(connection: Connection, periods: Sequence[BaselinePeriod]) -> dict[str, date]:
    """The newest stored day that each version served."""
    found = [(days.newest_day(connection, period.record.id), period.record.version) for period in periods]
    return {version: day for day, version in sorted((day, version) for day, version in found if day)}


def retired_versions(connection: Connection, periods: Sequence[BaselinePeriod]) -> set[str]:
    """Those that others have outlived. An outage of all of them retires none."""
    last = last_days(connection, periods)
    return {version for version, day in last.items() if (max(last.values()) - day).days >= RETIRED_AFTER_DAYS}


def follow_config(project: Project, name: str) -> None:
    """Give each version a baseline that fits the config. Those that no longer do are kept, but stop counting."""
    settings = project.settings.model_named(name)
    wanted = {version.name: _settings_hash(settings, version) for version in settings.all_versions}
    with project.database.write() as connection:
        records = baselines.of_model(connection, name)
        for record in records:
            fits = wanted.get(record.version) == record.settings_hash
            if fits and record.frozen_at:
                require_same_model(project, record)
            if fits == record.superseded:  # a config that is changed back gets its old baseline back
                baselines.change(connection, record.id, superseded=not fits, policy_hash=None)
        for version in settings.all_versions:
            if not any((r.version, r.settings_hash) == (version.name, wanted[version.name]) for r in records):
                baselines.add(
                    connection,
                    model=name,
                    version=version.name,
                    model_hash=model_hash(version.model, project.folder),
                    settings_hash=wanted[version.name],
                    reference_start=version.reference.start,
                    reference_end=version.reference.end,
                )


def require_same_model(project: Project, record: BaselineRecord) -> None:
    source = project.version(record.model, record.version).model
    if model_hash(source, project.folder) != record.model_hash:
        raise InputError(
            f"The model {source} has changed since the baseline of {record.model!r} was made from it; put the old "
            "file back and list the new one under `versions`, or give `version` a new name to start afresh."
        )


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def _settings_hash(settings: ModelSettings, version: Version) -> str:
    # Defaults are left out, so that a key added in a later release changes no hash.
    shaping = settings.model_dump(include=_SHAPES_THE_SUMS, exclude_defaults=True)
    healthy = [day for day in version.reference.days() if not settings.is_excluded(day)]
    roles = settings.columns.model_dump(exclude={"id", "prediction"}, exclude_none=True)
    return digest([shaping, version.reference.model_dump(), healthy, roles])
