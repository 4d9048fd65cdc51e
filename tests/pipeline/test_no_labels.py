"""A model that never gets labels."""

import numpy as np
import pytest

from monitor.checks.project import check_model
from monitor.errors import InputError
from monitor.pipeline.daily import run_drift
from monitor.pipeline.status import status_of
from tests.support.shop import day
from tests.support.unseen import analyzed, pages, served


@pytest.mark.parametrize("kind", ["regression", "binary"])
def test_inputs_are_watched_and_the_state_says_what_is_not(kind, open_shop):
    frame = served(days=36, kind=kind).drop(columns=["minutes", "late"])
    shop = open_shop(kind=kind, roles={"label": None})
    shop.ingest(frame.assign(age=frame.age * np.where(frame.number >= 33, 12, 1)))
    shop.run(until=day(32))
    assert shop.incidents() == []
    shop.run(until=day(35))
    run_drift(shop.project, "shop", day(35))
    [page], [entry] = shop.incidents(), status_of(shop.project)
    assert (page["kind"], page["features"], page["opened_on"], page["confirmed"]) == (
        "units",
        ["age"],
        day(33),
        False,
    )
    assert "an estimated" in page["summary"]
    assert "% loss" not in page["summary"]
    assert (entry["state"], entry["judged_through"], entry["warnings"]) == ("ok", None, [])
    assert "a worse version" in entry["detail"]
    assert [each for each in check_model(shop.project, "shop") if each.level == "error"] == []


def test_features_and_predictions_are_enough(tmp_path):
    frame = served(days=36)[["scored_at", "age", "unit_price", "region", "till", "urgent", "served", "number"]]
    found = analyzed(frame.assign(served=frame.served.mask(frame.number >= 33, 60.0)), label=None)
    assert pages(found) == [("serving", "prediction_mismatch", [], True)]
    assert list(found.affected(1).columns) == ["id", "scored_at", "prediction", "repaired_prediction"]
    assert found.performance()[["mae", "estimated_mae"]].isna().all(axis=None)
    page = found.report(tmp_path / "report.html").read_text()
    assert "The model has no labels" in page
    assert "held-out days" in page


def test_keys_about_labels_are_refused(open_shop):
    with pytest.raises(InputError, match=r"add columns\.label"):
        open_shop(roles={"label": None}, labels_final_after_days=3)
