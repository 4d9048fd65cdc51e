"""What the report and the messages say of each origin."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import LinearRegression

from monitor.errors import InputError
from monitor.incidents.incident import State
from monitor.incidents.origins import OWNERS
from monitor.incidents.records import findings_of
from monitor.incidents.selection import Condition, Selection
from monitor.project.project import Project
from monitor.report.history import DailyHistory
from monitor.report.row_evidence import RowEvidence
from monitor.report.section import section_on
from monitor.report.stored import subject_of
from monitor.report.versions import versions_of
from monitor.wording import rough
from tests.report.trips import mean_error, trips_with


def clusters_of(trips):
    return RowEvidence.gather(trips.history, trips.section.incident).clustered().clusters


@pytest.mark.parametrize("labelled", [True, False])
def test_a_serving_fault_is_set_beside_the_models_own_predictions(labelled):
    trips = trips_with(lambda rows: rows.assign(said=rows.said + 20 * (rows.zone == 2)), labelled=labelled)
    assert trips.section.headline.startswith(
        f"Predictions of minutes are {'an estimated ' * (not labelled)}20 too high"
    )
    assert trips.section.owner == OWNERS["serving"]
    examples = trips.table("Example rows")[["Prediction", "With the model's own"]].astype(float)
    assert examples.diff(axis=1).iloc[:, 1].tolist() == pytest.approx([-20] * 5, abs=0.2)
    worst = clusters_of(trips)[0]
    assert (worst.description, worst.share_of_added_loss) == ("zone = 2", pytest.approx(1))


def test_predictions_that_were_never_served_do_not_look_healthy(tmp_path):
    trips = trips_with(lambda rows: rows.assign(said=np.nan))
    assert trips.section.headline.startswith("No prediction is logged") and not trips.section.basis
    assert "No prediction is logged" in trips.message.body and "percentage" not in trips.message.body
    lines = {line["name"]: line["y"][-4:] for line in trips.section.evidence[0].charts[0]["lines"]}
    assert lines["none logged"] == [0, 1, 1, 1] and set(trips.table("Example rows")["Prediction"]) == {"missing"}
    assert "rows without a logged prediction count with the model's own" in trips.text(tmp_path)
    with pytest.raises(InputError, match="no added loss to cluster"):
        clusters_of(trips)


def test_broken_labels_blame_neither_features_nor_predictions(tmp_path):
    trips = trips_with(lambda rows: rows.assign(minutes=60 * rows.minutes))
    assert trips.section.headline.startswith("Labels are in other units (× 60)") and trips.section.details == []
    assert trips.section.answers["What to do"].startswith("Ask the owner of the labels")
    assert trips.message.title.endswith("(labels, units)")
    last = trips.during.query("day == 2")
    drawn = trips.exhibit("Labels and predictions").charts[0]["lines"][0]["y"][-1]
    assert drawn == pytest.approx(np.average(last.minutes, weights=last.w), rel=1e-5)
    text = trips.text(tmp_path)
    assert "rest on labels that look broken" in text and "for <b>the owner of the labels</b>" in text


@pytest.fixture(scope="module")
def recoded():
    return trips_with(lambda rows: rows.assign(zone=(rows.zone + 1) % 4))


def test_a_repair_gives_the_healthy_error_back(recoded):
    bars = recoded.bars()
    assert bars["As served"] > 5 and bars["Once repaired"] == float(rough(mean_error(recoded.healthy)))


def test_a_withdrawn_page_claims_no_harm(recoded, tmp_path):
    own = recoded.section.incident
    withdrawn = replace(own.found, state=State.WITHDRAWN, resolved=date(2023, 3, 3).toordinal())
    text = recoded.text(tmp_path, incidents=[own.row | findings_of(withdrawn)])
    assert "<h1>Nothing needs doing" in text and "<h2>The page on zone was withdrawn" in text
    assert "As served" not in text and "Example rows" not in text


def test_an_incident_whose_column_is_gone_still_gets_its_figure(recoded, tmp_path):
    own = recoded.section.incident
    gone = replace(own.found, parts=(replace(own.lead, rows=Selection((Condition("tolls", missing=True),))),))
    text = recoded.text(tmp_path, incidents=[own.row | findings_of(gone)])
    assert f"<h1>{recoded.section.headline}" in text and "concerns 'tolls', which is no longer read" in text


def test_versions_are_compared_on_the_same_rows(small_project, tmp_path):
    def trips(size, rng):
        rows = pd.DataFrame({"km": rng.uniform(1, 9, size), "stops": rng.uniform(0, 5, size)})
        return rows, 4 * rows.km + 3 * rows.stops + rng.normal(size=size)

    rows, labels = trips(2000, np.random.default_rng(1))
    skops.io.dump(LinearRegression().fit(rows, labels + 7), tmp_path / "new.skops")
    new = {"name": "new", "model": str(tmp_path / "new.skops"), "from": "2023-02-01"}
    config = small_project(trips, model=LinearRegression(), versions=[new])
    with Project.open(config) as project:
        history = DailyHistory(subject_of(project, "m"))
        section, [versions] = section_on(history, history.incidents[0], in_depth=False), versions_of(history)
    assert section.headline.startswith("Predictions are 7 too high in version new")
    assert section.answers["What to do"].startswith("Roll back to version initial")
    later = pd.read_parquet(config.with_name("traffic.parquet")).query("`at` >= '2023-02-01'")
    old = skops.io.load(config.with_name("model.skops")).predict(later[["km", "stops"]])
    errors = {line[0]: float(line[3]) for line in versions.table[1:]}
    assert errors == {
        "new": pytest.approx(7, abs=0.2),
        "initial": pytest.approx((old - later.y).abs().mean(), abs=1e-3),
    }
    assert "the same 600 labelled rows, of 1 to 6 February 2023" in versions.caption
