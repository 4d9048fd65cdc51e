"""Reports on projects that are not like the demo."""

import re
from datetime import UTC, datetime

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
        assert shown.complaints == shown.undrawn() == shown.cut_tables() == [] and not shown.scrolls_sideways()
        assert shown.page.locator("script").count() == 2
        assert NAME in shown.page.inner_text("h1")
        assert all(words in shown.text() for words in (model, VALUES[0], "</text>$\\oops$\\x1b[31m"))
        assert VALUES[0] in shown.page.locator("#column-chart .legend button").all_text_contents()
        assert NAME[:10] in {words[:10] for words in shown.page.locator("svg text").all_text_contents()}


def test_renamed_values_are_compared_with_themselves(small_project):
    def noisy_wards(size, rng):
        ward = rng.integers(3, size=size)
        rows = pd.DataFrame({"ward": pd.Categorical.from_codes(ward, ["a", "b", "c"]), "x": rng.normal(size=size)})
        return rows, 2.0 * ward + rows["x"] + rng.normal(size=size) * np.array([1, 3, 0.3])[ward]

    def renamed(rows):
        return rows.assign(ward=rows.ward.cat.rename_categories({"b": "B", "c": "C"}))

    model = HistGradientBoostingRegressor(max_iter=30, max_depth=3, learning_rate=0.3)
    config = small_project(noisy_wards, renamed, per_day=400, model=model)
    with Project.open(config) as project:
        found = explain_incident(project, "m", 1, Question("clusters", True, None, 0))
    rows, labels = noisy_wards(100_000, np.random.default_rng(1))
    added = (model.predict(renamed(rows)) - labels) ** 2 - (model.predict(rows) - labels) ** 2
    truth = added.groupby(renamed(rows).ward).sum() / len(rows)
    assert found.clusters[0].description == f"ward = {truth.idxmax()}"
    assert found.clusters[0].added_loss == pytest.approx(truth.max(), rel=0.1)


def test_1000_features_stay_readable(small_project):
    def wide(size, rng):
        rows = pd.DataFrame(rng.random((size, 1000)) < 0.3, dtype="int8").add_prefix("procedure_code_")
        return rows, 5.0 * rows["procedure_code_234"] + rows["procedure_code_7"] + rng.normal(size=size)

    blanked = lambda rows: rows.assign(procedure_code_234=0)  # noqa: E731
    path = report_of(small_project(wide, blanked, per_day=20, model=DecisionTreeRegressor(max_depth=4, random_state=0)))
    assert path.stat().st_size < 2_000_000
    with visit(path, PHONE) as shown:
        assert "procedure_code_234 is stuck" in shown.page.inner_text(".answers")
        assert shown.page.locator("#columns option").count() == 1000 and "Not shown" not in shown.text()
        assert not shown.scrolls_sideways()
        assert max(shown.page.locator(".plot").evaluate_all("plots => plots.map(plot => plot.clientHeight)")) < 800


def test_credit_flows_to_an_upstream_column_that_the_model_never_reads(small_project):
    def derived(rows):
        return rows.assign(bmi=rows.weight / rows.height**2, bulk=rows.weight * rows.height)

    def patients(size, rng):
        rows = derived(pd.DataFrame({"weight": rng.normal(80, 12, size), "height": rng.normal(1.75, 0.08, size)}))
        return rows, rows.bmi + rows.bulk / 5 + rng.normal(size=size)

    causes = {"bmi": ["weight", "height"], "bulk": ["weight", "height"]}
    in_pounds = lambda rows: derived(rows.assign(weight=rows.weight * 2.2))  # noqa: E731
    path = report_of(small_project(patients, in_pounds, inputs=["bmi", "bulk"], causes=causes))
    with visit(path, PHONE) as shown:
        assert "added loss begins at weight" in shown.text() and shown.complaints == shown.undrawn() == []
        assert {"bmi", "bulk"} <= set(shown.table("Example rows")[0]) and shown.cut_tables() == []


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
    assert re.search(r"<h1>[89]\d% of predictions where .* are wrong, against [12]\d% usually", page)
    assert re.search(r"room = room_[ab]: 3\d% of rows", page)


