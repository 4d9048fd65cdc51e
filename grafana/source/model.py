"""One model: its loss, the features behind it, its inputs and its pipeline."""

from grafana_foundation_sdk.builders import dashboard, heatmap, table, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode

from grafana.source.panels import against_one, cell, chart, count, figure, link_to, listing, setting, steps
from grafana.source.queries import IN_RANGE, POSTGRES, THE_MODEL, Sql, mean
from grafana.source.shared import (
    INCIDENT_IN_RANGE,
    blank_board,
    incidents,
    model_variable,
    pages_as_annotations,
    states,
    total_loss,
)

MODEL = "model=${model:doublequote}"
CHANGE = mean("(shap_loss - reference_shap_loss) / nullif(reference_loss, 0)")


def board() -> dashboard.Dashboard:
    pages = f'max by (incident) (shaploss_incident_open{{{MODEL}, severity="page"}})'
    since_success = f"max(time() - shaploss_last_success_timestamp_seconds{{{MODEL}}})"
    judged = f"1000 * max(shaploss_judged_day_timestamp_seconds{{{MODEL}}})"
    return (
        blank_board("model", "Where one model's loss comes from.")
        .with_variable(model_variable())
        .annotation(pages_as_annotations(THE_MODEL))
        .with_panel(states(f"{{{MODEL}}}").show_header(False).height(4).span(6))
        .with_panel(count("Open pages", "Muted ones too.", pages, "red", f"shaploss_state{{{MODEL}}}"))
        .with_panel(
            figure("Since the last success", "The job runs daily.", since_success)
            .unit("s")
            .thresholds(steps("orange", (0, "green"), (36 * 3600, "red")))
        )
        .with_panel(
            figure("Judged through", "The newest day with labels enough to test its loss.", judged)
            .unit("time:YYYY-MM-DD")
            .color_mode(styles.BigValueColorMode.NONE)
        )
        .with_panel(incidents("Incidents", f"{THE_MODEL} AND {INCIDENT_IN_RANGE}"))
        .with_panel(total_loss())
        .with_panel(_heat_map())
        .with_panel(_top_movers())
        .with_row(dashboard.Row("Input drift (Evidently; notices only)"))
        .with_panel(_drift_by_day())
        .with_panel(_newest_drift())
        .with_row(dashboard.Row("Pipeline health"))
        .with_panel(_rows_by_day())
        .with_panel(_coverage_by_day())
        .with_panel(_last_run())
    )


def _heat_map() -> heatmap.Panel:
    sql = f"""
        WITH shown AS (
          SELECT feature FROM shaploss_feature_days
          WHERE {THE_MODEL} AND {IN_RANGE}
          GROUP BY feature
          ORDER BY feature IN (
            SELECT unnest(features) FROM shaploss_incidents
            WHERE {THE_MODEL} AND severity = 'page' AND {INCIDENT_IN_RANGE}
          ) DESC, max(statistic) DESC NULLS LAST, abs({CHANGE}) DESC NULLS LAST
          LIMIT 25
        )
        SELECT time, feature AS metric, {CHANGE} AS value
        FROM shaploss_feature_days JOIN shown USING (feature)
        WHERE {THE_MODEL} AND {IN_RANGE}
        GROUP BY time, feature ORDER BY time
    """
    # Grafana inverts this scheme by itself, so that high values, which are harm, are red.
    colours = heatmap.HeatmapColorOptions().mode(HeatmapColorMode.SCHEME).scheme("RdBu").steps(64).reverse(False)
    return (
        heatmap.Panel()
        .title("SHAP loss by feature and day")
        .description("The change since the reference, as a share of its loss, for the 25 most suspect. Red is harm.")
        .datasource(POSTGRES)
        .with_target(Sql(sql, "time_series"))
        .calculate(False)
        .color(colours.min(-0.1).max(0.1))
        .filter_values(heatmap.FilterValueRange().le(-1e9))  # by default Grafana hides cells at or below zero
        .cell_values(heatmap.CellValues().unit("percentunit"))
        .y_axis(heatmap.YAxisConfig().axis_placement(styles.AxisPlacement.LEFT).axis_width(160))
        .tooltip(heatmap.HeatmapTooltip().mode(styles.TooltipDisplayMode.SINGLE))
        .show_legend()
        .height(15)
        .span(16)
    )


