"""Incidents of every origin, kind and repair. They are given, not detected."""

import html
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from monitor import analyze
from monitor.errors import InputError
from monitor.incidents.origins import OWNERS
from monitor.incidents.repair import Repair
from monitor.report import page
from monitor.report.history import DailyHistory
from monitor.report.row_evidence import RowEvidence
from monitor.report.section import section_on
from tests.report.test_harm import ONSET, figure_in, incident, table_of

COLUMNS = ["km", "stops", "tolls", "zone"]


def subject_with(fault):
    """The report's subject for trips that `fault` changes from the onset on, and the trips of those days."""
    rng, size = np.random.default_rng(0), 100 * 20
    rows = pd.DataFrame(rng.uniform(1, 9, (size, 3)), columns=COLUMNS[:3]).assign(zone=rng.integers(3, size=size) * 1.0)
    rows["y"] = rows @ np.array([4, 2, -1, 5]) + rng.normal(size=size)
    model = LinearRegression().fit(rows[COLUMNS], rows.y)
    rows["at"] = pd.Timestamp(ONSET) + pd.to_timedelta(rows.index // 100 - 16, "D")
    rows["said"] = model.predict(rows[COLUMNS])
    during = fault(rows[1600:].copy())
    if not during[COLUMNS].equals(rows[COLUMNS][1600:]):
        during["said"] = model.predict(during[COLUMNS])
    reference = (rows["at"][0].date(), rows["at"][1399].date())
    result = analyze(
        model, pd.concat([rows[:1600], during]), timestamp="at", label="y", prediction="said", reference=reference
    )
    return result._subject, during


def section_of(subject, stored):
    history = DailyHistory(replace(subject, incidents=[stored]))
    return section_on(history, history.incidents[0], in_depth=False)


def clusters_of(subject, stored):
    history = DailyHistory(replace(subject, incidents=[stored]))
    return RowEvidence.gather(history, history.incidents[0]).clustered().clusters


def text_of(subject, stored, path):
    page.write_page(replace(subject, incidents=[stored]), path / "report.html", stored["id"])
    return html.unescape((path / "report.html").read_text(encoding="utf-8"))


def test_a_serving_fault_is_set_beside_the_models_own_predictions():
    subject, during = subject_with(lambda rows: rows.assign(said=rows.said + 20 * (rows.zone == 2)))
    stored = incident("prediction_mismatch", ["zone"], origin="serving")
    section, struck = section_of(subject, stored), during[during.zone == 2]
    too_high = (struck.said - struck.y).mean()
    assert (
        section.headline == f"Predictions of the label are {too_high:.3g} too high where the logged prediction differs"
    )
    assert f"{len(struck) / len(during):.0%} of rows" in section.reach
    assert float(table_of(section, "The numbers").set_index("When").at["With the model's own", "Off by"]) < 1
    assert table_of(section, "The numbers").iloc[0].tolist()[:2] == ["all rows", "Before"]
    assert "how it reads zone" in section.action and section.owner == OWNERS["serving"]
    worst = clusters_of(subject, stored)[0]
    assert (worst.description, worst.share_of_added_loss) == ("zone = 2", pytest.approx(1))
    unconfirmed = section_of(subject, incident("prediction_mismatch", [], origin="serving", confirmed=False))
    assert "an estimated 20 too high" in unconfirmed.headline


def test_predictions_that_were_never_served_do_not_look_healthy(tmp_path):
    subject, _ = subject_with(lambda rows: rows.assign(said=np.nan))
    stored = incident("prediction_mismatch", [], origin="serving", confirmed=False, added_loss=None)
    section = section_of(subject, stored)
    assert (section.headline, section.reach) == ("Words", "")
    [chart] = section.evidence
    assert {line["name"]: line["y"][-5:] for line in chart.chart["lines"]}["none logged"] == [0, 1, 1, 1, 1]
    assert "rows without a logged prediction count with the model's own" in text_of(subject, stored, tmp_path)
    with pytest.raises(InputError, match="no added loss to cluster"):
        clusters_of(subject, stored)


def test_broken_labels_blame_neither_features_nor_predictions(tmp_path):
    subject, during = subject_with(lambda rows: rows.assign(y=60 * rows.y))
    for kind in ("units", "stuck", "scrambled", "swap", "changed"):
        section = section_of(subject, incident(kind, [], origin="label"))
        assert (section.headline, section.details) == ("Words", [])
        assert section.action.startswith("Ask the owner of the labels")
    labels = next(each.chart for each in section.evidence if each.title == "Labels and predictions")["lines"][0]
    assert labels["y"][-1] == pytest.approx(during.y[-100:].mean(), rel=1e-5)
    text = text_of(subject, incident("units", [], origin="label"), tmp_path)
    assert "rest on labels that look broken" in text and "This is for <b>the owner of the labels</b>" in text


@pytest.mark.parametrize(
    ("fault", "repair"),
    [
        (lambda rows: rows.assign(zone=(rows.zone + 1) % 3), Repair("recode", ("zone",), tuple("100221"))),
        (
            lambda rows: rows.assign(km=rows.stops, stops=rows.tolls, tolls=rows.km),
            Repair("swap_columns", ("km", "stops", "tolls")),
        ),
    ],
    ids=["recode", "cycle"],
)
def test_a_repair_gives_the_healthy_error_back(fault, repair):
    section = section_of(subject_with(fault)[0], incident("changed", list(repair.columns), repair=asdict(repair)))
    errors = table_of(section, "The numbers").set_index("When")["Off by"].astype(float)
    assert errors["Incident"] > 5 > 1 > errors["Once repaired"]


def test_a_repair_that_the_report_cannot_make_gives_no_invented_figure():
    subject, during = subject_with(lambda rows: rows.assign(km=np.log(rows.km)))
    for action in ("remap", "impute", "not yet known"):
        repair = {"action": action, "columns": ["km"]}
        measured = section_of(subject, incident("changed", ["km"], repair=repair))
        assert figure_in(measured.headline) == pytest.approx((during.y - during.said).mean(), rel=0.01)
        assert "Once repaired" not in set(table_of(measured, "The numbers")["When"]) and not measured.reach
        waiting = section_of(subject, incident("changed", ["km"], repair=repair, confirmed=False))
        assert (waiting.headline, waiting.evidence[0].title) == ("Words", "Logged values of km")
        assert waiting.action == "Ask the owner of the data behind km what changed on 13 February 2023."


def test_what_is_not_known_gets_a_question_for_advice():
    subject, _ = subject_with(lambda rows: rows)
    cases = [
        *((origin, "novel") for origin in [*OWNERS, "elsewhere"]),
        ("elsewhere", "units"),
        ("model", "worse_version"),
    ]
    for origin, kind in cases:
        section = section_of(subject, incident(kind, [], origin=origin))
        assert section.what == "Words" and section.action.startswith("Ask ") and "13 February 2023" in section.action
        assert section.owner == OWNERS.get(origin, "")
