"""Which incidents and states become messages."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from monitor.export.collector import Collector
from monitor.operations import actions
from monitor.operations.listing import list_incidents
from monitor.store.results import paging
from tests.support.results import DAY


def day(number):
    return DAY + timedelta(days=number)


def a_week_later(desk):
    desk.today += timedelta(days=7)
    desk.state("ok")


def words(hook):
    return [title.partition(":")[0] for title in hook.titles()]


@pytest.mark.parametrize("kind", ["performance", "input_shift"])
def test_an_ack_and_a_mute_of_a_notice_do_not_cover_its_page(kind, desk, hook):
    number = desk.open(severity="notice", kind=kind)
    actions.acknowledge(desk.project, number, "ann", "")
    actions.mute(desk.project, number, datetime.now(UTC) + timedelta(days=30), "ann", "")
    desk.send()
    desk.change(number, severity="page")
    desk.send()
    [page] = list_incidents(desk.project)
    assert (words(hook), page["acknowledged_by"], page["muted_until"], len(page["actions"])) == (
        ["Page"],
        None,
        None,
        2,
    )
    actions.acknowledge(desk.project, number, "bob", "")
    desk.change(number, severity="page", summary="It is refined.")
    assert list_incidents(desk.project)[0]["acknowledged_by"] == "bob"


def test_a_fault_between_two_runs_is_told_once_and_so_is_its_relapse(desk, hook):
    desk.send()
    a_week_later(desk)
    page = desk.open(started_on=day(1))
    desk.recover(page, day(3))
    assert [desk.send().sent, desk.send().sent] == [2, 0]
    assert "the first good day was 2022-06-04" in hook.received[0]["message"]
    a_week_later(desk)
    desk.recover(page, day(12))
    assert [desk.send().sent, desk.send().sent] == [2, 0]
    assert words(hook) == ["Page", "Resolved"] * 2


def test_it_shows_in_the_metrics_where_no_url_is_set(desk):
    desk.send()
    a_week_later(desk)
    desk.recover(desk.open(started_on=day(1)), day(3))
    desk.send()
    scraped = Collector(desk.project.database, lambda: ["m"]).scrape().decode()
    assert 'shaploss_incident_missed{incident="1",model="m",summary="It broke."} 1.0' in scraped


def test_a_fault_that_only_late_labels_show_is_told_though_it_is_over(desk, hook):
    desk.state("ok", judged_through=day(-10))
    desk.send()
    desk.recover(desk.open(started_on=day(-9)), day(-6))
    desk.send()
    assert words(hook) == ["Page", "Resolved"]


def test_history_and_withdrawn_pages_are_not_told(desk, hook):
    desk.state("ok", judged_through=day(-10))
    desk.recover(desk.open(started_on=day(-9)), day(-6))  # the first run finds it
    desk.send()
    a_week_later(desk)
    desk.recover(desk.open(started_on=day(-40)), day(-30))  # a new config finds it
    desk.recover(desk.open(started_on=day(2)), day(2))
    desk.open(resolved_on=day(5))
    desk.send()
    assert hook.received == []


def test_a_page_that_is_open_only_in_the_middle_of_catching_up_is_told_at_the_end(desk, hook):
    desk.send()
    desk.today = day(2)
    desk.state("ok", newest_traffic_day=day(9))
    page = desk.open()
    assert desk.send().sent == 0
    a_week_later(desk)
    desk.recover(page, day(4))
    desk.send()
    assert words(hook) == ["Page", "Resolved"]


def test_a_stuck_resolution_does_not_follow_the_relapse(desk, hook):
    page = desk.open()
    desk.send()
    hook.answer = lambda message: 500
    desk.recover(page)
    desk.send()
    hook.answer = lambda message: 200
    desk.change(page, resolved_on=None)
    assert desk.send().errors == []
    assert words(hook) == ["Page", "Page"]


def test_a_new_models_wait_is_no_news_but_labels_that_stop_and_a_new_warm_up_are(desk, hook):
    states = [("warming_up", None), ("waiting_for_labels", None), *[("waiting_for_labels", DAY)] * 2, ("ok", None)]
    for state, overdue_since in [*states, ("warming_up", None), ("ok", None)]:
        desk.state(state, overdue_since=overdue_since)
        desk.send()
    said = [each["message"].splitlines()[0] for each in hook.received]
    assert said == ["It is waiting_for_labels.", "It is ok.", "It is warming_up.", "It is ok."]


def test_runs_that_stay_behind_the_traffic_are_told(desk, hook):
    desk.state("ok", newest_traffic_day=day(30))
    assert desk.send().sent == 0
    with desk.project.database.write() as connection:
        state = paging.state_of(connection, "m")
        paging.save(connection, "m", replace(state, behind_since=state.behind_since - timedelta(days=1)))
    assert [desk.send().sent, desk.send().sent] == [1, 0]
    desk.state("ok")
    desk.send()
    assert words(hook) == ["Warning", "Resolved"] and hook.titles()[0].endswith("(backlog)")
