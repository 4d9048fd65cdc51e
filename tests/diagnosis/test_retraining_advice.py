"""What a refit, a recalibration and the version before would have gained, and the one advice."""

from dataclasses import replace

import numpy as np
import pytest

from monitor.diagnosis.retraining import outlook
from tests.support.life import ordinal, shop_life
from tests.support.rides import rides_life

LAST = 69


def outlook_of(life, rows, last=LAST):
    return outlook(life.history(rows, last).evidence())


@pytest.mark.parametrize("kind", ["regression", "binary"])
def test_a_sound_model_needs_nothing(kind):
    found = outlook_of(life := shop_life(kind), life.frame())
    assert (found.first, found.last) == (ordinal(LAST - 13), ordinal(LAST))
    assert found.advice == "nothing"


def test_a_class_that_has_taken_over_one_till_needs_a_refit():
    rows = (life := shop_life("text")).frame()
    rows.loc[(rows.day >= 30) & (rows.till == "6"), "label"] = "good"
    found = outlook_of(life, rows)
    assert found.advice == "retrain" and found.refit > found.recalibration + 0.2


def test_a_new_effect_of_a_feature_needs_a_refit_and_its_gain_is_about_that_effect():
    rows = (life := shop_life()).frame()
    effect = np.where(rows.till == "6", 6, np.where(rows.till == "20", -6, 0)) * (rows.day >= 30)
    rows["label"] += effect
    found, later = outlook_of(life, rows), rows.day.between(LAST - 13, LAST)
    best = np.mean(effect[later] ** 2) / np.mean((rows.label - life.predictions(rows))[later] ** 2)
    assert found.advice == "retrain" and found.recalibration < 0.05
    assert 0.75 * best < found.refit < 1.05 * best


def test_what_is_fitted_on_earlier_days_cannot_know_of_a_change_after_them():
    rows = (life := shop_life()).frame()
    rows["label"] += 8 * (rows.day > LAST - 14)
    found = outlook_of(life, rows)
    assert max(found.refit, found.recalibration) < 0.1


def test_a_version_that_lost_to_the_one_before_is_rolled_back():
    rows = (life := rides_life()).frame()
    rows.loc[rows.day >= LAST - 6, "version"] = "misled"
    found = outlook_of(life, rows)
    assert (found.advice, found.earlier_version) == ("roll back", "1")
    assert str(found).endswith("advice: roll back to version 1")


def test_broken_data_is_mended_before_anything_is_trained_on_it():
    rows = (life := shop_life()).frame()
    rows.loc[rows.day >= LAST - 3, "age"] *= 12
    history = life.history(rows, LAST)
    [page] = history.replay(first=LAST - 3).by_day[LAST]
    found = outlook(replace(history.evidence(), known=page.parts, paged=[(page.started, ordinal(LAST + 1))]))
    assert found.advice == "mend the data" and found.refit < 0.05  # which is of the repaired rows


def test_few_days_are_said_to_be_too_few():
    life = shop_life()
    assert str(outlook_of(life, life.frame(), life.reference_days + 2)).startswith("too few days have labels")
