"""What more than one dashboard shows."""

from typing import TypeVar

from grafana_foundation_sdk.builders import dashboard, table, timeseries
from grafana_foundation_sdk.models import dashboard as parts

from grafana.source.panels import cell, chart, link_to, listing, setting
from grafana.source.queries import IN_RANGE, POSTGRES, PROMETHEUS, THE_MODEL, Sql, mean, promql, tidy
from monitor.incidents.origins import OWNERS

INCIDENT_IN_RANGE = "started_on <= $__timeTo() AND (resolved_on IS NULL OR resolved_on >= $__timeFrom())"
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


def incidents(title: str, where: str) -> table.Panel:
    owners = " ".join(f"WHEN '{origin}' THEN {_literal(owner)}" for origin, owner in OWNERS.items())
    sql = f"""
        SELECT id, model, severity, origin, CASE origin {owners} END AS who_should_act, feature, kind,
               started_on::text AS started, resolved_on::text AS resolved,
               (SELECT string_agg(key || ' = ' || value, ', ') FROM jsonb_each_text(segment)) AS segment, added_loss,
               CASE WHEN confirmed THEN 'measured' WHEN added_loss IS NOT NULL THEN 'estimated' END AS harm,
               acknowledged_by, CASE WHEN muted_until > now() THEN muted_until END AS muted_until,
               report_url AS report, summary
        FROM shaploss_incidents
        WHERE {where}
        ORDER BY resolved_on IS NULL DESC, severity = 'page' DESC, started_on DESC
    """
    model = f"var-model={cell('model')}"
    return (
        listing(title, "Open ones first. `monitor report MODEL --out FILE` gives the evidence.", sql)
        .override_by_name("model", link_to("shaploss-model", model))
        .override_by_name("feature", link_to("shaploss-feature", f"{model}&var-feature={cell('feature')}"))
        .override_by_name("report", setting("links", [{"title": "Open the report", "url": "${__value.raw}"}]))
        .override_by_name("added_loss", setting("unit", "percentunit"))
        .override_by_name("summary", setting("custom.width", 640))
        .min_width(80)
    )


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
