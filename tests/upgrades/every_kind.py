"""Saves a project with open and closed pages of every kind, an ack, a mute, an accept and two versions.

Run `python -m tests.upgrades.every_kind` once for each release, and never change a released folder.
"""

import gzip
import json
import os
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from lightgbm import Booster
from typer.testing import CliRunner

from monitor.cli.main import app
from tests.support.postgres import Postgres
from tests.support.shop import FEATURES, day, model_text, traffic
from tests.upgrades.dumping import RELEASES, dump

ROWS, NEXT_DAYS = 50, 2
FAULTS = {
    "swap": lambda rows, _: {"region": rows.region.replace({"NA": "EU", "EU": "NA"})},
    "missing": lambda rows, _: {"age": np.nan},
    "units": lambda rows, _: {"unit_price": rows.unit_price * 100},
    "stuck": lambda rows, _: {"urgent": True},
    "new_category": lambda rows, _: {"till": rows.till.replace({13: 31})},
    "shift": lambda rows, _: {"minutes": rows.minutes + 12 * (rows.region == "Zürich, CH")},
    "drift": lambda rows, days: {"minutes": rows.minutes + 0.3 * days * (rows.age - 53.5) / 20},
    "model_wide": lambda rows, _: {"minutes": rows.minutes + 6},
    "scrambled": lambda rows, _: {"region": np.roll(rows.region, 7)},
    "worse_version": lambda rows, _: {"release": "undertrained"},
}
# For each model its number of days, and each fault's first and last day.
STORIES = {
    "past": (
        121,
        {"swap": (30, 36), "missing": (46, 51), "units": (61, 66), "stuck": (76, 83), "new_category": (93, 99)}
        | {"shift": (109, 115)},
    ),
    "accepted_shift": (40, {"shift": (30, 99)}),  # its new baseline is still warming up
    "past_model_wide": (58, {"model_wide": (30, 35)}),
    "inputs": (38, {"swap": (29, 99), "missing": (34, 99)}),
    "units": (34, {"units": (29, 99)}),
    "new_category": (37, {"new_category": (29, 99)}),
    "stuck": (37, {"stuck": (29, 99)}),
    "shift": (37, {"shift": (30, 99)}),
    "drift": (70, {"drift": (29, 99)}),
    "past_drift": (80, {"drift": (29, 69)}),
    "model_wide": (38, {"model_wide": (30, 99)}),
    "accepted": (62, {"swap": (30, 99)}),
    "retrained": (44, {"missing": (38, 99)}),
    "scrambled": (37, {"scrambled": (30, 99)}),
    "past_scrambled": (50, {"scrambled": (30, 36)}),
    "worse_version": (36, {"worse_version": (30, 99)}),
    "past_worse_version": (48, {"worse_version": (30, 35)}),
}


def monitor(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def seen(models=STORIES):
    """What a user can see of the project, as JSON values."""
    series = {name: json.loads(monitor("series", name, "--feature", "region", "--json")) for name in models}
    return {"incidents": json.loads(monitor("incidents", "--json")), "series": series}


def rows_of(name):
    length, faults = STORIES[name]
    rows = traffic(length + NEXT_DAYS, ROWS, seed=list(STORIES).index(name.removeprefix("accepted_")))
    rows = rows[["case_id", "scored_at", *FEATURES, "minutes"]].astype({"age": float}).assign(release="model")
    number = np.arange(len(rows)) // ROWS
    for kind, (first, last) in faults.items():
        for column, values in FAULTS[kind](rows, number - first + 1).items():
            rows[column] = rows[column].mask((first <= number) & (number <= last), values)
    return rows[number < length], rows[number >= length]


def write_project(folder):
    shared = {"model": "model.txt", "task": "regression", "background_rows": 50}
    shared |= {"columns": {"id": "case_id", "timestamp": "scored_at", "label": "minutes"}}
    shared["reference"] = {"start": day(0), "end": day(27)}
    second = {"name": "second", "model": "model.txt", "from": day(33), "reference": {"start": day(4), "end": day(32)}}
    models = dict.fromkeys(STORIES, shared) | {"retrained": shared | {"versions": [second]}}
    by_column = {"model": "{version}.txt", "columns": shared["columns"] | {"version": "release"}}
    models |= dict.fromkeys(["worse_version", "past_worse_version"], shared | by_column)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "monitor.yaml").write_text(json.dumps({"models": models}, default=str))
    (folder / "model.txt").write_text(model_text("regression"), encoding="utf-8")
    Booster(model_file=folder / "model.txt").save_model(folder / "undertrained.txt", num_iteration=2)


def live_through(folder):
    for name in STORIES:
        rows_of(name)[0].to_parquet(folder / "rows.parquet")
        monitor("ingest", name, folder / "rows.parquet")
    monitor("run", "accepted", "--until", day(40))
    [page] = [each for each in seen()["incidents"] if each["severity"] == "page"]
    monitor("accept", page["id"], "--note", "The codes stay.")
    monitor("run")
    [page] = [each for each in seen()["incidents"] if (each["model"], each["severity"]) == ("accepted_shift", "page")]
    monitor("accept", page["id"])
    still_open = [each["id"] for each in seen()["incidents"] if each["severity"] == "page" and not each["resolved_on"]]
    monitor("ack", still_open[0], "--note", "Looking into it.")
    monitor("mute", still_open[1], "--for", "3650d")


def main():
    target = RELEASES / f"{version('shap-loss-monitor')}-every-kind"
    write_project(target)
    for name in STORIES:
        rows_of(name)[1].to_csv(target / f"next_{name}.csv", index=False)
    os.environ["LOGNAME"] = "on-call"
    with Postgres() as server, tempfile.TemporaryDirectory() as scratch:
        for engine, url in {"sqlite": None, "postgres": server.create_database()}.items():
            folder = shutil.copytree(target, Path(scratch, engine))
            os.environ.update(MONITOR_CONFIG=str(folder / "monitor.yaml"), MONITOR_DATABASE_URL=url or "")
            live_through(folder)
            (target / f"{engine}.json").write_text(json.dumps(seen()) + "\n")
            database = SimpleNamespace(place=folder / ".monitor" / "monitor.db")
            script = dump(SimpleNamespace(url=url, project=SimpleNamespace(database=database)))
            (target / f"{engine}.sql.gz").write_bytes(gzip.compress(script.encode(), mtime=0))


if __name__ == "__main__":
    main()
