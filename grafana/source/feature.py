"""One feature, laid out like the monitoring figure of Lundberg et al. 2019: the total loss above its SHAP loss."""

from grafana_foundation_sdk.builders import dashboard, timeseries
from grafana_foundation_sdk.models import common as styles

from grafana.source.panels import against_one, chart
from grafana.source.queries import FEATURE, IN_RANGE, THE_FEATURE, THE_MODEL, mean
from grafana.source.shared import (
    INCIDENT_IN_RANGE,
    blank_board,
    incidents,
    model_variable,
    pages_as_annotations,
    total_loss,
    variable,
)

BLAMED = f"{THE_MODEL} AND {FEATURE} = ANY (features)"


def board() -> dashboard.Dashboard:
    blamed_first = f"""
        SELECT feature FROM shaploss_features
        WHERE {THE_MODEL}
        GROUP BY feature
        ORDER BY feature IN (
          SELECT unnest(features) FROM shaploss_incidents WHERE {THE_MODEL} AND severity = 'page'
        ) DESC, feature
    """
    by_value = _by_value(
        "SHAP loss by value",
        "One point for each day and value. Above zero the feature does the model harm on those rows.",
        "sum(shap_loss * rows) / nullif(sum(rows) FILTER (WHERE shap_loss IS NOT NULL), 0)",
    )
    rows_by_value = _by_value("Rows by value", "A swap of two equally busy values does not show here.", "sum(rows)")
    return (
        blank_board("feature", "When one feature began to do harm, and on which of its values.")
        .with_variable(model_variable())
        .with_variable(variable("feature", blamed_first))
        .annotation(pages_as_annotations(BLAMED))
        .with_panel(total_loss().height(6))
        .with_panel(by_value.draw_style(styles.GraphDrawStyle.POINTS).point_size(5).height(11))
        .with_panel(_by_day())
        .with_panel(incidents("Incidents", f"{BLAMED} AND {INCIDENT_IN_RANGE}"))
        .with_panel(_evidence().span(12))
        .with_panel(rows_by_value.min(0).span(12))
        .with_panel(_missing().span(12))
        .with_panel(_drift().span(12))
    )


def _by_value(title: str, description: str, expression: str) -> timeseries.Panel:
    """The values shown are those whose SHAP loss varies most in all, so a rare one that broke is among them."""
    sql = f"""
        WITH shown AS (
          SELECT value FROM shaploss_value_days
          WHERE {THE_FEATURE} AND {IN_RANGE}
          GROUP BY value ORDER BY stddev_pop(shap_loss) * sum(rows) DESC NULLS LAST
          LIMIT 20
        )
        SELECT time, value AS metric, {expression} AS amount
        FROM shaploss_value_days JOIN shown USING (value)
        WHERE {THE_FEATURE} AND {IN_RANGE}
        GROUP BY 1, 2 ORDER BY time
    """
    return chart(title, f"{description} At most 20 values are shown.", sql)


def _daily(columns: str) -> str:
    return f"""
        SELECT time, {columns}
        FROM shaploss_feature_days
        WHERE {THE_FEATURE} AND {IN_RANGE}
        GROUP BY time ORDER BY time
    """


def _by_day() -> timeseries.Panel:
    columns = (
        f'{mean("shap_loss")} AS "SHAP loss", {mean("reference_shap_loss")} AS reference, {mean("excess")} AS excess'
    )
    description = (
        "SHAP loss also moves when the customers change. Its excess stays near zero unless the model is wrong."
    )
    return chart("SHAP loss by day", description, _daily(columns))


def _evidence() -> timeseries.Panel:
    description = "The feature's strongest test statistic, as a share of the threshold for a page."
    return against_one(chart("Evidence", description, _daily("max(statistic) AS evidence")))


def _missing() -> timeseries.Panel:
    columns = ", ".join(f"sum({count})::float8 / nullif(sum(rows), 0) AS {count}" for count in ("missing", "unseen"))
    panel = chart("Missing and unseen values", "Shares of each day's rows.", _daily(columns))
    return panel.unit("percentunit").min(0).axis_soft_max(0.05)


def _drift() -> timeseries.Panel:
    sql = f"""
        SELECT time, subject AS metric, max(score / threshold) AS value
        FROM shaploss_drift
        WHERE {THE_MODEL} AND name = {FEATURE} AND subject <> 'prediction' AND {IN_RANGE}
        GROUP BY time, subject ORDER BY time
    """
    description = "The feature's values and its SHAP loss against the reference, as shares of the threshold."
    return against_one(chart("Drift (Evidently)", description, sql))
