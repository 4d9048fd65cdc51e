"""Runs every query of every dashboard on real Postgres and Prometheus. Grafana itself takes no part."""

import re
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime, timedelta
from numbers import Number
from types import SimpleNamespace

import pandas as pd
import psycopg2
import pytest
from sqlalchemy import delete

from grafana.source.files import dashboard_files
from grafana.source.shared import STATE_COLOURS, WRAPPED
from monitor.export.metrics import STATES
from monitor.store.database import open_database
from monitor.store.results.performance_schema import performance_days
from tests.support.grafana import dashboard, expand, reader_url
from tests.support.prometheus import ROOT, exporter, prometheus, read_yaml
from tests.support.results import (
    DAY,
    add_baseline,
    add_day,
    add_drift,
    add_incident,
    add_model,
    add_performance,
    write_config,
)
from tests.support.servers import wait_until

BOARDS = {name: dashboard(name) for name in ("fleet", "model", "feature", "performance")}
PANELS = {
    f"{name}: {panel['title']}": panel
    for name, board in BOARDS.items()
    for panel in board["panels"]
    if panel["type"] != "row"
}
ODD_MODEL, ODD_FEATURE = 'it\'s "50%" 模型', '<b>it\'s "$5" \\ ;--</b>'


class Viewer:
    """Somebody with a dashboard open, who has chosen its variables and its time range."""

    def __init__(self, stack, first, last, **variables):
        self.stack, self.choices = stack, ({"metric": "mae", "segment": "site"} | variables, first, last)

    def sql(self, query):
        with self.stack.connection.cursor() as cursor:
            cursor.execute(expand(query, *self.choices))
            return pd.DataFrame(cursor.fetchall(), columns=[each.name for each in cursor.description], dtype=object)

    def sees(self, title):
        [target] = PANELS[title]["targets"]
        if target["datasource"]["type"] != "prometheus":
            return self.sql(target["rawSql"])
        found = self.stack.prometheus.query(expand(target["expr"], *self.choices), self.stack.scraped_at)
        return pd.DataFrame([{**each["metric"], "Value": float(each["value"][1])} for each in found], dtype=object)

    def annotations(self, name):
        [annotation] = BOARDS[name]["annotations"]["list"]
        return self.sql(annotation["target"]["rawSql"])


@contextmanager
def copy_of(postgres, url):
    postgres.execute(f"CREATE DATABASE dashboards TEMPLATE {url.rpartition('/')[2]}")
    yield postgres.url("dashboards")
    postgres.drop_database(postgres.url("dashboards"))


@pytest.fixture(scope="module")
def stack(demo_project_on_postgres, postgres, tmp_path_factory):
    """The demo, and beside it a model with odd names, one whose job has stopped and one that has never run."""
    folder = tmp_path_factory.mktemp("dashboards")
    with copy_of(postgres, demo_project_on_postgres.url) as url:
        with closing(open_database(folder, url)) as database, database.write() as connection:
            add_model(connection, "stopped", last_success_at=datetime.now(UTC) - timedelta(days=3))
            add_performance(connection, "stopped", sites=[])
            add_model(connection, ODD_MODEL, state="waiting_for_labels")
            baseline = add_baseline(connection, ODD_MODEL, [ODD_FEATURE])
            add_day(connection, baseline, [2], [1.5])
            add_performance(connection, ODD_MODEL, sites=[ODD_FEATURE])
            demo = {"model": "hospital", "day": demo_project_on_postgres.story.end}
            connection.execute(delete(performance_days).filter_by(**demo))
            add_performance(connection, **demo)  # the demo has no segment
            add_drift(connection, baseline, {("input", ODD_FEATURE): 0.2})
            add_incident(connection, ODD_MODEL, baseline, [ODD_FEATURE], summary=f"{ODD_FEATURE} & more")
        config = write_config(folder, "hospital", ODD_MODEL, "stopped", "new")
        with (
            exporter(config, url, folder / "exporter.log") as port,
            prometheus(folder, port) as metrics,
            closing(psycopg2.connect(reader_url(url))) as connection,
        ):
            connection.autocommit = True
            # Queries look at one good scrape, since on a busy machine a later one may time out.
            [scrape] = wait_until(lambda: metrics.query("timestamp(shaploss_database_up)"), "a scrape", pause=0.2)
            story, scraped_at = demo_project_on_postgres.story, scrape["value"][1]
            yield SimpleNamespace(connection=connection, prometheus=metrics, story=story, scraped_at=scraped_at)


