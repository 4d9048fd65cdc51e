"""A project with pages of every kind, as an earlier release left it, opens whole and carries on."""

import json
import shutil

import pytest

from tests.support.receivers import webhook
from tests.upgrades.dumping import RELEASES
from tests.upgrades.every_kind import FAULTS, NEXT_DAYS, monitor, seen
from tests.upgrades.test_upgrades import holds, restore

SAVED = sorted(RELEASES.glob("*-every-kind"))
KEPT = ("model", "severity", "acknowledged_by", "muted_until", "actions")
LATER_KINDS = {"0.1.0-every-kind": {"scrambled", "worse_version"}}


@pytest.mark.parametrize("saved", SAVED, ids=lambda path: path.name)
def test_the_project_holds_what_it_should(saved):
    incidents = json.loads((saved / "sqlite.json").read_text())["incidents"]
    pages = {(each["kind"], bool(each["resolved_on"])) for each in incidents if each["severity"] == "page"}
    kinds = FAULTS.keys() - LATER_KINDS.get(saved.name, set())
    assert pages == {(kind, closed) for kind in kinds for closed in (False, True)}
    assert {action["action"] for each in incidents for action in each["actions"]} == {"ack", "mute", "accept"}
    assert len({each["version"] for each in incidents if each["model"] in ("retrained", "past")}) == 2


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
@pytest.mark.parametrize("saved", SAVED, ids=lambda path: path.name)
def test_no_page_is_lost_reopened_or_sent_twice(saved, engine, tmp_path, request, monkeypatch):
    folder = shutil.copytree(saved, tmp_path / "project")
    monkeypatch.setenv("MONITOR_DATABASE_URL", restore(saved, engine, folder, request))
    monkeypatch.setenv("MONITOR_CONFIG", str(folder / "monitor.yaml"))
    expected = json.loads((saved / f"{engine}.json").read_text())
    models = list(expected["series"])
    assert holds(seen(models), expected)

    for name in models:
        monitor("ingest", name, folder / f"next_{name}.csv")
    with webhook() as hook:
        monkeypatch.setenv("MONITOR_NOTIFY_URL", hook.url)
        monitor("notify")  # a new URL is told what is open
        told = len(hook.received)
        assert monitor("run").count(f": {NEXT_DAYS} days done") == len(models)
    assert told and not [title for title in hook.titles()[told:] if title.startswith(("Page", "Withdrawn"))]
    after = seen(models)
    for name, series in expected["series"].items():
        assert holds(after["series"][name][:-NEXT_DAYS], series)

    def pages(project):
        return {
            each["id"]: [
                *(each[key] for key in KEPT),
                each["resolved_on"] is None,
                each.get("withdrawn", each["summary"].startswith("Withdrawn")),
            ]
            for each in project["incidents"]
            if each["severity"] == "page"
        }

    assert pages(after) == pages(expected)
