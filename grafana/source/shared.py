"""What more than one dashboard shows."""

from typing import TypeVar

from grafana_foundation_sdk.builders import dashboard, table, timeseries
from grafana_foundation_sdk.models import dashboard as parts

from grafana.source.panels import cell, chart, link_to, listing, setting
from grafana.source.queries import IN_RANGE, POSTGRES, PROMETHEUS, THE_MODEL, Sql, mean, promql, tidy
from monitor.incidents.origins import OWNERS

INCIDENT_IN_RANGE = "started_on <= $__timeTo() AND (resolved_on IS NULL OR resolved_on >= $__timeFrom())"
INCIDENT_WIDTHS = {
    "id": 55, "model": 130, "severity": 80, "origin": 75, "feature": 240, "started": 105, "resolved": 105,
    "who_should_act": 160, "handled": 150, "report": 70,
}  # fmt: skip
WRAPPED = "/summary|who_should_act|handled/"
SUMMARY_WIDTH = 400  # at least
STATE_COLOURS = {
    "ok": "green",
    "warming_up": "blue",
    "waiting_for_labels": "yellow",
    "no_traffic": "orange",
    "unwatched": "dark-red",
    "never_run": "purple",
    "stale": "dark-orange",
    "failed": "red",
}


Control = TypeVar("Control", dashboard.DashboardLink, dashboard.AnnotationQuery)


def in_plain_sight(control: Control) -> Control:
    """The SDK puts links and toggles in a menu, and has no value for "above the panels", which is to name no place."""
    return control.placement(None)  # type: ignore[arg-type]


def blank_board(name: str, description: str) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("SHAP loss").type(parts.DashboardLinkType.DASHBOARDS).tags(["shaploss"])
    return (
        dashboard.Dashboard(f"SHAP loss: {name}")
        .uid(f"shaploss-{name}")
        .description(description)
        .tags(["shaploss"])
        .timezone("utc")  # the views put each day at midnight UTC
        .time("now-180d", "now")
        .tooltip(parts.DashboardCursorSync.CROSSHAIR)
        .link(in_plain_sight(others.include_vars(True).keep_time(True)))
    )


def variable(name: str, sql: str) -> dashboard.QueryVariable:
    chooser = dashboard.QueryVariable(name).label(name.title()).datasource(POSTGRES).query(tidy(sql))
    return chooser.refresh(parts.VariableRefresh.ON_DASHBOARD_LOAD)


def model_variable() -> dashboard.QueryVariable:
    return variable("model", "SELECT model FROM shaploss_models ORDER BY model")


def pages_as_annotations(where: str) -> dashboard.AnnotationQuery:
    """Grafana renders an annotation as HTML, so the summary is escaped."""
    sql = f"""
        SELECT started_on::timestamp AT TIME ZONE 'UTC' AS time,
               coalesce(resolved_on::timestamp AT TIME ZONE 'UTC', now()) AS timeend,
               replace(replace(summary, '&', '&amp;'), '<', '&lt;') AS text, origin || ',' || kind AS tags
        FROM shaploss_incidents
        WHERE {where} AND severity = 'page' AND {INCIDENT_IN_RANGE}
    """
    annotation = dashboard.AnnotationQuery().name("Incidents").datasource(POSTGRES).target(Sql(sql, "table"))
    return in_plain_sight(annotation.enable(True).icon_color("red"))


def incidents(title: str, where: str, of_all_models: bool = False) -> table.Panel:
    """Every column has a width that holds its values, and longer text wraps. The summary gets the rest."""
    owners = " ".join(f"WHEN '{origin}' THEN {_literal(owner)}" for origin, owner in OWNERS.items())
    columns = "severity, origin, feature, started_on::text AS started"
    # The table of all models lists only open incidents.
    columns = f"model, {columns}" if of_all_models else f"{columns}, resolved_on::text AS resolved"
    sql = f"""
        SELECT id, {columns}, summary,
               CASE origin {owners} END AS who_should_act,
               concat_ws(', ', 'acked by ' || acknowledged_by, CASE WHEN muted_until > now() THEN
                   'muted until ' || to_char(muted_until AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI') END) AS handled,
               report_url AS report
        FROM shaploss_incidents
        WHERE {where}
        ORDER BY resolved_on IS NULL DESC, severity = 'page' DESC, started_on DESC
    """
    model = f"var-model={cell('model') if of_all_models else '${model:percentencode}'}"
    any_link = {"type": "regex", "options": {"pattern": ".+", "result": {"text": "open"}}}
    settings = {
        "model": link_to("shaploss-model", model),
        "feature": link_to("shaploss-feature", f"{model}&var-feature={cell('feature')}"),
        "report": setting("links", [{"title": "Open the report", "url": "${__value.raw}"}])
        + setting("mappings", [any_link]),
    }
    panel = listing(title, "Open ones first. `monitor report MODEL --out FILE` gives the evidence.", sql)
    for name, width in INCIDENT_WIDTHS.items():
        if name != ("resolved" if of_all_models else "model"):
            panel = panel.override_by_name(name, setting("custom.width", width) + settings.get(name, []))
    # Not the report's address: Grafana would take a row's height from that, though it shows one word for it.
    return panel.override_by_regexp(WRAPPED, setting("custom.wrapText", True)).min_width(SUMMARY_WIDTH).height(9)


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def states(selector: str = "") -> table.Panel:
    """A job that has stopped leaves its last state behind, so after 36 hours "stale" takes its place."""
    expression = f"""
        max by (model, state) (
          (
            shaploss_state{{state="failed"}} == 1
            or on (model) label_replace(
              time() - shaploss_last_success_timestamp_seconds > 36 * 3600, "state", "stale", "", ""
            )
            or on (model) shaploss_state == 1
          )
          and on (model) shaploss_state{selector}
        )
    """
    results = {state: parts.ValueMappingResult(state.replace("_", " "), hue) for state, hue in STATE_COLOURS.items()}
    coloured = setting("mappings", [parts.ValueMap(results)])
    coloured += setting("custom.cellOptions", {"type": "color-background"})
    columns = parts.DataTransformerConfig("filterFieldsByName", options={"include": {"names": ["model", "state"]}})
    return (
        table.Panel()
        .title("State")
        .description("Only in the state ok would new harm be seen.")
        .datasource(PROMETHEUS)
        .with_target(promql(expression, as_table=True))
        .with_transformation(columns)
        .override_by_name("model", link_to("shaploss-model", f"var-model={cell('model')}"))
        .override_by_name("state", coloured)
        .no_value("unknown: the exporter or its database is down")
    )


def total_loss() -> timeseries.Panel:
    sql = f"""
        SELECT time, {mean("loss")} AS loss, {mean("reference_loss")} AS reference
        FROM shaploss_days
        WHERE {THE_MODEL} AND {IN_RANGE}
        GROUP BY time ORDER BY time
    """
    return chart(
        "Total loss",
        "The mean loss of what was served for each day's labelled rows. A broken feature often hides in it.",
        sql,
    )
