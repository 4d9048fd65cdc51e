"""Reports on projects that are not like the demo."""

import base64
import re
from datetime import UTC, datetime
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor
from sqlalchemy import update

from monitor.project.project import Project
from monitor.report.explaining import Question, explain_incident, logged_row
from monitor.report.writing import write_report
from monitor.store.results import schema
from tests.support.browser import PHONE, visit

NAME = '_$\\frac{a}$ "x" & {{7*7}} 手術室'
VALUES = ["<script>alert(1)</script>", "</text>$\\oops$\x1b[31m", "[bold]شيء"]


def report_of(config, name="m"):
    with Project.open(config) as project:
        write_report(project, name, config.with_name("report.html"))
    return config.with_name("report.html")


def words_in_pictures(path):
    pictures = re.findall(r"svg\+xml;base64,([^\"]+)", path.read_text(encoding="utf-8"))
    drawings = [ElementTree.fromstring(base64.b64decode(picture)) for picture in pictures]
    return ["".join(text.itertext()) for drawing in drawings for text in drawing.iterfind(".//{*}text")]


def wards(size, rng):
    ward = rng.integers(3, size=size)
    rows = pd.DataFrame({NAME: pd.Categorical.from_codes(ward, VALUES), "x": rng.normal(size=size)})
    return rows, 2.0 * ward + rows["x"] + rng.normal(size=size)


def swapped(rows):
    return rows.assign(**{NAME: pd.Categorical.from_codes(np.array([1, 0, 2])[rows[NAME].cat.codes], VALUES)})


@pytest.mark.filterwarnings("error")
def test_names_and_values_stay_text(small_project):
    model = "<img src=x onerror=alert(1)>"
    path = report_of(small_project(wards, swapped, name=model), model)
    with visit(path, PHONE) as shown:
        assert shown.complaints == shown.broken_pictures() == [] and not shown.scrolls_sideways()
        assert shown.page.locator("script").count() == 3
        assert NAME in shown.page.inner_text("h1")
        assert all(words in shown.text() for words in (model, VALUES[0], "</text>$\\oops$\\x1b[31m"))
        assert VALUES[0] in shown.page.locator("#column-chart .legendtext").all_text_contents()
    assert NAME[:16] in {words[:16] for words in words_in_pictures(path)}


def test_renamed_values_are_compared_with_themselves(small_project):
    def noisy_wards(size, rng):
        ward = rng.integers(3, size=size)
        rows = pd.DataFrame({"ward": pd.Categorical.from_codes(ward, ["a", "b", "c"]), "x": rng.normal(size=size)})
        return rows, 2.0 * ward + rows["x"] + rng.normal(size=size) * np.array([1, 3, 0.3])[ward]

    def renamed(rows):
        return rows.assign(ward=rows.ward.cat.rename_categories({"b": "B", "c": "C"}))

    model = HistGradientBoostingRegressor(max_iter=30, max_depth=3, learning_rate=0.3)
    config = small_project(noisy_wards, renamed, per_day=200, model=model)
    assert "Loss as logged and once repaired" in report_of(config).read_text(encoding="utf-8")
    with Project.open(config) as project:
        found = explain_incident(project, "m", 1, Question("clusters", True, None, 0))
    rows, labels = noisy_wards(100_000, np.random.default_rng(1))
    added = (model.predict(renamed(rows)) - labels) ** 2 - (model.predict(rows) - labels) ** 2
    truth = added.groupby(renamed(rows).ward).sum() / len(rows)
    assert found.clusters[0].description == f"ward = {truth.idxmax()}"
    assert found.clusters[0].added_loss == pytest.approx(truth.max(), rel=0.1)


def test_2000_features_stay_readable(small_project):
    def wide(size, rng):
        rows = pd.DataFrame(rng.random((size, 2000)) < 0.3, dtype="int8").add_prefix("procedure_code_")
        return rows, 5.0 * rows["procedure_code_1234"] + rows["procedure_code_7"] + rng.normal(size=size)

    blanked = lambda rows: rows.assign(procedure_code_1234=0)  # noqa: E731
    path = report_of(small_project(wide, blanked, per_day=20, model=DecisionTreeRegressor(max_depth=4, random_state=0)))
    assert path.stat().st_size < 10_000_000
    with visit(path, PHONE) as shown:
        assert "procedure_code_1234 is stuck" in shown.page.inner_text(".answers")
        assert shown.page.locator("#columns option").count() == 2000 and "Not shown" not in shown.text()
        assert not shown.scrolls_sideways()
        assert max(shown.page.evaluate("[...document.images].map(i => i.clientHeight)")) < 800


