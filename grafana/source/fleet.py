"""All models at a glance."""

from grafana_foundation_sdk.builders import dashboard, table, timeseries

from grafana.source.panels import chart, count, figure, listing, setting, steps
from grafana.source.queries import IN_RANGE, mean
from grafana.source.shared import blank_board, incidents, states

READABLE = "shaploss_database_up == 1"


def board() -> dashboard.Dashboard:
    def open_incidents(severity: str) -> str:
        return f'max by (model, incident) (shaploss_incident_open{{severity="{severity}"}})'

    # A stale model keeps its last state, so being ok takes a recent success too.
    unwatched = (
        'max by (model) (shaploss_state) unless on (model) (shaploss_state{state="ok"} == 1 '
        "and on (model) time() - shaploss_last_success_timestamp_seconds <= 36 * 3600)"
    )
    oldest_run = "max(time() - shaploss_last_success_timestamp_seconds)"
    return (
        blank_board("fleet", "Which models are being harmed, and which cannot be seen.")
        .with_panel(count("Open pages", "Muted ones too.", open_incidents("page"), "red", READABLE))
        .with_panel(count("Open notices", "Changes that wake nobody.", open_incidents("notice"), "blue", READABLE))
        .with_panel(count("Models not ok", "Harm to these would not be seen.", unwatched, "orange", READABLE))
        .with_panel(
            figure("Longest wait for a run", "Since the last success, for the model that waited longest.", oldest_run)
            .unit("s")
            .thresholds(steps("orange", (0, "green"), (36 * 3600, "red")))
        )
        .with_panel(incidents("Open incidents", "resolved_on IS NULL", of_all_models=True))
        .with_panel(states().height(9).span(8))
        .with_panel(_last_runs().span(16))
        .with_panel(_by_model("Loss against the reference", f"{mean('loss / nullif(reference_loss, 0)')} - 1"))
        .with_panel(_by_model("Label coverage", "sum(labelled)::float8 / nullif(sum(rows), 0)").min(0).max(1))
    )


def _last_runs() -> table.Panel:
    sql = """
        SELECT model, last_run_at, newest_day::text, judged_through::text, detail
        FROM shaploss_models ORDER BY state = 'ok', model
    """
    panel = listing("Last runs", "How far each model's last run got, and why.", sql)
    return panel.override_by_name("last_run_at", setting("unit", "dateTimeFromNow")).height(9)


def _by_model(title: str, expression: str) -> timeseries.Panel:
    sql = f"""
        SELECT time, model AS metric, {expression} AS value
        FROM shaploss_days WHERE {IN_RANGE}
        GROUP BY time, model ORDER BY time
    """
    return chart(title, "One line for each model.", sql).unit("percentunit").span(12)
