"""Random sequences of incidents, acks, mutes and missed nights, with receivers that fail, stall or partly refuse.

The store, the outbox and Apprise are real; the incidents are made up, and the network is replaced.
MONITOR_TEST_DELIVERIES sets how many are tried.
"""

import os
import random
import re
import shutil
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
import requests

from monitor.notify.troubles import delivery_warnings
from monitor.operations import actions
from monitor.project.project import Project
from tests.support.desk import Desk
from tests.support.results import write_config
from tests.support.transports import replace_http, replace_smtp

SEQUENCES, STEPS = int(os.environ.get("MONITOR_TEST_DELIVERIES", "12")), 20
URLS = {
    "json://one.invalid": ["one"],
    "json://two.invalid": ["two"],
    "pagerduty://integration@key": ["pager"],
    "mailto://mail.invalid?from=m@example.com&to=ann@example.com,bob@example.com&cc=cy@example.com": [
        "ann",
        "bob",
        "cy",
    ],
}
EVERYBODY = [name for names in URLS.values() for name in names]
# One that stalls takes the message and never answers. One that is picky refuses all on odd incidents.
MOODS = ["well", "well", "down", "unreachable", "stalling", "picky"]


class Receivers:
    """What each has taken, as counts of (first word of the title, incident)."""

    def __init__(self, monkeypatch):
        self.moods = dict.fromkeys(EVERYBODY, "well")
        self.taken = {name: Counter() for name in EVERYBODY}
        self.alerts = {}  # at the pager, the open ones by key
        replace_http(monkeypatch, self.on_request)
        replace_smtp(monkeypatch, lambda address: self.moods[address.partition("@")[0]] != "down", self.on_mail)

    def takes(self, name, number):
        return self.moods[name] in ("well", "stalling") or (self.moods[name] == "picky" and number % 2 == 0)

    def on_request(self, request, payload):
        name = "pager" if "pagerduty" in request.url else re.search(r"//(\w+)", request.url)[1]
        if self.moods[name] == "unreachable":
            raise requests.ConnectTimeout
        if name != "pager":
            accepted = self.take(name, payload["title"])
        elif payload["event_action"] == "resolve":
            if accepted := self.takes(name, 0):
                self.alerts.pop(payload["dedup_key"], None)
        elif payload["dedup_key"] in self.alerts:  # a repeat wakes nobody
            accepted = self.takes(name, 0)
        elif accepted := self.take(name, title := payload["payload"]["summary"].splitlines()[0]):
            self.alerts[payload["dedup_key"]] = about(title)
        if self.moods[name] == "stalling":
            raise requests.ReadTimeout
        return 200 if accepted else 503

    def on_mail(self, addresses, mail):
        names = [address.partition("@")[0] for address in addresses]
        accepted = [self.take(name, mail["Subject"]) for name in names]
        if any(self.moods[name] == "stalling" for name in names):
            raise TimeoutError
        return 250 if all(accepted) else 451

    def take(self, name, title):
        if accepted := self.takes(name, about(title)[1]):
            self.taken[name][about(title)] += 1
        return accepted


def about(title):
    return title.partition(":")[0], int(re.search(r"incident (\d+)", title)[1])


