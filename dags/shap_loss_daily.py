"""### The daily job of the SHAP loss monitor

Does for every model in the config at `MONITOR_CONFIG` what `monitor run` does: plan the days that are due or have
changed, attribute them, merge the shards of big days, detect, run the drift tests, write the reports of open
incidents, and send messages.
A model that fails does not stop the others; `conclude` names it and fails the run.
"""

# Airflow turns a task's result into its value only at run time, which the type checker cannot follow.
# mypy: disable-error-code="arg-type"

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from airflow.sdk import CronDataIntervalTimetable, Param, dag, get_current_context, task, task_group
from airflow.sdk.configuration import conf
from airflow.sdk.exceptions import AirflowFailException

# The monitor is imported inside the tasks: parsing stays quick, and nothing numeric runs before a fork.

Json = dict[str, Any]
Names = Sequence[str] | str | None

TIMEZONE = "UTC"
SCHEDULE = CronDataIntervalTimetable("0 2 * * *", timezone=TIMEZONE)
RETRIES = {"retries": 2, "retry_delay": timedelta(minutes=1), "execution_timeout": timedelta(hours=2)}
PARAMS = {
    "model": Param(None, type=["null", "string"], description="Only this model. Default: all."),
    "until": Param(None, type=["null", "string"], format="date", description="The last day to do."),
    "since": Param(None, type=["null", "string"], format="date", description="Search sources for changes from here."),
    "shard_rows": Param(1_000_000, type="integer", minimum=1, description="A day with more rows is split."),
}


@contextmanager
def step(label: str) -> Iterator[None]:
    """Name a mapped task in the UI, and spare it the retries that cannot help."""
    from monitor.pipeline.steps import HOPELESS

    get_current_context()["label"] = label  # type: ignore[typeddict-unknown-key]
    try:
        yield
    except HOPELESS as error:
        raise AirflowFailException(f"{label}: {error}") from None


def param(name: str) -> Any:
    return get_current_context()["params"][name]


def last_day() -> date | None:
    """The day asked for, else the day on which the run's interval begins. A manual run may have neither."""
    if asked := param("until"):
        return date.fromisoformat(asked)
    start = get_current_context().get("data_interval_start")
    return start.astimezone(ZoneInfo(TIMEZONE)).date() if start else None


def listed(names: Names) -> list[str]:
    """Of a mapped task group, Airflow hands on no result as None and a single one bare."""
    return [names] if isinstance(names, str) else list(names or ())


@task
def list_models() -> list[str]:
    from monitor.pipeline import steps

    with step("config"):
        return steps.model_names(param("model"))


@task(map_index_template="{{ label }}", multiple_outputs=False)
def plan(model: str) -> Json:
    from monitor.pipeline import steps

    since = date.fromisoformat(param("since")) if param("since") else None
    with step(model):
        return steps.plan_model(model, last_day(), since, param("shard_rows"))


@task(trigger_rule="all_done")
def collect(plans: Sequence[Json] | None) -> list[Json]:
    """The plans that were made; a failed one leaves no value."""
    return list(plans or ())


@task
def batch(plans: list[Json]) -> list[list[Json]]:
    from monitor.pipeline import steps

    with step("config"):
        return steps.batch_work(plans, param("shard_rows"), conf.getint("core", "max_map_length"))


@task(map_index_template="{{ label }}")
def attribute(work: list[Json]) -> None:
    from monitor.pipeline import steps

    with step(steps.describe_batch(work)):
        steps.attribute_batch(work)


@task(map_index_template="{{ label }}", trigger_rule="all_done")
def merge(planned: Json) -> None:
    """Runs even if another model's attribution failed, and fails if its own did."""
    from monitor.pipeline import steps

    with step(planned["model"]):
        steps.merge_shards(planned)


@task(map_index_template="{{ label }}")
def detect(planned: Json) -> str:
    from monitor.pipeline import steps

    with step(planned["model"]):
        steps.detect_changes(planned)
    return str(planned["model"])


@task(map_index_template="{{ label }}")
def drift_tests(planned: Json) -> str:
    from monitor.pipeline import steps

    with step(planned["model"]):
        steps.run_drift_tests(planned)
    return str(planned["model"])


@task(map_index_template="{{ label }}")
def reports(planned: Json) -> str:
    from monitor.notify import steps

    with step(planned["model"]):
        steps.write_reports(planned["model"])
    return str(planned["model"])


@task(trigger_rule="all_done")
def notify(models: list[str] | None, tested: Names) -> bool:
    """Runs whatever has failed, since a failure is a message too."""
    from monitor.notify.steps import send
    from monitor.pipeline import steps

    with step("run"):
        steps.record_unfinished(models or [], listed(tested))
        send(models or [])
    return True


@task(trigger_rule="all_done")
def conclude(models: list[str] | None, judged: Names, tested: Names, reported: Names, sent: bool | None) -> None:
    """The only last task, so it alone decides whether the run has failed."""
    from monitor.pipeline import steps

    with step("run"):
        steps.conclude(models or [], listed(judged), listed(tested))
    if not sent or len(listed(reported)) < len(models or []):
        raise AirflowFailException("A report was not written or a message not sent; see `reports` and `notify`.")


@dag(
    schedule=SCHEDULE,
    start_date=datetime(2000, 1, 1, tzinfo=UTC),
    catchup=False,  # one run does every day that is due
    max_active_runs=1,
    default_args=RETRIES,
    params=PARAMS,
    doc_md=__doc__,
    tags=["shap-loss-monitor"],
)
def shap_loss_daily() -> None:
    models = list_models()
    plans = collect(plan.expand(model=models))
    attributed = attribute.expand(work=batch(plans))
    last_steps = []

    @task_group(prefix_group_id=False)
    def each_model(planned: Json) -> None:
        last_steps.extend([detect(planned), drift_tests(planned), reports(planned)])
        attributed >> merge(planned) >> last_steps[0] >> last_steps[1:]

    each_model.expand(planned=plans)
    judged, tested, reported = last_steps
    sent = notify(models, tested)
    reported >> sent
    conclude(models, judged, tested, reported, sent)


shap_loss_daily()
