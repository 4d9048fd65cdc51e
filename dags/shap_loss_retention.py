"""### Removes old ingested rows

Only for models that set `keep_rows_days` in the config at `MONITOR_CONFIG`, and only once this DAG is unpaused.
Results stay, and so do the rows of every reference, of open incidents and of days that are not done.
"""

from datetime import UTC, datetime, timedelta

from airflow.sdk import dag, task

# The monitor is imported inside the tasks: parsing stays quick, and nothing numeric runs before a fork.


@task
def list_models() -> list[str]:
    from monitor.config.loading import load_config

    return [name for name, model in load_config().settings.models.items() if model.keep_rows_days]


@task(map_index_template="{{ task.op_kwargs.model }}")
def remove_old_rows(model: str) -> int:
    from monitor.operations.retention import apply_retention
    from monitor.project.project import Project

    with Project.open() as project:
        return apply_retention(project, model)


@dag(
    schedule="0 5 * * *",
    start_date=datetime(2000, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    is_paused_upon_creation=True,
    default_args={"retries": 2, "retry_delay": timedelta(minutes=1), "execution_timeout": timedelta(hours=2)},
    doc_md=__doc__,
    tags=["shap-loss-monitor"],
)
def shap_loss_retention() -> None:
    remove_old_rows.expand(model=list_models())


shap_loss_retention()
