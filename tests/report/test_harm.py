"""The figure of harm and its evidence, recomputed from the raw rows. The incidents are given, not detected."""

import html
import re
from dataclasses import asdict, replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression

from monitor.incidents.repair import Repair
from monitor.incidents.selection import Condition, Selection
from monitor.project.project import Project
from monitor.report import page
from monitor.report.history import DailyHistory
from monitor.report.section import section_on
from monitor.report.stored import subject_of
from tests.support.browser import PHONE, visit

ONSET, PAGED = date(2023, 2, 13), date(2023, 2, 15)
SOUTH = Selection(within=Condition("site", ("south",)))
BACK = asdict(Repair("rescale", ("km",), factor=3.0))


def trips(size, rng):
    rows = pd.DataFrame({"km": rng.uniform(1, 9, size), "stops": rng.integers(5, size=size).astype(float)})
    rows["site"], rows["w"] = rng.choice(["north", "south"], size), rng.uniform(0.2, 2, size)
    return rows, 4 * rows.km + 3 * rows.stops + rng.normal(size=size)


def in_other_units(rows):
    return rows.assign(km=rows.km.where(rows.site == "north", 3 * rows.km))


def incident(kind, blamed, rows=None, values=(), repair=None, confirmed=True, **columns):
    details = {"at_fault": blamed, "rows": rows and asdict(rows), "repair": repair, "confirmed": confirmed}
    return {
        "id": 1, "severity": "page", "origin": "input", "kind": kind, "features": blamed, "category_values": values,
        "summary": "Words", "started_on": ONSET, "opened_on": PAGED, "resolved_on": None, "added_loss": 1.0,
        "details": details,
    } | columns  # fmt: skip


class World:
    """A project that has been run, with its logged rows and what its model makes of them."""

    def __init__(self, config):
        self.config, path = config, config.with_name("model.skops")
        self.model = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
        self.rows = pd.read_parquet(config.with_name("traffic.parquet")).set_index("id")
        self.during = self.rows[self.rows["at"] >= pd.Timestamp(ONSET)]

    def predict(self, rows):
        return pd.Series(self.model.predict(rows[self.model.feature_names_in_]), rows.index)

    def section(self, stored):
        with Project.open(self.config) as project:
            history = DailyHistory(replace(subject_of(project, "m"), incidents=[stored]))
            return section_on(history, history.incidents[0], in_depth=False)

    def page(self, stored, path):
        with Project.open(self.config) as project:
            page.write_page(replace(subject_of(project, "m"), incidents=[stored]), path)
        return path


@pytest.fixture(scope="module")
def world_of(small_project):
    def make(fault, **more):
        columns = {"id": "id", "timestamp": "at", "label": "y", "weight": "w"}
        settings = {"model": LinearRegression(), "inputs": ["km", "stops"], "columns": columns, "segments": ["site"]}
        return World(small_project(more.pop("world", trips), fault, **settings | more))

    return make


@pytest.fixture(scope="module")
def three_bad_days(world_of):
    return world_of(in_other_units, days=45)


def figure_in(words):
    return float(re.search(r"\d[\d.]*", words)[0])


def table_of(section, title):
    table = next(each.table for each in section.evidence if each.title == title)
    return pd.DataFrame(table[1:], columns=table[0])


def test_the_figure_is_the_weighted_mean_error_of_the_rows_and_days_that_it_names(three_bad_days):
    world, section = three_bad_days, three_bad_days.section(incident("units", ["km"], SOUTH, repair=BACK))
    south = world.during.query("site == 'south'")
    error = np.average(world.predict(south) - south.y, weights=south.w)
    assert section.headline == f"Predictions of the label are {error:.3g} too high where site is south"
    assert f"{len(south)} labelled rows of 3 days from 13 February 2023 to 15 February 2023" in section.harm.basis
    assert section.what == "km is arriving in another unit (× 3), only where site is south"
    numbers = table_of(section, "The numbers").set_index(["Rows", "When"])["Off by"].astype(float)
    assert numbers["site is south", "Incident"] > 30 > 1 > numbers["site is south", "Once repaired"]
    assert numbers["other rows", "Incident"] < 1
    examples = table_of(section, "Example rows").set_index("Id")
    assert set(examples.index) <= set(south.nlargest(10, "km").index) and len(examples) == 5
    assert examples["Label"].astype(float).tolist() == pytest.approx(south.y[examples.index].tolist(), rel=0.01)


def test_on_the_day_of_the_page_now_is_its_days_and_the_segment_stands_out(three_bad_days, tmp_path):
    world = three_bad_days
    with visit(world.page(incident("units", ["km"], SOUTH, repair=BACK), tmp_path / "page.html"), PHONE) as shown:
        now = shown.page.inner_text("#performance p")
        by_site = shown.table("By site")
        zoomed = shown.lines("[data-chart] >> nth=0")["site is south"]
        shown.page.select_option("#by", label="site")
        shown.page.locator("#performance-chart .legendtext", has_text="south").first.wait_for()
        drawn = shown.lines("#performance-chart")["south"]["2023-02-14"]
        assert shown.complaints == [] and not shown.scrolls_sideways()
    errors = (world.predict(world.during) - world.during.y).abs()
    assert now.startswith("From 13 February 2023 to 15 February 2023")
    assert f"off by {np.average(errors, weights=world.during.w):.3g} on average" in now
    assert [row[0] for row in by_site[1:] if row[0]] == ["south", "north"]
    assert len(zoomed) == 17
    day = world.during[(world.during.site == "south") & (world.during["at"] == "2023-02-14")]
    assert drawn == pytest.approx(np.average(errors[day.index], weights=day.w), rel=1e-3)


