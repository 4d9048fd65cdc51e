"""Tries what a run would do, on samples, and says what does not fit. No result is stored."""

from collections.abc import Iterator
from datetime import timedelta

from monitor.checks.finding import Finding
from monitor.checks.rehearsal import Rehearsal
from monitor.checks.rows import row_findings
from monitor.config.settings import Version
from monitor.errors import InputError, MonitorError
from monitor.pipeline.planning import unknown_versions
from monitor.pipeline.survey import TrafficSurvey
from monitor.project.periods import current_periods, require_same_model
from monitor.project.project import Project
from monitor.project.sources import open_traffic, traffic_warnings
from monitor.scoring.fitting import ReferenceLacksLabelsError

RECENT_DAYS = 7
ROWS_PER_DAY = {"exact": 2000, "sampled": 50}  # of the reference
BLACK_BOX = "it is a black box (docs/models.md says why), so a sample of its rows is explained"


def check_model(project: Project, name: str) -> list[Finding]:
    """One failing part does not hide the others, except those that need it."""
    versions = project.settings.model_named(name).all_versions
    found = [finding for version in versions for finding in _guarded("model", _model(project, name, version))]
    loadable = all(finding.level == "ok" for finding in found)
    found += (traffic := list(_guarded("traffic", _traffic(project, name))))
    if loadable and traffic[0].level == "ok":
        for version in versions:
            about = f"version {version.name}: " if len(versions) > 1 else ""
            found += [each.prefixed(about) for each in _guarded("traffic", _fit(project, name, version))]
    return found


def _guarded(topic: str, findings: Iterator[Finding]) -> Iterator[Finding]:
    try:
        yield from findings
    except InputError as error:
        yield Finding("error", topic, str(error))
    except MonitorError as error:
        yield Finding("failure", topic, str(error))


def _model(project: Project, name: str, version: Version) -> Iterator[Finding]:
    model = project.model(name, version.name)
    for period in current_periods(project, name):
        if period.record.frozen_at and (period.record.version, period.reference) == (version.name, version.reference):
            require_same_model(project, period.record)
    values = "its SHAP values are exact" if model.structure else BLACK_BOX
    yield Finding("ok", "model", f"{version.model} reads {len(model.inputs):,} columns; {values}.")


def _kind_of_values(project: Project, name: str, version: Version) -> str:
    return "exact" if project.model(name, version.name).structure else "sampled"


def _traffic(project: Project, name: str) -> Iterator[Finding]:
    settings, traffic = project.settings.model_named(name), open_traffic(project, name)
    span = traffic.span()
    if span is None:
        fix = f"fill {settings.source.table}" if settings.source else "load some with `monitor ingest`"
        yield Finding("warning", "traffic", f"There is no traffic yet, so it was not checked; {fix}.")
    else:
        yield Finding("ok", "traffic", f"There are rows from {span[0]} to {span[1]}.")
        age = (project.today(name) - span[1]).days
        if age > 1:
            yield Finding(
                "warning", "traffic", f"The newest row is {age:,} days old; unless this is a replay, mend its feed."
            )
        elif age < 0:
            yield Finding(
                "warning", "traffic", "Some rows are dated in the future; check their timestamps and `timezone`."
            )
        if unknown := unknown_versions(settings, TrafficSurvey(traffic, span[0]), {span[1]}):
            listed = ", ".join(map(repr, unknown[:10]))
            yield Finding(
                "error", "traffic", f"Rows of the versions {listed} go unwatched; list them under `versions`."
            )
    yield from (Finding("warning", "traffic", line) for line in traffic_warnings(traffic))


def _fit(project: Project, name: str, version: Version) -> Iterator[Finding]:
    reference, span = version.reference, open_traffic(project, name).span()
    assert span is not None
    if span[1] < reference.end:
        yield Finding(
            "warning",
            "reference",
            f"The reference ends on {reference.end}, after the newest row, and nothing is watched until then; "
            "wait for it, or correct `reference`.",
        )
        if span[1] < reference.start:
            return
    try:
        rehearsal = Rehearsal(project, name, version, ROWS_PER_DAY[_kind_of_values(project, name, version)])
    except InputError as error:
        yield Finding("warning" if isinstance(error, ReferenceLacksLabelsError) else "error", "reference", str(error))
        return
    warnings = rehearsal.reference_warnings()
    yield from (Finding("warning", "reference", line) for line in warnings)
    if not warnings:
        yield Finding("ok", "reference", f"The days from {reference.start} to {reference.end} look sound.")
    last = min(span[1], project.today(name))
    yield from row_findings(rehearsal.monitored, last - timedelta(days=RECENT_DAYS - 1), last)
