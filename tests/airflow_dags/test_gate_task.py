"""The gate in a user's DAG, through `dag.test()`."""

import json
from types import SimpleNamespace

from tests.support.airflow import DAGS
from tests.support.shop import day, traffic

DAG = """
from pathlib import Path
from airflow.sdk import dag, task
from shap_loss_gate import gate

@task
def publish(path):
    Path(path + ".published").touch()

@dag(schedule=None, default_args={"retries": 1})
def scoring():
    for name in ("sound", "broken", "small", "absent"):
        publish.override(task_id=f"publish_{name}")(gate.override(task_id=name)("shop", f"{name}.csv"))
    publish.override(task_id="publish_anyway")(gate.override(task_id="anyway")("shop", "tiny.csv", pass_unjudged=True))

scoring()
"""
SCRIPT = """
import json, sys
from airflow.dag_processing.dagbag import DagBag

sys.path.insert(0, sys.argv[1])
run = DagBag(sys.argv[1]).dags["scoring"].test()
with open("told.json", "w") as file:
    json.dump({task.task_id: [task.state, task.try_number] for task in run.get_task_instances()}, file)
"""


def test_only_a_sound_batch_is_published(open_shop, new_airflow, tmp_path):
    shop, rows, dags = open_shop(), traffic(33, 80), tmp_path / "dags"
    shop.ingest(rows[:-80])
    shop.run(day(31))
    dags.mkdir()
    (dags / "scoring.py").write_text(DAG)
    (dags / "shap_loss_gate.py").write_text((DAGS / "shap_loss_gate.py").read_text())
    project = SimpleNamespace(env={"MONITOR_CONFIG": str(shop.folder / "monitor.yaml")})
    airflow, batch = new_airflow(project, AIRFLOW__CORE__DAGS_FOLDER=str(dags)), rows[-80:].drop(columns="minutes")
    batches = {"sound": batch, "broken": batch.assign(age=batch.age * 12), "small": batch[:3], "tiny": batch[:3]}
    for name, each in batches.items():
        each.to_csv(airflow.home / f"{name}.csv", index=False)
    airflow.run("python", "-c", SCRIPT, dags)

    told = json.loads((airflow.home / "told.json").read_text())
    assert sorted(path.name for path in airflow.home.glob("*.published")) == [
        "sound.csv.published",
        "tiny.csv.published",
    ]
    for name in ("broken", "small", "absent"):
        assert (told[name], told[f"publish_{name}"]) == (["failed", 1], ["upstream_failed", 0])
