"""How well one model predicts, for all rows and by segment."""

from grafana_foundation_sdk.builders import dashboard, table, timeseries

from grafana.source.panels import chart, listing, setting
from grafana.source.queries import IN_RANGE, NO_SEGMENT, THE_METRIC, THE_MODEL, THE_SEGMENT
from grafana.source.shared import (
    INCIDENT_IN_RANGE,
    blank_board,
    incidents,
    model_variable,
    pages_as_annotations,
    variable,
)

ALL_ROWS = "segment IS NULL"
VALUE = f"coalesce(value, '{NO_SEGMENT}')"
ESTIMATES = "An estimate uses no label of its day, and cannot see a change in what the inputs mean for the label."


def board() -> dashboard.Dashboard:
    newest = f"{THE_MODEL} AND day = (SELECT max(day) FROM shaploss_performance WHERE {THE_MODEL})"
    metrics = f"""
        SELECT metric FROM shaploss_performance WHERE {newest} AND {ALL_ROWS}
        ORDER BY metric NOT IN ('mae', 'roc_auc'), metric = 'loss', metric
    """
    # A model without segments has all rows as its only one, so that no panel is empty.
    segments = f"""
        SELECT DISTINCT coalesce(segment, '{NO_SEGMENT}') AS segment FROM shaploss_performance
        WHERE {newest} AND (segment IS NOT NULL OR NOT EXISTS (
            SELECT FROM shaploss_performance WHERE {newest} AND segment IS NOT NULL
        ))
        ORDER BY 1
    """
    return (
        blank_board("performance", "How well one model predicts: measured with labels, and estimated before they come.")
        .with_variable(model_variable())
        .with_variable(variable("metric", metrics))
        .with_variable(variable("segment", segments))
        .annotation(pages_as_annotations(THE_MODEL))
        .with_panel(_by_day().height(10).span(16))
        .with_panel(_newest().height(10).span(8))
        .with_panel(incidents("Incidents", f"{THE_MODEL} AND {INCIDENT_IN_RANGE}"))
        .with_row(dashboard.Row("By segment (list them under `segments` in the config)"))
        .with_panel(_by_value("$segment: $metric", "Measured on labelled rows.", "measured").span(12))
        .with_panel(_by_value("$segment: $metric, estimated", ESTIMATES, "estimated").span(12))
        .with_panel(
            _by_value("$segment: rows a day", "A change of the mix moves the metric too.", "rows").min(0).span(12)
        )
        .with_panel(_values().height(8).span(12))
    )


def _by_day() -> timeseries.Panel:
    sql = f"""
        SELECT time, measured, estimated, low AS "95% low", high AS "95% high"
        FROM shaploss_performance WHERE {THE_METRIC} AND {ALL_ROWS} AND {IN_RANGE} ORDER BY time
    """
    blue = setting("color", {"mode": "fixed", "fixedColor": "blue"})
    faint = blue + setting("custom.lineWidth", 0) + setting("custom.showPoints", "never")
    band = faint + setting("custom.fillBelowTo", "95% low") + setting("custom.fillOpacity", 15)
    dashed = setting("custom.lineStyle", {"fill": "dash", "dash": [6, 4]})
    return (
        chart("$metric by day", f"The band is the measurement's 95% interval. {ESTIMATES}", sql)
        .override_by_name("measured", blue)
        .override_by_name("estimated", dashed + setting("color", {"mode": "fixed", "fixedColor": "orange"}))
        .override_by_name("95% low", faint)
        .override_by_name("95% high", band)
    )


def _newest_day(condition: str) -> str:
    return (
        f"(SELECT max(day) FROM shaploss_performance WHERE {THE_MODEL} AND {ALL_ROWS} AND {IN_RANGE} AND {condition})"
    )


def _newest() -> table.Panel:
    sql = f"""
        SELECT metric, max(measured) FILTER (WHERE day = {_newest_day("labelled > 0")}) AS measured,
               max(estimated) FILTER (WHERE day = {_newest_day("rows > 0")}) AS estimated
        FROM shaploss_performance WHERE {THE_MODEL} AND {ALL_ROWS} AND {IN_RANGE}
        GROUP BY metric ORDER BY metric
    """
    description = "Measured on the range's last day with labels, and estimated for its last day with traffic."
    return listing("Newest figures", description, sql).decimals(3).min_width(80)


def _by_value(title: str, description: str, column: str) -> timeseries.Panel:
    sql = f"""
        WITH chosen AS (SELECT * FROM shaploss_performance WHERE {THE_METRIC} AND {THE_SEGMENT} AND {IN_RANGE})
        SELECT time, {VALUE} AS metric, {column} AS amount FROM chosen
        WHERE {VALUE} IN (SELECT {VALUE} FROM chosen GROUP BY 1 ORDER BY sum(rows) DESC LIMIT 12)
        ORDER BY time
    """
    return chart(title, f"{description} The 12 busiest values are shown.", sql)


def _values() -> table.Panel:
    sql = f"""
        SELECT {VALUE} AS value, day::text, rows, labelled, measured, low AS "95% low", high AS "95% high", estimated
        FROM shaploss_performance
        WHERE {THE_METRIC} AND {THE_SEGMENT} AND day = {_newest_day("labelled > 0")}
        ORDER BY rows DESC
    """
    description = (
        "On the range's last day with labels. `monitor performance MODEL --by SEGMENT` gives weeks and months."
    )
    return listing("$segment: $metric on the last labelled day", description, sql).min_width(70)
