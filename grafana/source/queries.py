"""The two data sources, and the pieces that queries share."""

from textwrap import dedent
from typing import Literal, Self

from grafana_foundation_sdk.builders import prometheus
from grafana_foundation_sdk.cog import builder, variants
from grafana_foundation_sdk.models.common import DataSourceRef
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

POSTGRES = DataSourceRef(type_val="grafana-postgresql-datasource", uid="shaploss-postgres")
PROMETHEUS = DataSourceRef(type_val="prometheus", uid="shaploss-prometheus")


def _sql_text(variable: str) -> str:
    """Grafana's sqlstring puts a backslash before a double quote, which Postgres would take for part of the name."""
    return f"""replace(${{{variable}:sqlstring}}, '\\"', '"')"""


FEATURE = _sql_text("feature")
THE_MODEL = f"model = {_sql_text('model')}"
THE_METRIC = f"{THE_MODEL} AND metric = {_sql_text('metric')}"
NO_SEGMENT = "all rows"
THE_SEGMENT = f"coalesce(segment, '{NO_SEGMENT}') = {_sql_text('segment')}"
THE_FEATURE = f"{THE_MODEL} AND feature = {FEATURE}"
IN_RANGE = "$__timeFilter(day)"


def mean(expression: str) -> str:
    """Over days, and over versions that served side by side, by the weight of their labelled rows."""
    return f"sum(({expression}) * weight) / nullif(sum(weight), 0)"


def tidy(text: str) -> str:
    return dedent(text).strip()


class Sql(variants.Dataquery, builder.Builder[variants.Dataquery]):
    """A Postgres query. The SDK has no builder for one."""

    def __init__(self, text: str, shape: Literal["table", "time_series"]) -> None:
        self.text, self.shape = tidy(text), shape

    def build(self) -> Self:
        return self

    def to_json(self) -> dict[str, object]:
        fixed = {"refId": "A", "datasource": POSTGRES, "editorMode": "code", "rawQuery": True}
        return {**fixed, "format": self.shape, "rawSql": self.text}


def promql(expression: str, as_table: bool = False) -> prometheus.Dataquery:
    """The value at the end of the dashboard's time range."""
    query = prometheus.Dataquery().ref_id("A").datasource(PROMETHEUS).expr(tidy(expression)).instant()
    return query.format(PromQueryFormat.TABLE if as_table else PromQueryFormat.TIME_SERIES)
