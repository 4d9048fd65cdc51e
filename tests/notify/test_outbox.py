"""What is sent for made-up incidents and states, to a real webhook and mail server."""

import logging
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from sqlalchemy import select
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.project.project import Project
from monitor.store.results.outbox_schema import outbox
from tests.support.desk import Desk
from tests.support.receivers import SECRET, mail_server, webhook
from tests.support.results import DAY, write_config

TOMORROW = datetime.now(UTC) + timedelta(days=1)


def test_a_page_and_its_resolution_are_each_sent_once_even_by_runs_side_by_side(tmp_path, database_url, hook):
    with Project.open(write_config(tmp_path, "m"), database_url) as project, ThreadPoolExecutor(3) as pool:
        desk = Desk(project)
        page = desk.open(confirmed=False, segment={"site": "south"})
        desk.open(resolved_on=DAY)
        desk.open(severity="notice", kind="input_shift")
        assert sum(pool.map(lambda _: desk.send().sent, range(3))) == 1
        desk.change(page, kind="stuck", summary="It is stuck.", confirmed=True, segment=None)
        assert desk.send().sent == 0
        desk.change(page, resolved_on=DAY)
        assert [desk.send().sent, desk.send().sent] == [1, 0]
    assert hook.titles() == ["Page: m, incident 1 (swap, age, site = south)", "Resolved: m, incident 1"]
    assert [each["type"] for each in hook.received] == ["failure", "success"]
    assert hook.received[0]["message"].startswith(
        "It broke.\nOrigin: input. This is for the owner of the input data.\n"
        "The percentage is what it adds to the mean loss of all rows, as a share of the reference's.\n"
        "To take it: monitor ack 1\n"
    )


def test_a_performance_notice_warns_and_a_withdrawn_page_says_so(desk, hook):
    desk.open([], severity="notice", kind="performance")
    page = desk.open()
    desk.send()
    desk.change(page, resolved_on=DAY, withdrawn=True)
    desk.send()
    assert [each["type"] for each in hook.received] == ["failure", "warning", "success"]  # pages go first
    assert hook.titles()[1:] == ["Warning: m has got worse (incident 1)", "Withdrawn: m, incident 2"]


def test_a_model_that_cannot_be_seen_is_told_once_and_so_is_its_recovery(desk, hook):
    for state in ("warming_up", "failed", "failed", "unwatched", "ok", "no_traffic", "ok"):
        desk.state(state)
        desk.send()
    desk.state("no_traffic", newest_traffic_day=datetime.now(UTC).date() - timedelta(days=3))
    with desk.project.database.write() as connection:
        connection.exec_driver_sql("UPDATE baselines SET checked_through = NULL")
    desk.send()
    said = [each["message"].splitlines()[0] for each in hook.received]
    assert said == ["It is failed.", "It is unwatched.", "It is ok.", "It is no_traffic."]


def test_a_dead_receiver_gets_everything_later_and_in_order_while_the_other_gets_no_repeat(desk, hook, monkeypatch):
    with webhook() as dead:
        monkeypatch.setenv("MONITOR_NOTIFY_URL", f"{dead.url}, {hook.url}")
        dead.answer = lambda message: 503 if message["type"] == "failure" else 200
        page = desk.open()
        [sentence] = desk.send().errors
        assert "URL 1 in MONITOR_NOTIFY_URL (JSON): it answered with status 503" in sentence
        desk.change(page, resolved_on=DAY)
        assert desk.send().errors
        assert (len(dead.received), len(hook.received)) == (0, 2)
        dead.answer = lambda message: 200
        assert not desk.send().errors
        assert desk.send().sent == 0
    assert dead.received == hook.received


