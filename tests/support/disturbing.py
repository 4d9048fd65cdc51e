"""Runs a job in a process of its own, and does something to it at a chosen SQL statement."""

import multiprocessing
import os
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Engine, event

from monitor.errors import MonitorError
from monitor.operations.ingest import ingest_file
from monitor.pipeline.daily import run_model
from monitor.project.project import Project

# Forks of a process that has imported everything and computed nothing start at once, and are safe from OpenMP.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__, "lightgbm", "alembic.command"])


@contextmanager
def at_each_statement(action):
    """Call `action(n)` before the n-th statement or commit of any engine. Yields a list that counts them."""
    count = [0]

    def listener(*_):
        count[0] += 1
        action(count[0])

    for name in ("before_cursor_execute", "commit"):
        event.listen(Engine, name, listener)
    try:
        yield count
    finally:
        for name in ("before_cursor_execute", "commit"):
            event.remove(Engine, name, listener)


def do(job, folder, url):
    """`job` is migrate, ingest or run."""
    with Project.open(Path(folder, "monitor.yaml"), url) as project:
        if job == "ingest":
            ingest_file(project, "shop", Path(folder, "traffic"))
        elif job == "run":
            run_model(project, "shop")


def statements_of(job, folder, url):
    with at_each_statement(lambda _: None) as count:
        do(job, folder, url)
    return count[0]


def start(job, folder, url, kill_at=None, max_file_bytes=None):
    """The process. A sentence for the user goes to error.txt in the folder, with exit code 3."""
    process = _processes.Process(target=_child, args=(job, folder, url, kill_at, max_file_bytes))
    process.start()
    return process


def exit_code(process):
    process.join(120)
    if process.is_alive():
        process.kill()
        raise TimeoutError("The job hangs.")
    return process.exitcode


def _child(job, folder, url, kill_at, max_file_bytes):
    os.environ["TMPDIR"] = str(folder)  # what a killed ingest leaves goes with the test's folder
    if max_file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    try:
        with at_each_statement(lambda number: number == kill_at and os.kill(os.getpid(), signal.SIGKILL)):
            do(job, folder, url)
    except MonitorError as error:
        Path(folder, "error.txt").write_text(str(error))
        raise SystemExit(3) from None