class Sequence:
    """Things happen in the traffic, and the monitor learns of them at its next run."""

    def __init__(self, desk, receivers, monkeypatch, seed):
        self.desk, self.receivers, self.monkeypatch, self.random = desk, receivers, monkeypatch, random.Random(seed)
        self.urls, self.pages, self.notices, self.closed = list(URLS), set(), set(), set()
        self.told = set()  # pages that were due at some run
        self.run()

    def choose(self, numbers):
        return self.random.sample(sorted(numbers), min(1, len(numbers)))

    def fault(self):
        self.pages.add(self.desk.open())

    def notice(self):
        self.notices.add(self.desk.open(severity="notice", kind=self.random.choice(["performance", "input_shift"])))

    def acknowledge(self):
        for number in self.choose((self.notices | self.told) - self.closed):
            actions.acknowledge(self.desk.project, number, "on-call", "")

    def mute_a_notice(self):
        for number in self.choose(self.notices - self.closed):
            actions.mute(self.desk.project, number, datetime.now(UTC) + timedelta(days=30), "on-call", "")

    def harm_shows(self):
        for number in self.choose(self.notices - self.closed):
            self.desk.change(number, severity="page", kind="stuck")
            self.notices.remove(number)
            self.pages.add(number)

    def recovery(self):
        for number in self.choose((self.pages | self.notices) - self.closed):
            self.miss_nights()
            self.desk.recover(number)
            self.closed.add(number)

    def miss_nights(self):
        self.desk.today += timedelta(days=self.random.randint(1, 8))

    def change_moods(self):
        for name in self.random.sample(EVERYBODY, 3):
            self.receivers.moods[name] = self.random.choice(MOODS)

    def change_variable(self):
        self.urls = self.random.sample(list(URLS), self.random.choice([0, 3, 4, 4]))

    def run(self):
        self.desk.state("ok")
        self.monkeypatch.setenv("MONITOR_NOTIFY_URL", " ".join(self.urls))
        done, taken = self.desk.send(), self.receivers.taken
        self.told |= self.pages
        for name in EVERYBODY:
            assert max(taken[name].values(), default=1) == 1, f"{name} got a message twice"
        for name in (name for url in self.urls for name in URLS[url]):
            for number in self.pages:
                # One that stalls is spared the old messages after its third silence of a night.
                if self.receivers.takes(name, number) and self.receivers.moods[name] != "stalling":
                    assert taken[name]["Page", number] == 1, f"page {number} was held up for {name}"
        if any(not any(taken[name]["Page", number] for name in EVERYBODY) for number in self.pages):
            assert done.errors and delivery_warnings(self.desk.project, "m")

    def play(self):
        steps = [self.fault, self.notice, self.acknowledge, self.harm_shows, self.recovery, self.change_moods] * 2
        steps += [self.mute_a_notice, self.miss_nights, self.change_variable, *[self.run] * 4]
        for _ in range(STEPS):
            self.random.choice(steps)()
        dead = self.random.choice([None, *EVERYBODY])
        self.urls, self.receivers.moods = list(URLS), dict.fromkeys(EVERYBODY, "well") | {dead: "down"}
        self.run()
        assert self.desk.send().sent == 0
        for name in set(EVERYBODY) - {dead}:
            taken = self.receivers.taken[name]
            assert {number: count for (word, number), count in taken.items() if word == "Page"} == dict.fromkeys(
                self.pages, 1
            )
            if name != "pager":
                assert all(taken["Resolved", number] == (number in self.closed) for number in self.pages)
        if dead != "pager":
            still_open = {each for each in self.receivers.alerts.values() if each[1] not in self.notices - self.closed}
            assert still_open == {("Page", number) for number in self.pages - self.closed}
        if dead is None:
            for number in self.pages - self.closed:  # one that went unanswered is warned of until somebody takes it
                actions.acknowledge(self.desk.project, number, "on-call", "")
            assert self.desk.send().sent == 0
            assert delivery_warnings(self.desk.project, "m") == []


@pytest.fixture(scope="module")
def empty_project(tmp_path_factory):
    with Project.open(write_config(tmp_path_factory.mktemp("empty"), "m")) as project:
        return project.folder


@pytest.mark.parametrize("seed", range(SEQUENCES))
def test_each_cause_reaches_each_live_recipient_exactly_once(seed, empty_project, tmp_path, monkeypatch):
    folder = shutil.copytree(empty_project, tmp_path / "project")
    with Project.open(folder / "monitor.yaml") as project:
        Sequence(Desk(project), Receivers(monkeypatch), monkeypatch, seed).play()
    shutil.rmtree(folder)
