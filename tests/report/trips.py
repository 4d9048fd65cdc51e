"""Trips whose minutes a linear model predicts, analysed in memory with one fault put in."""

import html
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, LogisticRegression

from monitor import analyze
from monitor.incidents.public import public
from monitor.notify.messages import on_incident
from monitor.report.history import DailyHistory
from monitor.report.page import write_page
from monitor.report.section import section_on

COLUMNS, ROWS, REFERENCE_DAYS = ["km", "stops", "zone"], 150, 21
ONSET = pd.Timestamp("2023-03-01")


@dataclass
class Trips:
    """`during` are the logged rows from the onset on, and `healthy` the same rows without the fault."""

    result: object
    before: pd.DataFrame
    during: pd.DataFrame
    healthy: pd.DataFrame

    @cached_property
    def history(self):
        return DailyHistory(self.result._subject)

    @cached_property
    def section(self):
        assert sum(each.is_page for each in self.history.incidents) == 1, list(self.result.incidents.summary)
        return section_on(self.history, self.history.incidents[0], in_depth=False)

    @property
    def message(self):
        return on_incident(public(self.section.incident.row))

    def exhibit(self, title):
        return next(each for each in self.section.evidence if each.title == title)

    def table(self, title):
        table = self.exhibit(title).table
        return pd.DataFrame(table[1:], columns=table[0])

    def bars(self):
        return {bar.name: float(bar.figure) for bar in self.exhibit("Mean error").bars[0].bars}

    def text(self, folder, **changes):
        write_page(replace(self.result._subject, **changes), folder / "report.html")
        return html.unescape((folder / "report.html").read_text(encoding="utf-8"))


def trips_with(fault, days=3, labelled=True, classifies=False):
    rng, size = np.random.default_rng(0), ROWS * (REFERENCE_DAYS + days)
    rows = pd.DataFrame({"km": rng.uniform(1, 9, size), "day": np.arange(size) // ROWS - REFERENCE_DAYS})
    rows = rows.assign(stops=rows.km + rng.normal(size=size), zone=rng.choice(4, size, p=[0.5, 0.3, 0.15, 0.05]) * 1.0)
    rows = rows.assign(
        site=rng.choice(["north", "south"], size), w=rng.uniform(0.2, 2, size), id=rows.index.astype(str)
    )
    rows["minutes"] = rows[COLUMNS] @ np.array([4, 2, 5]) + rng.normal(size=size)
    if classifies:
        rows["minutes"] = np.where(rows.minutes + 4 * rng.normal(size=size) > 45, "late", "early")
    model = (LogisticRegression() if classifies else LinearRegression()).fit(rows[COLUMNS], rows.minutes)

    def predicted(rows):
        return model.predict_proba(rows[COLUMNS])[:, 1] if classifies else model.predict(rows[COLUMNS])

    rows = rows.assign(at=ONSET + pd.to_timedelta(rows.day, "D"), said=predicted(rows))
    before, healthy = rows[rows.day < 0], rows[rows.day >= 0]
    during = fault(healthy)
    if not during[COLUMNS].equals(healthy[COLUMNS]):
        during = during.assign(said=predicted(during))
    logged = pd.concat([before, during if labelled else during.assign(minutes=np.nan)])
    columns = {"id": "id", "timestamp": "at", "label": "minutes", "prediction": "said", "weight": "w"}
    reference = (before["at"].min().date(), before["at"].max().date())
    return Trips(analyze(model, logged, reference=reference, segments=["site"], **columns), before, during, healthy)


def mean_error(rows, signed=False):
    errors = rows.said - rows.minutes
    return np.average(errors if signed else errors.abs(), weights=rows.w)