def test_without_labels_the_figure_is_called_an_estimate_and_comes_near_the_truth(world_of):
    world = world_of(lambda rows: in_other_units(rows).assign(stops=0.0), labelled=35, labels_final_after_days=21)
    units = world.section(incident("units", ["km"], SOUTH, repair=BACK, confirmed=False))
    south = world.during.query("site == 'south'")
    truth = np.average(world.predict(south) - world.predict(south.assign(km=south.km / 3)), weights=south.w)
    assert units.headline == f"Predictions of the label are an estimated {truth:.3g} too high where site is south"
    assert set(table_of(units, "Example rows")["Label"]) == {"none yet"}
    stuck = world.section(incident("stuck", ["stops"], values=["0"], confirmed=False))
    assert re.fullmatch(r"Predictions of the label are an estimated [\d.]+ too low", stuck.headline)
    assert figure_in(stuck.headline) == pytest.approx(3 * 2, rel=0.05)
    assert stuck.reach == "It concerns all rows. No kind of row stands out."
    assert stuck.commands[-1][1].startswith("monitor explain --method shap m ")


def test_a_scrambled_feature_has_no_direction_and_its_examples_were_truly_harmed(world_of):
    def related(size, rng):
        rows, labels = trips(size, rng)
        return rows.assign(fare=rows.km + rng.normal(size=size)), labels

    scrambled = lambda rows: rows.assign(km=rows.km.to_numpy()[::-1])  # noqa: E731
    world = world_of(scrambled, world=related, inputs=["km", "stops", "fare"])
    section = world.section(incident("scrambled", ["km"]))
    error = np.average((world.predict(world.during) - world.during.y).abs(), weights=world.during.w)
    assert re.fullmatch(rf"Predictions of the label are off by {error:.3g}, against 0\.\d+ before", section.headline)
    relation = next(each.chart for each in section.evidence if each.title == "How km goes with fare")["lines"][0]["y"]
    assert min(relation[:-14]) > 0.8 > 0.3 > max(relation[-14:])
    true_km = pd.Series(world.during.km.to_numpy()[::-1], world.during.index)
    assert (true_km - world.during.km)[table_of(section, "Example rows")["Id"]].abs().min() > 4


def test_a_classifier_is_told_in_chances(world_of):
    def late(size, rng):
        rows, minutes = trips(size, rng)
        return rows, np.where(minutes + 4 * rng.normal(size=size) > 35, "late", "early")

    model = HistGradientBoostingClassifier(max_iter=20, max_depth=3, learning_rate=0.3)
    world = world_of(in_other_units, world=late, model=model, task="binary")
    south = world.during.query("site == 'south'")
    chance = np.average(model.predict_proba(south[["km", "stops"]])[:, 1], weights=south.w)
    assert world.section(incident("units", ["km"], SOUTH, repair=BACK)).headline == (
        f"Where site is south, the model gives late a chance of {chance:.0%}, but it comes true in "
        f"{np.average(south.y == 'late', weights=south.w):.0%} of rows"
    )


def test_a_worse_version_is_set_beside_the_old_one_on_the_same_rows(world_of, tmp_path):
    rows, labels = trips(2000, np.random.default_rng(1))
    skops.io.dump(LinearRegression().fit(rows[["km", "stops"]], labels + 7), tmp_path / "new.skops")
    new = {"name": "new", "model": str(tmp_path / "new.skops"), "from": str(ONSET)}
    world = world_of(None, versions=[new | {"reference": {"start": "2023-01-02", "end": "2023-02-05"}}])
    section = world.section(incident("worse_version", ["km"], values=["new", "initial"], origin="model"))
    assert section.headline.endswith("too high in version new") and figure_in(section.headline) == pytest.approx(
        7, abs=0.2
    )
    assert section.action.startswith("Roll back to version initial")
    assert section.what.endswith("on the same rows; the SHAP loss of km rose most")
    assert not any(each.title.startswith("Logged values") for each in section.evidence)
    assert float(table_of(section, "The numbers").set_index("When").at["With version initial", "Off by"]) < 1


def test_a_page_that_the_rows_do_not_bear_out_says_so(three_bad_days):
    north = Selection((Condition("site", ("north",)),))
    useless = incident("units", ["km"], north, repair=asdict(Repair("rescale", ("km",), factor=1.0)))
    section = three_bad_days.section(useless | {"started_on": date(2023, 2, 14)})
    assert "too" not in section.headline
    withdrawn = three_bad_days.section(useless | {"resolved_on": PAGED, "details": {"withdrawn": True}})
    assert withdrawn.headline.startswith("The page on km was withdrawn") and withdrawn.commands == []


def test_an_incident_whose_column_is_gone_still_gets_its_words(three_bad_days, tmp_path):
    gone = incident("missing", ["tolls"], Selection((Condition("tolls", missing=True),)), resolved_on=PAGED)
    text = html.unescape(three_bad_days.page(gone, tmp_path / "page.html").read_text(encoding="utf-8"))
    assert "<h2>tolls was missing</h2>" in text and "concerns 'tolls', which is no longer read" in text
