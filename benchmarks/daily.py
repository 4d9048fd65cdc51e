"""Times the daily job on a throwaway Postgres: `python -m benchmarks.daily big-day|growth|paper|tonight`.

Each measured step runs in a process of its own, so that the peak memory is that step's.
"""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.daily_worlds import REFERENCE_DAYS, World, append_to_table, repeat_in_table
from monitor.operations.ingest import ingest_file
from monitor.pipeline.attribute import attribute
from monitor.pipeline.daily import run_model
from monitor.pipeline.planning import plan
from monitor.project.project import Project
from tests.support.postgres import Postgres

HERE = Path(__file__).parents[1]
FOUR_YEARS = 1461
ROWS_AT_ONCE = 500_000


class Cost(NamedTuple):
    seconds: float = 0
    cpu_seconds: float = 0  # without the server's
    gigabytes: float = 0

    def __str__(self):
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s of CPU) in {self.gigabytes:.2f} GB"


def measured(step, config, url, *arguments):
    """A step that times only a part of itself returns those seconds."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, step, config, url, *arguments).result()


def _measure(step, config, url, *arguments):
    with Project.open(config, url) as project:
        started, cpu_started = time.perf_counter(), time.process_time()
        seconds = step(project, *arguments) or time.perf_counter() - started
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())  # ru_maxrss would be the parent's
    return Cost(seconds, time.process_time() - cpu_started, int(peak[1]) * 1024 / 1e9)


def ingest(project, path):
    ingest_file(project, "m", path)


def run(project, until=None):
    assert run_model(project, "m", until) > 0


def to_committed_sums(project):
    """Finds the new day, loads the model, builds the kernel's tables, reads, explains, sums and commits."""
    [work] = plan(project, "m").work
    attribute(project, [work])


def load(world, config, url, source, first_day, days, rows):
    """Put traffic where the project reads it. Returns the cost of the largest ingest."""
    costs = [Cost()]
    for done in range(0, rows, ROWS_AT_ONCE):
        frame = world.traffic(first_day, days, min(ROWS_AT_ONCE, rows - done))
        if source:
            append_to_table(url, frame)
        else:
            frame.to_parquet(config.parent / "traffic.parquet")
            costs.append(measured(ingest, config, url, config.parent / "traffic.parquet"))
    return max(costs)


def big_day(server, folder, options):
    """A million rows under this checkout and the peer. Each has a database of its own, which it has filled itself."""
    world, projects = World(30, options.trees), {}
    for checkout in (options.peer, HERE):
        config, url = world.write_project(folder / str(len(projects)), options.source), server.create_database(False)
        projects[checkout] = config.parent, url

    def in_each(*words):
        for checkout, (own, url) in projects.items():
            variables = os.environ | {"PYTHONPATH": str(checkout), "MONITOR_DATABASE_URL": url}
            yield subprocess.check_output([sys.executable, *words], cwd=own, env=variables)

    def add(frame):
        if options.source:
            for _, url in projects.values():
                append_to_table(url, frame)
        else:
            frame.to_parquet(folder / "traffic.parquet")
            list(in_each("-m", "monitor", "ingest", "m", folder / "traffic.parquet"))

    add(world.traffic(0, REFERENCE_DAYS, 9000))
    list(in_each("-m", "monitor", "run"))  # which also compiles the kernels
    add(world.traffic(REFERENCE_DAYS, 1, 1_000_000))
    peer, own = map(json.loads, in_each(HERE / "benchmarks" / "daily_big_day.py"))
    for key, what in [
        ("outside", "to committed sums, outside the kernel"),
        ("kernel", "the kernel"),
        ("night", "the whole night outside the kernel, with imports, detection and drift"),
    ]:
        print(f"{what}: {own[key]:.1f} s of CPU against {peer[key]:.1f} s, {peer[key] / own[key]:.2f} times less")
    print(f"peak memory: {own['gigabytes']:.2f} GB against {peer['gigabytes']:.2f} GB")


def growth(server, folder, _options):
    """With a tenth of the trees, so that the kernel does not hide how the rest of the job grows."""
    world = World(30, trees=30)
    config, url = world.write_project(folder, source=True), server.create_database()
    load(world, config, url, True, 0, REFERENCE_DAYS, 20_000)
    measured(run, config, url)
    load(world, config, url, True, REFERENCE_DAYS, 1, 250_000)
    for times, size in ((4, "one million"), (10, "ten million")):
        repeat_in_table(url, REFERENCE_DAYS, times)
        print(f"{size} rows: {measured(to_committed_sums, config, url)}", flush=True)


def paper(server, folder, options):
    world = World(2185)
    config, url = world.write_project(folder), server.create_database()
    print("ingest:", load(world, config, url, False, 0, FOUR_YEARS, 147_000), flush=True)
    print("replay:", measured(run, config, url))


def tonight(server, folder, options):
    world, projects = World(30), {}
    for history in (120, FOUR_YEARS):
        config, url = world.write_project(folder / str(history), options.source), server.create_database()
        load(world, config, url, options.source, 0, history, 100 * history)
        measured(run, config, url)
        projects[history] = config, url, []
    for night in range(5):  # by turns, so that both meet the same state of the machine
        for history, (config, url, seconds) in projects.items():
            load(world, config, url, options.source, history + night, 1, 100)
            seconds.append(measured(run, config, url).seconds)
    young, old = (statistics.median(seconds) for _, _, seconds in projects.values())
    print(f"tonight's run: {young:.2f} s after four months, {old:.2f} s after four years, ratio {old / young:.2f}")


def main():
    cases = {"big-day": big_day, "growth": growth, "paper": paper, "tonight": tonight}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--source", action="store_true", help="read a table in place, not ingested traffic")
    parser.add_argument("--peer", type=lambda path: Path(path).resolve(), help="a checkout of another release")
    parser.add_argument("--trees", type=int, default=300, help="of the big day's model")
    options = parser.parse_args()
    if options.case == "big-day" and options.peer in (None, HERE):
        parser.error("this case needs --peer")
    with Postgres() as server, tempfile.TemporaryDirectory() as folder:
        cases[options.case](server, Path(folder), options)


if __name__ == "__main__":
    main()
