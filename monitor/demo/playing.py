"""Takes the hospital through the same ingest and run as a user's data."""

import logging
import os
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from monitor.config.loading import load_config
from monitor.demo.folder import CONFIG_FILE, MODEL_NAME, TRAFFIC_FILE, holds_project, write_project
from monitor.demo.story import Story
from monitor.drift.daily import check_drift
from monitor.errors import InputError
from monitor.operations.ingest import ingest_file
from monitor.pipeline.daily import run_model
from monitor.progress import Progress, silently
from monitor.project.project import Project
from monitor.store.database import open_database
from monitor.store.results import states
from monitor.store.traffic.blocks import Blocks

logger = logging.getLogger(__name__)


def set_up(folder: Path, story: Story) -> Story:
    """Write the project, unless an earlier demo has. Returns the story that the folder holds."""
    if holds_project(folder):
        logger.info("%s holds an earlier demo, which is used as it is.", folder)
        start = load_config(folder / CONFIG_FILE).settings.model_named(MODEL_NAME).reference.start
        return replace(story, end=start + timedelta(days=story.days - 1))
    if os.environ.get("MONITOR_DATABASE_URL"):
        _require_unused_name(folder)
    logger.info("Simulating the hospital and training its model")
    write_project(folder, story)
    return story


def play(project: Project, progress: Progress = silently) -> None:
    logger.info("Loading %s into %s", TRAFFIC_FILE, project.database.place)
    ingest_file(project, MODEL_NAME, project.folder / TRAFFIC_FILE)
    logger.info("Running the daily job over every day")
    run_model(project, MODEL_NAME, progress=progress)
    logger.info("Running the drift tests on the last day")
    check_drift(project, MODEL_NAME)


def _require_unused_name(folder: Path) -> None:
    """Simulated rows must never be mixed into a real model's traffic."""
    with closing(open_database(folder)) as database:
        database.migrate()
        with database.read() as connection:
            taken = MODEL_NAME in states.by_model(connection) or Blocks.find(connection, MODEL_NAME) is not None
        if taken:
            raise InputError(
                f"The database at {database.place} already holds a model {MODEL_NAME!r}; "
                "unset MONITOR_DATABASE_URL, and the demo keeps its results in its own folder."
            )
