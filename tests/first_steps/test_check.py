import json
import shutil

import pandas as pd
import pytest
import skops.io
from sqlalchemy import text

from monitor.checks.project import check_model
from monitor.demo.folder import write_project
from monitor.demo.story import Story, train_model
from monitor.operations.ingest import ingest_file
from monitor.pipeline.daily import run_model
from monitor.store.results import baselines
from tests.support.demo import DemoProject

STORY = Story(days=45, reference_days=30, cases_per_weekday=80, trees=10)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("hospital"), STORY).parent


@pytest.fixture
def demo(files, tmp_path):
    return DemoProject.on_sqlite(shutil.copytree(files, tmp_path / "project"))


@pytest.fixture
def rows(files):
    return pd.read_csv(files / "traffic.csv", parse_dates=["scored_at"])


def load(demo, rows):
    rows.to_csv(demo.folder / "rows.csv", index=False)
    with demo.open() as project:
        ingest_file(project, "hospital", demo.folder / "rows.csv")


def edit(demo, old, new):
    assert old in demo.config.read_text()
    demo.config.write_text(demo.config.read_text().replace(old, new))


def complaints(demo):
    """All but the one that the story's old dates earn."""
    with demo.open() as project:
        found = check_model(project, "hospital")
    return [f"{f.level} {f.topic}: {f.message}" for f in found if f.level != "ok" and "days old" not in f.message]


def recent(rows):
    return rows["scored_at"] >= pd.Timestamp(STORY.date_of(36))


def test_a_sound_project_passes_and_nothing_is_frozen(demo, rows):
    load(demo, rows)
    done = demo.monitor("check", "--json")
    assert done.returncode == 0
    levels = [(each["topic"], each["level"]) for each in json.loads(done.stdout)]
    assert [topic for topic, level in levels if level == "ok"] == [
        "model", "traffic", "reference", "predictions", "labels",
    ]  # fmt: skip
    assert [topic for topic, level in levels if level != "ok"] == ["traffic"]
    with demo.open() as project, project.database.read() as connection:
        assert baselines.of_model(connection, "hospital") == []


def test_a_missing_model_gives_exit_code_2_and_the_traffic_is_still_looked_at(demo):
    (demo.folder / "model.skops").unlink()
    done = demo.monitor("check")
    assert done.returncode == 2
    assert "model.skops" in done.stderr
    assert "monitor ingest" in done.stdout


@pytest.mark.parametrize(
    ("spoil", "wanted"),
    [
        (lambda r: r.assign(predicted=r["predicted"] + 9), "error reference: The logged predictions"),
        (lambda r: r.assign(predicted=r["predicted"] + 9 * recent(r)), "error predictions: The logged predictions"),
        (
            lambda r: r.assign(predicted=r["predicted"] + 9 * (r.index == r.index[-1])),
            "warning predictions: The logged",
        ),
        (lambda r: r.assign(minutes=r["minutes"].mask(recent(r))), "warning labels: In the week to 2022-09-30, 0%"),
        (lambda r: r.assign(minutes=None), "warning reference: The reference of model 'hospital'"),
        (lambda r: r[recent(r)], "error reference: There are no reference rows"),
        (lambda r: r.head(900), "warning reference: The reference ends on 2022-09-15, after the newest row"),
    ],
)
def test_traffic_that_does_not_fit(demo, rows, spoil, wanted):
    load(demo, spoil(rows))
    assert complaints(demo)[0].startswith(wanted)


def test_columns_that_are_empty_or_spelled_otherwise_are_named(demo, rows):
    edit(demo, ", prediction: predicted", "")
    load(demo, rows.assign(age=None, bmi=rows["bmi"].mask(recent(rows)), procedure=rows["procedure"].str.upper()))
    found = "\n".join(complaints(demo))
    assert "No prediction is logged" in found
    assert "The reference has no value at all for 'age';" in found
    assert "Recent rows have no value for 'bmi';" in found
    assert "100% of the values of 'procedure' are unknown to the model" in found


def test_a_short_reference_is_reported(demo, rows):
    edit(demo, "end: 2022-09-15", "end: 2022-08-26")
    load(demo, rows)
    [found] = complaints(demo)
    assert found.startswith("warning reference: The reference is too short (10 days")


def test_a_wrong_task_is_an_error(demo, rows):
    load(demo, rows)
    edit(demo, "task: regression", "task: binary")
    [found] = complaints(demo)
    assert found.startswith("error")
    assert "binary" in found


def test_a_model_that_changed_under_its_baseline_is_caught(demo, rows):
    load(demo, rows)
    with demo.open() as project:
        run_model(project, "hospital")
    skops.io.dump(train_model(Story(trees=2)), demo.folder / "model.skops")
    [found] = complaints(demo)
    assert found.startswith("error model: The model model.skops has changed")


def test_a_source_table_without_an_index_or_a_column(demo, rows, postgres_url):
    edit(demo, "    task:", "    source: {table: cases}\n    task:")
    demo = DemoProject(demo.folder, postgres_url)

    def execute(statement):
        with demo.open() as project, project.database.write() as connection:
            connection.execute(text(statement))

    with demo.open() as project:
        rows.to_sql("cases", project.database.engine, index=False)
    [found] = complaints(demo)
    assert "no index on 'scored_at'" in found
    execute("CREATE INDEX ON cases (scored_at)")
    assert complaints(demo) == []
    execute("ALTER TABLE cases DROP COLUMN bmi")
    [found] = complaints(demo)
    assert found.startswith("error")
    assert "'bmi'" in found
