"""A big day in shards on two Celery workers, one of which is killed. It takes minutes: `make test-celery`."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import psutil

from monitor.demo.story import Story, score_traffic, train_model
from monitor.operations.ingest import ingest_file
from tests.support.comparison import assert_same_as_a_plain_run
from tests.support.servers import free_port, require_program, running, wait_until

DAG = "shap_loss_daily"
SHARDS = 6


def add_big_day(story, projects):
    """Returns its number of rows."""
    day_after = replace(story, days=1, end=story.end + timedelta(days=1), cases_per_weekday=600_000)
    rows = score_traffic(day_after, train_model(story))
    path = projects[0].folder / "big_day.parquet"
    rows.assign(case_id=rows["case_id"] + 1_000_000).to_parquet(path)
    for each in projects:
        with each.open() as project:
            ingest_file(project, "hospital", path)
    return len(rows)


def family(process):
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


def test_shards_add_up_to_the_unsharded_day_although_a_worker_dies(twins, new_airflow, tmp_path):
    big_day = (datetime.now(UTC) - timedelta(hours=26)).date()
    story = Story(days=40, end=big_day - timedelta(days=1), reference_days=28)
    scheduled, plain = twins(story)
    port = free_port()
    airflow = new_airflow(
        scheduled,
        AIRFLOW__CORE__EXECUTOR="CeleryExecutor",
        AIRFLOW__CELERY__BROKER_URL=f"redis://127.0.0.1:{port}/0",
        AIRFLOW__CELERY__RESULT_BACKEND=f"redis://127.0.0.1:{port}/1",
        AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT="45",
    )
    redis = [require_program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with running(redis, tmp_path / "redis.log", port, cwd=tmp_path), airflow.serving(), ExitStack() as parts:
        options = ("--skip-serve-logs", "--concurrency", 1, "--without-mingle", "--without-gossip")
        workers = [
            parts.enter_context(
                airflow.part(
                    name, "celery", "worker", "-H", f"{name}@localhost", "--pid", f"{tmp_path / name}", *options
                )
            )
            for name in ("first", "second")
        ]
        airflow.api("PATCH", f"/dags/{DAG}", is_paused=False)
        airflow.finished_runs(DAG, 1)  # else the scheduled run might do the big day first, unsharded
        conf = {"shard_rows": add_big_day(story, (scheduled, plain)) // SHARDS + 1}
        manual = airflow.api("POST", f"/dags/{DAG}/dagRuns", logical_date=None, conf=conf)["dag_run_id"]

        def attribute_tasks():
            return [t for t in airflow.tasks(DAG) if (t["task_id"], t["dag_run_id"]) == ("attribute", manual)]

        def shards_on_both_workers():
            busy = [task for task in attribute_tasks() if task["state"] == "running"]
            return busy if len(busy) == 2 else None

        busy = wait_until(shards_on_both_workers, "both workers to hold a shard", 600, 0.2)
        victim = max(busy, key=lambda task: task["start_date"])
        [doomed] = [own for own in map(family, workers) if victim["pid"] in {process.pid for process in own}]
        for process in doomed:
            with suppress(psutil.NoSuchProcess):
                process.kill()

        runs = airflow.finished_runs(DAG, 2, timeout=900)
        tasks = sorted(attribute_tasks(), key=lambda task: task["map_index"])

    assert {run["run_type"]: run["state"] for run in runs} == {"manual": "success", "scheduled": "success"}
    assert [task["rendered_map_index"] for task in tasks] == [
        f"hospital {big_day} shard {shard + 1} of {SHARDS}" for shard in range(SHARDS)
    ]
    assert [task["map_index"] for task in tasks if task["try_number"] == 2] == [victim["map_index"]]
    assert_same_as_a_plain_run(scheduled, plain)
