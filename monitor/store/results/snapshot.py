"""The present state of each model, as the metrics need it. Its cost does not grow with history."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Integer, Row, and_, bindparam, cast, func, or_, select

from monitor.store.results import outbox
from monitor.store.results.drift_schema import drift_days, drift_scores
from monitor.store.results.outbox_schema import incident_reports, paging_states, seen_pages
from monitor.store.results.performance_schema import performance_days, performance_metrics
from monitor.store.results.schema import baselines, days, feature_days, features, incidents, models
from monitor.store.results.series import across_versions
from monitor.store.traffic import bad_rows

# Drift scores this much older than the newest day no longer describe the present.
DRIFT_SHELF_LIFE = timedelta(days=7)
MISSED_PAGES_SHOWN_FOR = timedelta(days=1)
MOST_SEGMENT_VALUES = 20
SEGMENT_METRICS = ("loss", "mae", "roc_auc")

AnyRow = Row[*tuple[Any, ...]]


@dataclass
class MetricsSnapshot:
    """One model. What has not been computed is None or empty."""

    name: str
    run: AnyRow | None  # its row of `models`
    incidents: list[AnyRow]  # the open ones
    checked_through: date | None = None  # the last day that a run has reached, with traffic or without
    newest: AnyRow | None = None  # totals of the newest day
    judged: AnyRow | None = None  # totals of the newest day that had labels enough
    features: Sequence[AnyRow] = ()
    drift_day: date | None = None
    drift: Sequence[AnyRow] = ()
    drift_counts: Sequence[AnyRow] = ()
    measured: Sequence[AnyRow] = ()  # performance on the newest day whose labels are in
    estimated: Sequence[AnyRow] = ()  # and on the newest day
    set_aside: bad_rows.RecentBadRows | None = None
    shrunken_days: int = 0
    waiting_messages: Sequence[outbox.StuckMessage] = ()
    missing_urls: int = 0
    missed_pages: Sequence[AnyRow] = ()  # that began and ended between two runs


# The statements are built once, which costs more than running them. They are given the ids of a model's baselines,
# since from a join on its name SQLite plans a scan of all history.
_of_the_model = and_(days.c.baseline_id.in_(bindparam("baselines", expanding=True)), days.c.in_force)
_on_the_day = and_(_of_the_model, days.c.day == bindparam("day"))
_pinned: Any = bindparam("pinned", expanding=True)
_limit = bindparam("limit", type_=Integer)

_TOTALS = (
    select(
        func.sum(days.c.rows).label("rows"),
        func.sum(days.c.labelled).label("labelled"),
        across_versions(days.c.loss).label("loss"),
        across_versions(baselines.c.reference_loss).label("reference_loss"),
    )
    .select_from(days.join(baselines))
    .where(_on_the_day)
)
_shap_loss = across_versions(feature_days.c.shap_loss).label("shap_loss")
_reference = across_versions(features.c.reference_shap_loss).label("reference")
_statistic = func.max(feature_days.c.statistic).label("statistic")
_FEATURES = (
    select(features.c.name, _shap_loss, _reference, across_versions(feature_days.c.excess).label("excess"), _statistic)
    .select_from(days.join(feature_days))
    .join(features, and_(features.c.baseline_id == days.c.baseline_id, features.c.feature == feature_days.c.feature))
    .where(_on_the_day)
    .group_by(features.c.name)
    .order_by(
        features.c.name.in_(_pinned).desc(),
        _statistic.desc().nulls_last(),
        func.abs(_shap_loss - _reference).desc().nulls_last(),
        features.c.name,
    )
    .limit(_limit)
)
# Of versions that served side by side, the busier one.
_DRIFT_DAY = (
    select(days.c.baseline_id, days.c.day)
    .select_from(days)
    .join(drift_days, and_(drift_days.c.baseline_id == days.c.baseline_id, drift_days.c.day == days.c.day))
    .where(_of_the_model, days.c.day >= bindparam("day"))
    .order_by(days.c.day.desc(), days.c.rows.desc())
    .limit(1)
)
_scores_of_the_day = and_(drift_scores.c.baseline_id == bindparam("baseline"), drift_scores.c.day == bindparam("day"))
_DRIFT = (
    select(drift_scores.c.subject, drift_scores.c.name, drift_scores.c.score, drift_scores.c.threshold)
    .where(_scores_of_the_day, drift_scores.c.score.is_not(None))
    .order_by(
        or_(drift_scores.c.name.in_(_pinned), drift_scores.c.subject == "prediction").desc(),
        (drift_scores.c.score / drift_scores.c.threshold).desc(),
        drift_scores.c.name,
    )
    .limit(_limit)
)
_DRIFT_COUNTS = (
    select(
        drift_scores.c.subject,
        func.count(drift_scores.c.score).label("tested"),
        func.sum(cast(drift_scores.c.drifted, Integer)).label("drifted"),
    )
    .where(_scores_of_the_day)
    .group_by(drift_scores.c.subject)
)
_BASELINES = select(baselines.c.id, baselines.c.model, baselines.c.checked_through).where(~baselines.c.superseded)
_OPEN_INCIDENTS = (
    select(
        *(column for column in incidents.c if column.name != "details"),
        incidents.c.details["segment"].label("segment"),
        incidents.c.details["confirmed"].as_boolean().label("confirmed"),
        incident_reports.c.url.label("report_url"),
    )
    .select_from(incidents.outerjoin(incident_reports))
    .where(incidents.c.resolved_on.is_(None))
    .order_by(incidents.c.id)
)
_SHRUNKEN_DAYS = (
    select(baselines.c.model, func.count(days.c.day.distinct()))
    .select_from(days.join(baselines))
    .where(days.c.refused_fingerprint.is_not(None), ~baselines.c.superseded)
    .group_by(baselines.c.model)
)
_MISSING_URLS = select(paging_states.c.model, paging_states.c.missing_urls)
_MISSED_PAGES = (
    select(incidents.c.id, incidents.c.model, incidents.c.summary)
    .join(seen_pages)
    .where(seen_pages.c.missed_at > bindparam("since"), incidents.c.resolved_on.is_not(None))
    .where(incidents.c.acknowledged_by.is_(None))
    .order_by(incidents.c.id)
)
_MEASURED_DAY = (
    select(performance_days.c.day)
    .where(performance_days.c.model == bindparam("model"), performance_days.c.measured)
    .order_by(performance_days.c.day.desc())
    .limit(1)
)
_metric = performance_metrics.c
_performance_of_the_day = select(performance_metrics).where(
    _metric.model == bindparam("model"), _metric.day == bindparam("day")
)
_ALL_ROWS = _performance_of_the_day.where(_metric.segment == "")
# Each value has the loss and one more of these metrics.
_BUSIEST_VALUES = (
    _performance_of_the_day.where(_metric.segment != "", _metric.metric.in_(SEGMENT_METRICS))
    .order_by(_metric.rows.desc(), _metric.segment, _metric.value)
    .limit(2 * MOST_SEGMENT_VALUES)
)


def read_snapshots(connection: Connection, names: Sequence[str], most_features: int) -> list[MetricsSnapshot]:
    """The named models, each with its features that are in open incidents, and its top movers up to the cap."""
    if connection.dialect.name == "postgresql":
        # An answer after Prometheus has stopped waiting is of no use.
        connection.exec_driver_sql("SET LOCAL statement_timeout = '10s'")
    runs = {row.name: row for row in connection.execute(select(models))}
    still_open = defaultdict(list)
    for incident in connection.execute(_OPEN_INCIDENTS):
        still_open[incident.model].append(incident)
    counting = defaultdict(list)
    for baseline in connection.execute(_BASELINES):
        counting[baseline.model].append(baseline)
    found = [MetricsSnapshot(name, runs.get(name), still_open[name]) for name in names]
    set_aside = bad_rows.recent(connection)
    shrunken = {row[0]: row[1] for row in connection.execute(_SHRUNKEN_DAYS)}
    now = datetime.now(UTC)
    waiting, missing = outbox.stuck(connection, now), {row[0]: row[1] for row in connection.execute(_MISSING_URLS)}
    missed = connection.execute(_MISSED_PAGES, {"since": now - MISSED_PAGES_SHOWN_FOR}).all()
    for model in found:
        model.set_aside = set_aside.get(model.name)
        model.shrunken_days, model.missing_urls = shrunken.get(model.name, 0), missing.get(model.name, 0)
        model.waiting_messages = [message for message in waiting if message.model == model.name]
        model.missed_pages = [page for page in missed if page.model == model.name]
        own = counting[model.name]
        model.checked_through = max(filter(None, (baseline.checked_through for baseline in own)), default=None)
        if model.run is not None and model.run.newest_day is not None:
            _add_series(connection, model, model.run, [baseline.id for baseline in own], most_features)
            model.estimated = _performance(connection, model.name, model.run.newest_day)
            if day := connection.scalar(_MEASURED_DAY, {"model": model.name}):
                is_newest = day == model.run.newest_day
                model.measured = model.estimated if is_newest else _performance(connection, model.name, day)
    return found


def _performance(connection: Connection, name: str, day: date) -> list[AnyRow]:
    chosen = {"model": name, "day": day}
    return [row for query in (_ALL_ROWS, _BUSIEST_VALUES) for row in connection.execute(query, chosen)]


def _add_series(
    connection: Connection, model: MetricsSnapshot, run: AnyRow, baseline_ids: list[int], most: int
) -> None:
    newest, judged = run.newest_day, run.judged_through
    pinned = sorted({name for incident in model.incidents for name in incident.features})
    common = {"baselines": baseline_ids, "pinned": pinned}
    model.newest = connection.execute(_TOTALS, {**common, "day": newest}).one()
    if judged is not None:
        on_judged = {**common, "day": judged, "limit": max(most, len(pinned))}
        model.judged = model.newest if judged == newest else connection.execute(_TOTALS, on_judged).one()
        model.features = connection.execute(_FEATURES, on_judged).all()
    if tested := connection.execute(_DRIFT_DAY, {**common, "day": newest - DRIFT_SHELF_LIFE}).first():
        # A feature has two scores, for its values and for its SHAP loss.
        on_tested = {**common, "baseline": tested.baseline_id, "day": tested.day, "limit": most + 2 * len(pinned)}
        model.drift_day = tested.day
        model.drift = connection.execute(_DRIFT, on_tested).all()
        model.drift_counts = connection.execute(_DRIFT_COUNTS, on_tested).all()