@pytest.fixture
def viewer(stack):
    return Viewer(stack, stack.story.end - timedelta(days=180), stack.story.end, model="hospital", feature="room_6")


def check_shape(panel, frame):
    assert len(frame), "no rows"
    if panel["type"] == "stat":
        assert len(frame) == 1
    elif panel["type"] == "table":
        overrides = panel["fieldConfig"]["overrides"]
        linked = re.findall(r"__data\.fields\.(\w+)", str(overrides))
        named = [each["matcher"]["options"] for each in overrides if each["matcher"]["id"] == "byName"]
        assert {*named, *linked} <= set(frame)
    else:
        # Grafana wants a sorted time, then numbers, and with a column `metric` exactly one.
        assert panel["type"] in ("timeseries", "heatmap")
        assert panel["targets"][0]["format"] == "time_series"
        keys = ["time", "metric"] if "metric" in frame else ["time"]
        assert all(isinstance(time, datetime) for time in frame["time"])
        assert frame["time"].is_monotonic_increasing
        assert not frame.duplicated(keys).any()
        values = frame.drop(columns=keys)
        assert values.shape[1] == 1 if "metric" in frame else values.shape[1] >= 1
        assert all(isinstance(name, str) for name in frame.get("metric", ()))
        for _, column in values.items():
            assert column.notna().any()
            assert all(isinstance(value, Number) for value in column.dropna())


def test_the_files_are_what_the_code_generates():
    on_disk = {path.name: path.read_text() for path in ROOT.glob("grafana/*.json")}
    assert on_disk == dashboard_files(), "run `make dashboards`"


def test_harm_is_red_and_links_and_toggles_are_not_hidden_in_a_menu():
    colours = PANELS["model: SHAP loss by feature and day"]["options"]["color"]
    assert (colours["scheme"], colours["reverse"]) == ("RdBu", False)  # Grafana inverts this scheme itself
    controls = [each for board in BOARDS.values() for each in board["links"] + board["annotations"].get("list", [])]
    assert {each.get("placement") for each in controls} == {None}


def test_dashboards_use_the_provisioned_sources():
    provisioned = read_yaml(ROOT / "grafana/provisioning/datasources/shaploss.yml")["datasources"]
    users = [each for panel in PANELS.values() for each in (panel, *panel["targets"])]
    for board in BOARDS.values():
        users += board["templating"].get("list", []) + board["annotations"].get("list", [])
    used = {(each["datasource"]["type"], each["datasource"]["uid"]) for each in users}
    assert used == {(source["type"], source["uid"]) for source in provisioned}


