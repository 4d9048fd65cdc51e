"""`run --today`: a look at the unfinished day."""

import numpy as np
import pytest

from monitor.notify.reports import write_incident_reports
from monitor.notify.sending import send_messages
from monitor.operations.affected import affected_rows
from monitor.pipeline.today import look_at_today
from monitor.report.writing import write_report
from tests.support.receivers import webhook
from tests.support.shop import day, own_predictions
from tests.support.unseen import WITHOUT_MODEL, served

TODAY = 36


def by_the_hour(days=TODAY + 2):
    """Only the young come at night, and all to one till."""
    frame = served(days, rows=240)
    night = frame.scored_at.dt.hour < 6
    frame = frame.assign(age=frame.age.mask(night, 18 + frame.age % 5), till=frame.till.mask(night, 13))
    predicted = own_predictions("regression", frame)
    return frame.assign(minutes=frame.minutes + predicted - frame.served, served=predicted)


def look(shop, frame, hour):
    shop.ingest(frame[frame.scored_at < f"{day(TODAY)} {hour}:00"].assign(minutes=np.nan).query(f"number == {TODAY}"))
    return look_at_today(shop.project, "shop", day(TODAY))


@pytest.fixture
def watched(open_shop):
    def watched(frame, **settings):
        shop = open_shop(**settings)
        shop.ingest(frame[frame.number < TODAY])
        assert "no baseline is ready" in look_at_today(shop.project, "shop", day(TODAY))
        shop.run(until=day(TODAY - 1))
        return shop

    return watched


def test_a_break_pages_once_within_the_hour_and_the_night_takes_it_on(watched, monkeypatch):
    frame = by_the_hour()
    frame["age"] *= np.where(frame.scored_at >= f"{day(TODAY)} 07:00", 12, 1)
    shop = watched(frame, report_folder="reports")

    def sent():
        write_incident_reports(shop.project, "shop")
        return send_messages(shop.project, ["shop"]).sent

    with webhook() as hook:
        monkeypatch.setenv("MONITOR_NOTIFY_URL", hook.url)
        assert look_at_today(shop.project, "shop", day(TODAY)) == "Today has no rows yet."
        assert [look(shop, frame, hour).endswith("no new gross break.") for hour in (3, 6)] == [True, True]
        assert look(shop, frame, 8).endswith("1 new gross break.")
        [early] = shop.incidents()
        assert (early["severity"], early["features"], early["opened_on"], sent()) == ("page", ["age"], day(TODAY), 1)
        assert "the day is not over" in early["summary"]
        write_report(shop.project, "shop", shop.folder / "early.html", None)
        listed = {key for table in affected_rows(shop.project, early["id"]).tables() for key in table["id"].to_pylist()}
        broken = frame.scored_at.between(f"{day(TODAY)} 07:00", f"{day(TODAY)} 07:59")
        assert set(frame.case_id[broken].astype(str)) <= listed <= set(frame.case_id[frame.number == TODAY].astype(str))

        look(shop, frame, 14)
        shop.ingest(frame[frame.number == TODAY - 2].assign(minutes=lambda rows: rows.minutes + 0.1))
        assert shop.run(until=day(TODAY - 1)) == 1  # a correction replays days that know nothing of the page
        assert (shop.incidents(), sent()) == ([early], 0)

        shop.ingest(frame)
        shop.run(until=day(TODAY + 1))
        [page] = shop.incidents("page")
        assert (page["id"], page["kind"], page["confirmed"], page["resolved_on"]) == (early["id"], "units", True, None)
        assert (sent(), "not over" in page["summary"]) == (0, False)
        assert len(list((shop.folder / "reports").iterdir())) == 1


def test_a_small_break_waits_for_the_night(watched):
    frame = by_the_hour(TODAY + 1)
    frame["age"] = frame.age.mask((frame.number == TODAY) & (frame.index % 30 == 0))
    shop = watched(frame)
    assert look(shop, frame, 23).endswith("no new gross break.")
    shop.ingest(frame)
    shop.run(until=day(TODAY))
    assert [each["features"] for each in shop.incidents("page")] == [["age"]]


def test_a_fault_of_the_service_pages_without_the_model_too(watched):
    frame = by_the_hour(TODAY + 1)
    frame["served"] = frame.served.mask(frame.scored_at >= f"{day(TODAY)} 06:00", 0.0)
    shop = watched(frame, **WITHOUT_MODEL)
    assert look(shop, frame, 6).endswith("no new gross break.")
    look(shop, frame, 8)
    assert [each["origin"] for each in shop.incidents()] == ["serving"]
