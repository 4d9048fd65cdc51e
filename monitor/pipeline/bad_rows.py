"""Counts the rows of due days that cannot be read, and decides which days fail for them."""

import logging
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import groupby

from monitor.models.inputs import Input
from monitor.project.project import Project
from monitor.store.traffic import bad_rows
from monitor.traffic.rows import BadRows, Traffic

WARNED_DAYS = 5

logger = logging.getLogger(__name__)


def screen_days(
    project: Project, name: str, traffic: Traffic, version: str | None, inputs: Sequence[Input], days: Iterable[date]
) -> dict[date, str]:
    """Store and warn of the bad rows of these days. Returns the days that must not be computed, each with why."""
    due, settings = set(days), project.settings.model_named(name)
    if not due:
        return {}
    version = version if settings.columns.version else None
    found: dict[date, BadRows] = {}
    for _, pairs in groupby(enumerate(sorted(due)), lambda pair: pair[1].toordinal() - pair[0]):
        consecutive = [day for _, day in pairs]
        found |= traffic.bad_rows(inputs, consecutive[0], consecutive[-1], version)
    with project.database.write() as connection:
        bad_rows.save(connection, name, version, due, found)
    computed = [day for day, bad in found.items() if not bad.fail_the_day]
    for day in computed[-WARNED_DAYS:]:
        logger.warning("%s", found[day].sentence(day))
    if earlier := computed[:-WARNED_DAYS]:
        rows = sum(found[day].rows for day in earlier)
        logger.warning("%s more rows were set aside from %s to %s.", f"{rows:,}", earlier[0], earlier[-1])
    return {day: bad.sentence(day) for day, bad in found.items() if bad.fail_the_day}
