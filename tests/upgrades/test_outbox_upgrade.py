"""The outbox of release 0.2.0 carries on: nothing is sent again, and an open alert can still be closed."""

import hashlib
import shutil
from contextlib import closing

import pytest
from sqlalchemy import text

from monitor.notify.sending import send_messages
from monitor.project.project import Project
from monitor.store.database import open_database
from monitor.store.results import incidents
from tests.support.transports import replace_http
from tests.upgrades.dumping import RELEASES
from tests.upgrades.test_upgrades import restore

PAGER, HOOK = "pagerduty://integration@key", "json://hook.invalid"
# What that release stored for the first of them.
PAGER_DIGEST = hashlib.scrypt(PAGER.encode(), salt=b"outbox", n=2**14, r=8, p=1, dklen=8).hex()
OLD_PAGES = text("""
    INSERT INTO outbox (model, incident_id, event, title, body, created_at, delivered_to)
    SELECT model, id, 'page', 'Page', 'It broke.', CURRENT_TIMESTAMP, :delivered_to FROM incidents
    WHERE severity = 'page' AND resolved_on IS NULL
""")


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_a_page_that_one_url_had_goes_to_the_other_alone_and_keeps_its_key(engine, tmp_path, request, monkeypatch):
    folder = shutil.copytree(RELEASES / "0.2.0", tmp_path / "project")
    url, sent = restore(RELEASES / "0.2.0", engine, folder, request), []
    with closing(open_database(folder, url)) as database, database.write() as connection:
        connection.execute(text("UPDATE incidents SET muted_until = NULL"))
        connection.execute(OLD_PAGES, {"delivered_to": f'["{PAGER_DIGEST}"]'})
    replace_http(monkeypatch, lambda request, payload: sent.append(payload) or 200)
    monkeypatch.setenv("MONITOR_NOTIFY_URL", f"{PAGER} {HOOK}")
    with Project.open(folder / "monitor.yaml", url) as project:
        send_messages(project, ["shop"])
        assert [payload.get("title") for payload in sent] == ["Page"]
        with project.database.write() as connection:
            [page] = [each for each in incidents.find(connection, only_open=True) if each["severity"] == "page"]
            incidents.change(connection, page["id"], {"resolved_on": page["opened_on"]})
        send_messages(project, ["shop"])
    key = "shaploss-" + hashlib.sha256(f"{page['id']} shop".encode()).hexdigest()[:32]
    assert [(each["event_action"], each["dedup_key"]) for each in sent if "dedup_key" in each] == [("resolve", key)]