@pytest.mark.parametrize("name", BOARDS)
def test_panels_fit_the_grid(name):
    cells = [
        (x, y)
        for place in (panel["gridPos"] for panel in BOARDS[name]["panels"])
        for x in range(place["x"], place["x"] + place["w"])
        for y in range(place["y"], place["y"] + place["h"])
    ]
    assert sorted(cells) == [(x, y) for x in range(24) for y in range(len(cells) // 24)]


@pytest.mark.parametrize("title", PANELS)
def test_each_panel_gets_rows_of_its_shape_from_the_demo(title, viewer):
    check_shape(PANELS[title], viewer.sees(title))


def test_names_stay_text_in_every_query(stack):
    viewer = Viewer(stack, DAY, DAY, model=ODD_MODEL, feature=ODD_FEATURE)
    for title, panel in PANELS.items():
        check_shape(panel, viewer.sees(title))
    [text] = viewer.annotations("feature")["text"]
    assert "<" not in text
    assert text.endswith("&lt;/b> &amp; more")


def test_variables_offer_the_models_and_first_the_blamed_features(viewer):
    models, features = (viewer.sql(each["query"]).iloc[:, 0] for each in BOARDS["feature"]["templating"]["list"])
    assert "hospital" in set(models)
    assert features.is_unique
    assert {"room_6", "room_13"} < set(features[: list(features).index("room_1")])


def test_performance_has_a_band_and_offers_its_metrics_and_segments(viewer, stack):
    _, metrics, segments = (viewer.sql(each["query"]) for each in BOARDS["performance"]["templating"]["list"])
    assert (list(metrics["metric"]), list(segments["segment"])) == (["mae", "rmse", "loss"], ["site"])
    daily = viewer.sees("performance: $metric by day").set_index("time").astype(float)
    assert (daily["95% low"] < daily["measured"]).all() and (daily["measured"] < daily["95% high"]).all()
    assert len(daily) > 100


def test_a_model_without_segments_has_all_rows_in_their_panels(stack):
    viewer = Viewer(stack, DAY, DAY, model="stopped")
    [segment] = viewer.sql(BOARDS["performance"]["templating"]["list"][2]["query"])["segment"]
    viewer = Viewer(stack, stack.story.end - timedelta(days=30), stack.story.end, model="hospital", segment=segment)
    titles = [title for title in PANELS if "$segment" in title]
    assert segment == "all rows" and len(titles) == 4
    for title in titles:
        check_shape(PANELS[title], viewer.sees(title))


def test_every_column_of_the_incidents_has_a_width_and_all_fit_1600_pixels(viewer):
    for title in (each for each in PANELS if each.lower().endswith("incidents")):
        fields = PANELS[title]["fieldConfig"]
        widths = {each["matcher"]["options"]: each["properties"][0]["value"] for each in fields["overrides"]}
        wraps = widths.pop(WRAPPED)
        assert set(viewer.sees(title)) - set(widths) == {"summary"} and wraps
        assert sum(widths.values()) + fields["defaults"]["custom"]["minWidth"] < 1500


def test_the_swap_stands_out_by_value_in_the_heat_map_and_as_an_annotation(viewer, stack):
    first, last = (stack.story.date_of(day) for day in (stack.story.swap[0], stack.story.swap[-1]))

    def rise(frame):
        during = frame["time"].map(lambda time: first <= time.date() <= last)
        means = frame.iloc[:, 2].astype(float).groupby([during, frame["metric"]]).mean()
        return (means[True] - means[False]).sort_values(ascending=False)

    assert set(rise(viewer.sees("model: SHAP loss by feature and day")).index[:3]) > {"room_6", "room_13"}
    by_value = rise(viewer.sees("feature: SHAP loss by value"))
    assert by_value["1"] > 5 * abs(by_value["0"])
    [swap] = viewer.annotations("feature").query("tags == 'input,swap'").itertuples()
    assert abs((swap.time.date() - first).days) <= 3
    assert swap.timeend.date() >= last
    assert "input,swap" in set(viewer.annotations("model")["tags"])


def test_only_a_model_that_is_ok_looks_healthy(viewer, stack):
    states = viewer.sees("fleet: State").set_index("model")["state"].to_dict()
    assert (states[ODD_MODEL], states["stopped"], states["new"]) == ("waiting_for_labels", "stale", "never_run")
    assert viewer.sees("fleet: Models not ok")["Value"].item() == sum(state != "ok" for state in states.values())
    assert set(STATE_COLOURS) == {*STATES, "stale"}
    assert len(set(STATE_COLOURS.values())) == len(STATE_COLOURS)

    # No number at all shows as "unknown", where a zero would be green.
    for name, known in [("stopped", True), ("not in the config", False)]:
        assert len(Viewer(stack, date.min, date.max, model=name).sees("model: Open pages")) == known
