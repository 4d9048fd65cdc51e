"""The step after detection that counts what each page has cost, on all its rows."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from datetime import date

from monitor.errors import InputError
from monitor.incidents.impact import Impact
from monitor.incidents.public import Record
from monitor.pipeline.performance import REFITTED_ROWS
from monitor.pipeline.stored_history import StoredFamily, stored_families
from monitor.project.periods import current_periods, digest
from monitor.project.project import Project
from monitor.remedies.impact import has_impact, impact_by_day
from monitor.store.results import impacts, incidents
from monitor.store.results.impacts import CountedDay
from monitor.watching.affected import AffectedRows
from monitor.watching.known_faults import incident_of, proven_faults

logger = logging.getLogger(__name__)


def update_impacts(project: Project, name: str, refitted_rows: int = REFITTED_ROWS) -> None:
    """Bring each page's impact up to date. It reads no rows if no day and no fault has changed."""
    with project.database.read() as connection:
        stored = incidents.find(connection, name)
        if not (pages := [row for row in stored if row["severity"] == "page" or row["impact"]]):
            return
        counted = impacts.of_model(connection, name)
    if not (families := stored_families(project, current_periods(project, name))):
        return
    ledger = _Ledger(project, name, stored, families, refitted_rows)
    for page in reversed(pages):
        before = counted.get(page["id"], {})
        now = ledger.days_of(page, before) if has_impact(page) else {}
        total = asdict(Impact.total(now[day].impact for day in sorted(now))) if now else None
        if (now, total) != (before, page["impact"]):
            with project.database.write() as connection:
                impacts.replace(connection, page["id"], before, now)
                incidents.change(connection, page["id"], {"impact": total})


class _Ledger:
    """Counts a page's days. Those whose fault was only fitted anew change little, so take turns within `room` rows."""

    def __init__(
        self,
        project: Project,
        name: str,
        stored: Sequence[Record],
        families: Sequence[StoredFamily],
        room: int,
    ) -> None:
        self._settings, self._stored, self._families = project.settings.model_named(name), stored, families
        self._faults, self._room = proven_faults(map(incident_of, stored)), room
        self._tested = {day for each in families for day in each.tested if each.stored[day].watched}

    def days_of(self, page: Record, before: Mapping[date, CountedDay]) -> dict[date, CountedDay]:
        """A day whose rows are gone keeps what was counted of it."""
        parts = [part for part in incident_of(page).parts if part.is_fault]
        tested = self._tested
        days = [day for day in {*tested, *before} if any(part.covers(day.toordinal()) for part in parts)]
        now, due = {day: before[day] for day in days if day in before}, {}
        for day in sorted(tested.intersection(days), reverse=True):
            wanted = self._wanted(day)
            if day not in before or before[day].rows_digest != wanted.rows_digest:
                due[day] = wanted
            elif before[day].fit_digest != wanted.fit_digest and self._room > 0:
                due[day] = wanted
                self._room -= sum(each.rows.get(day, 0) for each in self._families)
        counted = self._count(page, sorted(due)) if due else {}
        for day, wanted in due.items():
            now[day] = replace(wanted, impact=counted.get(day) or before.get(day, wanted).impact)
        return now

    def _wanted(self, day: date) -> CountedDay:
        """The digests that a current count of the day would have, with an empty impact."""
        records = [(key, own[day]) for each in self._families for key, own in each.index.items() if day in own]
        rows = [(key, own.fingerprint, own.rows) for key, own in records]
        faults = [each for each in self._faults if each.covers(day.toordinal())]
        fits = [
            (e.kind, e.onset, e.repair, e.rows, e.values, e.figures if e.origin == "world" else None) for e in faults
        ]
        return CountedDay(digest([rows, self._settings.costs])[:16], digest(fits)[:16], Impact())

    def _count(self, page: Record, days: Sequence[date]) -> dict[date, Impact]:
        try:
            return impact_by_day(AffectedRows(page, self._stored, [each.watched for each in self._families]), days)
        except InputError as error:  # such as a retired version whose file is gone, which must not stop the night
            logger.warning("The impact of incident %s, from %s on, stays unknown. %s", page["id"], days[0], error)
            return {}
