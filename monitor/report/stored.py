"""Fills in a report's subject from a project's database."""

from collections.abc import Iterator
from datetime import date
from functools import cache, partial
from typing import Any

from monitor.baseline.frozen import Baseline
from monitor.config.section import Span
from monitor.errors import InputError
from monitor.incidents.outlook import Outlook
from monitor.performance.periods import Every, PerformanceHistory
from monitor.pipeline.status import limits_of
from monitor.pipeline.stored_history import stored_families
from monitor.project.monitored import Monitored
from monitor.project.periods import current_periods
from monitor.project.project import Project
from monitor.project.sources import open_traffic
from monitor.report.subject import ServedVersion, Subject
from monitor.stats.sums import Sums
from monitor.store.results import baselines, drift, history, incidents, performance, states
from monitor.store.results.baselines import BaselineRecord
from monitor.watching.repairing import Watched


def subject_of(project: Project, name: str) -> Subject:
    settings = project.settings.model_named(name)
    with project.database.read() as connection:
        records = [record for record in baselines.of_model(connection, name) if not record.superseded]
        frozen = [record for record in records if record.frozen_at]
        roots = {
            root: Baseline.from_stored(*baselines.frozen_parts(connection, root))
            for root in {record.root_id for record in frozen}
        }
        found = incidents.find(connection, name)
        actions = incidents.actions_on(connection, {row["id"] for row in found})
        status = states.by_model(connection).get(name, {"state": "never_run", "detail": "Call `monitor run`."})

    upkeep = list(dict.fromkeys(line for record in records for line in record.warnings))

    def drift_scores(first: date, last: date) -> list[dict[str, Any]]:
        with project.database.read() as connection:
            day = history.newest_drift_day(connection, name, first, last)
            return drift.scores_of(connection, name, day, day) if day else []

    @cache
    def measured(every: Every | None, first: date, last: date) -> PerformanceHistory:
        with project.database.read() as connection:
            return performance.read_history(connection, name, settings, every, first, last)

    return Subject(
        name,
        settings,
        versions=[served_version(project, each, roots[each.root_id]) for each in frozen],
        incidents=[row | {"actions": actions[row["id"]]} for row in found],
        status={**status, "warnings": limits_of(settings, status), "upkeep": upkeep},
        performance=lambda by, every, first, last: measured(every, first, last).by(by),
        traffic=partial(open_traffic, project, name),
        drift=drift_scores,
        outlook=lambda: next(
            (Outlook(**row["outlook"]) for row in found if row.get("outlook") and not row["resolved_on"]), None
        ),
        has_project=True,
    )


def served_version(project: Project, record: BaselineRecord, baseline: Baseline) -> ServedVersion:
    # Of many versions, a report scores rows with only a few.
    monitored = cache(partial(Monitored, project, record.model, record.version, baseline, record))

    def sums() -> Iterator[tuple[date, Sums]]:
        with project.database.read() as connection:
            yield from history.served_sums(connection, record.id)

    def watched() -> Watched:
        families = stored_families(project, current_periods(project, record.model))
        if not (own := [each for each in families if record.id in each.members]):
            raise InputError(f"The config has changed since version {record.version!r} was run; call `monitor run`.")
        return own[0].watched

    return ServedVersion(
        record.version,
        baseline,
        Span(start=record.reference_start, end=record.reference_end),
        sums,
        explainer=lambda: monitored().explainer,
        score=lambda rows: monitored().score(rows),
        read=lambda first, last: monitored().read(first, last),
        watched=watched,
    )
