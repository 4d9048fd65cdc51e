"""The CPU time of whole commands: `python -m benchmarks.daily_commands night|small-days|first-run|models|versions`.

The first three compare this checkout with the one at `--peer`, by turns, on 24 rows a day.
"""

import argparse
import compileall
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.daily_worlds import day
from monitor.config.loading import load_config
from monitor.operations.ingest import ingest_file
from monitor.pipeline.daily import run_drift, run_model
from monitor.project.project import Project

HERE = Path(__file__).parents[1]
FEATURES = ["hour", "weekday", "month", "temperature", "humidity", "wind"]
ANALYZE = """
import json, pathlib, sys, time, lightgbm, pandas
from monitor import analyze
rows, started = pandas.read_parquet("traffic.parquet"), time.process_time()
found = analyze(sys.argv[1], rows, **json.loads(sys.argv[2]))
found.incidents, found.series
pathlib.Path("seconds").write_text(str(time.process_time() - started))
"""


def hours(first_day, days, seed=0):
    """Hourly rentals, with seasons."""
    rng, count = np.random.default_rng(seed), 24 * days
    at = pd.Timestamp(day(first_day)) + pd.to_timedelta(np.arange(count), "h")
    rows = pd.DataFrame({"id": np.arange(count) + 24 * first_day, "at": at, "hour": at.hour, "weekday": at.weekday})
    rows["month"] = at.month
    rows["temperature"] = (
        12 - 10 * np.cos(at.dayofyear / 58.1) + rng.normal(0, 3, days).repeat(24) + rng.normal(size=count)
    )
    rows["humidity"], rows["wind"] = rng.uniform(30, 90, count), rng.gamma(2, 5, count)
    busy = np.exp(np.sin((rows.hour - 8) / 3.8) + rows.temperature / 25 - rows.humidity / 200 - (rows.weekday > 4) / 4)
    return rows.assign(rentals=rng.poisson(60 * busy))


def write_project(folder, names=("m",), reference_days=75, **more):
    folder.mkdir(parents=True, exist_ok=True)
    past = hours(-365, 365, seed=1)
    lightgbm.train({"verbose": -1}, lightgbm.Dataset(past[FEATURES], past.rentals), 200).save_model(
        folder / "model.txt"
    )
    settings = {
        "model": "model.txt",
        "task": "regression",
        "reference": {"start": day(0), "end": day(reference_days - 1)},
    }
    settings |= {"columns": {"id": "id", "timestamp": "at", "label": "rentals", "version": more.pop("column", None)}}
    settings["columns"] = {role: name for role, name in settings["columns"].items() if name}
    (folder / "monitor.yaml").write_text(json.dumps({"models": dict.fromkeys(names, settings | more)}, default=str))
    return folder


def cpu_seconds(checkout, folder, *words, **variables):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, variables = spent(), os.environ | {"PYTHONPATH": str(checkout)} | variables
    subprocess.run([sys.executable, *words], cwd=folder, env=variables, check=True, capture_output=True)
    return spent() - before


def ingest_and_run(checkout, folder, **variables):
    shutil.rmtree(folder / ".monitor", ignore_errors=True)
    [name] = load_config(folder / "monitor.yaml").settings.models
    commands = (["ingest", name, "traffic.parquet"], ["run"])
    return sum(cpu_seconds(checkout, folder, "-m", "monitor", *words, **variables) for words in commands)


def analyze(folder):
    """The whole process, and the call alone."""
    [settings] = load_config(folder / "monitor.yaml").settings.models.values()
    keywords = settings.columns.model_dump() | {"reference": settings.reference.model_dump(mode="json")}
    whole = cpu_seconds(HERE, folder, "-c", ANALYZE, settings.model, json.dumps(keywords))
    return whole, float((folder / "seconds").read_text())


def a_year(folder, options):
    if options.project:
        return shutil.copytree(options.project, folder / "project")
    hours(0, 365).to_parquet(write_project(folder) / "traffic.parquet")
    return folder