def test_credit_flows_to_an_upstream_column_that_the_model_never_reads(small_project):
    def derived(rows):
        return rows.assign(bmi=rows.weight / rows.height**2, bulk=rows.weight * rows.height)

    def patients(size, rng):
        rows = derived(pd.DataFrame({"weight": rng.normal(80, 12, size), "height": rng.normal(1.75, 0.08, size)}))
        return rows, rows.bmi + rows.bulk / 5 + rng.normal(size=size)

    causes = {"bmi": ["weight", "height"], "bulk": ["weight", "height"]}
    in_pounds = lambda rows: derived(rows.assign(weight=rows.weight * 2.2))  # noqa: E731
    path = report_of(small_project(patients, in_pounds, inputs=["bmi", "bulk"], causes=causes))
    assert "added loss begins at weight" in path.read_text(encoding="utf-8")


def test_a_multiclass_model_with_a_group(small_project):
    def sorting(size, rng):
        room = rng.integers(3, size=size)
        rows = pd.DataFrame(np.eye(3)[room], columns=["room_a", "room_b", "room_c"]).assign(x=rng.normal(size=size))
        return rows, np.where(rng.random(size) < 0.7, room, rng.integers(3, size=size))

    config = small_project(
        sorting,
        lambda rows: rows.assign(room_a=rows.room_b, room_b=rows.room_a),
        model=HistGradientBoostingClassifier(max_iter=10, max_depth=2, learning_rate=0.3),
        task="multiclass",
        groups={"room": "room_*"},
    )
    page = report_of(config).read_text(encoding="utf-8")
    assert re.search(r"<h1>[89]\d% of predictions of the label are wrong where .*, against [12]\d% once repaired", page)
    assert re.search(r"room = room_[ab]: 3\d% of rows", page)


def test_only_a_judged_model_reads_as_healthy(small_project):
    def headline(config):
        return re.search("<h1>(.*)</h1>", report_of(config).read_text(encoding="utf-8"))[1]

    healthy = small_project(wards)
    assert headline(healthy) == "No harm found"
    with Project.open(healthy) as project, project.database.write() as connection:
        connection.execute(update(schema.models).values(last_success_at=datetime(2023, 3, 1, tzinfo=UTC)))
    assert headline(healthy).startswith("The monitor has stopped running")
    assert headline(small_project(wards, labelled=40)).startswith("Waiting for labels")
    assert headline(small_project(wards, reference={"start": "2023-01-02", "end": "2023-12-31"})).endswith("not known")


def test_absurd_labels_are_named_and_do_not_swamp_the_evidence(small_project):
    def careless(size, rng):
        rows, labels = wards(size, rng)
        return rows, labels.mask(labels.index.isin([2500, 5000]), 1e12)

    config = small_project(careless, swapped)
    page = report_of(config).read_text(encoding="utf-8")
    assert "The loss on 27 January 2023, 21 February 2023 is far above" in page
    assert list(map(float, re.findall(r"([\d.]+) too", re.search("<h1>.*", page)[0]))) == pytest.approx([2, 2], abs=0.2)


def test_each_version_is_explained_against_its_own_baseline_until_the_config_changes(small_project):
    second = {"name": "second", "model": "model.skops", "from": "2023-02-20"}
    config = small_project(
        wards, swapped, versions=[second | {"reference": {"start": "2023-01-09", "end": "2023-02-05"}}]
    )
    with Project.open(config) as project:
        assert [logged_row(project, "m", row)[0].version for row in ("r'4500", "r'5500")] == ["initial", "second"]
    config.write_text(config.read_text("utf-8").replace('"task"', '"groups": {"all": "*"}, "task"'), "utf-8")
    page = report_of(config).read_text(encoding="utf-8")
    assert "version second, the latest of 2" in page and "9 January 2023 to 5 February 2023" in page
    assert "Not shown. Version &#39;second&#39; reads &#39;all&#39;" in page
