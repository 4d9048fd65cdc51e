"""A page's cost, its post-mortem and the retraining advice."""

import re
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

from monitor.report import remedies
from tests.report.trips import trips_with


def in_metres(rows):
    return rows.assign(km=rows.km * np.where(rows.day < 2, 1000, 1))


def test_an_open_page_leads_with_its_rows_and_the_advice_is_to_mend(tmp_path):
    trips = trips_with(in_metres, days=2)
    assert next(iter(trips.section.answers.items())) == ("So far", "300 predictions struck.")
    assert trips.message.body.startswith("300 predictions struck. km")
    text = trips.text(tmp_path)
    assert re.search("Should I retrain.*advice: mend the data", text) and "Post-mortem" not in text


def test_a_closed_page_has_a_post_mortem(tmp_path):
    trips = trips_with(in_metres, days=12)
    ack = {"action": "ack", "actor": "on-call", "acted_at": datetime(2023, 3, 2, 7, 5), "note": "asked upstream"}
    page = trips.section.incident
    told = dict(remedies.post_mortem(trips.history, replace(page, row={**page.row, "actions": [ack]})).table)
    assert (told["First bad row"], told["Last bad row"]) == ("1 March 2023, 00:00", "2 March 2023, 00:00")
    assert told["Paged"] == "On the rows of 1 March 2023, its first day" and told["Cost"] == "300 predictions struck."
    assert told["Acted"] == "on-call acknowledged it on 2 March 2023, 07:05 UTC: asked upstream"
    since = re.fullmatch(
        r"Yes: (\S+) on 10 days after it, against (\S+) before .*", told["Is the loss back to normal?"]
    )
    sides = trips.during[trips.during.day >= 2], trips.before
    true = [np.average((each.said - each.minutes) ** 2, weights=each.w) for each in sides]
    assert [float(since[1]), float(since[2])] == pytest.approx(true, rel=0.01)
    text = trips.text(tmp_path)
    assert "Post-mortem" in text and re.search("Should I retrain.*advice: do nothing", text)


def test_a_loss_that_stayed_up_is_said_to_have():
    def noisier(rows):
        return in_metres(rows).assign(minutes=rows.minutes + np.random.default_rng(1).normal(0, 0.7, len(rows)))

    history = trips_with(noisier, days=12).history
    [page] = [each for each in history.incidents if each.is_page]
    assert dict(remedies.post_mortem(history, page).table)["Is the loss back to normal?"].startswith("No:")
