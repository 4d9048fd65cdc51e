"""Recipients that fail, stall or vanish, at a real webhook and mail server, and where that shows."""

import json
import logging
import re
import socket
import threading
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.notify.checking import check_messages
from monitor.notify.sending import send_messages
from monitor.project.project import Project
from monitor.store.results import outbox, outbox_schema
from tests.support.desk import Desk
from tests.support.receivers import SECRET, mail_server, webhook
from tests.support.results import write_config


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("apprise.URLBase.throttle", lambda *_, **__: None)


def command(desk, *words):
    return CliRunner().invoke(app, [*words, "--config", str(desk.project.folder / "monitor.yaml")])


def where_it_shows(desk):
    """What `status` and `check` warn of, and the metrics on messages."""
    [entry] = json.loads(command(desk, "status", "--json").stdout)
    checked = [each.message for each in check_messages(desk.project, "m") if each.level != "ok"]
    assert sorted(entry["warnings"]) == sorted(checked)
    values = dict(re.findall(r'shaploss_(\w+){model="m"} (.+)', command(desk, "metrics").stdout))
    names = ("messages_waiting", "pages_undelivered", "destinations_missing")
    return " ".join(checked), [float(values[name]) for name in names]


def a_night_passes(desk):
    with desk.project.database.write() as connection:
        for message in outbox.waiting(connection, "m"):
            for key, each in message.attempts.items():
                message.attempts[key] = outbox.Attempts(**vars(each) | {"last_at": each.last_at - timedelta(days=1)})
            outbox.save(connection, message)


@pytest.mark.parametrize("gone", [",gone@example.com", "&cc=gone@example.com", "&bcc=gone@example.com"])
def test_a_dead_address_repeats_and_blocks_nothing_and_may_be_removed(gone, desk, monkeypatch):
    with mail_server() as server:
        monkeypatch.setenv("MONITOR_NOTIFY_URL", server.url + gone)
        for _ in range(5):
            desk.open()
            [error] = desk.send().errors
        assert "recipient 2 of URL 1 in MONITOR_NOTIFY_URL (E-Mail)" in error
        assert where_it_shows(desk)[1] == [5, 0, 0]
        monkeypatch.setenv("MONITOR_NOTIFY_URL", server.url)
        assert desk.send().errors == []
    assert [mail["Subject"] for mail in server.received] == [f"Page: m, incident {k} (swap, age)" for k in range(1, 6)]
    assert where_it_shows(desk) == ("", [0, 0, 0])


def test_messages_that_are_always_refused_hold_up_no_other(desk, hook):
    hook.answer = lambda message: 400
    for _ in range(5):
        desk.open()
    desk.send()
    hook.answer = lambda message: 200 if "incident 5" in message["title"] or "incident 6" in message["title"] else 400
    desk.open()
    desk.send()
    assert [title[:19] for title in hook.titles()] == ["Page: m, incident 6", "Page: m, incident 5"]


def test_a_new_page_goes_before_another_models_old_ones(tmp_path, hook):
    with Project.open(write_config(tmp_path, "m", "n")) as project:
        first, second = Desk(project), Desk(project, "n")
        hook.answer = lambda message: 500
        first.open()
        first.send()
        hook.answer = lambda message: 200
        second.open()
        send_messages(project, ["m", "n"])
    assert [title[:7] for title in hook.titles()] == ["Page: n", "Page: m"]


def test_an_unanswered_page_shows_and_goes_once_more_only_if_nobody_takes_it(desk, hook, monkeypatch):
    over, asked = threading.Event(), []
    hook.answer = lambda message: asked.append(message["title"][:19]) or (over.wait(60) and 200)
    monkeypatch.setenv("MONITOR_NOTIFY_URL", f"{hook.url}?rto=0.5")
    ignored, taken = desk.open(), desk.open()
    assert "may not have reached URL 1" in desk.send().errors[0]
    said, counts = where_it_shows(desk)
    assert "Pages 1 and 2 have reached nobody" in said and counts == [2, 2, 0]
    desk.change(taken, acknowledged_by="on-call")
    for _ in range(3):
        assert "Page 1 has reached nobody" in desk.send().errors[-1]
        a_night_passes(desk)
    desk.change(ignored, acknowledged_by="on-call")
    assert desk.send().errors == []
    over.set()
    assert asked == [f"Page: m, incident {number}" for number in (1, 2, 1)]