def night(folder, options):
    """`monitor run` after each of a few new days. Each release keeps a database of its own."""
    history, seconds = 120, {options.peer: [], HERE: []}
    folders = {checkout: write_project(folder / str(number)) for number, checkout in enumerate(seconds)}
    for first, days in [(0, history), *((history + turn, 1) for turn in range(options.turns))]:
        hours(first, days, seed=first).to_parquet(folder / "traffic.parquet")
        for checkout, spent in seconds.items():
            commands = ["ingest", "m", folder / "traffic.parquet"], ["run"]
            spent.append([cpu_seconds(checkout, folders[checkout], "-m", "monitor", *words) for words in commands])
    peer, own = (np.median(spent[1:], axis=0) for spent in seconds.values())
    for what, theirs, ours in [("run", peer[1], own[1]), ("ingest and run", peer.sum(), own.sum())]:
        print(f"a night's {what}: {ours:.2f} s against {theirs:.2f} s, {theirs / ours:.2f} times less")


def small_days(folder, options):
    folder = a_year(folder, options)
    # The quickest of the turns, as the first also fills numba's cache.
    turns = [
        (ingest_and_run(options.peer, folder), ingest_and_run(HERE, folder), *analyze(folder))
        for _ in range(options.turns)
    ]
    peer, own, in_memory, call = np.min(turns, axis=0)
    print(f"ingest and run: {own:.1f} s against {peer:.1f} s, {peer / own:.1f} times less")
    print(f"analyze, with its imports: {in_memory:.1f} s, {peer / in_memory:.1f} times less")
    print(f"analyze, the call alone: {call:.1f} s, {peer / call:.1f} times less")


def first_run(folder, options):
    folder = a_year(folder, options)
    peer, own = (
        ingest_and_run(checkout, folder, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder))
        for checkout in (options.peer, HERE)
    )
    print(f"with nothing compiled: {own:.1f} s against {peer:.1f} s, ratio {own / peer:.2f}")


def catch_up(folder, rows, run=True):
    rows.to_parquet(folder / "traffic.parquet")
    with Project.open(folder / "monitor.yaml") as project:
        for name in project.settings.models:
            ingest_file(project, name, folder / "traffic.parquet")
            if run:
                run_model(project, name)
                run_drift(project, name)


def models(folder, options):
    names = [f"m{number}" for number in range(100)]
    catch_up(write_project(folder, names, reference_days=5, background_rows=10), hours(0, 7))
    config, seconds = json.loads((folder / "monitor.yaml").read_text())["models"], {}
    for count in (1, 10, 100):
        (folder / "monitor.yaml").write_text(json.dumps({"models": {name: config[name] for name in names[:count]}}))
        seconds[count] = min(cpu_seconds(HERE, folder, "-m", "monitor", "run") for _ in range(options.turns))
    print(", ".join(f"{count} idle: {spent:.2f} s" for count, spent in seconds.items()))


def versions(folder, options):
    """The same 150 weeks, served by one version or by a new one each week."""
    days, seconds = 7 * 150 - options.turns, {1: [], 150: []}

    def served(count, first, length):
        rows = hours(first, length, seed=first)
        return rows.assign(release=rows.id // (24 * 7) if count > 1 else 0)

    for count in seconds:
        own = write_project(folder / str(count), model="{version}.txt", column="release", background_rows=100)
        for number in range(count):
            shutil.copy(own / "model.txt", own / f"{number}.txt")
        catch_up(own, served(count, 0, days))
    for night in range(days, days + options.turns):
        for count, spent in seconds.items():
            catch_up(folder / str(count), served(count, night, 1), run=False)
            spent.append(cpu_seconds(HERE, folder / str(count), "-m", "monitor", "run"))
    one, many = map(statistics.median, seconds.values())
    print(f"a night: {one:.2f} s with one version, {many:.2f} s with 150, ratio {many / one:.2f}")


def main():
    cases = {"night": night, "small-days": small_days, "first-run": first_run, "models": models, "versions": versions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--peer", type=lambda path: Path(path).resolve(), help="a checkout of another release")
    parser.add_argument("--project", type=Path, help="a folder with monitor.yaml, a model and traffic.parquet to use")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    if options.case in ("night", "small-days", "first-run") and not options.peer:
        parser.error("this case needs --peer")
    for checkout in filter(None, (HERE, options.peer)):
        compileall.compile_dir(checkout / "monitor", quiet=1)  # as an installer would
    with tempfile.TemporaryDirectory() as folder:
        cases[options.case](Path(folder), options)


if __name__ == "__main__":
    main()
