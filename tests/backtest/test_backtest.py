import json
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta

import pandas as pd
import pytest
import skops.io

from monitor.backtest.history import ReplayedHistory
from monitor.backtest.running import Options, run_backtest
from monitor.demo.folder import write_project
from monitor.demo.story import Story
from monitor.errors import InputError
from monitor.operations.ingest import ingest_file
from monitor.operations.listing import list_incidents
from monitor.pipeline.daily import run_model
from tests.support.demo import DemoProject

HEALTHY = Story(days=70, reference_days=49, swap=range(0), outage=range(0), drift=range(0), trees=60)


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    demo = DemoProject.on_sqlite(write_project(tmp_path_factory.mktemp("healthy"), HEALTHY).parent)
    with demo.open() as project:
        ingest_file(project, "hospital", demo.folder / "traffic.csv")
    return demo


def backtest(demo, **options):
    with demo.open() as project:
        return run_backtest(project, "hospital", Options(**options))


def dump(demo):
    with closing(sqlite3.connect(demo.folder / ".monitor" / "monitor.db")) as connection:
        return list(connection.iterdump())


def test_it_tells_a_harmful_fault_from_a_harmless_one_and_stores_nothing(healthy):
    before = dump(healthy)
    choice = ["--feature", "general_anesthesia", "--feature", "room_3", "--fault", "missing", "--days", 10]
    done = healthy.monitor("backtest", "hospital", *choice, "--json")
    result = json.loads(done.stdout)
    assert (result["pages"], result["days"]) == ([], 21)
    harmful, harmless = (fault["trials"] for fault in result["faults"])
    assert harmful[0]["added_loss"] > 0.2
    assert harmful[0]["days_to_page"] <= 3
    assert harmful[0]["diagnosis"] == "missing"
    assert abs(harmless[0]["added_loss"]) < 0.005
    assert (harmless[0]["days_to_page"], harmless[0]["wrong_pages"]) == (None, [])
    assert harmless[0]["days_to_notice"] <= 3
    assert dump(healthy) == before


def test_an_injected_swap_pages_on_the_day_that_a_real_one_does(healthy, tmp_path):
    [swap] = backtest(healthy, features=["asa_class"], faults=["swap"], days=21, trials=1).faults
    [trial] = swap.trials
    assert (swap.change, trial.onset) == ("2 and 3 exchanged", HEALTHY.date_of(49))

    really = DemoProject.on_sqlite(shutil.copytree(healthy.folder, tmp_path / "really"))
    rows = pd.read_csv(really.folder / "traffic.csv")
    rows = rows[rows["scored_at"] >= str(trial.onset)].replace({"asa_class": {2: 3, 3: 2}})
    path = really.folder / "model.skops"
    model = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    rows.assign(predicted=model.predict(rows[model.feature_names_in_])).to_csv(
        really.folder / "swapped.csv", index=False
    )
    with really.open() as project:
        ingest_file(project, "hospital", really.folder / "swapped.csv")
        run_model(project, "hospital")
        [real] = [each for each in list_incidents(project) if each["severity"] == "page"]
    assert trial.onset + timedelta(days=trial.days_to_page - 1) == real["opened_on"]
    [replayed] = backtest(really, trials=0).pages
    assert (replayed["opened_on"], replayed["summary"]) == (real["opened_on"], real["summary"])


def test_sampling_is_told(healthy):
    result = backtest(healthy, rows_per_day=100, trials=0, until=HEALTHY.date_of(51))
    assert any("sampled to 100 rows" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["bmy"]}, "did you mean 'bmi'"),
        ({"faults": ["swop"]}, "did you mean 'swap'"),
        ({"until": HEALTHY.date_of(48)}, "no labelled day to replay"),
    ],
)
def test_mistakes_are_named(healthy, options, message):
    with pytest.raises(InputError, match=message):
        backtest(healthy, **options)


def test_trials_keep_clear_of_the_historys_own_pages_and_of_each_other():
    day = HEALTHY.date_of
    page = {"severity": "page", "started_on": day(30), "resolved_on": day(69)}
    history = ReplayedHistory(None, judged=[day(k) for k in range(100)], incidents=[page])
    assert history.choose_onsets(2, days=10) == [day(10), day(80)]
    assert history.choose_onsets(5, days=30) == [day(0), day(70)]
