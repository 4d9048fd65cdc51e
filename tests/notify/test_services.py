"""The requests that Apprise builds for each paging and chat service. None leaves the process."""

import json
import re
from urllib.parse import urlsplit

import pytest
import requests

from monitor.notify.checking import check_messages
from monitor.notify.messages import OutgoingMessage
from monitor.notify.recipients import recipients_in
from monitor.notify.sending import send_test

UUID = "8743a1b2-11da-480e-8493-744660987bef"
SLACK = "slack://T0000/B0000/token"
# The URL, the field with the alert's key, and the field and value that close it.
PAGERS = [
    ("pagerduty://integration@key", "dedup_key", "event_action", "resolve"),
    ("pagerduty://integration@key?action=trigger&dedup=all", "dedup_key", "event_action", "resolve"),
    ("splunk://route@key", "entity_id", "message_type", "RECOVERY"),
    ("ilert://il1api0123456789abcdef", "alertKey", "eventType", "RESOLVE"),
    ("incidentio://01GW2G3V0S59R238FAHPDS1R66/token", "deduplication_key", "status", "resolved"),
    (f"squadcast://{'a1' * 20}", "event_id", "status", "resolve"),
    (f"firehydrant://{'a1' * 20}", "idempotency_key", "status", "CLOSED"),
    ("pagertree://int_0123456789", "id", "event_type", "resolve"),
    ("signl4://secret?status=new", "X-S4-ExternalID", "X-S4-Status", "resolved"),
    (f"goalert://alerts.invalid/{UUID}", "dedup", "action", "close"),
    ("opsimate://token@alerts.invalid", "id", "status", "resolved"),
    ("opsgenie://key/@ann/@bob", "alias", None, None),
    ("jira://key/@ann/@bob", "alias", None, None),
]
OPEN_ONLY = ["betterstack://token", f"spike://{'a1' * 16}", f"xmatters://user:password@acme/{UUID}"]
CHATS = {
    "slack": SLACK,
    "slack workflow": "slack://T0000/F0000/1234/token?mode=workflow",
    "mattermost": f"mmost://chat.invalid/{'a' * 26}",
    "zulip": f"zulip://bot@acme/{'a' * 32}/alerts",
    "discord": f"discord://{'1' * 24}/{'t' * 64}",
    "discord embeds": f"discord://{'1' * 24}/{'t' * 64}?format=markdown",
    "teams": "workflows://flows.invalid:443/workflow/signature",
    "google chat": "gchat://space/key/token",
    "rocket.chat": "rocket://web/token@chat.invalid",
}


def open_alerts(sent, key, field, closing):
    """As the service would keep them. A request that closes nothing, or repeats a key, is a fault."""
    alerts = {}
    for request in sent:
        if by_alias := re.search(r"/alerts/([^/]+)/close\?identifierType=alias$", request.url):
            del alerts[by_alias[1]]
        elif field and request.payload.get(field) == closing:
            del alerts[request.payload[key]]
        else:
            assert request.payload[key] not in alerts
            alerts[request.payload[key]] = re.search(r"\w+: m[ ,][^\"]*?incident \d+", json.dumps(request.payload))[0]
    return sorted(alerts.values())


def send_to(monkeypatch, url, title="Page", body="It broke.", **more):
    monkeypatch.setenv("MONITOR_NOTIFY_URL", url)
    [recipient] = recipients_in("MONITOR_NOTIFY_URL")
    assert recipient.send(OutgoingMessage("page", "shaploss-1", title, body, **more)) is None


def texts(value):
    if isinstance(value, dict | list):
        return [text for each in (value.values() if isinstance(value, dict) else value) for text in texts(each)]
    return [value] if isinstance(value, str) else []


@pytest.mark.parametrize("pager", PAGERS, ids=lambda pager: urlsplit(pager[0]).scheme)
def test_two_incidents_stay_two_and_a_resolution_closes_its_own(pager, desk, wire, monkeypatch):
    url, *fields = pager
    monkeypatch.setenv("MONITOR_NOTIFY_URL", url)
    first, _, notice = desk.open(), desk.open(), desk.open(severity="notice", kind="performance")
    assert desk.send().errors == []
    assert len(open_alerts(wire.requests, *fields)) == 3
    desk.recover(first)
    desk.change(notice, severity="page")
    assert desk.send().errors == []
    assert open_alerts(wire.requests, *fields) == ["Page: m, incident 2", "Page: m, incident 3"]
    assert [each.level for each in check_messages(desk.project, "m")] == ["ok"]
    before = len(wire.requests)
    assert [cause for _, cause in send_test(desk.project, ["m"])] == [None]
    assert len(wire.requests) == before + 1