def test_a_mistyped_url_loses_nothing_and_is_never_shown_or_stored(desk, hook, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("MONITOR_NOTIFY_URL", hook.url.replace("json", "jsno"))
    desk.open()
    sentence, _ = desk.send().errors
    assert "URL 1 in MONITOR_NOTIFY_URL: it is no URL that Apprise can use" in sentence
    monkeypatch.setenv("MONITOR_NOTIFY_URL", hook.url)
    assert desk.send().sent == 1
    with desk.project.database.read() as connection:
        assert SECRET not in f"{sentence} {caplog.text} {connection.execute(select(outbox)).all()}"


def test_a_kill_while_sending_loses_nothing(desk, hook):
    desk.open()
    desk.open()
    second, killed = threading.Event(), threading.Event()

    def hang_on_the_second(message):
        if "incident 2" not in message["title"]:
            return 200
        second.set()
        killed.wait(60)
        return 500

    hook.answer = hang_on_the_second
    command = [sys.executable, "-m", "monitor", "notify", "--config", desk.project.folder / "monitor.yaml"]
    with subprocess.Popen(command) as process:
        assert second.wait(60)
        process.kill()
    killed.set()
    hook.answer = lambda message: 200
    desk.send()
    assert [title[:19] for title in hook.titles()] == ["Page: m, incident 1", "Page: m, incident 2"]


def test_mutes_hold_until_they_expire_also_for_a_message_that_was_waiting(desk, hook):
    hook.answer = lambda message: 500
    waiting, ending = desk.open(), desk.open()
    desk.send()
    hook.answer = lambda message: 200
    new = desk.open(muted_until=TOMORROW)
    desk.open(acknowledged_by="somebody")
    desk.change(waiting, muted_until=TOMORROW)
    desk.change(ending, muted_until=TOMORROW, resolved_on=DAY)
    done = desk.send()
    assert (done.sent, done.errors) == (0, [])
    for number in (waiting, ending, new):
        desk.change(number, muted_until=TOMORROW - timedelta(days=2))
    desk.send()
    assert [title[:19] for title in hook.titles()] == [f"Page: m, incident {number}" for number in (new, waiting)]


def test_a_backfill_pages_only_for_what_is_open_at_its_end(desk, hook):
    desk.state("unwatched", newest_traffic_day=DAY + timedelta(days=30))
    ended, lasting = desk.open(), desk.open()
    assert desk.send().sent == 0
    desk.change(ended, resolved_on=DAY)
    desk.state("ok")
    desk.send()
    assert hook.titles() == [f"Page: m, incident {lasting} (swap, age)"]


def test_users_text_stays_text_in_a_mail(desk, monkeypatch):
    odd = "<b>Größe</b>\r\nBcc: other@example.com"
    desk.open([odd], summary=f"{odd} & more")
    with mail_server() as server:
        monkeypatch.setenv("MONITOR_NOTIFY_URL", server.url)
        assert desk.send().sent == 1
    [mail] = server.received
    assert mail["Subject"] == "Page: m, incident 1 (swap, <b>Größe</b> Bcc: other@example.com)"
    assert mail["Bcc"] is None
    assert mail.get_body(["plain"]).get_content().startswith("<b>Größe</b>")
    assert "<b>" not in "".join(part.get_content() for part in mail.walk() if part.get_content_subtype() == "html")


def test_the_test_message_reaches_each_destination_and_names_one_that_fails(desk, hook, monkeypatch):
    command = ["notify", "--test", "--config", str(desk.project.folder / "monitor.yaml")]
    with mail_server() as server:
        monkeypatch.setenv("MONITOR_NOTIFY_URL", f"{hook.url} {server.url}")
        assert CliRunner().invoke(app, command).exit_code == 0
        hook.answer = lambda message: 404
        failed = CliRunner().invoke(app, command)
    assert (len(hook.received), len(server.received), failed.exit_code) == (1, 2, 1)
    assert "URL 1 in MONITOR_NOTIFY_URL (JSON): it answered with status 404" in failed.output
    assert SECRET not in failed.output
    monkeypatch.delenv("MONITOR_NOTIFY_URL")
    assert "MONITOR_NOTIFY_URL holds no URL" in str(CliRunner().invoke(app, command).exception)