def _top_movers() -> table.Panel:
    sql = f"""
        SELECT feature, {CHANGE} AS change, max(statistic) AS evidence
        FROM shaploss_feature_days
        WHERE {THE_MODEL} AND day > (
          SELECT max(day) - 7 FROM shaploss_days WHERE {THE_MODEL} AND {IN_RANGE} AND labelled > 0
        ) AND {IN_RANGE}
        GROUP BY feature ORDER BY abs({CHANGE}) DESC NULLS LAST
        LIMIT 15
    """
    description = "The range's last seven days with labels, against the reference. Evidence of 1 suffices for a page."
    return (
        listing("Top movers", description, sql)
        .override_by_name(
            "feature", link_to("shaploss-feature", f"${{model:queryparam}}&var-feature={cell('feature')}")
        )
        .override_by_name("change", setting("unit", "percentunit"))
        .decimals(2)
        .min_width(80)
        .height(15)
        .span(8)
    )


def _drift_by_day() -> timeseries.Panel:
    sql = f"""
        WITH scores AS (
          SELECT time, subject || ': ' || name AS metric, max(score / threshold) AS value
          FROM shaploss_drift
          WHERE {THE_MODEL} AND {IN_RANGE} AND score IS NOT NULL AND subject <> 'shap_loss'
          GROUP BY 1, 2
        )
        SELECT time, metric, value FROM scores
        WHERE metric IN (SELECT metric FROM scores GROUP BY metric ORDER BY max(value) DESC LIMIT 10)
        ORDER BY time
    """
    description = "The week up to each day against the reference, as a share of the threshold. The ten highest."
    return against_one(chart("Drift of inputs and prediction", description, sql)).span(14)


def _newest_drift() -> table.Panel:
    sql = f"""
        SELECT day::text, subject, name, method, score, threshold, drifted
        FROM shaploss_drift
        WHERE {THE_MODEL} AND day = (SELECT max(day) FROM shaploss_drift WHERE {THE_MODEL} AND {IN_RANGE})
        ORDER BY score / threshold DESC NULLS LAST
        LIMIT 50
    """
    description = "`monitor drift MODEL --out FILE` writes Evidently's own report."
    return listing("Newest drift scores", description, sql).min_width(80).height(8).span(10)


def _rows_by_day() -> timeseries.Panel:
    sql = f"""
        WITH newest AS (
          SELECT version, true AS shown FROM shaploss_days WHERE {THE_MODEL} AND {IN_RANGE}
          GROUP BY version ORDER BY max(day) DESC LIMIT 10
        )
        SELECT time, CASE WHEN shown THEN version ELSE '(earlier versions)' END AS metric, sum(rows) AS value
        FROM shaploss_days LEFT JOIN newest USING (version)
        WHERE {THE_MODEL} AND {IN_RANGE}
        GROUP BY 1, 2 ORDER BY time
    """
    return chart("Rows by version", "The ten newest versions. A gap is a day without traffic.", sql).min(0).span(12)


def _coverage_by_day() -> timeseries.Panel:
    sql = f"""
        SELECT time, sum(labelled)::float8 / nullif(sum(rows), 0) AS "labelled",
               sum(mismatched)::float8 / nullif(sum(rows), 0) AS "logged prediction differs"
        FROM shaploss_days WHERE {THE_MODEL} AND {IN_RANGE}
        GROUP BY time ORDER BY time
    """
    description = "Where logged predictions differ, the loss is theirs, and SHAP loss is that of the model's own."
    return chart("Labels and predictions", description, sql).unit("percentunit").min(0).max(1).span(12)


def _last_run() -> table.Panel:
    sql = f"""
        SELECT last_run_at, state, newest_day::text, overdue_since::text AS labels_overdue_since, detail
        FROM shaploss_models WHERE {THE_MODEL}
    """
    return listing("Last run", "What `monitor status` says.", sql).height(4)
