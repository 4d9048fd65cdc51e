"""### Looks at the unfinished day

Tests today's rows of every model in the config at `MONITOR_CONFIG`, and pages for a gross break. It needs the nights
of `shap_loss_daily`, which take its pages on. It does nothing until it is unpaused.
"""

from datetime import UTC, datetime, timedelta

from airflow.sdk import dag, task

# The monitor is imported inside the tasks: parsing stays quick, and nothing numeric runs before a fork.


@task
def list_models() -> list[str]:
    from monitor.config.loading import load_config

    return list(load_config().settings.models)


@task(map_index_template="{{ task.op_kwargs.model }}")
def look(model: str) -> str:
    """Each model's page goes out at once, and waits for no other model."""
    from monitor.notify.steps import send
    from monitor.pipeline.steps import look_at_unfinished_day

    done = look_at_unfinished_day(model)
    send([model])
    return done


@dag(
    schedule="10 * * * *",
    start_date=datetime(2000, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    is_paused_upon_creation=True,
    default_args={"retries": 0, "execution_timeout": timedelta(minutes=45)},  # the next hour is the retry
    doc_md=__doc__,
    tags=["shap-loss-monitor"],
)
def shap_loss_hourly() -> None:
    look.expand(model=list_models())


shap_loss_hourly()
