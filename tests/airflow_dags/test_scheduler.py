"""The daily DAG under a real scheduler, which refuses things that `dag.test()` allows."""

from datetime import UTC, datetime, timedelta

from monitor.demo.story import Story
from monitor.pipeline.status import status_of
from monitor.store.results import drift
from tests.support.comparison import assert_same_as_a_plain_run, results_of
from tests.support.postgres import PASSWORD

DAG = "shap_loss_daily"


def test_the_scheduled_run_does_all_history_and_a_backfill_changes_nothing(twins, new_airflow):
    # The newest interval that is over begins at 02:00 on this day.
    newest = (datetime.now(UTC) - timedelta(hours=26)).date()
    story = Story(days=40, end=newest, reference_days=28, cases_per_weekday=100, trees=20)
    scheduled, plain = twins(story)
    airflow = new_airflow(scheduled)
    with airflow.serving():
        airflow.api("PATCH", f"/dags/{DAG}", is_paused=False)
        [run] = airflow.finished_runs(DAG, 1)
        assert (run["run_type"], run["state"]) == ("scheduled", "success")
        labels = {task["task_id"]: task["rendered_map_index"] for task in airflow.tasks(DAG)}
        assert labels["attribute"] == f"hospital {story.date_of(0)} to {newest}"
        assert_same_as_a_plain_run(scheduled, plain, newest)
        before = results_of(scheduled)

        day = story.date_of(32)
        span = {"from_date": f"{day}T00:00:00Z", "to_date": f"{day}T23:00:00Z"}
        airflow.api("POST", "/backfills", dag_id=DAG, max_active_runs=1, **span)
        backfill, _ = airflow.finished_runs(DAG, 2)
        assert (backfill["run_type"], backfill["state"]) == ("backfill", "success")

    after = results_of(scheduled)
    assert after[0].equals(before[0])
    assert after[1] == before[1]
    with scheduled.open() as project, project.database.read() as connection:
        [status] = status_of(project)
        assert drift.scores_of(connection, "hospital", newest, newest)
    assert (status["state"], status["newest_day"]) == ("ok", newest)
    assert "Done. Returned value" in airflow.task_logs()
    assert PASSWORD not in airflow.task_logs()
