"""The kinds of panel that the dashboards are made of."""

from grafana_foundation_sdk.builders import common, dashboard, stat, table, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as parts

from grafana.source.queries import POSTGRES, PROMETHEUS, Sql, promql

DAY_AND_A_HALF_MS = 36 * 3600 * 1000
UNKNOWN = parts.SpecialValueMap(
    parts.DashboardSpecialValueMapOptions(parts.SpecialValueMatch.NULL, parts.ValueMappingResult("unknown", "orange"))
)


def steps(base: str, *above: tuple[float, str]) -> dashboard.ThresholdsConfig:
    levels = [parts.Threshold(None, base), *(parts.Threshold(value, colour) for value, colour in above)]
    return dashboard.ThresholdsConfig().mode(parts.ThresholdsMode.ABSOLUTE).steps(levels)


def setting(name: str, value: object) -> list[parts.DynamicConfigValue]:
    return [parts.DynamicConfigValue(name, value)]


def link_to(uid: str, query: str) -> list[parts.DynamicConfigValue]:
    return setting("links", [{"title": "Open", "url": f"/d/{uid}?{query}&${{__url_time_range}}"}])


def cell(column: str) -> str:
    """A column of the clicked row, for a link."""
    return f"${{__data.fields.{column}:percentencode}}"


def chart(title: str, description: str, sql: str) -> timeseries.Panel:
    """Daily series. A day without data is a gap, never a line drawn across it."""
    legend = common.VizLegendOptions().show_legend(True).placement(styles.LegendPlacement.BOTTOM)
    tooltip = common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI).sort(styles.SortOrder.DESCENDING)
    return (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(POSTGRES)
        .with_target(Sql(sql, "time_series"))
        .legend(legend.display_mode(styles.LegendDisplayMode.LIST))
        .tooltip(tooltip)
        .insert_nulls(DAY_AND_A_HALF_MS)
        .show_points(styles.VisibilityMode.ALWAYS)
        .point_size(3)
        .height(8)
        .span(24)
    )


def against_one(panel: timeseries.Panel) -> timeseries.Panel:
    """For series that are shares of their threshold."""
    line = common.GraphThresholdsStyleConfig().mode(styles.GraphThresholdsStyleMode.DASHED)
    return panel.thresholds(steps("transparent", (1, "red"))).thresholds_style(line).min(0).axis_soft_max(1.2)


def listing(title: str, description: str, sql: str) -> table.Panel:
    panel = table.Panel().title(title).description(description).datasource(POSTGRES).with_target(Sql(sql, "table"))
    return panel.height(7).span(24)


def figure(title: str, description: str, expression: str) -> stat.Panel:
    """One number from Prometheus. Without one it says "unknown", in a warning's colour."""
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(PROMETHEUS)
        .with_target(promql(expression))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(styles.BigValueGraphMode.NONE)
        .color_mode(styles.BigValueColorMode.BACKGROUND)
        .mappings([UNKNOWN])
        .no_value("unknown")
        .thresholds(steps("orange"))
        .height(4)
        .span(6)
    )


def count(title: str, description: str, series: str, colour: str, known: str) -> stat.Panel:
    """How many `series` there are. Zero is shown only while `known` has a series, since silence is not health."""
    expression = f"count({series}) or 0 * count({known})"
    return figure(title, description, expression).thresholds(steps("orange", (0, "green"), (1, colour)))