def test_only_a_judged_model_reads_as_healthy(small_project):
    def headline(config):
        return re.search("<h1>(.*)</h1>", report_of(config).read_text(encoding="utf-8"))[1]

    healthy = small_project(wards)
    assert headline(healthy) == "Nothing needs doing"
    assert 'class="warning"' not in re.sub("<noscript>.*", "", healthy.with_name("report.html").read_text("utf-8"))
    with Project.open(healthy) as project, project.database.write() as connection:
        connection.execute(update(schema.models).values(last_success_at=datetime(2023, 3, 1, tzinfo=UTC)))
    assert headline(healthy).startswith("The monitor has stopped running")
    assert headline(small_project(wards, labelled=28)).startswith("Waiting for labels")
    assert headline(small_project(wards, reference={"start": "2023-01-02", "end": "2023-12-31"})).endswith("not known")


def test_absurd_labels_are_named_and_do_not_swamp_the_evidence(small_project):
    def careless(size, rng):
        rows, labels = wards(size, rng)
        return rows, labels.mask(labels.index.isin([2500, 3300]), 1e12)

    config = small_project(careless, swapped)
    page = report_of(config).read_text(encoding="utf-8")
    assert "The loss on 27 January 2023, 4 February 2023 is far above" in page
    assert list(map(float, re.findall(r"([\d.]+) too", re.search("<h1>.*", page)[0]))) == pytest.approx([2, 2], abs=0.2)


def test_each_version_is_explained_against_its_own_baseline_until_the_config_changes(small_project):
    second = {"name": "second", "model": "model.skops", "from": "2023-02-04"}
    config = small_project(
        wards, swapped, versions=[second | {"reference": {"start": "2023-01-05", "end": "2023-01-29"}}]
    )
    with Project.open(config) as project:
        assert [logged_row(project, "m", row)[0].version for row in ("r'3100", "r'3500")] == ["initial", "second"]
    config.write_text(config.read_text("utf-8").replace('"task"', '"groups": {"all": "*"}, "task"'), "utf-8")
    page = report_of(config).read_text(encoding="utf-8")
    assert "version second, the latest of 2" in page and "5 January 2023 to 29 January 2023" in page
    assert "Not shown. Version &#39;second&#39; reads &#39;all&#39;" in page


def test_one_incident_from_postgres_with_and_without_the_model(small_project, postgres_url):
    config = small_project(wards, swapped, url=postgres_url)

    def page():
        with Project.open(config, postgres_url) as project:
            write_report(project, "m", config.with_name("report.html"), 1)
        return config.with_name("report.html").read_text(encoding="utf-8")

    whole = page()
    assert whole.count("What to do") == 1 and "Not shown" not in whole and "Example rows" in whole
    config.with_name("model.skops").unlink()
    stored = page()
    assert re.search("<h1>.* too high where", stored)[0] in whole and "Mean loss of all rows" in stored
    assert re.search(r"Not shown\. .*model\.skops", stored)


def test_an_incident_is_explained_before_its_labels_come(small_project):
    def trips(size, rng):
        rows = pd.DataFrame({"km": rng.uniform(1, 9, size), "zone": pd.Categorical(rng.choice(list("abc"), size))})
        return rows, rows.km + 9 * (rows.zone == "c") + rng.normal(size=size)

    renamed = lambda rows: rows.assign(zone=rows.zone.cat.rename_categories({"c": "C"}))  # noqa: E731
    with Project.open(small_project(trips, renamed, labelled=29, labels_final_after_days=7)) as project:
        worst = explain_incident(project, "m", 1, Question("clusters", True, None, 0)).clusters[0]
        picked = explain_incident(project, "m", 1, Question("lime", False, None, 0))
    assert (worst.description, worst.share_of_added_loss) == ("zone = C", pytest.approx(1))
    assert worst.added_loss == pytest.approx(81 / 3, rel=0.2)
    assert picked.fits and all(int(row.removeprefix("r'")) >= 3000 for row in picked.fits)
