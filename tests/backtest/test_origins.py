"""Faults of the labels and of the service, and how pages are held against a fault's origin."""

from collections import Counter

import numpy as np
import pytest

from monitor.backtest.choosing import choose_faults
from monitor.backtest.fault import KINDS
from monitor.backtest.history import replay_history
from monitor.backtest.predicting import logged_anew
from monitor.backtest.running import Options, run_backtest
from monitor.backtest.trial import Stretch
from monitor.progress import silently
from monitor.project.monitored import deployment_of
from monitor.scoring.scored_days import ScoredDays
from tests.support.shop import day, own_predictions, traffic


def logging_shop(open_shop, kind="regression", form=lambda own: own, **settings):
    shop, frame = open_shop(kind=kind, roles={"prediction": "said"}, reference_days=14, **settings), traffic(18, 150)
    shop.ingest(frame.assign(said=form(own_predictions(kind, frame)), site=np.where(frame.index % 3, "north", "south")))
    return shop, ScoredDays(deployment_of(shop.project, "shop"))


def spoiled(scored, kind, feature="age"):
    [(_, fault)], rows = choose_faults(scored, [feature], [kind]), scored.rows(day(15))
    return fault.apply(rows, np.ones(len(rows)))


def test_a_fault_of_the_labels_or_the_service_changes_that_alone(open_shop):
    _, scored = logging_shop(open_shop)
    scored.days(day(15), day(15))
    true = scored.rows(day(15))
    labels, said = true.log["label"].astype(float), true.log["prediction"]
    found = {}
    for kind in KINDS[KINDS.index("skew") :]:
        rows, column = spoiled(scored, kind), "label" if kind.startswith("label") else "prediction"
        assert rows.features.equals(true.features) and rows.log.drop(columns=column).equals(
            true.log.drop(columns=column)
        )
        found[kind] = rows.log[column].astype(float)
    misread = scored.scorer.explainer.score(true.features.assign(age=10 * true.features["age"])).prediction[:, 0]
    assert found["skew"].to_numpy() == pytest.approx(misread)
    assert found["no_prediction"].isna().all()
    assert found["label_units"].to_numpy() == pytest.approx(10 * labels.to_numpy())
    assert found["label_copy"].to_numpy() == pytest.approx(said.to_numpy())
    assert sorted(found["label_join"]) == sorted(labels) and abs(found["label_join"].corr(labels)) < 0.25
    for kind, before in (("fallback", said), ("label_default", labels)):
        changed = found[kind][found[kind] != before]
        assert changed.nunique() == 1 and len(changed) / len(before) == pytest.approx(0.3, abs=0.1)


@pytest.mark.parametrize(
    ("kind", "form"),
    [
        ("binary", lambda own: own),
        ("binary", np.round),
        ("text", lambda own: own.argmax(axis=1)),
        ("text", lambda own: own[:, 2]),
    ],
)
def test_a_classifiers_predictions_are_logged_anew_in_the_form_of_its_log(open_shop, kind, form):
    _, scored = logging_shop(open_shop, kind, form)
    scored.days(day(15), day(15))
    true, copied = scored.rows(day(15)), spoiled(scored, "label_copy")
    assert logged_anew(scored.scorer, true) == pytest.approx(true.log["prediction"].to_numpy())
    assert scored.scorer.score(copied).loss.max() < np.log(3)


def test_by_default_every_kind_is_tried_at_six_a_feature(open_shop):
    _, scored = logging_shop(open_shop, segments=["site"])
    chosen = choose_faults(scored, (), ())
    assert {fault.kind for _, fault in chosen} == set(KINDS)
    assert set(Counter(feature for feature, _ in chosen).values()) == {6}
    assert len(choose_faults(scored, ["age"], ())) > 15


def test_faults_have_their_origin_and_the_loss_of_their_own_days(open_shop):
    shop, _ = logging_shop(open_shop)
    kinds = ["units", "one_day", "skew", "no_prediction", "label_copy"]
    found = run_backtest(shop.project, "shop", Options(["age"], kinds, days=4, trials=1)).faults
    assert [(each.feature, each.origin) for each in found] == [
        ("age", "input"), ("age", "input"), ("age", "serving"), ("", "serving"), ("", "label"),
    ]  # fmt: skip
    units, one_day, skew, nothing, copied = (each.trials[0] for each in found)
    assert skew.added_loss == pytest.approx(units.added_loss) and units.added_loss > 1
    assert one_day.added_loss == pytest.approx(units.added_loss, rel=0.3)
    assert (nothing.added_loss, copied.added_loss) == (None, pytest.approx(-1))
    assert skew.days_to_notice == 1
    assert (units.origin, units.wrong_pages) == ("input", ())


def test_a_page_counts_only_if_it_places_the_fault(open_shop):
    _, scored = logging_shop(open_shop)
    stretch = Stretch(replay_history(scored, scored.days_served(day(17)), silently), day(14), 4)
    faults = [fault for _, fault in choose_faults(scored, ["age"], ["units", "skew", "label_join"])]
    pages = [("input", ["age"]), ("input", ["till"]), ("serving", ["age"]), ("label", []), ("model", ["age"])]
    placed = {
        fault.kind: [page for page in pages if stretch._places({"origin": page[0], "features": page[1]}, fault)]
        for fault in faults
    }
    assert placed == {"units": [("input", ["age"])], "skew": [("serving", ["age"])], "label_join": [("label", [])]}
