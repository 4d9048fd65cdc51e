"""The DAGs through `dag.test()`."""

import json
import shutil
from datetime import date

import pandas as pd

from monitor.demo.story import Story
from monitor.operations.ingest import ingest_file
from monitor.pipeline.status import status_of
from monitor.project.sources import open_traffic
from tests.support.airflow import DAGS
from tests.support.comparison import assert_same_as_a_plain_run
from tests.support.receivers import webhook

STORY = Story(days=110, reference_days=42, swap=range(60, 110), outage=range(0), drift=range(0), trees=40)

SCRIPT = """
import json, sys
from datetime import UTC, datetime
from airflow.dag_processing.dagbag import DagBag

bag = DagBag(sys.argv[1])
told = {
    "errors": bag.import_errors,
    "imported": sorted({"monitor", "numba", "sklearn"} & set(sys.modules)),
    "paused": {name: dag.is_paused_upon_creation for name, dag in bag.dags.items()},
}
for name, options in {
    "shap_loss_daily": {"logical_date": None, "run_conf": {"until": "2022-09-20"}},
    "shap_loss_hourly": {"logical_date": datetime(2022, 10, 1, tzinfo=UTC)},
    "shap_loss_retention": {"logical_date": datetime(2022, 10, 1, tzinfo=UTC)},
}.items():
    run = bag.dags[name].test(**options)
    tasks = {}
    for task in sorted(run.get_task_instances(), key=lambda task: task.map_index):
        tasks.setdefault(task.task_id, []).append([task.state, task.try_number])
    told[name] = {"state": run.state, "tasks": tasks}
with open("told.json", "w") as file:
    json.dump(told, file)
"""


def add_models_that_fail(demo):
    """`no file` fails when it is planned, and `bad day` once its other days have been tested."""
    heading, own = demo.config.read_text().split("  hospital:\n")
    demo.config.write_text(
        f"{heading}  no file:\n{own.replace('model.skops', 'lost.skops')}"
        f"  bad day:\n{own}  hospital:\n{own}    keep_rows_days: 30\n"
    )
    rows = pd.read_csv(demo.folder / "traffic.csv").iloc[::10]
    rows.to_csv(demo.folder / "good.csv", index=False)
    rows.loc[rows["scored_at"].str.startswith("2022-09-01"), "minutes"] = 1e200
    rows.to_csv(demo.folder / "bad.csv", index=False)
    lost = shutil.copy(demo.folder / "model.skops", demo.folder / "lost.skops")
    with demo.open() as project:
        ingest_file(project, "no file", demo.folder / "good.csv")
        ingest_file(project, "bad day", demo.folder / "bad.csv")
    lost.unlink()


def test_failing_models_fail_the_run_and_the_other_is_done_and_then_trimmed(twins, new_airflow, monkeypatch):
    scheduled, plain = twins(STORY)
    add_models_that_fail(scheduled)
    with webhook() as hook:
        monkeypatch.setenv("MONITOR_NOTIFY_URL", hook.url)
        airflow = new_airflow(scheduled)
        airflow.run("python", "-c", SCRIPT, DAGS)
    told = json.loads((airflow.home / "told.json").read_text())

    assert told["errors"] == {}
    assert told["imported"] == []
    assert told["paused"]["shap_loss_retention"] is told["paused"]["shap_loss_hourly"] is True

    done, failed_at_once, not_reached = ["success", 1], ["failed", 1], ["upstream_failed", 0]
    tasks = told["shap_loss_daily"]["tasks"]
    assert told["shap_loss_daily"]["state"] == "failed"
    assert tasks["plan"] == [failed_at_once, done, done]
    assert tasks["attribute"] == tasks["merge"] == [done, done]
    assert tasks["detect"] == [failed_at_once, done]
    assert tasks["drift_tests"] == tasks["reports"] == [not_reached, done]
    assert tasks["notify"] == [done]
    # The hospital's page is held, since its traffic goes on after the last day of this run.
    assert hook.titles() == [f"Warning: {name}, the monitor's run failed (failed)" for name in ("no file", "bad day")]

    incidents = assert_same_as_a_plain_run(scheduled, plain, until=date(2022, 9, 20))
    pages = [set(incident["features"][:2]) for incident in incidents if incident["severity"] == "page"]
    assert pages == [{"room_6", "room_13"}]
    with scheduled.open() as project:
        no_file, bad_day, hospital = status_of(project)
        stamps = open_traffic(project, "hospital").stamps(date.min, date.max)
    assert [entry["state"] for entry in (no_file, bad_day, hospital)] == ["failed", "failed", "ok"]
    assert "lost.skops" in no_file["detail"]
    assert "2022-09-01" in bad_day["detail"]

    assert told["shap_loss_hourly"]["tasks"]["look"] == [done] * 3

    # The reference stays, and so do the days of the open incident.
    assert told["shap_loss_retention"]["tasks"]["remove_old_rows"] == [done]
    removed = [day for day, stamp in stamps.items() if stamp.removed]
    assert min(removed) == STORY.date_of(STORY.reference_days)
    assert max(removed) < STORY.date_of(STORY.swap.start + 2)
