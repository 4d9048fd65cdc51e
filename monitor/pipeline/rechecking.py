"""Finishes a migration of baselines, once for each, with what only a run has: the config and the model.

The migration marks a baseline with `recheck`. That is "reading" if it does not say how its model was read.
"""

import logging
from collections.abc import Sequence

import numpy as np

from monitor.config.settings import ModelSettings
from monitor.errors import InputError
from monitor.project.monitored import Monitored, load_monitored
from monitor.project.periods import settings_hash
from monitor.project.project import Project
from monitor.scoring.deployment import grouped
from monitor.scoring.fitting import usable_rows
from monitor.store.results import baselines
from monitor.store.results.baselines import BaselineRecord

logger = logging.getLogger(__name__)


def renew_settings_hashes(project: Project, name: str) -> None:
    """Release 0.1.0 hashed a `background_rows` that equals the default as if it were absent."""
    settings = project.settings.model_named(name)
    default = ModelSettings.model_fields["background_rows"].default
    if "background_rows" not in settings.model_fields_set or settings.background_rows != default:
        return
    given = settings.model_dump(by_alias=True, exclude_unset=True, exclude={"background_rows"})
    unset = ModelSettings.model_validate(given)
    renewed = {settings_hash(unset, own): settings_hash(settings, own) for own in settings.versions.references.values()}
    with project.database.write() as connection:
        for record in baselines.of_model(connection, name):
            if record.frozen_at and record.settings_hash in renewed:
                frozen = baselines.frozen_settings(connection, record.root_id)
                if frozen["background_rows"] == default:
                    baselines.change(connection, record.id, settings_hash=renewed[record.settings_hash])


def retire_outdated_readings(project: Project, name: str, serving: Sequence[BaselineRecord]) -> bool:
    """Supersede the marked baselines whose model is now read otherwise. Returns whether there were any.

    One whose reference rows are gone stays, as no other could take its place.
    """
    with project.database.read() as connection:
        marks = baselines.frozen_entries(connection, name, "recheck")
    outdated = False
    for record in (record for record in serving if marks.get(record.id)):
        monitored = load_monitored(project, name, baseline_id=record.id)
        try:
            is_other = _is_read_otherwise(monitored, with_reading=marks[record.id] == "reading")
        except InputError:
            if record.version not in monitored.settings.versions.listed:
                continue  # its file may come back
            raise
        can_go = is_other and monitored.traffic.span(record.reference_start, record.reference_end) is not None
        with project.database.write() as connection:
            frozen = baselines.frozen_settings(connection, record.id)
            del frozen["recheck"]
            if can_go:
                logger.info("The model of %r is now read more exactly, so its days are computed anew.", name)
                baselines.change(connection, record.id, settings_hash=f"{record.settings_hash} outdated")
            elif is_other:
                frozen["doubt"] = (
                    f"Version {record.version!r} is now read more exactly than when its baseline was made, and the "
                    "reference's rows are gone; move `reference` to days whose rows are there."
                )
            baselines.change(connection, record.id, frozen=frozen)
        outdated |= can_go
    return outdated


def _is_read_otherwise(monitored: Monitored, with_reading: bool) -> bool:
    """A baseline keeps the spread of the predictions for its sample, which another reading would not give again."""
    baseline, deployment = monitored.baseline, monitored.deployment
    if any(each.verbatim for each in deployment.model(monitored.version).inputs):
        return True
    if with_reading and monitored.explainer.model.reading != baseline.reading:
        return True
    rows = usable_rows(baseline.sample)
    predictions = [
        monitored.for_version(version).score(rows.take(own)).prediction
        for version, own in grouped(deployment.scoring_versions(monitored.version, rows))
    ]
    return not np.isclose(np.concatenate(predictions).std(), baseline.prediction_spread, rtol=1e-5, atol=0)
