"""Tests the unfinished day. Only a page is stored, which the night then takes on."""

import logging
import math
from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np
from sqlalchemy import Connection

from monitor.incidents.incident import Incident
from monitor.incidents.public import Record
from monitor.incidents.records import UNFINISHED_DAY, findings_of, from_record
from monitor.incidents.tracker import IncidentTracker
from monitor.pipeline.replay import stored_driver
from monitor.pipeline.stored_history import StoredFamily, stored_families
from monitor.project.periods import current_periods
from monitor.project.project import Project
from monitor.project.sources import open_traffic
from monitor.remedies.trying import without_labels
from monitor.remedies.unfinished_day import gross_breaks
from monitor.scoring.daily_sums import problem_of
from monitor.store.results import causes, incidents, outbox
from monitor.traffic.rows import Rows
from monitor.watching.repairing import Watched

_MOST_ROWS, _MOST_CELLS = 20_000, 2_000_000  # of a bigger day, a fair part is read

logger = logging.getLogger(__name__)


def look_at_today(project: Project, name: str, today: date | None = None) -> str:
    """Page for a gross break in the rows so far. Returns what was done, in a sentence."""
    settings, today = project.settings.model_named(name), today or project.today(name)
    with project.database.lock(f"model {name}"):
        with project.database.read() as connection:
            through, stored = outbox.checked_through(connection, name) or date.min, incidents.find(connection, name)
        families = stored_families(project, current_periods(project, name), through)
        serving = [each for each in families if today > each.root.record.reference_end and each.root.serves(today)]
        if not serving or settings.is_excluded(today):
            return f"Today was not tested: {'it is excluded' if serving else 'no baseline is ready for it'}."
        if not (stamp := open_traffic(project, name).stamps(today, today).get(today)):
            return "Today has no rows yet."
        width = max(len(each.scorer.baseline.inputs) for each in serving)
        shards = math.ceil(stamp.rows / min(_MOST_ROWS, max(_MOST_CELLS // width, 1000)))
        if not (parts := list(_scorable(serving, today, shards))):
            return f"Today was not tested: none of its {stamp.rows:,} rows can be scored."
        untested = (day for each in families for day in each.tested if not each.stored[day].watched)
        detector = stored_driver(project, families, min([today, *untested])).recalled()
        pages = gross_breaks(detector, today, parts, lambda found: _is_news(found, stored))
        if pages:
            with project.database.lock("causes"), project.database.write() as connection:
                for page in pages:
                    _store(connection, page, _row_of(page, stored, detector.tracker), serving, today, stamp.rows)
                causes.link(connection, name)
    found = f"{len(pages)} new gross break{'s' * (len(pages) > 1)}" if pages else "no new gross break"
    return f"Today's {stamp.rows:,} row{'s' * (stamp.rows > 1)} so far: {found}."


def _scorable(families: Sequence[StoredFamily], today: date, shards: int) -> Iterator[tuple[Watched, Rows]]:
    for family in families:
        root = family.scorer
        if not (batches := list(root.read_family(today, today, 0, shards))):
            continue
        rows = without_labels(Rows.concat(batches))
        versions = root.deployment.scoring_versions(root.version, rows)
        unscored = {each: reason for each in sorted(set(versions)) if (reason := problem_of(root.for_version(each)))}
        for reason in unscored.values():
            logger.warning("Some of today's rows of %r were not tested. %s", root.name, reason)
        if len(rows := rows.take(~np.isin(versions, list(unscored)))):
            yield family.watched, rows


def _is_news(found: Incident, stored: Sequence[Record]) -> bool:
    """More rows may name a break otherwise, so an earlier look's page stands for all that shares an input with it."""
    features = {name for part in found.parts for name in part.features}
    for row in (row for row in stored if row["severity"] == "page" and not row["resolved_on"]):
        is_alike = row["origin"] == found.lead.origin and (row["origin"] == "serving" or features & {*row["features"]})
        if row["id"] == found.id or (is_alike and row.get(UNFINISHED_DAY)):
            return False
    return True


def _row_of(page: Incident, stored: Sequence[Record], like: IncidentTracker) -> Record | None:
    """That of the notice which the page was until now, or of the fault that has come back."""
    alone = IncidentTracker([page], like.near, like.relapse_days)
    known = (row for row in stored if row["noticed_on"].toordinal() == page.noticed)
    return next((row for row in known if alone.find(from_record(row), set()) is not None), None)


def _store(
    connection: Connection,
    page: Incident,
    row: Record | None,
    serving: Sequence[StoredFamily],
    today: date,
    rows: int,
) -> None:
    fields = findings_of(page) | {UNFINISHED_DAY: today.isoformat()}
    fields["summary"] += f"; the day is not over, and has {rows:,} row{'s' * (rows > 1)} so far"
    if row:
        incidents.change(connection, number := row["id"], fields)
    else:
        records = [period.record for family in serving for period in family.members.values()]
        baseline = max(records, key=lambda record: record.version == page.version)
        number = incidents.add(connection, fields | {"model": baseline.model, "baseline_id": baseline.id})
    incidents.set_change_points(connection, number, {"onset": date.fromordinal(page.started)})
