"""Keeps the stored surrogates of a model without a file up to date. The caller holds the model's lock."""

from datetime import date
from typing import TYPE_CHECKING

from monitor.project.periods import current_periods
from monitor.project.project import Project
from monitor.project.surrogates import new_surrogates, stored_surrogates
from monitor.store.results import incidents, surrogates

if TYPE_CHECKING:
    from monitor.surrogate.surrogates import Surrogates


def follow_days(project: Project, name: str, last: date) -> None:
    """Learn the days up to `last`, once the reference has been learned or has a baseline."""
    if found := stored_surrogates(project, name, reload=True):
        anew = not found.are_fitted  # as after the config was changed, and changed back
        if anew and not any(period.record.frozen_at for period in current_periods(project, name)):
            return
        if found.follow(last, _accepted_faults(project, name)) or anew:
            _save(project, name, found, anew)


def fit_anew(project: Project, name: str) -> None:
    """Learn the reference as it is now, and again the days that had been followed."""
    if old := stored_surrogates(project, name, reload=True):
        new = new_surrogates(project, name)
        new.follow(old.through if old.are_fitted else date.min)
        _save(project, name, new, anew=True)


def _accepted_faults(project: Project, name: str) -> int:
    with project.database.read() as connection:
        serving = [each["id"] for each in incidents.find(connection, name) if each["origin"] == "serving"]
        actions = incidents.actions_on(connection, serving)
    return sum(each["action"] == "accept" for own in actions.values() for each in own)


def _save(project: Project, name: str, found: "Surrogates", anew: bool) -> None:
    parts = found.changed_parts()
    with project.database.write() as connection:
        surrogates.save(connection, name, parts, anew)
    project.surrogates[name] = found
