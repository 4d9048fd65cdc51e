"""The metrics: their names, labels and values. docs/metrics.md lists the same ones."""

from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time
from itertools import chain

from prometheus_client import Metric

from monitor.incidents.impact import Impact
from monitor.incidents.origins import OWNERS
from monitor.store.results.snapshot import AnyRow, MetricsSnapshot

PREFIX = "shaploss_"
STATES = ("ok", "warming_up", "no_traffic", "waiting_for_labels", "unwatched", "failed", "never_run")
LONGEST_SUMMARY = 500

HELP = {
    "database_up": "1 if this scrape could read the database. At 0 no other metric is exported.",
    "state": "1 for the state in which the model's last run left it, 0 for the others.",
    "last_run_timestamp_seconds": "When the model's last run ended.",
    "last_success_timestamp_seconds": "When the model's last successful run ended.",
    "newest_day_timestamp_seconds": "The newest finished day with traffic.",
    "judged_day_timestamp_seconds": "The newest day with labels enough to test its loss.",
    "labels_overdue_since_timestamp_seconds": "The day since which final days lack labels.",
    "backlog_seconds": "How far the runs so far have stopped short of the newest traffic.",
    "surrogate_fidelity_ratio": "The share of the logged predictions' variance that the surrogate explains, held out.",
    "rows": "Rows on the newest day.",
    "label_coverage_ratio": "The share of the newest day's rows that have a label.",
    "rows_set_aside": "Rows that could not be read, in the newest week of traffic.",
    "rows_set_aside_ratio": "Their share of the rows of the days that have any.",
    "unreadable_dates": "Days of that week that have too many such rows to be tested.",
    "shrunken_dates": "Days that came back with far fewer rows or labels, and keep their earlier results.",
    "messages_waiting": "Messages in the outbox that some recipient has not received.",
    "pages_undelivered": "Pages that no recipient has accepted and nobody has acknowledged.",
    "destinations_missing": "URLs that the last run no longer found in the model's variable.",
    "loss": "Mean loss on the judged day.",
    "reference_loss": "Mean loss of the reference days.",
    "feature_shap_loss": "The feature's mean SHAP loss on the judged day.",
    "feature_reference_shap_loss": "The feature's mean SHAP loss on the reference days.",
    "feature_excess": "The part of the feature's SHAP loss that the model did not expect.",
    "feature_statistic": "The feature's test statistic as a share of the threshold for a page.",
    "performance_day_timestamp_seconds": "The newest day whose labels are in.",
    "performance": "The metric on that day.",
    "performance_low": "The lower end of the metric's 95% interval.",
    "performance_high": "The upper end of the metric's 95% interval.",
    "performance_estimate": "The metric on the newest day, estimated without its labels.",
    "performance_estimate_includes_harm": "1 if the estimate includes the harm of a broken input.",
    "segment_performance": "The metric for one value of a segment, on the newest day whose labels are in.",
    "segment_performance_estimate": "The metric for a segment's value on the newest day, estimated without labels.",
    "incident_open": "1 for each open incident. Its labels stay the same while it is refined.",
    "incident_info": "The current diagnosis of an open incident.",
    "incident_added_loss_ratio": "The loss that the incident adds, as a share of the reference's.",
    "incident_impact_rows": "Rows that the page's fault has struck so far.",
    "incident_impact_flipped": "Decisions among them that differ from the repaired ones.",
    "incident_impact_cost": "What they have cost, by the model's `costs`.",
    "incident_missed": "1 for a day after a run has found a page that was over already.",
    "incident_muted": "1 while the incident is muted.",
    "incident_acknowledged": "1 once somebody has acknowledged the incident.",
    "drift_day_timestamp_seconds": "The last day of the window that Evidently tested.",
    "drift_score": "Evidently's distance between the window and the reference.",
    "drift_threshold": "The score from which the column counts as drifted.",
    "drift_tested_columns": "Columns that Evidently could test.",
    "drift_drifted_columns": "Columns that Evidently found drifted.",
}

# A value of None is left out: what is unknown must not pass for zero.
Reading = tuple[str, dict[str, str], float | None]


def families(models: Iterable[MetricsSnapshot] | None, now: datetime) -> list[Metric]:
    """All metrics. `models` is None when the database could not be read."""
    by_name = {name: Metric(PREFIX + name, text, "gauge") for name, text in HELP.items()}
    by_name["database_up"].add_sample(PREFIX + "database_up", {}, float(models is not None))
    for model in models or ():
        readings = chain(_health(model), _losses(model), _performance(model), _incidents(model, now), _drift(model))
        for name, labels, value in readings:
            if value is not None:
                by_name[name].add_sample(PREFIX + name, {"model": model.name, **labels}, float(value))
    return [family for family in by_name.values() if family.samples]