def test_one_alert_names_all_responders(wire, monkeypatch):
    send_to(monkeypatch, "opsgenie://key/@ann/@bob")
    assert [[each["username"] for each in request.payload["responders"]] for request in wire.requests] == [
        ["ann", "bob"]
    ]


@pytest.mark.parametrize("url", OPEN_ONLY, ids=lambda url: urlsplit(url).scheme)
def test_a_service_that_cannot_close_gets_no_resolution_and_check_says_so(url, desk, wire, monkeypatch):
    monkeypatch.setenv("MONITOR_NOTIFY_URL", url)
    page = desk.open()
    desk.send()
    desk.recover(page)
    assert (desk.send().errors, len(wire.requests)) == ([], 1)
    [warning] = [each.message for each in check_messages(desk.project, "m") if each.level == "warning"]
    assert "close its alerts by hand" in warning


def test_a_pager_that_did_not_answer_is_asked_again_with_the_same_key(desk, wire, monkeypatch):
    def stall(request):
        wire.requests.append(request)
        raise requests.ReadTimeout

    monkeypatch.setenv("MONITOR_NOTIFY_URL", "pagerduty://integration@key")
    desk.open()
    wire.answer = stall
    assert desk.send().errors
    wire.answer = lambda request: 200
    assert desk.send().sent == 1
    first, second = wire.requests
    assert first.payload["dedup_key"] == second.payload["dedup_key"]


@pytest.mark.parametrize(
    "url", [f"{SLACK}/#live/#gone", "ntfys://push.invalid/live/gone", f"zulip://bot@acme/{'a' * 32}/live/gone"]
)
def test_a_channel_that_is_gone_repeats_nothing_in_the_other(url, desk, wire, monkeypatch):
    monkeypatch.setenv("MONITOR_NOTIFY_URL", url + "?optional=yes&retry=2")
    wire.answer = lambda request: 404 if "gone" in json.dumps(request.payload) else 200
    desk.open()
    assert [(done.sent, len(done.errors)) for done in (desk.send(), desk.send())] == [(1, 1), (0, 1)]
    assert len(wire.requests) == 1


@pytest.mark.parametrize("chat", CHATS)
def test_users_text_mentions_nobody_and_links_nowhere(chat, wire, monkeypatch):
    odd = "@ann @here x@everyone @**all** <@123> <!channel> <at>bob</at> <users/all> [see](http://evil.invalid)"
    send_to(monkeypatch, CHATS[chat], odd, odd)
    [request] = wire.requests
    shown = "\n".join(texts(request.payload))
    assert "ann" in shown
    if chat.startswith("slack"):
        assert "<" not in shown
    else:
        assert not re.search(r"<\\?!channel|<at\\?>|<users/", shown)
    assert not re.search(r"@[\w*\\]", shown)
    if chat not in ("slack", "slack workflow", "google chat"):  # which have no links of this form
        assert "[see](" not in (request.payload["content"] if chat == "zulip" else shown)


@pytest.mark.parametrize("chat", CHATS)
def test_text_is_escaped_once(chat, wire, monkeypatch):
    send_to(monkeypatch, CHATS[chat], "R&D *1*", "R&D *1* room_6")
    shown = "\n".join(texts(wire.requests[0].payload))
    assert "&amp;amp;" not in shown and "\\\\" not in shown
    assert (
        shown.count("R&amp;D" if chat.startswith("slack") else "R&D") + shown.count("R&amp;D") * (chat == "google chat")
        == 2
    )


@pytest.mark.parametrize(
    ("url", "longest"),
    [
        ("pagerduty://integration@key", 1024),
        ("splunk://route@key", 400),
        (CHATS["discord"], 2000),
        (CHATS["teams"], 1000),
    ],
)
def test_a_long_summary_gives_way_to_the_link_and_the_commands(url, longest, wire, monkeypatch):
    body, link = "*ä" * 2000 + "\nTo take it: monitor ack 7", "https://reports/" + "x" * 150
    send_to(monkeypatch, url, "Page: " + "m" * 140, body, link=link)
    [request] = wire.requests
    text = max(texts(request.payload), key=len)
    assert len(text) <= longest
    assert link in text and text.endswith("monitor ack 7")


def test_a_chat_that_takes_the_text_and_refuses_the_report_gets_the_text_once(wire, monkeypatch, tmp_path):
    (report := tmp_path / "report.html").write_text("<html></html>")
    wire.answer = lambda request: 200 if "content" in request.payload else 413
    send_to(monkeypatch, CHATS["discord"], attachment=report)
    assert len(wire.requests) == 1
