"""Loads a file of scored rows or labels: all of it, or nothing."""

import logging
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import duckdb

from monitor.baseline.frozen import Baseline
from monitor.errors import InputError, MonitorError
from monitor.models.inputs import Input
from monitor.project.project import Project
from monitor.project.sources import label_rule
from monitor.store.results import baselines
from monitor.store.traffic.writer import Outcome, Upserter, changing
from monitor.traffic.files.reader import FileOptions, open_file
from monitor.traffic.files.staging import Stage
from monitor.traffic.files.validation import Checked, Expected, FileChecker

SECONDS_BETWEEN_REPORTS = 5

logger = logging.getLogger(__name__)


def ingest_file(project: Project, name: str, path: Path, options: FileOptions | None = None) -> Outcome:
    """Upsert the file's rows by id. A file with only id and label adds labels."""
    settings, options = project.settings.model_named(name), options or FileOptions()
    if settings.source:
        raise InputError(
            f"Model {name!r} reads its traffic from {settings.source.table}; add the rows there, or remove `source`."
        )
    inputs = [_inputs_of(project, name, version.name) for version in settings.all_versions]
    expected = Expected(settings, inputs, label_rule(project, name))
    try:
        with tempfile.TemporaryDirectory(prefix="monitor-ingest-") as scratch:
            file = open_file(path, settings.columns.id, options, Path(scratch))
            checker = FileChecker(path, file, expected, options)
            stage = Stage(Path(scratch), _reported(checker.batches(), "Checked"))
            with changing(project.database, name, expected.calendar) as blocks:
                upserter = Upserter(blocks, project.today(name), refill_removed_days=settings.keep_rows_days is None)
                for lot in _reported(stage.lots(), "Stored"):
                    upserter.store(lot)
    except (OSError, duckdb.IOException) as error:
        cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise MonitorError(
            f"{path} cannot be staged in {tempfile.gettempdir()} ({cause}); free some space, or set TMPDIR."
        ) from error
    if not checker.has_labels:
        logger.warning("%s has no column %r, so it brought no labels.", path, settings.columns.label)
    upserter.outcome.repeated = stage.rows - upserter.outcome.rows
    return upserter.outcome


def _inputs_of(project: Project, name: str, version: str) -> Sequence[Input]:
    """Where the model does not say what a column is, a baseline may have settled it."""
    inputs = project.model(name, version).inputs
    if all(each.kind != "unknown" for each in inputs):
        return inputs
    with project.database.read() as connection:
        records = [r for r in baselines.of_model(connection, name) if r.version == version and r.frozen_at]
        settled = Baseline.from_stored(*baselines.frozen_parts(connection, records[-1].id)).inputs if records else ()
    by_name = {each.name: each for each in settled}
    return [by_name.get(each.name, each) if each.kind == "unknown" else each for each in inputs]


def _reported(batches: Iterable[Checked], verb: str) -> Iterator[Checked]:
    """A CSV file does not say how long it is, so progress is a count."""
    rows, reported = 0, time.monotonic()
    for batch in batches:
        yield batch
        rows += len(batch.log)
        if time.monotonic() - reported > SECONDS_BETWEEN_REPORTS:
            logger.info("%s %s rows", verb, f"{rows:,}")
            reported = time.monotonic()
