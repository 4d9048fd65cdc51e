"""A model that is known only by its logged predictions."""

import numpy as np
import pytest

from monitor.errors import InputError
from monitor.operations.actions import accept
from monitor.pipeline.status import status_of
from monitor.project.monitored import load_monitored
from monitor.store.results.performance import read_performance
from tests.support.shop import FEATURES, day, model_text, own_predictions
from tests.support.unseen import WITHOUT_MODEL, analyzed, pages, served


def retrained(frame, first):
    """From the morning of day `first` on, urgent cases take 8 minutes more, and a new version knows it."""
    is_new = frame.scored_at >= f"{day(first)} 09:00"
    added, release = 8.0 * (frame.urgent & is_new), np.where(is_new, "v2", "v1")
    return frame.assign(minutes=frame.minutes + added, served=frame.served + added, release=release)


def test_a_swap_is_found_and_measured_as_with_the_file():
    import lightgbm

    frame = served(swap_from=35)
    found, known = analyzed(frame), analyzed(frame, model=lightgbm.Booster(model_str=model_text("regression")))
    assert pages(found) == pages(known) == [("input", "swap", ["region"], True)]
    assert found.incidents.added_loss[0] == pytest.approx(known.incidents.added_loss[0], rel=0.05)
    assert 0.98 < found.fidelity < 1
    assert found.incidents.summary[0].endswith("(by a surrogate of 99% fidelity)")
    assert "of the variance of the logged predictions on 14 held-out days" in repr(found)
    errors = (frame.served - frame.minutes).abs().groupby(frame.number).mean()
    np.testing.assert_allclose(found.performance().mae, errors, rtol=1e-6)
    assert np.corrcoef(found.series.shap_loss, known.series.shap_loss)[0, 1] > 0.98
    rows, wanted = (each.affected(1) for each in (found, known))
    np.testing.assert_allclose(rows.prediction, wanted.prediction, rtol=1e-6)
    assert (rows.repaired_prediction - wanted.repaired_prediction).abs().mean() < 1


def test_a_model_that_goes_on_where_trees_end_has_a_broken_input_and_no_serving_fault():
    frame = served()
    frame["age"] *= np.where(frame.number >= 35, 12, 1)
    frame["served"] = 43 + frame.age / 3 + 15 * (frame.region == "NA") + 7 * (frame.till == 13) - 6 * frame.urgent
    found = analyzed(frame)
    assert pages(found) == [("input", "units", ["age"], True)]
    loss = ((frame.served - frame.minutes) ** 2).groupby(frame.number >= 35).mean()
    assert found.incidents.added_loss[0] == pytest.approx(loss[True] / loss[False], rel=0.15)


@pytest.mark.parametrize("version", [None, "release"])
def test_a_retraining_is_followed_and_is_no_fault(version):
    found = analyzed(retrained(served(days=46), 33), version=version)
    assert pages(found) == []
    assert found.fidelity > 0.97
    urgent = found.series.query("feature == 'urgent'").set_index("day").shap_loss
    assert urgent[: str(day(32))].mean() < 3 * urgent[str(day(36)) :].mean() < 0  # from −6 minutes to +2


@pytest.mark.parametrize(("fault", "version"), [("other rows'", None), ("fallback", "release")])
def test_a_fault_of_the_service_is_never_learned(fault, version):
    frame = served(days=44).assign(release="v1")
    struck = (frame.number >= 33) & ((fault == "other rows'") | (frame.index % 10 == 0))
    frame["served"] = frame.served.mask(struck, 80.0 if fault == "fallback" else np.roll(frame.served, 1))
    found = analyzed(frame, version=version)
    assert pages(found) == [("serving", "prediction_mismatch", [], True)]
    assert "far from the surrogate's" in found.incidents.summary[0]


def test_a_bad_retraining_pages_as_a_worse_version_and_stays_open():
    frame = served(days=44)
    found = analyzed(frame.assign(served=frame.served + 8.0 * (frame.urgent & (frame.number >= 33))))
    assert pages(found) == [("model", "worse_version", ["urgent"], True)]


