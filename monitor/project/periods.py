"""Which baseline answers for which days, and keeping the stored ones in step with the config."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from sqlalchemy import Connection

from monitor.config.section import Span
from monitor.config.settings import ModelSettings
from monitor.errors import InputError
from monitor.project.project import Project
from monitor.store.results import baselines, days
from monitor.store.results.baselines import BaselineRecord

RETIRED_AFTER_DAYS = 7  # without rows, where a column chooses the version
_SHAPES_THE_SUMS = {
    "task", "timezone", "timestamps_are_utc", "groups",
    "background_rows", "features", "categories", "classes", "loss", "loss_parameter",
    "segments", "target_transform", "missing_value", "threshold",
}  # fmt: skip

_PATTERN = "pattern "  # begins the settings hash of a model whose versions are not listed
_Window = tuple[date, date, date | None]  # a reference's start and end, and the day on which an accepted one takes over


@dataclass(frozen=True)
class BaselinePeriod:
    """The days in which a baseline counts: from `first` until an accepted one takes over after `last`."""

    settings: ModelSettings
    record: BaselineRecord
    first: date
    last: date

    @property
    def reference(self) -> Span:
        return Span(start=self.record.reference_start, end=self.record.reference_end)

    def in_force(self, day: date) -> bool:
        """Whether its own version may have served on the day, under this baseline."""
        return self.first <= day <= self.last and self.settings.versions.may_serve(self.record.version, day)

    def serves(self, day: date) -> bool:
        """Whether the baseline is in force on the day, for its own version or for one that inherits it."""
        return self.first <= day <= self.last and self.settings.versions.line_may_serve(self.record.version, day)

    def covers(self, day: date) -> bool:
        return self.record.reference_start <= day <= self.record.reference_end or self.serves(day)


def periods_of(settings: ModelSettings, records: Sequence[BaselineRecord]) -> list[BaselinePeriod]:
    """The periods of the baselines that still count, oldest first. An inherited baseline has its parent's."""
    current = [record for record in records if not record.superseded]
    accepted = [record for record in current if record.first_day and record.frozen_at and not record.parent_id]
    bounds = {}
    for record in (record for record in current if not record.parent_id):
        takeovers = [each.first_day for each in accepted if _same_line(each, record) and _is_later(each, record)]
        last = min((day - timedelta(days=1) for day in takeovers if day), default=date.max)
        bounds[record.id] = record.first_day or record.reference_start, last
    return [BaselinePeriod(settings, record, *bounds[record.root_id]) for record in current if record.root_id in bounds]


def current_periods(project: Project, name: str) -> list[BaselinePeriod]:
    with project.database.read() as connection:
        return periods_of(project.settings.model_named(name), baselines.of_model(connection, name))


def last_days(connection: Connection, periods: Sequence[BaselinePeriod]) -> dict[str, date]:
    """The newest stored day that each version served."""
    newest = days.newest_days(connection, periods[0].record.model) if periods else {}
    found = sorted((newest[each.record.id], each.record.version) for each in periods if each.record.id in newest)
    return {version: day for day, version in found}


def retired_versions(connection: Connection, periods: Sequence[BaselinePeriod]) -> set[str]:
    """The versions that stopped serving a week or more before another. An outage of all retires none."""
    last = last_days(connection, periods)
    newest = max(last.values(), default=date.min)
    return {version for version, day in last.items() if (newest - day).days >= RETIRED_AFTER_DAYS}


def follow_config(project: Project, name: str) -> None:
    """Give each reference a baseline that fits the config. Those that no longer do are kept, but stop counting.

    A reference that `accept` has set outlives the edit, unless the config's own now ends after it.
    """
    settings, versions = project.settings.model_named(name), project.versions(name)
    with project.database.write() as connection:
        records = baselines.of_model(connection, name)
        counting = set()
        for line, reference in versions.references.items():
            wanted = settings_hash(settings, reference)
            own = [record for record in records if not record.parent_id and versions.may_found(record.version, line)]
            fitting = {_window(record): record for record in own if record.settings_hash == wanted}
            accepted = {_window(r) for r in own if r.first_day and (r.frozen_at or not r.superseded)}
            for window in [
                (reference.start, reference.end, None),
                *sorted(w for w in accepted if w[1] > reference.end),
            ]:
                if window in fitting:
                    counting.add(fitting[window].id)
                else:
                    _add_root(connection, name, line, wanted, window)
        by_id = {record.id: record for record in records}
        for record in records:
            inherits = versions.line_of(record.version) == versions.line_of(by_id[record.root_id].version)
            fits = record.root_id in counting and inherits
            if fits == record.superseded:  # a config that is changed back gets its old baseline back
                baselines.change(connection, record.id, superseded=not fits, policy_hash=None)
                if record.parent_id and record.version in versions.listed:  # its rows may have been skipped meanwhile
                    baselines.change(connection, record.id, checked_through=None)


