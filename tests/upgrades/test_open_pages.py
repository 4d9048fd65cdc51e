"""A page that is open at an upgrade lasts as long as its fault, then ends under its id, and is never sent again."""

import json
import shutil

import numpy as np
import pytest

from tests.support.receivers import webhook
from tests.support.shop import FEATURES, traffic
from tests.upgrades.dumping import RELEASES
from tests.upgrades.every_kind import FAULTS, ROWS, STORIES, monitor
from tests.upgrades.test_upgrades import restore

CALM_DAYS = 9
# Each release, a story of its dump, and for how many more days its faults last.
CASES = [("0.1.0", "inputs", 2), ("0.2.0", "scrambled", 0), ("0.2.0", "worse_version", 0)]


def later_rows(name, broken_days):
    length, faults = STORIES[name]
    rows = traffic(length + broken_days + CALM_DAYS, ROWS, seed=100)
    rows = rows[["case_id", "scored_at", *FEATURES, "minutes"]].astype({"age": float}).assign(release="model")
    number = np.arange(len(rows)) // ROWS
    for kind, (first, _) in faults.items():
        for column, values in FAULTS[kind](rows, number - first + 1).items():
            rows[column] = rows[column].mask(number < length + broken_days, values)
    return rows[number >= length], rows.scored_at[number == length + broken_days].min().date()


@pytest.mark.parametrize(("release", "name", "broken_days"), CASES)
def test_an_open_page_ends_with_its_fault(release, name, broken_days, tmp_path, request, monkeypatch):
    saved = RELEASES / f"{release}-every-kind"
    folder = shutil.copytree(saved, tmp_path / "project")
    monkeypatch.setenv("MONITOR_DATABASE_URL", restore(saved, "sqlite", folder, request))
    monkeypatch.setenv("MONITOR_CONFIG", str(folder / "monitor.yaml"))
    rows, recovered_on = later_rows(name, broken_days)
    rows.to_parquet(folder / "later.parquet")

    def pages():
        found = json.loads(monitor("incidents", "--json"))
        return {each["id"]: each for each in found if (each["model"], each["severity"]) == (name, "page")}

    before = pages()
    with webhook() as hook:
        monkeypatch.setenv("MONITOR_NOTIFY_URL", hook.url)
        monitor("notify", name)  # a new URL is told what is open
        told = len(hook.received)
        monitor("ingest", name, folder / "later.parquet")
        monitor("run", name)
    assert [title.partition(":")[0] for title in hook.titles() if "incident" in title] == (
        ["Page"] * told + ["Resolved"] * told
    )
    after = pages()
    assert before and after.keys() == before.keys()
    for number, page in after.items():
        assert (page["recovered_on"], page["withdrawn"]) == (recovered_on.isoformat(), False)
        for key in ("kind", "started_on", "opened_on", "acknowledged_by", "muted_until"):
            assert page[key] == before[number][key]