def test_a_mail_server_that_stalls_after_the_mail_does_not_get_it_again(desk, monkeypatch):
    desk.open()
    with mail_server(seconds_to_answer=3) as server:
        monkeypatch.setenv("MONITOR_NOTIFY_URL", f"{server.url}&rto=1")
        assert "may not have reached" in desk.send().errors[0]
        desk.send()
    assert len(server.received) == 1


@pytest.mark.parametrize(
    "url", ["jsons://127.0.0.1:{}?cto=0.2&rto=0.2", "mailto://127.0.0.1:{}?from=m@example.com&rto=0.2"]
)
def test_a_stall_before_the_message_is_a_plain_failure(url, desk, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("MONITOR_NOTIFY_URL", url.format(silent.getsockname()[1]))
        desk.open()
        assert "could not be reached in time; they wait" in desk.send().errors[0]


def test_a_page_that_has_reached_nobody_shows_everywhere(desk, hook):
    hook.answer = lambda message: 500
    desk.open()
    failed = command(desk, "notify")
    said, counts = where_it_shows(desk)
    assert (failed.exit_code, counts) == (1, [1, 1, 0])
    for text in (failed.output, said):
        assert "Page 1 has reached nobody" in text and "status 500" in text


def test_a_vanished_variable_shows_everywhere_and_loses_nothing(desk, hook, monkeypatch):
    desk.send()
    monkeypatch.delenv("MONITOR_NOTIFY_URL")
    assert "held 1 URL and now holds none" in check_messages(desk.project, "m")[0].message
    desk.open()
    failed = command(desk, "notify")
    said, counts = where_it_shows(desk)
    assert (failed.exit_code, counts) == (1, [1, 1, 1])
    assert all("MONITOR_NOTIFY_URL held 1 URL" in text for text in (failed.output, said))
    monkeypatch.setenv("MONITOR_NOTIFY_URL", hook.url)
    assert (desk.send().sent, where_it_shows(desk)) == (1, ("", [0, 0, 0]))


@pytest.mark.parametrize("left", [0, 1])
def test_a_url_that_was_removed_on_purpose_can_be_forgotten(left, desk, hook, monkeypatch):
    with webhook() as other:
        monkeypatch.setenv("MONITOR_NOTIFY_URL", f"{hook.url} {other.url}")
        desk.send()
    monkeypatch.setenv("MONITOR_NOTIFY_URL", hook.url * left)
    desk.open()
    assert "held 2 URLs" in command(desk, "notify").output
    assert command(desk, "notify", "--forget").exit_code == 0
    assert where_it_shows(desk) == ("", [0, 0, 0])
    monkeypatch.setenv("MONITOR_NOTIFY_URL", hook.url)
    desk.send()
    assert len(hook.received) == 1


def test_a_dead_recipient_is_given_up_a_month_after_the_end_unless_nobody_knows(desk, hook, monkeypatch):
    monkeypatch.setenv("MONITOR_NOTIFY_URL", f"{hook.url} typo://host")
    hook.answer = lambda message: 200 if "incident 1" in message["title"] else 500
    pages = desk.open(), desk.open()
    desk.send()
    for page in pages:
        desk.recover(page)
    desk.send()
    with desk.project.database.write() as connection:
        connection.execute(update(outbox_schema.outbox).values(created_at=datetime.now(UTC) - timedelta(days=31)))
    desk.send()
    with desk.project.database.read() as connection:
        assert [each.incident_id for each in outbox.waiting(connection, "m")] == [2, 2]


def test_check_names_a_url_or_an_address_that_apprise_cannot_use(desk, monkeypatch):
    urls = f"jsno://host/{SECRET} mailto://mail.invalid?from=m@example.com&to=ann@example.com&cc={SECRET}"
    monkeypatch.setenv("MONITOR_NOTIFY_URL", urls)
    found = check_messages(desk.project, "m")
    assert [each.level for each in found] == ["error", "ok", "warning"]
    assert SECRET not in repr(found)


@pytest.mark.parametrize("status", [200, 500])
def test_no_log_level_shows_a_secret(status, desk, hook, caplog):
    caplog.set_level(1)
    hook.answer = lambda message: status
    desk.open()
    assert desk.send().sent == (status == 200)
    logging.getLogger("urllib3.connectionpool").debug("others may still log")
    assert SECRET not in caplog.text and "others may still log" in caplog.text
