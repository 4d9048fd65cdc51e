"""Stored performance: each day's sums, and the daily metrics made from them."""

import json
import operator
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import reduce
from itertools import groupby

from sqlalchemy import Connection, and_, delete, select

from monitor.config.settings import ModelSettings
from monitor.incidents.incident import Hypothesis
from monitor.performance.estimates import HISTORY_DAYS
from monitor.performance.periods import Every, PerformanceDay, PerformanceHistory, PeriodPerformance, start_of
from monitor.performance.sums import PerformanceSums
from monitor.store.bulk import insert_many, upsert
from monitor.store.results import incidents
from monitor.store.results.performance_schema import (
    performance_days,
    performance_metrics,
    performance_sums,
)
from monitor.store.results.schema import baselines, days
from monitor.watching.known_faults import breaks_on, input_breaks

_SERVED = days.join(baselines).outerjoin(
    performance_sums, and_(performance_sums.c.baseline_id == days.c.baseline_id, performance_sums.c.day == days.c.day)
)
_COUNTS = and_(days.c.in_force, days.c.rows > 0, ~baselines.c.superseded)


@dataclass(frozen=True)
class ServedDay:
    """A day on which one version served, without its sums."""

    baseline_id: int
    day: date
    rows: int
    labelled: int
    fingerprint: str
    segments: str | None  # as `segments_text` gives them; None if nobody has tried to measure the day
    known: bool
    repairs: str | None  # a digest of those with which it was last measured, or tried; empty for none
    repaired: bool | None  # whether its estimates were made from repaired rows


def segments_text(segments: Sequence[str]) -> str:
    return json.dumps(sorted(segments))


def save(
    connection: Connection, baseline_id: int, measured: Mapping[date, PerformanceSums], repaired: Collection[date] = ()
) -> None:
    """Replace the sums of days that are stored."""
    rows = [
        {"baseline_id": baseline_id, "day": day, "segments": segments_text(sums.segments), "sums": sums.to_bytes()}
        | {"repairs": "", "repaired": day in repaired}
        for day, sums in measured.items()
        if sums.rows
    ]
    upsert(connection, performance_sums, rows)


def mark_tried(connection: Connection, baseline_id: int, repairs: Mapping[date, str], segments: Sequence[str]) -> None:
    """Record that these days need not be read again for these repairs and segments. Sums that they have stay."""
    common = {"baseline_id": baseline_id, "segments": segments_text(segments)}
    upsert(connection, performance_sums, [common | {"day": day, "repairs": each} for day, each in repairs.items()])


def served_days(connection: Connection, model: str) -> list[ServedDay]:
    """In the order of time."""
    c, own = days.c, performance_sums.c
    query = (
        select(c.baseline_id, c.day, c.rows, c.labelled, c.fingerprint, own.segments, own.sums.is_not(None))
        .add_columns(own.repairs, own.repaired)
        .select_from(_SERVED)
        .where(baselines.c.model == model, _COUNTS)
        .order_by(c.day, c.baseline_id)
    )
    return [ServedDay(*row) for row in connection.execute(query)]


def group_by_day(served: Iterable[ServedDay]) -> dict[date, list[ServedDay]]:
    by_day = defaultdict(list)
    for each in served:
        by_day[each.day].append(each)
    return by_day


def outlines(
    by_day: Mapping[date, Sequence[ServedDay]], settings: ModelSettings, breaks: Sequence[Hypothesis]
) -> list[PerformanceDay]:
    """Each day over all its versions, without its sums."""
    newest, found = max(by_day, default=date.min), []
    for day, versions in by_day.items():
        rows, labelled = sum(each.rows for each in versions), sum(each.labelled for each in versions)
        final, broken = (newest - day).days >= settings.labels_final_after_days, bool(breaks_on(day, breaks))
        repaired = (all if broken else any)(each.repaired for each in versions)
        found.append(PerformanceDay(day, rows, labelled, final, None, broken, repaired))
    return found


