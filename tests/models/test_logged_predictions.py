"""Predictions that the service clipped, rounded or took at the best round."""

import numpy as np
import pytest
import xgboost
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss

from monitor import analyze
from monitor.baseline.frozen import Baseline
from monitor.errors import InputError
from tests.support.shop import day, traffic

ROWS = traffic(days=12, rows=40).assign(minutes=lambda rows: rows.minutes - 62)
FEATURES = ROWS[["age", "urgent", "till"]]
MODEL = LinearRegression().fit(FEATURES, ROWS.minutes)


def watched(model, served, label="minutes"):
    roles = {"timestamp": "scored_at", "label": label, "prediction": "served", "reference": (day(0), day(7))}
    return analyze(model, ROWS.assign(served=served), **roles, progress=False, background_rows=10)


def assert_is_accepted(result, served, loss):
    scorer = result._history.scorer
    assert not scorer.differing(served, scorer.explainer.score(FEATURES).prediction).any()
    assert result.performance()["loss"].mean() == pytest.approx(loss, rel=1e-4)
    assert Baseline.from_stored(*scorer.baseline.stored()).last_steps == scorer.baseline.last_steps


FINISHES = {
    "no negatives": lambda own: own.clip(0),
    "a range": lambda own: own.clip(-3.3, 12),
    "whole": np.round,
    "cut off": np.trunc,
    "up to fives, at least 5": lambda own: (np.ceil(own / 5) * 5).clip(5),
    "quarters": lambda own: (own * 4).round() / 4,
}


@pytest.mark.parametrize("finish", FINISHES)
def test_clipped_or_rounded_predictions_are_accepted_and_the_loss_is_theirs(finish):
    served = FINISHES[finish](MODEL.predict(FEATURES))
    assert_is_accepted(watched(MODEL, served), served, np.mean((served - ROWS.minutes) ** 2))


def test_so_are_probabilities():
    model = LogisticRegression().fit(FEATURES, ROWS.late)
    served = model.predict_proba(FEATURES)[:, 1].round(1).clip(0.15, 0.5)
    assert_is_accepted(watched(model, served, "late"), served, log_loss(ROWS.late, served))


@pytest.mark.parametrize("finish", [lambda own: own[::-1].clip(0), lambda own: (0.8 * own).round(), np.zeros_like])
def test_those_of_another_model_are_not(finish):
    with pytest.raises(InputError, match="No declared step"):
        watched(MODEL, finish(MODEL.predict(FEATURES)))


def test_a_booster_that_served_at_its_best_round_is_told_so_and_the_remedy_works():
    train, held = xgboost.DMatrix(FEATURES[:100], ROWS.minutes[:100]), xgboost.DMatrix(FEATURES, ROWS.minutes)
    keys = {"evals": [(held, "held")], "early_stopping_rounds": 10, "verbose_eval": False}
    booster = xgboost.train({"nthread": 1, "eta": 0.5}, train, 100, **keys)
    best = booster.best_iteration + 1
    served = booster.predict(held, iteration_range=(0, best)).astype(float)
    with pytest.raises(InputError, match=rf"best round of early stopping.*booster\[:{best}\]"):
        watched(booster, served)
    assert_is_accepted(watched(booster[:best], served), served, np.mean((served - ROWS.minutes) ** 2))
