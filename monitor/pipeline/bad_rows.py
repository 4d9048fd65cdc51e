"""Counts the rows of due days that cannot be read, and decides which days fail for them.

That takes a pass of its own, so it is done only for a day whose sums lack rows, or that had bad rows before.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from itertools import groupby

from monitor.errors import InputError
from monitor.models.inputs import Input
from monitor.project.monitored import Monitored
from monitor.project.project import Project
from monitor.scoring.scorer import Scorer
from monitor.store.results.baselines import BaselineRecord
from monitor.store.traffic import bad_rows
from monitor.traffic.rows import BadRows, Traffic

WARNED_DAYS = 5

logger = logging.getLogger(__name__)


def counted_version(project: Project, record: BaselineRecord) -> str | None:
    """The version under which a baseline's bad rows are stored; None unless it reads that one's rows alone."""
    return record.version if project.versions(record.model).picked_for(record.version) == [record.version] else None


def screen_baseline(monitored: Monitored, days: Iterable[date], again: bool = False) -> dict[date, str]:
    """`screen_days`, for the rows that a stored baseline reads."""
    assert monitored.record is not None
    project, version = monitored.project, counted_version(monitored.project, monitored.record)
    return screen_days(
        project, monitored.name, monitored.traffic, version, monitored.baseline.inputs, days, monitored, again
    )


def screen_days(
    project: Project,
    name: str,
    traffic: Traffic,
    version: str | None,
    inputs: Sequence[Input],
    days: Iterable[date],
    scorer: Scorer | None = None,
    again: bool = True,
) -> dict[date, str]:
    """Store and warn of the bad rows of these days. Returns the days that must not be computed, each with why.

    With a `scorer`, the rows that it cannot score are bad too. Only a count that is made `again` clears what is
    stored for a day: within a run, that is what another baseline has just found.
    """
    if not (due := set(days)):
        return {}
    found: dict[date, BadRows] = {}
    for _, pairs in groupby(enumerate(sorted(due)), lambda pair: pair[1].toordinal() - pair[0]):
        consecutive = [day for _, day in pairs]
        found |= traffic.bad_rows(inputs, consecutive[0], consecutive[-1], version)
        for day, bad in _unscorable(scorer, consecutive).items() if scorer else ():
            found[day] = replace(found[day], rows=found[day].rows + bad.rows) if day in found else bad
    found = dict(sorted(found.items()))
    with project.database.write() as connection:
        bad_rows.save(connection, name, version, due if again else (), found)
    computed = [day for day, bad in found.items() if not bad.fail_the_day]
    for day in computed[-WARNED_DAYS:]:
        logger.warning("%s", found[day].sentence(day))
    if earlier := computed[:-WARNED_DAYS]:
        rows = sum(found[day].rows for day in earlier)
        logger.warning("%s more rows were set aside from %s to %s.", f"{rows:,}", earlier[0], earlier[-1])
    return {day: bad.sentence(day) for day, bad in found.items() if bad.fail_the_day}


def _unscorable(scorer: Scorer, days: Sequence[date]) -> dict[date, BadRows]:
    try:
        return scorer.unscorable_rows(days[0], days[-1])
    except InputError:  # a day that cannot be read at all fails when its turn comes, and those before it are done
        half = len(days) // 2
        return _unscorable(scorer, days[:half]) | _unscorable(scorer, days[half:]) if half else {}