def breaks_of(connection: Connection, model: str) -> list[Hypothesis]:
    """The model's faults of the inputs that have paged."""
    return input_breaks(incidents.find(connection, model))


def read_history(
    connection: Connection,
    model: str,
    settings: ModelSettings,
    every: Every | None = "day",
    since: date | None = None,
    until: date | None = None,
    segments: Collection[str] | None = None,
) -> PerformanceHistory:
    """The periods from `since` on, with the earlier days that their estimates need. Other segments are not kept."""
    breaks, first = breaks_of(connection, model), start_of(since, every) if since else date.min
    by_day = group_by_day(served_days(connection, model))
    known = {day for day, versions in by_day.items() if all(each.known for each in versions)}
    chosen = [each for each in outlines(by_day, settings, breaks) if each.day <= (until or date.max)]
    earlier = [each for each in chosen if each.day < first and each.day in known and each.teaches(settings)]
    wanted = [*earlier[-HISTORY_DAYS:], *(each for each in chosen if each.day >= first)]
    sums = _load_sums(connection, model, known & {each.day for each in wanted}, first, segments)
    return PerformanceHistory([replace(each, sums=sums.get(each.day)) for each in wanted], settings, every, since)


def read_performance(
    connection: Connection,
    model: str,
    settings: ModelSettings,
    by: str | None = None,
    every: Every | None = "day",
    since: date | None = None,
    until: date | None = None,
) -> list[PeriodPerformance]:
    """For all rows, or for each value of the segment `by`. Where `every` is None, the range is one period."""
    return read_history(connection, model, settings, every, since, until, [by] if by else []).by(by)


def _load_sums(
    connection: Connection, model: str, wanted: Collection[date], first: date, segments: Collection[str] | None
) -> dict[date, PerformanceSums]:
    found = {}
    if wanted:
        query = (
            select(days.c.day, performance_sums.c.sums)
            .select_from(_SERVED)
            .where(baselines.c.model == model, _COUNTS, days.c.day.between(min(wanted), max(wanted)))
            .order_by(days.c.day, days.c.baseline_id)
        )
        for day, rows in groupby(connection.execute(query.execution_options(yield_per=50)), lambda row: row.day):
            if day in wanted:
                sums = reduce(operator.add, (PerformanceSums.from_bytes(row.sums, segments) for row in rows))
                found[day] = sums if day >= first else sums.coarse()
    return found


def metric_fingerprints(connection: Connection, model: str) -> dict[date, str]:
    query = select(performance_days.c.day, performance_days.c.fingerprint).filter_by(model=model)
    return {row.day: row.fingerprint for row in connection.execute(query)}


def replace_metrics(
    connection: Connection,
    model: str,
    since: date,
    fingerprints: Mapping[date, str],
    measured: Collection[date],
    by_segment: Iterable[tuple[str, Sequence[PeriodPerformance]]],
) -> None:
    """Replace the daily metrics from `since` on. The segment of all rows has an empty name."""
    connection.execute(delete(performance_days).filter_by(model=model).where(performance_days.c.day >= since))
    own = [(model, day, mark, day in measured) for day, mark in fingerprints.items() if day >= since]
    insert_many(
        connection, performance_days, dict(zip(performance_days.c.keys(), zip(*own, strict=True), strict=False))
    )
    for segment, entries in by_segment:
        rows = [
            (
                model, entry.start, segment, entry.segment or "", name, entry.rows, entry.labelled, value,
                *(entry.intervals[name] or (None, None)), entry.estimated[name], entry.includes_harm,
            )
            for entry in entries
            if not segment or entry.segment is not None
            for name, value in entry.metrics.items()
        ]  # fmt: skip
        columns = zip(performance_metrics.c.keys(), zip(*rows, strict=True), strict=False)
        insert_many(connection, performance_metrics, dict(columns))
