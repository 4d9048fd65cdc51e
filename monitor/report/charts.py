"""An incident's charts, zoomed to it, as data for the page's script."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from monitor.report.exhibit import Exhibit
from monitor.report.history import BEFORE_DAYS, DailyHistory
from monitor.report.incident import ReportedIncident
from monitor.report.scored import AFTER_DAYS, CHARTED_DAYS, ScoredRows
from monitor.wording import listed, printable

VALUES = 4
LEAST_BEFORE_DAYS = 14
LEAST_CORRELATION = 0.3
LEAST_PAIRS = 5

Line = tuple[str, pd.Series, str]  # a name, values by day, and "muted", "dashed" or nothing


def span_of(history: DailyHistory, incident: ReportedIncident) -> dict[str, Any]:
    last = incident.ended_on - timedelta(days=1) if incident.ended_on else history.days.index[-1]
    return {"first": incident.started_on.isoformat(), "last": max(last, incident.started_on).isoformat()}


class IncidentCharts:
    """Charts that share one stretch of days: the incident's, and enough before and after to see what is usual."""

    def __init__(self, history: DailyHistory, incident: ReportedIncident) -> None:
        self.history, self.incident = history, incident
        days, end = history.days.index, incident.ended_on or history.days.index[-1]
        lead = min(max(LEAST_BEFORE_DAYS, 2 * (end - incident.started_on).days), BEFORE_DAYS)
        first = min([incident.started_on, *days[days < incident.started_on][-lead:]])
        if incident.kind == "performance":
            first = min([first, *history.days_before(incident)])
        self.calendar = pd.date_range(first, max(first, min(end + timedelta(days=AFTER_DAYS - 1), days[-1])))

    def _chart(self, title: str, caption: str, lines: Sequence[Line], **look: bool) -> Exhibit:
        drawn = []
        for name, by_day, style in lines:
            tame = by_day[~pd.DatetimeIndex(by_day.index).isin(pd.DatetimeIndex(self.history.wild_days))]
            values = tame.set_axis(pd.DatetimeIndex(tame.index)).reindex(self.calendar).astype(float)
            if values.notna().any():
                y = [float(f"{value:.6g}") if np.isfinite(value) else None for value in values]
                drawn.append({"name": printable(name), "y": y} | ({style: True} if style else {}))
        span = span_of(self.history, self.incident) | {"name": "incident"}
        span["last"] = min(span["last"], self.calendar[-1].date().isoformat())
        days = list(self.calendar.strftime("%Y-%m-%d"))
        return Exhibit(title, caption, [{"kind": "lines", "x": days, "lines": drawn, "spans": [span], **look}])

    def of_totals(self) -> list[Exhibit]:
        """What the stored days show of all rows."""
        days, kind = self.history.days, self.incident.kind
        if kind == "volume":
            return [self._chart("Rows a day", "", [("rows", days["rows"], "")], zero=True)]
        if self.history.loss([day for day in days.index if self.incident.covers(day)]) is None:
            return []
        lines = [("all rows", days["loss"], "")]
        if (usual := self.history.loss(self.history.days_before(self.incident))) is not None:
            lines.append(("reference" if kind == "performance" else "before", days["rows"] * 0 + usual, "dashed"))
        return [self._chart("Mean loss of all rows", "Lower is better.", lines, zero=True)]

    def of_serving(self, scored: ScoredRows | None) -> list[Exhibit]:
        """How many rows were served something else than the model's prediction, or nothing. It needs no labels."""
        days = self.history.days
        lines: list[Line] = [("not the model's", days["mismatched"] / days["rows"], "")]
        if scored and scored.table["unlogged"].any():
            lines.append(("none logged", scored.table.groupby("day")["unlogged"].mean(), ""))
        return [self._chart("Rows whose logged prediction is not the model's", "", lines, percent=True, zero=True)]

    def of_labels(self, scored: ScoredRows) -> list[Exhibit]:
        """The labels beside the predictions, which the fault has left alone."""
        table, classes = scored.table.dropna(subset="loss"), scored.explainer.classes
        caption = f"Daily means. {self._gap_words()}"
        title = "Share of labels that are not the predicted class" if classes else "How far labels are from predictions"
        charts = [
            self._chart(title, caption, [("all rows", _daily(table, "miss"), "")], percent=bool(classes), zero=True)
        ]
        if table["actual"].notna().any():
            lines = [("label", _daily(table, "actual"), ""), ("prediction", _daily(table, "prediction"), "dashed")]
            charts.append(self._chart("Labels and predictions", caption, lines, percent=bool(classes)))
        return charts

    def of_input(self, scored: ScoredRows | None) -> list[Exhibit]:
        """What arrived in the first blamed feature. It needs no labels."""
        incident, history = self.incident, self.history
        if not incident.blamed or incident.blamed[0] not in history.names:
            return []
        name = listed(incident.blamed[:1])
        if scored and incident.kind != "missing" and scored.table["value"].nunique() > 2 * VALUES:
            rows = scored.table[scored.table["in_segment"]].groupby("day")["value"]
            place = f" where {incident.rows.within}" if incident.rows.within else ""
            lines: list[Line] = [("median", rows.median(), "")]
            lines += [("lowest", rows.min(), "muted"), ("highest", rows.max(), "muted")]
            if incident.kind != "swap" or not incident.values:
                return [self._chart(f"Logged values of {name}{place}", self._gap_words(), lines)]
        lines = []
        flags = incident.kind == "swap" and not incident.values and len(incident.groups) == 2
        for feature in [each for each in incident.blamed[: 2 if flags else 1] if each in history.names]:
            counts = history.by_value(feature).rows
            shares = counts.div(counts.sum(axis=1), axis=0)
            during, before = (
                shares.loc[days].mean() for days in (history.days_of(incident), history.days_before(incident))
            )
            moved = (during - before).abs().fillna(0) + shares.columns.isin(incident.values)
            shown = moved.index[moved.index == "1"] if flags else moved.nlargest(self._values_shown(moved)).index
            lines += [(f"{feature} is {value}" if flags else value, shares[value], "") for value in shown]
        title = "Share of rows" if flags else f"Share of rows by the value of {name}"
        return [self._chart(title, "", lines, percent=True, zero=True)]

    def of_relation(self, scored: ScoredRows) -> list[Exhibit]:
        """How the first blamed feature goes with the number that it used to go with best. It needs no labels."""
        table = scored.table[scored.table["in_segment"]]
        others = scored.numbers().loc[table.index].drop(columns=self.incident.blamed, errors="ignore")
        with np.errstate(invalid="ignore", divide="ignore"):  # a constant has no correlation
            usual = others.corrwith(table["value"][table["period"] == "before"]).abs()
            if not usual.max() > LEAST_CORRELATION:
                return self.of_input(scored)
            partner = usual.idxmax()
            daily = others[partner].groupby(table["day"]).corr(table["value"], min_periods=LEAST_PAIRS)
        # Where either is the same all day, as the weather is, the values themselves show more.
        if not daily[daily.index < pd.Timestamp(self.incident.started_on)].abs().mean() > LEAST_CORRELATION:
            return self.of_input(scored)
        title = f"How {listed(self.incident.blamed[:1])} goes with {listed([partner])}"
        return [self._chart(title, "At zero, the two are unrelated.", [("correlation", daily, "")], zero=True)]

    def _values_shown(self, moved: pd.Series) -> int:
        return min({"missing": 1, "stuck": 1, "swap": 2}.get(self.incident.kind, VALUES), len(moved))

    def _gap_words(self) -> str:
        long = sum(map(self.incident.spans, self.history.days.index)) > 2 * CHARTED_DAYS
        return f"Of the incident, the first and last {CHARTED_DAYS} days are drawn." * long

    def of_errors(self, scored: ScoredRows) -> list[Exhibit]:
        """What the headline tells, day by day: in the incident's rows and in the others, as they were served."""
        incident, table, classes, errors = self.incident, scored.table, scored.explainer.classes, self.incident.errors
        mirrors = len(incident.groups) == 2 or bool(errors and errors.biases) or incident.origin == "world"
        measure = "error" if mirrors and table["error"].notna().any() else "miss"
        if measure == "miss" and errors and errors.measure == "chance":
            measure = "loss"
        measure = measure if incident.confirmed else "prediction"
        title, caption = {
            "error": ("Prediction minus label", "Above zero, predictions are too high."),
            "miss": ("Share of wrong predictions" if classes else "How far predictions are off", "Lower is better."),
            "loss": ("Loss", "Lower is better."),
            "prediction": ("Predictions", "This needs no labels."),
        }[measure]
        group, names = table["group"], [str(each) or "all rows" for each in incident.groups]
        if incident.versions:
            names = [f"version {listed(incident.versions[:1])}"]
        elif incident.origin == "serving":
            names = ["not the model's prediction"]
        elif incident.is_break and (not incident.rows.any_of or scored.share_concerned > 0.5):
            # Before a break, its rows cannot be told from the others.
            group, names = table["in_segment"].astype(int) - 1, [str(incident.rows.within or "all rows")]
        elif incident.is_break:
            group = group.where(table["day"].isin([day for day in self.calendar if incident.covers(day.date())]), -1)
        lines: list[Line] = [(own, _daily(table[group == k], measure), "") for k, own in enumerate(names)]
        lines.append(("other rows", _daily(table[group < 0], measure), "muted"))
        if measure == "miss" and errors and errors.usual is not None:
            lines.append(("usual", pd.Series(errors.usual, self.calendar), "dashed"))
        caption = f"Daily means. {caption} {self._gap_words()}"
        shares = bool(classes) and measure != "loss"
        return [self._chart(title, caption, lines, percent=shares, zero=measure != "prediction")]


def _daily(table: pd.DataFrame, column: str) -> pd.Series:
    known = table.dropna(subset=column)
    return (known[column] * known["weight"]).groupby(known["day"]).sum() / known.groupby("day")["weight"].sum()
