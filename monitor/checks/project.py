"""Tries what a run would do, on samples, and says what does not fit. No result is stored."""

from collections.abc import Iterator
from datetime import date, timedelta

from monitor.checks.check_result import CheckResult
from monitor.checks.reference import warnings_about
from monitor.checks.rows import row_findings
from monitor.errors import InputError, MonitorError
from monitor.pipeline.planning import unknown_versions
from monitor.pipeline.survey import TrafficSurvey
from monitor.project.monitored import deployment_of
from monitor.project.periods import current_periods, require_same_model
from monitor.project.project import Project
from monitor.project.sources import open_traffic, traffic_warnings
from monitor.scoring.daily_sums import problem_of
from monitor.scoring.fitting import ReferenceLacksLabelsError
from monitor.scoring.scored_days import ScoredDays
from monitor.scoring.scorer import Scorer

RECENT_DAYS, RECENT_VERSIONS = 7, 3
EXACT_ROWS_PER_DAY, SAMPLED_ROWS_PER_DAY = 2000, 50  # of the reference
SURROGATE_OFFER = "A black box is asked for hundreds of predictions a row. If it is slow, set `surrogate: true`."


def check_model(project: Project, name: str) -> list[CheckResult]:
    """The outcomes for one model. A part that fails hides only those that need it."""
    settings = project.settings.model_named(name)
    versions = list(settings.versions.listed) or project.main_versions(name)
    found = [finding for version in versions for finding in _guarded("model", _model(project, name, version))]
    if not versions:
        found.append(
            CheckResult("error", "model", f"No model that can be loaded matches {settings.model}; correct `model`.")
        )
    loadable = all(finding.level == "ok" for finding in found)
    found += (traffic := list(_guarded("traffic", _traffic(project, name, versions[-1] if loadable else None))))
    if loadable and traffic[0].level == "ok":
        lines = settings.versions.references
        for version in lines if settings.versions.listed else versions[-1:]:
            about = f"version {version}: " if len(lines) > 1 else ""
            found += [each.prefixed(about) for each in _guarded("traffic", _fit(project, name, version))]
    return list({finding.message: finding for finding in found}.values())  # two checks may report the same mistake


def _guarded(topic: str, findings: Iterator[CheckResult]) -> Iterator[CheckResult]:
    try:
        yield from findings
    except InputError as error:
        yield CheckResult("error", topic, str(error))
    except MonitorError as error:
        yield CheckResult("failure", topic, str(error))


def _model(project: Project, name: str, version: str) -> Iterator[CheckResult]:
    model, versions = project.model(name, version), project.versions(name)
    source, reference = versions.source_of(version), versions.reference_of(version)
    for period in current_periods(project, name):
        if period.record.frozen_at and (period.record.version, period.reference) == (version, reference):
            require_same_model(project, period.record)
    if versions.imitated:
        yield CheckResult("ok", "model", f"A surrogate of {len(model.inputs):,} columns stands in for the model.")
        return
    yield CheckResult(
        "ok", "model", f"{source} reads {len(model.inputs):,} columns; its SHAP values are {model.method}."
    )
    if model.structure is None and not model.may_open and project.settings.model_named(name).task != "multiclass":
        yield CheckResult("ok", "model", SURROGATE_OFFER)


def _traffic(project: Project, name: str, newest_version: str | None) -> Iterator[CheckResult]:
    settings, traffic = project.settings.model_named(name), open_traffic(project, name)
    span = traffic.span()
    if span is None:
        fix = f"fill {settings.source.name}" if settings.source else "load some with `monitor ingest`"
        yield CheckResult("warning", "traffic", f"There is no traffic yet, so it was not checked; {fix}.")
    else:
        yield CheckResult("ok", "traffic", f"There are rows from {span[0]} to {span[1]}.")
        age = (project.today(name) - span[1]).days
        if age > 1:
            yield CheckResult(
                "warning", "traffic", f"The newest row is {age:,} days old; unless this is a replay, mend its feed."
            )
        elif age < 0:
            yield CheckResult(
                "warning", "traffic", "Some rows are dated in the future; check their timestamps and `timezone`."
            )
        if unknown := unknown_versions(settings.versions, TrafficSurvey(traffic, span[0]), {span[1]}):
            listed = ", ".join(map(repr, unknown[:10]))
            yield CheckResult(
                "error", "traffic", f"Rows of the versions {listed} go unwatched; list them under `versions`."
            )
    inputs = project.model(name, newest_version).inputs if newest_version else ()
    only = newest_version if settings.versions.picked_for(settings.versions.first) else None
    yield from (CheckResult("warning", "traffic", line) for line in traffic_warnings(traffic, inputs, only))


def _fit(project: Project, name: str, version: str) -> Iterator[CheckResult]:
    deployment = deployment_of(project, name)
    reference = deployment.settings.versions.reference_of(version)
    span = deployment.traffic.span()
    assert span is not None
    if span[1] < reference.end:
        yield CheckResult(
            "warning",
            "reference",
            f"The reference ends on {reference.end}, after the newest row, and nothing is watched until then; "
            "wait for it, or correct `reference`.",
        )
        if span[1] < reference.start:
            return
    try:
        is_exact = deployment.model(version).structure is not None
        history = ScoredDays(deployment, version, EXACT_ROWS_PER_DAY if is_exact else SAMPLED_ROWS_PER_DAY)
    except InputError as error:
        yield CheckResult(
            "warning" if isinstance(error, ReferenceLacksLabelsError) else "error", "reference", str(error)
        )
        return
    if deployment.surrogates:
        fidelity = deployment.surrogates.fidelity
        yield CheckResult("warning" if fidelity.is_poor else "ok", "model", str(fidelity))
    warnings = [*filter(None, [history.scorer.baseline.doubt]), *warnings_about(history)]
    yield from (CheckResult("warning", "reference", line) for line in warnings)
    if not warnings:
        yield CheckResult("ok", "reference", f"The days from {reference.start} to {reference.end} look sound.")
    yield from _recent_rows(history.scorer, min(span[1], project.today(name)))


def _recent_rows(root: Scorer, last: date) -> Iterator[CheckResult]:
    """Checks of the newest rows, for each version that shares the baseline and has served lately."""
    versions, first = root.settings.versions, last - timedelta(days=RECENT_DAYS - 1)
    for day, bad in root.unscorable_rows(first, last).items():
        yield CheckResult("warning", "traffic", bad.sentence(day))
    served = dict.fromkeys(
        version for batch in root.traffic.read((), first, last) for version in root.versions_of(batch)
    )
    family = [each for each in served if versions.line_of(each) == versions.line_of(root.version)]
    for version in family[-RECENT_VERSIONS:] or [root.version]:
        about = f"version {version}: " if version != root.version or version not in versions.listed else ""
        if problem := problem_of(root.for_version(version)):
            yield CheckResult("error", "model", about + problem)
        else:
            yield from (each.prefixed(about) for each in row_findings(root.for_version(version), first, last))
