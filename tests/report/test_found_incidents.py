"""What the report and the messages say of incidents as the detector finds them."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

from monitor import analyze
from monitor.incidents.public import public
from monitor.notify.messages import on_incident
from monitor.report.history import DailyHistory
from monitor.report.section import section_on
from tests.report.test_harm import table_of

COLUMNS, ROWS, REFERENCE_DAYS = ["km", "stops", "zone"], 100, 21


def page_for(fault, days=3):
    """The section and the message for trips that `fault` changes on the days from 0 on, and those trips."""
    rng, size = np.random.default_rng(0), ROWS * (REFERENCE_DAYS + days)
    rows = pd.DataFrame({"km": rng.uniform(1, 9, size), "day": np.arange(size) // ROWS - REFERENCE_DAYS})
    rows = rows.assign(stops=rows.km + rng.normal(size=size), zone=rng.choice(4, size, p=[0.5, 0.3, 0.15, 0.05]) * 1.0)
    rows["y"] = rows[COLUMNS] @ np.array([4, 2, 5]) + rng.normal(size=size)
    model = LinearRegression().fit(rows[COLUMNS], rows.y)
    rows["at"] = pd.Timestamp("2023-03-01") + pd.to_timedelta(rows.day, "D")
    before, during = rows[rows.day < 0], rows[rows.day >= 0]
    before, during = (each.assign(said=model.predict(each[COLUMNS])) for each in (before, during))
    broken = fault(during)
    if not broken[COLUMNS].equals(during[COLUMNS]):
        broken["said"] = model.predict(broken[COLUMNS])
    reference = (before["at"].min().date(), before["at"].max().date())
    logged = pd.concat([before, broken])
    subject = analyze(model, logged, timestamp="at", label="y", prediction="said", reference=reference)._subject
    [stored], history = subject.incidents, DailyHistory(subject)
    return section_on(history, history.incidents[0], in_depth=False), on_incident(public(stored)), broken


def test_a_default_in_some_rows_marks_those_rows():
    section, _, rows = page_for(lambda rows: rows.assign(km=rows.km.mask(rows.index % 4 == 0, -1)))
    too_low = (rows.y - rows.said)[rows.km == -1].mean()
    assert section.headline == f"Predictions of the label are {too_low:.3g} too low where km is -1"
    assert section.what == "km is stuck at -1" and "the 25% of rows where km is -1" in section.reach


def test_a_weekly_fault_is_measured_on_its_own_days():
    section, _, rows = page_for(lambda rows: rows.assign(km=rows.km.mask(rows.day % 7 == 0, rows.km * 10)), days=15)
    too_high = (rows.said - rows.y)[rows.day.isin([7, 14])].mean()
    assert section.headline == f"Predictions of the label are {too_high:.3g} too high"
    assert section.what.endswith("but not every day")
    assert float(table_of(section, "The numbers").set_index("When").at["Once repaired", "Off by"]) < 1


def test_codes_that_stand_for_others_are_restored():
    section, _, _ = page_for(lambda rows: rows.assign(zone=(rows.zone + 1) % 4))
    assert float(table_of(section, "The numbers").set_index("When").at["Once repaired", "Off by"]) < 1


def test_a_page_for_labels_says_so_in_its_title():
    section, message, _ = page_for(lambda rows: rows.assign(y=rows.y * 100))
    assert message.title.endswith("(labels, units)") and section.action.startswith("Ask the owner of the labels")


def test_a_page_without_a_figure_explains_none():
    _, message, _ = page_for(lambda rows: rows.assign(said=rows.said.mask(rows.index % 3 == 0)))
    assert message.body.startswith("No prediction is logged") and "Added loss" not in message.body
