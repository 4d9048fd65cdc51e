"""Losses, metrics and estimates are those of the logged predictions."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sqlalchemy import select
from typer.testing import CliRunner

from monitor.attribution.losses.choice import loss_of
from monitor.cli.main import app
from monitor.models.model import Objective
from monitor.project.monitored import load_monitored
from monitor.store.results import schema
from monitor.store.results.performance import read_performance
from tests.support.shop import FEATURES, LABELS, day, own_predictions, traffic

LAST = 16


def served(open_shop, kind, healthy, broken, rows=60, **settings):
    """A shop that logs `healthy(own)`, and `broken(own)` on its last day; that day's rows; and its performance."""
    shop = open_shop(kind=kind, roles={"prediction": "said"}, reference_days=14, **settings)
    frame = pd.concat([traffic(LAST, 60), traffic(LAST + 1, rows, seed=1).tail(rows)], ignore_index=True)
    own, is_last = own_predictions(kind, frame), frame.scored_at.dt.date == day(LAST)
    frame = frame.assign(case_id=frame.index, said=np.where(is_last, broken(own), healthy(own)))
    shop.ingest(frame)
    shop.run()
    with shop.project.database.read() as connection:
        entry = read_performance(connection, "shop", shop.project.settings.model_named("shop"))[-1]
    return shop, frame[is_last], entry


def same(own):
    return own


def shuffled(own):
    return np.random.default_rng(0).permutation(own)


def stored_loss(shop):
    with shop.project.database.read() as connection:
        return connection.scalar(select(schema.days.c.loss).filter_by(day=day(LAST)))


@pytest.mark.parametrize(
    ("kind", "broken", "loss", "settings"),
    [
        ("regression", shuffled, sk.mean_squared_error, {}),
        ("regression", lambda own: own + 6, sk.mean_absolute_error, {"loss": "absolute_error"}),
        ("poisson", lambda own: 3 * own, sk.mean_poisson_deviance, {}),
        ("binary", shuffled, sk.log_loss, {}),
        ("binary", np.zeros_like, sk.log_loss, {}),
    ],
)
def test_the_loss_and_its_estimate_are_of_what_was_served(open_shop, kind, broken, loss, settings):
    shop, last, entry = served(open_shop, kind, same, broken, rows=2000, **settings)
    expected = loss(last[LABELS[kind]], last.said)
    assert expected > 1.3 * loss(last[LABELS[kind]], own_predictions(kind, last))
    assert [stored_loss(shop), entry.metrics["loss"]] == pytest.approx([expected] * 2, rel=0.01)
    for name in entry.metrics.keys() & {"loss", "mae", "rmse", "accuracy", "roc_auc"}:
        assert entry.estimated[name] == pytest.approx(entry.metrics[name], rel=0.12), name


@pytest.mark.parametrize(
    ("kind", "decide"), [("binary", lambda own: 1.0 * (own > 0.3)), ("text", lambda own: own.argmax(axis=1))]
)
def test_logged_classes_are_the_decisions(open_shop, kind, decide):
    settings = {"threshold": 0.3} if kind == "binary" else {}
    shop, last, entry = served(open_shop, kind, decide, lambda own: shuffled(decide(own)), rows=1000, **settings)
    labels = last.late if kind == "binary" else last.verdict.map(["bad", "NA", "good"].index)
    assert entry.metrics["accuracy"] == pytest.approx(sk.accuracy_score(labels, last.said))
    assert entry.estimated["accuracy"] == pytest.approx(entry.metrics["accuracy"], abs=0.05)

    scorer = load_monitored(shop.project, "shop")
    own = scorer.explainer.score(last[FEATURES])
    agreeing = decide(own.prediction.squeeze()).astype(float)
    assert (scorer.served_margin(agreeing, own.margin) == own.margin).all()
    assert (scorer.differing(last.said.to_numpy(dtype=float), own.prediction) == (agreeing != last.said)).all()
    odd = np.resize([np.inf, -np.inf, -3, 0, 1, 0.5, 99, np.nan], len(last))
    targets = scorer.explainer.targets(last[LABELS[kind]], len(last))
    assert np.isfinite(scorer.explainer.loss.value(scorer.served_margin(odd, own.margin), targets)).all()


def test_of_many_classes_a_probability_is_that_of_the_class_which_the_reference_logged(open_shop):
    shop, last, _ = served(open_shop, "text", lambda own: own[:, 2], lambda own: own[:, 2])
    scorer = load_monitored(shop.project, "shop")
    margin = scorer.served_margin(np.full(len(last), 0.1234567), scorer.explainer.score(last[FEATURES]).margin)
    assert scorer.explainer.loss.prediction(margin)[:, 2] == pytest.approx(0.1234567, abs=0.002)


@pytest.mark.parametrize("link", ["identity", "log"])
@pytest.mark.parametrize(("name", "parameter"), [("squared_error", None), ("quantile", 0.9), ("gamma", None)])
def test_a_margin_gives_its_prediction_back(link, name, parameter):
    loss = loss_of(Objective(name, task="regression", link=link, loss=name, parameter=parameter))
    wanted = np.array([[0.01], [1.0], [250.0]])
    assert loss.prediction(loss.margin(wanted)) == pytest.approx(wanted)
    assert np.isfinite(loss.value(loss.margin(-wanted), wanted)).all()


def test_a_rows_explanation_adds_up_to_the_loss_that_was_served(open_shop):
    shop, last, _ = served(open_shop, "regression", same, lambda own: own + 30)
    row, own = last.iloc[0], own_predictions("regression", last)[0]
    command = ["explain", "shop", str(row.case_id), "--json", "--config", str(shop.folder / "monitor.yaml")]
    found = json.loads(CliRunner().invoke(app, command).stdout)
    assert found["output"] == pytest.approx((row.said - row.minutes) ** 2)
    assert found["base"] + sum(found["values"].values()) == pytest.approx(found["output"])
    assert found["output"] - found["values"]["(serving)"] == pytest.approx((own - row.minutes) ** 2)