def add_listed_children(project: Project, name: str) -> None:
    """Give an inherited baseline to each listed version that has no reference, once its parent is frozen."""
    versions = project.versions(name)
    if versions.listed.keys() <= versions.references.keys():
        return
    with project.database.write() as connection:
        records = baselines.of_model(connection, name)
        present = {(record.root_id, record.version) for record in records}
        for root in (r for r in records if r.frozen_at and not (r.parent_id or r.superseded)):
            for version in (each for each in versions.listed_in(root.version) if (root.id, each) not in present):
                child = baselines.inherit(connection, root.id, version, project.model_hash(name, version))
                baselines.change(connection, child.id, checked_through=None)


def take_over(connection: Connection, baseline_id: int, reference: Span) -> bool:
    """Let a new baseline on `reference` follow the given one. False if that has a successor already."""
    old = baselines.by_id(connection, baselines.by_id(connection, baseline_id).root_id)
    successors = [
        record
        for record in baselines.of_model(connection, old.model)
        if not (record.parent_id or record.superseded) and _is_later(record, old) and _same_line(record, old)
    ]
    if old.superseded or any(record.frozen_at for record in successors):
        return False
    window = reference.start, reference.end, reference.end + timedelta(days=1)
    if successors:
        baselines.change(
            connection, successors[-1].id, reference_start=window[0], reference_end=window[1], first_day=window[2]
        )
    else:
        _add_root(connection, old.model, old.version, old.settings_hash, window)
    return True


def require_same_model(project: Project, record: BaselineRecord) -> None:
    if project.model_hash(record.model, record.version) != record.model_hash:
        versions = project.versions(record.model)
        source = versions.source_of(record.version)
        fix = "list the new one under `versions`, or give `version` a new name to start afresh"
        if record.version not in versions.listed:
            fix = "serve the new one under a new version"
        raise InputError(
            f"The model {source} has changed since the baseline of {record.model!r} was made from it; put the old "
            f"file back and {fix}."
        )


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def _window(record: BaselineRecord) -> _Window:
    return record.reference_start, record.reference_end, record.first_day


def _is_later(record: BaselineRecord, other: BaselineRecord) -> bool:
    return (record.first_day or date.min) > (other.first_day or date.min)


def _same_line(record: BaselineRecord, other: BaselineRecord) -> bool:
    """Whether two current baselines stem from one reference. The config may have been edited since they were made."""
    return record.version == other.version or record.settings_hash.startswith(_PATTERN)


def _add_root(connection: Connection, model: str, version: str, hashed: str, window: _Window) -> None:
    days_of = dict(zip(("reference_start", "reference_end", "first_day"), window, strict=True))
    baselines.add(connection, model=model, version=version, model_hash="", settings_hash=hashed, **days_of)


def settings_hash(settings: ModelSettings, reference: Span) -> str:
    """Of all settings that shape a baseline's sums."""
    # Defaults are left out, so that a key added in a later release changes no hash.
    shaping = settings.model_dump(include=_SHAPES_THE_SUMS, exclude_defaults=True)
    if "background_rows" in settings.model_fields_set:  # left unset, a costly model gets fewer than the default
        shaping["background_rows"] = settings.background_rows
    healthy = [day for day in reference.days() if not settings.is_excluded(day)]
    roles = settings.columns.model_dump(exclude={"id", "prediction"}, exclude_none=True)
    if settings.has_surrogate:
        shaping["imitates"] = settings.columns.prediction or settings.model
    return ("" if settings.versions.listed else _PATTERN) + digest([shaping, reference.model_dump(), healthy, roles])
