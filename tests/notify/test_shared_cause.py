"""One column breaks for several models."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.notify.sending import send_messages
from monitor.operations import actions
from monitor.project.project import Project
from monitor.store.results import causes, incidents
from tests.support import shop
from tests.support.desk import Desk
from tests.support.results import DAY, write_config

NAMES = ["a", "b", "c"]


@pytest.fixture
def desks(tmp_path, database_url):
    with Project.open(write_config(tmp_path, *NAMES), database_url) as project:
        yield [Desk(project, name) for name in NAMES]


def opened(desk, *features, **columns):
    number = desk.open(features or ["age"], **columns)
    with desk.project.database.write() as connection:
        causes.link(connection, desk.name)
    return number


def send(desks):
    return send_messages(desks[0].project, NAMES)


def causes_of(desks):
    with desks[0].project.database.read() as connection:
        return [row["cause"] or row["id"] for row in incidents.find(connection)]


def test_a_cause_is_one_column_on_one_day(desks):
    a, b, c = desks
    first, second = opened(a, "age"), opened(b, "price")
    apart = [opened(b, "age", origin="world"), opened(c, "age", started_on=DAY + timedelta(days=40))]
    assert causes_of(desks) == [first, second, *apart]
    opened(c, "price", "age")  # one source has fed both
    assert causes_of(desks) == [first, first, *apart, first]


def test_one_alert_names_the_worst_first_and_ends_with_the_last_page(desks, hook):
    numbers = [opened(desk, added_loss=loss) for desk, loss in zip(desks, (0.1, 0.9, 0.5), strict=True)]
    send(desks)
    [page] = hook.received
    assert page["title"] == f"Page: age broke for 3 models (cause {numbers[0]})"
    assert [line.split(",")[0] for line in page["message"].splitlines()[-3:]] == ["b", "c", "a"]
    for desk, number in zip(desks, numbers, strict=True):
        send(desks)
        assert len(hook.received) == 1
        desk.recover(number)
    send(desks)
    send(desks)
    assert hook.titles()[1:] == [f"Resolved: cause {numbers[0]}, for 3 models"]


def test_a_later_page_is_told_and_no_mute_of_one_hides_the_others(desks, hook):
    first, second = opened(desks[0]), opened(desks[1])
    hook.answer = lambda _: 500
    send(desks)
    actions.mute(desks[0].project, first, datetime.now(UTC) + timedelta(days=1), "me", "")
    hook.answer = lambda _: 200
    send(desks)
    third = opened(desks[2])
    send(desks)
    assert [title.split(" (")[0] for title in hook.titles()] == [
        f"Page: b, incident {second}",
        f"Page: c, incident {third}",
    ]


def test_thirty_models_fit_a_pager_s_limit_with_the_worst_and_the_commands(tmp_path, wire, monkeypatch):
    monkeypatch.setenv("MONITOR_NOTIFY_URL", "pagerduty://integration@api")
    names = [f"fares_of_the_region_{number}" for number in range(30)]
    with Project.open(write_config(tmp_path, *names)) as project:
        for number, name in enumerate(names):
            opened(Desk(project, name), added_loss=number / 10)
        assert send_messages(project, names).sent == 1
    [request] = wire.requests
    summary = request.payload["payload"]["summary"]
    assert len(summary) <= 1024 and "It broke." in summary and "monitor ack 30 --cause" in summary
    assert f"And {30 - summary.count(', incident ')} more" in summary and f"{names[28]}, incident 29" in summary


def test_from_one_file_to_one_message_for_each_team_and_one_ack(tmp_path, hook, monkeypatch):
    config = shop.write_config(tmp_path, costs={"too_high": 1, "too_low": 1, "unit": "min"})
    model = json.loads(config.read_text())["models"]["shop"]
    dear = model | {"costs": model["costs"] | {"too_high": 9}}
    models = {"one": model, "two": dear, "theirs": model | {"notify_env": "THEIRS"}, "weekday": model, "later": model}
    config.write_text(json.dumps({"models": models}))
    monkeypatch.setenv("THEIRS", hook.url)
    monkeypatch.setattr("monitor.pipeline.daily.run_drift", lambda *_: None)  # slow, and beside the point

    def monitor(*words):
        said = CliRunner().invoke(app, [*map(str, words), "--config", str(config)], catch_exceptions=False)
        assert said.exit_code == 0, said.output
        return said.stdout

    rows = shop.traffic(34, 60)
    number = np.arange(len(rows)) // 60
    for names, onset, kept in (("one,t*", 31, number >= 0), ("later", 32, number >= 0), ("weekday", 31, number != 31)):
        rows.assign(age=rows.age * np.where(number >= onset, 12, 1))[kept].to_parquet(tmp_path / "rows.parquet")
        monitor("ingest", names, tmp_path / "rows.parquet")
    monitor("run", "--until", shop.day(33))
    assert [each["cause"] for each in json.loads(monitor("incidents", "--json"))] == [1, 1, 1, 1, 5]
    assert hook.titles() == [
        "Page: age broke for 3 models (cause 1)",
        "Page: theirs, incident 3 (units, age)",
        "Page: later, incident 5 (units, age)",
    ]
    assert hook.received[0]["message"].startswith("480 predictions struck, at a cost of")
    assert "Worst in two: age" in hook.received[0]["message"]
    assert hook.received[1]["message"].startswith("180 predictions struck, at a cost of")
    assert monitor("ack", 2, "--cause") == "Incidents 1, 2, 3, 4 are acknowledged.\n"
    assert monitor("mute", 2, "--for", "1d").startswith("Incident 2 is muted")
    metrics = monitor("metrics")
    assert 'shaploss_incident_impact_rows{incident="4",model="weekday"} 120.0' in metrics
    assert metrics.count('shaploss_incident_info{cause="1"') == 4
