import json
import re
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.drift import daily as step
from monitor.drift.daily import check_drift, drift_report
from monitor.errors import InputError
from monitor.operations.ingest import ingest_file
from monitor.pipeline.daily import run_model
from monitor.project.project import Project
from monitor.store.results.drift import scores_of

MARKUP = "</script><script>alert(1)</script>"
FEATURES = ["prediction", "size", MARKUP]


def day(number):
    return date(2022, 1, 1) + timedelta(days=number)


def traffic(days=42, per_day=150, seed=0):
    """Days 0 to 27 are the reference. One feature has the name that the model's own output goes by."""
    rng, count = np.random.default_rng(seed), days * per_day
    rows = pd.DataFrame({"prediction": rng.normal(size=count), "size": rng.normal(size=count)})
    rows[MARKUP] = pd.Categorical(rng.choice(["plain", MARKUP], count))
    rows["y"] = rows["prediction"] + rows["size"] + (rows[MARKUP] == "plain") + rng.normal(0, 0.5, count)
    rows["id"] = np.arange(count)
    rows["at"] = [day(number) for number in range(days) for _ in range(per_day)]
    return rows


@pytest.fixture(scope="module")
def regressor():
    rows = traffic(seed=1)
    return HistGradientBoostingRegressor(max_iter=20, max_depth=3, learning_rate=0.4).fit(rows[FEATURES], rows["y"])


@pytest.fixture
def monitored(tmp_path, regressor):
    """Runs some traffic, and returns the open project."""
    opened = []

    def run(rows, url=None, model=regressor, **settings):
        if not opened:
            skops.io.dump(model, tmp_path / "model.skops")
            columns, reference = {"id": "id", "timestamp": "at", "label": "y"}, {"start": day(0), "end": day(27)}
            settings = {"model": "model.skops", "task": "regression", "columns": columns} | settings
            config = {"models": {"m": settings | {"reference": reference}}}
            (tmp_path / "monitor.yaml").write_text(json.dumps(config, default=str))
            opened.append(Project.open(tmp_path / "monitor.yaml", url))
        rows.to_csv(tmp_path / "rows.csv", index=False)
        ingest_file(opened[0], "m", tmp_path / "rows.csv")
        run_model(opened[0], "m")
        return opened[0]

    yield run
    for project in opened:
        project.database.close()


def scores(project):
    with project.database.read() as connection:
        return scores_of(connection, "m", date.min, date.max)


def drifted(project, on):
    return {(each["subject"], each["name"]) for each in scores(project) if each["drifted"] and each["day"] == on}


def test_a_replay_tests_the_newest_day_alone_unless_asked(monitored, database_url):
    rows = traffic()
    rows.loc[rows["at"] >= day(35), ["size", "y"]] += 1
    project = monitored(rows, database_url)

    assert check_drift(project, "m") == [day(41)]
    expected = {(subject, name) for subject in ("input", "shap_loss") for name in FEATURES}
    assert {(each["subject"], each["name"]) for each in scores(project)} == {*expected, ("prediction", "prediction")}
    assert {each["day"] for each in scores(project)} == {day(41)}
    assert drifted(project, day(41)) >= {("input", "size"), ("prediction", "prediction")}
    assert ("input", "prediction") not in drifted(project, day(41))

    assert check_drift(project, "m", until=day(34), since=day(0)) == [day(number) for number in range(28, 35)]
    assert drifted(project, day(34)) == set()
    assert check_drift(project, "m", until=day(27)) == []


def test_an_empty_column_is_drift_and_loses_no_other(monitored):
    rows = traffic()
    rows.loc[rows["at"] > day(27), "size"] = np.nan
    project = monitored(rows)
    check_drift(project, "m")
    by_column = {(each["subject"], each["name"]): each for each in scores(project)}
    assert (by_column["input", "size"]["method"], by_column["input", "size"]["drifted"]) == ("missing_share", True)
    assert len([each for each in by_column.values() if each["score"] is not None]) == 7
    assert "Input, missing or not: size" in drift_report(project, "m", day(41))


def test_shap_loss_waits_for_labels_and_is_tested_when_they_come(monitored, monkeypatch):
    rows = traffic()
    project = monitored(rows.assign(y=rows["y"].mask(rows["at"] > day(27))))
    check_drift(project, "m")
    before = scores(project)
    assert {each["subject"] for each in before if each["method"] == "untested"} == {"shap_loss"}

    with monkeypatch.context() as patched:
        patched.setattr(step, "load_monitored", None)  # an unchanged week must not need the model
        assert check_drift(project, "m") == [day(41)]
    assert scores(project) == before

    # The labels show that `size` has stopped mattering, which no input does.
    late = rows[rows["at"] > day(27)]
    monitored(late.assign(y=late["y"] - late["size"])[["id", "y"]])
    check_drift(project, "m")
    assert ("shap_loss", "size") in drifted(project, day(41))
    assert {subject for subject, _ in drifted(project, day(41))} == {"shap_loss"}


def test_each_class_has_its_own_prediction(monitored):
    rows = traffic()
    rows["y"] = np.array(["low", "middle", "high"])[np.digitize(rows["y"], [0, 1])]
    model = HistGradientBoostingClassifier(max_iter=5, max_depth=2).fit(rows[FEATURES], rows["y"])
    project = monitored(rows, model=model, task="multiclass", background_rows=20)
    check_drift(project, "m")
    assert {each["name"] for each in scores(project) if each["subject"] == "prediction"} == {"low", "middle", "high"}


def test_the_command_gives_evidentlys_report_for_any_day(monitored, tmp_path):
    monitored(traffic())

    def monitor(*arguments):
        command = [*map(str, arguments), "--config", str(tmp_path / "monitor.yaml")]
        return CliRunner().invoke(app, command, catch_exceptions=False).stdout

    monitor("run")
    assert 'shaploss_drift_score{model="m",name="size",subject="input"}' in monitor("metrics")
    assert monitor("drift", "m").startswith(f"0 of 7 columns drifted in the week to {day(41)}.")

    stored = json.loads(monitor("drift", "m", "--day", day(33), "--out", tmp_path / "drift.html", "--json"))
    html = (tmp_path / "drift.html").read_text(encoding="utf-8")
    assert "<script>alert" not in html
    shown = [float(score) for score in re.findall(r'"drift_score": "?([\d.e-]+)', html)]
    assert sorted(shown) == pytest.approx(sorted(each["score"] for each in stored), abs=1e-6)

    for wrong, message in [
        (["--day", day(3)], "choose a day after the reference"),
        (["--out", tmp_path], "Cannot write"),
    ]:
        with pytest.raises(InputError, match=message):
            monitor("drift", "m", *wrong)