def test_the_gate_stops_a_fault_of_the_service_and_leaves_no_trace():
    frame = served(days=33)
    found, batch = analyzed(frame[frame.number < 32]), frame[frame.number == 32]
    assert found.gate(batch.assign(served=np.roll(batch.served, 1))).origin.tolist() == ["serving"]
    assert found.gate(batch).empty


def test_a_poor_surrogate_says_what_is_not_watched():
    found = analyzed(served(days=32), features=["age", "till"])
    assert found.fidelity < 0.5
    assert "serving faults are not watched" in found.warnings[0]
    assert pages(found) == []


def test_a_slow_black_box_is_asked_once_for_each_row():
    frame, asked = served(days=38, kind="binary", swap_from=30).drop(columns="served"), []

    def slow(rows):
        asked.append(len(rows))
        return own_predictions("binary", rows)

    found = analyzed(frame, model=slow, surrogate=True, prediction=None, task="binary", label="late")
    assert pages(found) == [("input", "swap", ["region"], True)]
    assert sum(asked) < len(frame) + 3000  # those find out in which types it takes its columns


@pytest.mark.parametrize(
    ("change", "sentence"),
    [
        ({"prediction": None}, r"pass features=\[...\], prediction="),
        ({"task": "multiclass"}, "watch one class's probability"),
        ({"task": "binary", "label": "late"}, "numbers outside 0 to 1 in 'served'"),
        ({"task": "binary", "label": None, "prediction": "late"}, "has decisions in 'late'"),
        ({"features": [*FEATURES, "minutes"]}, "list the inputs alone"),
    ],
)
def test_what_cannot_be_imitated_is_refused(change, sentence):
    with pytest.raises(InputError, match=sentence):
        analyzed(served(days=29, rows=10), **change)


def test_nights_in_separate_processes_end_where_one_run_does(open_shop, postgres_url):
    frame = retrained(served(days=40, swap_from=36), 31).drop(columns="release")
    shop, twin = open_shop(postgres_url, **WITHOUT_MODEL), open_shop(**WITHOUT_MODEL)
    for each in (shop, twin):
        each.ingest(frame)
    for last in (29, 31, 32, 39):
        shop.run(until=day(last))
        shop.change()
    twin.run(until=day(39))
    [page], [entry] = shop.incidents("page"), status_of(shop.project)
    assert (page["kind"], page["version"]) == ("swap", f"of {day(31)}")
    assert [(each["kind"], each["started_on"]) for each in twin.incidents("page")] == [("swap", page["started_on"])]
    assert entry["fidelity"] == status_of(twin.project)[0]["fidelity"] > 0.97
    assert (entry["state"], "surrogate" in entry["detail"]) == ("ok", True)
    with shop.project.database.read() as connection:
        days = read_performance(connection, "shop", shop.project.settings.models["shop"], None, "day", None)
    losses = ((frame.served - frame.minutes) ** 2).groupby(frame.number).mean()
    np.testing.assert_allclose([each.metrics["loss"] for each in days], losses, rtol=1e-6)


def test_a_change_that_paged_is_learned_once_it_is_accepted(open_shop):
    frame = served(days=42).drop(columns="minutes")
    shop = open_shop(**WITHOUT_MODEL | {"roles": {"prediction": "served", "label": None}})
    shop.ingest(frame.assign(served=frame.served + 30 * (frame.number >= 30)))
    shop.run(until=day(31))
    [page] = shop.incidents("page")
    accept(shop.project, [page["id"]], "somebody", "prices have gone up")
    shop.run(until=day(41))
    assert (page["origin"], [each["id"] for each in shop.incidents("page")]) == ("serving", [page["id"]])
    scorer = load_monitored(shop.project, "shop", day(41))
    rows = scorer.sample(day(41), day(41), 120)
    assert np.abs(scorer.explainer.score(rows.features).prediction[:, 0] - rows.log.prediction).mean() < 2