def _health(model: MetricsSnapshot) -> Iterator[Reading]:
    run = model.run
    for state in STATES:
        yield "state", {"state": state}, state == (run.state if run else "never_run")
    if run is None:
        return
    yield "last_run_timestamp_seconds", {}, _seconds(run.last_run_at)
    yield "last_success_timestamp_seconds", {}, _seconds(run.last_success_at)
    yield "newest_day_timestamp_seconds", {}, _seconds(run.newest_day)
    yield "judged_day_timestamp_seconds", {}, _seconds(run.judged_through)
    yield "labels_overdue_since_timestamp_seconds", {}, _seconds(run.overdue_since)
    yield "surrogate_fidelity_ratio", {}, run.fidelity
    if model.checked_through and run.newest_traffic_day:
        yield "backlog_seconds", {}, max(0, (run.newest_traffic_day - model.checked_through).total_seconds())
    if model.newest and model.newest.rows:
        yield "rows", {}, model.newest.rows
        yield "label_coverage_ratio", {}, model.newest.labelled / model.newest.rows
    yield "rows_set_aside", {}, model.set_aside.rows if model.set_aside else 0
    yield "rows_set_aside_ratio", {}, model.set_aside.share if model.set_aside else 0
    yield "unreadable_dates", {}, model.set_aside.failed_days if model.set_aside else 0
    yield "shrunken_dates", {}, model.shrunken_days
    yield "messages_waiting", {}, len(model.waiting_messages)
    yield (
        "pages_undelivered",
        {},
        len({each.incident_id for each in model.waiting_messages if each.is_undelivered_page}),
    )
    yield "destinations_missing", {}, model.missing_urls


def _losses(model: MetricsSnapshot) -> Iterator[Reading]:
    if model.judged:
        yield "loss", {}, model.judged.loss
        yield "reference_loss", {}, model.judged.reference_loss
    for feature in model.features:
        labels = {"feature": feature.name}
        yield "feature_shap_loss", labels, feature.shap_loss
        yield "feature_reference_shap_loss", labels, feature.reference
        yield "feature_excess", labels, feature.excess
        yield "feature_statistic", labels, feature.statistic


def _performance(model: MetricsSnapshot) -> Iterator[Reading]:
    if model.measured:
        yield "performance_day_timestamp_seconds", {}, _seconds(model.measured[0].day)
    for row in model.measured:
        yield _of_group("performance", row, row.measured)
        if not row.segment:
            yield _of_group("performance_low", row, row.low)
            yield _of_group("performance_high", row, row.high)
    for row in model.estimated:
        yield _of_group("performance_estimate", row, row.estimated)
        if not row.segment and row.metric == "loss":
            yield "performance_estimate_includes_harm", {}, row.includes_harm


def _of_group(name: str, row: AnyRow, value: float | None) -> Reading:
    if row.segment:
        return f"segment_{name}", {"segment": row.segment, "value": row.value, "metric": row.metric}, value
    return name, {"metric": row.metric}, value


def _incidents(model: MetricsSnapshot, now: datetime) -> Iterator[Reading]:
    for incident in model.incidents:
        key = {"incident": str(incident.id)}
        confirmed = incident.added_loss is not None if incident.confirmed is None else incident.confirmed
        diagnosis = {
            "origin": incident.origin,
            "owner": OWNERS.get(incident.origin, ""),
            "kind": incident.kind,
            "cause": str(incident.cause or incident.id),
            "started_on": incident.started_on.isoformat(),
            "summary": incident.summary[:LONGEST_SUMMARY],
            "segment": ", ".join(f"{name} is {value}" for name, value in (incident.segment or {}).items()),
            "confirmed": str(confirmed).lower(),
            "report_url": incident.report_url or "",
        }
        yield "incident_open", {**key, "feature": incident.feature, "severity": incident.severity}, 1
        yield "incident_info", key | {name: text for name, text in diagnosis.items() if text}, 1
        yield "incident_added_loss_ratio", key, incident.added_loss
        impact = Impact(**incident.impact or {})
        yield "incident_impact_rows", key, impact.rows
        yield "incident_impact_flipped", key, impact.flipped
        priced = {"unit": impact.unit or "", "estimated": str(impact.estimated).lower()}
        yield "incident_impact_cost", key | priced, impact.cost
        yield "incident_muted", key, (_seconds(incident.muted_until) or 0) > now.timestamp()
        yield "incident_acknowledged", key, incident.acknowledged_by is not None
    for page in model.missed_pages:
        yield "incident_missed", {"incident": str(page.id), "summary": page.summary[:LONGEST_SUMMARY]}, 1


def _drift(model: MetricsSnapshot) -> Iterator[Reading]:
    yield "drift_day_timestamp_seconds", {}, _seconds(model.drift_day)
    for column in model.drift:
        labels = {"subject": column.subject, "name": column.name}
        yield "drift_score", labels, column.score
        yield "drift_threshold", labels, column.threshold
    for counts in model.drift_counts:
        yield "drift_tested_columns", {"subject": counts.subject}, counts.tested
        yield "drift_drifted_columns", {"subject": counts.subject}, counts.drifted


def _seconds(when: date | None) -> float | None:
    """Unix time. A day is its midnight in UTC, and SQLite's times without a zone are UTC."""
    if when is None:
        return None
    moment = when if isinstance(when, datetime) else datetime.combine(when, time())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
