"""A model that ages wakes nobody; one notice tells how much worse it is."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from monitor.diagnosis.causes.performance import Performance
from monitor.incidents.incident import Incident
from monitor.incidents.sentence import summary
from monitor.wording import day_words
from tests.diagnosis.scenarios import SCENARIOS
from tests.support.life import ONSET, REFERENCE_DAYS, at_random, ordinal
from tests.support.shop import day


def test_it_tells_how_much_worse_the_model_is_and_that_no_recalibration_removes_noise(life):
    scenario = SCENARIOS["performance"]
    rows, today = scenario.rows, scenario.end - 1
    [notice] = scenario.replayed.on(today)
    loss = ((rows.label - life.predictions(rows)) ** 2).groupby(rows.day).mean()
    worse = loss.loc[today - 27 : today].mean() / loss.loc[: REFERENCE_DAYS - 1].mean() - 1
    assert notice["added_loss"] == pytest.approx(worse, rel=0.01)
    error = (rows.label - life.predictions(rows)).abs().groupby(rows.day).mean()
    told = re.search(
        r"last four weeks, they were off by (\S+), against (\S+) on the reference \((\S+)", notice["summary"]
    )
    true = [error.loc[today - 27 : today].mean(), error.loc[: REFERENCE_DAYS - 1].mean()]
    assert [float(told[1]), float(told[2])] == pytest.approx(true, rel=0.05) and told[3] == f"+{worse:.0%}"
    [notice] = life.incidents(rows, today, first=today - 20)
    assert notice["summary"].endswith("removed none of the loss, a recalibration none; advice: do nothing")


def test_it_closes_when_the_model_is_good_again():
    scenario = SCENARIOS["performance"]
    [notice] = scenario.replayed.incidents
    assert notice["recovered_on"] == day(scenario.end).isoformat()


def test_ageing_is_a_notice_that_tells_what_a_recalibration_would_remove(life, rows):
    rows["label"] += (rows.day - REFERENCE_DAYS).clip(lower=0) * 0.05
    [notice] = life.incidents(rows, first=ONSET)
    assert (notice["severity"], notice["kind"]) == ("notice", "performance")
    first, last, told = re.search(
        r"from (\d+ \w+ \d+) to (.+?) a refit.*recalibration (\d+)%", notice["summary"]
    ).groups()
    first, last = ((pd.Timestamp(each).date() - day(0)).days for each in (first, last))
    error = rows.label - life.predictions(rows)
    later, offset = error[rows.day.between(first, last)], error[rows.day.between(first - 14, first - 1)].mean()
    assert int(told) / 100 == pytest.approx(1 - ((later - offset) ** 2).mean() / (later**2).mean(), abs=0.04)
    assert notice["summary"].endswith("advice: recalibrate")


def test_a_second_spell_under_another_version_is_told_plainly():
    figures = {"retrained": 1.0, "worst": 31.4, "usual": 16.8}
    spell = Performance().new((), ordinal(120), calm=ordinal(150), ended=True, peak=2.94, figures=figures)
    spell = replace(spell, past_tense=Performance().describe(spell, past=True))
    assert summary(Incident((spell,), ordinal(0), ordinal(20), "1")) == (
        f"Predictions were worse than on the reference days from {day_words(day(120))} to {day_words(day(149))} "
        f"(after an earlier spell from {day_words(day(0))}), although another version went live: in the worst four "
        "weeks, they were off by 31, against 17 on the reference (+294% loss)"
    )


def test_it_says_where(life, rows):
    noise = np.where(at_random(rows, 0.5), 6, -6)
    rows["label"] += noise * ((rows.day >= ONSET) & (rows.site == "south"))
    [notice] = life.incidents(rows, ONSET + 28, first=ONSET + 24)
    assert "most of all where site is south" in notice["summary"]


def test_the_days_of_a_page_raise_no_notice_of_their_own(life, rows):
    rows.loc[rows.day.between(50, 60), "age"] = np.nan
    assert [each["kind"] for each in life.incidents(rows, 80, first=50)] == ["missing"]


def test_a_notice_that_a_page_takes_over_does_not_say_that_the_model_was_good_again(life, rows):
    rows.loc[rows.day >= 50, "label"] += np.random.default_rng(0).normal(0, 4, (rows.day >= 50).sum())
    history = life.history(rows, 90)
    [notice] = history.replay(first=50).by_day[90]
    evidence = replace(history.evidence(), paged=[(ordinal(45), ordinal(91))])
    evidence.recent.parameters = replace(evidence.parameters, compared_days=50, lasting_days=2)
    reviewed = Performance().review(notice.lead, evidence, 0)
    assert (reviewed.ended, reviewed.calm) == (True, ordinal(90))
