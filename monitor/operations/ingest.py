"""Loads files of scored rows or labels: all of them, or nothing."""

import logging
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import duckdb
import pyarrow as pa

from monitor.errors import InputError, MonitorError
from monitor.files import scratch_folder
from monitor.models.inputs import Input
from monitor.project.project import Project
from monitor.project.sources import label_rule
from monitor.store.results import baselines
from monitor.store.traffic.loading import Replace, store_load
from monitor.store.traffic.writer import Outcome, changing
from monitor.traffic import names, values
from monitor.traffic.files.opening import files_in, open_file, partition_of
from monitor.traffic.files.reader import FileOptions, Scratch, TableFile
from monitor.traffic.files.staging import StagedLoad
from monitor.traffic.files.validation import Checked, Expected, FileChecker
from monitor.traffic.times import Calendar

SECONDS_BETWEEN_REPORTS = 5

logger = logging.getLogger(__name__)


def ingest_file(project: Project, name: str, path: Path, options: FileOptions | None = None) -> Outcome:
    """`ingest_files` for one file or folder."""
    return ingest_files(project, name, [path], options)


def ingest_files(
    project: Project, name: str, paths: Sequence[Path], options: FileOptions | None = None, replace: Replace = False
) -> Outcome:
    """Upsert the rows of files and folders by id. A file with only id and label adds labels.

    With `replace` the rows are corrections: they may move any number of ids to other times, or where rows have no
    ids, they take the place of the stored rows of the hours that they cover, or with "days" of their whole days.
    """
    settings = project.settings.model_named(name)
    if settings.source:
        raise InputError(
            f"Model {name!r} reads its traffic from {settings.source.name}; add the rows there, or remove `source`."
        )
    if replace == "days" and settings.columns.id:
        raise InputError("--replace-days is for rows without ids, and these are replaced by id; pass --replace.")
    try:
        with scratch_folder() as folder, Scratch(folder) as scratch:
            rows, labels = (StagedLoad(scratch, kind, settings) for kind in ("rows", "labels"))
            for batch in _reported(
                checked_files(project, name, files_in(paths), options or FileOptions(), scratch), "Checked"
            ):
                (labels if batch.cells is None else rows).add(batch)
            with changing(project.database, name, Calendar.of(settings)) as blocks:
                report = partial(_reported, verb="Stored")
                return store_load(blocks, settings, rows, labels, project.today(name), replace, report)
    except (OSError, duckdb.IOException) as error:
        cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise MonitorError(
            f"{paths[0]} cannot be staged in {tempfile.gettempdir()} ({cause}); free some space, or set TMPDIR."
        ) from error


def checked_files(
    project: Project,
    name: str,
    paths: Sequence[Path],
    options: FileOptions,
    scratch: Scratch,
    wants_labels: bool = True,
) -> Iterator[Checked]:
    settings, unlabelled = project.settings.model_named(name), []
    listed = project.main_versions(name) if settings.has_surrogate else list(settings.versions.listed)
    # To load every model of a long history would take too long, so a few stand for all, if the file fits them.
    few = project.main_versions(name) if listed else []
    expected = cache(partial(_expected, project, name))
    for path in paths:
        file, partition = open_file(path, settings.columns, options, scratch), partition_of(path)
        if settings.versions.pattern and settings.columns.version:
            few = listed = _end_versions(path, file, partition, settings.columns.version)
        try:
            checker = FileChecker(path, file, expected(*few), options, partition)
        except InputError:
            if few == listed:
                raise
            checker = FileChecker(path, file, expected(*listed), options, partition)
        yield from checker.batches()
        unlabelled += [] if checker.has_labels else [path]
    # With a delay, labels come later.
    if unlabelled and wants_labels and settings.columns.label and not settings.labels_final_after_days:
        others = f" Nor did {len(unlabelled) - 1:,} more files." if len(unlabelled) > 1 else ""
        message = "%s has no column %r, so it brought no labels.%s"
        logger.warning(message, unlabelled[0], settings.columns.label, others)


def _end_versions(path: Path, file: TableFile, partition: dict[str, str | None], column: str) -> list[str]:
    """The first and the last version in a file."""
    found = names.positions([column], file.names, str(path))
    seen = {} if found else dict.fromkeys([partition.get(column)])
    for [batch] in file.batches([found[column]]) if found else ():
        with suppress(pa.ArrowException):  # the checker names what is wrong with the column
            seen |= dict.fromkeys(values.texts(batch).unique().to_pylist())
    versions = [version.strip() for version in seen if version]
    return versions if len(versions) <= 2 else [versions[0], versions[-1]]


def _expected(project: Project, name: str, *versions: str) -> Expected:
    """What a file must hold for these versions. Rows whose version has no model file yet are stored as they came."""
    settings, inputs = project.settings.model_named(name), {}
    for version in versions:
        try:
            inputs[version] = _inputs_of(project, name, version)
        except InputError:
            if version == settings.versions.first and version in settings.versions.listed:
                raise
    return Expected(settings, list(inputs.values()), label_rule(project, name, list(inputs)))


def _inputs_of(project: Project, name: str, version: str) -> Sequence[Input]:
    """A version's inputs. Where the model does not say what a column is, a baseline may have settled it."""
    inputs = project.model(name, version).inputs
    if all(each.kind != "unknown" for each in inputs):
        return inputs
    from monitor.baseline.frozen import Baseline

    with project.database.read() as connection:
        records = [r for r in baselines.of_model(connection, name) if r.version == version and r.frozen_at]
        settled = Baseline.from_stored(*baselines.frozen_parts(connection, records[-1].id)).inputs if records else ()
    by_name = {each.name: each for each in settled}
    return [by_name.get(each.name, each) if each.kind == "unknown" else each for each in inputs]


def _reported(batches: Iterable[Checked], verb: str) -> Iterator[Checked]:
    """The batches, with progress logged as a count, since a CSV file does not say how long it is."""
    rows, reported = 0, None
    for batch in batches:
        reported = reported or time.monotonic()  # loading the model is not this step's time
        yield batch
        rows += len(batch.log)
        if time.monotonic() - reported > SECONDS_BETWEEN_REPORTS:
            logger.info("%s %s rows", verb, f"{rows:,}")
            reported = time.monotonic()
