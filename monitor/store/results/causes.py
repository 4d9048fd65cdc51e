"""Links the pages of several models that one broken column has opened. A cause has the id of its first page."""

from collections import defaultdict
from datetime import date, timedelta

from sqlalchemy import Connection, exists, func, select, update

from monitor.incidents.public import Record
from monitor.store.results.incidents import record
from monitor.store.results.schema import baselines, days
from monitor.store.results.schema import incidents as table

_CAUSE = func.coalesce(table.c.cause, table.c.id)
_LONGEST_GAP = timedelta(days=31)  # between the batches of sparse traffic


def link(connection: Connection, model: str) -> None:
    """A link stays once it is made, since alerts and messages go by it. Nobody else may link meanwhile."""
    broken = select(table).filter_by(severity="page", origin="input")
    for page in map(record, connection.execute(broken.filter_by(model=model, cause=None)).mappings().all()):
        start, by_cause = page["started_on"], defaultdict[int, list[Record]](list)
        near = table.c.started_on.between(start - _LONGEST_GAP, start + _LONGEST_GAP)
        for other in map(record, connection.execute(broken.where(table.c.model != model, near)).mappings()):
            if _columns(page) & _columns(other):
                by_cause[other["cause"] or other["id"]].append(other)
        gaps = {
            cause: abs(min(each["started_on"] for each in own) - start)
            for cause, own in by_cause.items()
            if all(_began_together(connection, page, each) for each in own)
        }
        # Only the nearest, or a model with few days would join two causes that lie between its batches.
        if same := [cause for cause, gap in gaps.items() if gap == min(gaps.values())]:
            connection.execute(update(table).where(_CAUSE.in_([*same, page["id"]])).values(cause=min(same)))


def _began_together(connection: Connection, *pair: Record) -> bool:
    """On one day. A model that had no rows on that day shows it with its next."""
    first, second = sorted(pair, key=lambda each: each["started_on"])
    if first["started_on"] == second["started_on"]:
        return True
    if (first["recovered_on"] or date.max.isoformat()) <= second["started_on"].isoformat():
        return False
    between = days.c.day >= first["started_on"], days.c.day < second["started_on"]
    had_rows = exists().where(
        days.c.baseline_id == baselines.c.id, baselines.c.model == second["model"], days.c.rows > 0
    )
    return not connection.scalar(select(had_rows.where(*between)))


def _columns(page: Record) -> set[str]:
    """That it blames."""
    return set() if page["withdrawn"] else {*page["features"], *(page["repair"] or {}).get("columns", ())}
