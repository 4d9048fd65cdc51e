"""What the stored days of one baseline say. It needs neither the model nor the traffic."""

from collections.abc import Sequence
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import pandas as pd

from monitor.config.settings import Span
from monitor.project.project import Project
from monitor.report.by_value import ByValue
from monitor.report.incident import Reported
from monitor.store.results import baselines, history, states

RECENT_DAYS = 28
INCIDENT_DAYS = 60
CLEAR_SIGMAS = 3.5
WILD = 30  # times the loss of a bad day


class History:
    def __init__(self, project: Project, baseline_id: int) -> None:
        self.project = project
        with project.database.read() as connection:
            self.record = baselines.by_id(connection, baseline_id)
            self.features = history.feature_names(connection, baseline_id)
            columns = ["day", "rows", "labelled", "weight", "loss", "mismatched", "in_force"]
            self.days = pd.DataFrame(history.totals(connection, baseline_id), columns=columns).set_index("day")
            self.judged_through = states.by_model(connection).get(self.record.model, {}).get("judged_through")
        self.days["loss"] = self.days["loss"].astype(float)
        self.reference = Span(start=self.record.reference_start, end=self.record.reference_end)
        settings = project.settings.model_named(self.record.model)
        self.wild_days: set[date] = set()
        healthy = [day for day in self.days.index if day in self.reference and not settings.is_excluded(day)]
        self.reference_days = self._tame(healthy)

    def recent_days(self) -> list[date]:
        later = [day for day in self.days.index if day > self.reference.end and self.days.at[day, "in_force"]]
        return self._tame(self._judged(later)[-RECENT_DAYS:])

    def days_of(self, incident: Reported, others: Sequence[Reported]) -> list[date]:
        """The days that show an incident best: its newest, and if enough are left, those that no other page shares."""
        own = self._judged([day for day in self.days.index if incident.covers(day)])
        pages = incident.overlaps(others, own)
        alone = [day for day in own if not any(page.covers(day) for page in pages)]
        chosen = alone if 3 * len(alone) >= min(len(own), INCIDENT_DAYS) else own
        return self._tame(chosen[-(RECENT_DAYS if incident.kind == "drift" else INCIDENT_DAYS) :])

    def _judged(self, days: list[date]) -> list[date]:
        """The first labels of a day are no fair sample of it, so days that wait for more are left out if possible."""
        return [day for day in days if day <= (self.judged_through or date.max)] or days

    def _tame(self, days: list[date]) -> list[date]:
        """One absurd label would swamp every mean over the days, so its day is left out, and noted."""
        loss = self.days["loss"].loc[days]
        wild = set(loss.index[loss > WILD * loss.quantile(0.9, "lower")]) if loss.count() > 2 else set()
        self.wild_days |= wild
        return [day for day in days if day not in wild]

    def calendar(self, first: date, last: date) -> pd.DatetimeIndex:
        return pd.date_range(max(first, self.days.index[0]), min(last, self.days.index[-1]))

    def loss(self, days: Sequence[date]) -> float | None:
        labelled = self.days.loc[list(days)].dropna(subset="loss")
        return float(np.average(labelled["loss"], weights=labelled["weight"])) if len(labelled) else None

    def _sums(self, days: Sequence[date]) -> pd.DataFrame:
        with self.project.database.read() as connection:
            records = history.feature_sums(connection, self.record.id, days)
        sums = pd.DataFrame(records, columns=["feature", "days", "weight", "total", "squares"]).astype(float)
        return sums.set_index("feature").reindex(range(len(self.features))).set_axis(self.features)

    @cached_property
    def _usual(self) -> pd.DataFrame:
        """By feature, the reference's mean SHAP loss, and the variance of a day of weight 1."""
        sums = self._sums(self.reference_days)
        mean = sums["total"] / sums["weight"]
        variance = (sums["squares"] - mean * sums["total"]).clip(lower=0) / (sums["days"] - 1).clip(lower=1)
        # A feature that hardly counts is not called loud for a move that could never matter.
        least = (0.002 * (self.loss(self.reference_days) or 0)) ** 2 * sums["weight"] / sums["days"]
        return pd.DataFrame({"mean": mean, "variance": np.maximum(variance, least), "weight": sums["weight"]})

    def changes(self, days: Sequence[date]) -> pd.DataFrame:
        """By feature, how far its mean SHAP loss is from the reference's: as a `change`, and in standard errors."""
        sums, usual = self._sums(days), self._usual
        change = sums["total"] / sums["weight"] - usual["mean"]
        error = np.sqrt(usual["variance"] * (1 / sums["weight"] + 1 / usual["weight"]))
        return pd.DataFrame({"change": change, "sigmas": change / error}).fillna(0.0)

    def clear_changes(self, days: Sequence[date], blamed: Sequence[str] = ()) -> dict[str, float]:
        """The changes of the blamed features, and those of others that day-to-day noise does not explain."""
        changes = self.changes(days)
        clear = changes["sigmas"].abs() > max(CLEAR_SIGMAS, np.sqrt(2 * np.log(20 * len(changes))))
        return dict(changes["change"][clear | changes.index.isin(blamed)].items())

    def deviations(self, names: Sequence[str]) -> pd.DataFrame:
        """Days by features: each day's SHAP loss from the reference's mean, in standard deviations of such a day."""
        numbers = [self.features.index(name) for name in names]
        with self.project.database.read() as connection:
            records = history.feature_series(connection, self.record.id, numbers)
        series = pd.DataFrame(records, columns=["day", "feature", "shap_loss"]).astype({"shap_loss": float})
        values = series.pivot(index="day", columns="feature", values="shap_loss").reindex(self.days.index)
        usual = self._usual.loc[list(names)]
        apart = values.reindex(columns=numbers).set_axis(list(names), axis=1) - usual["mean"]
        return apart.mul(np.sqrt(self.days["weight"]), axis=0) / np.sqrt(usual["variance"])

    def loudest(self, days: Sequence[date], count: int) -> list[str]:
        """The features whose SHAP loss strayed most from the reference on those days."""
        sums, usual = self._sums(days), self._usual
        squares = sums["squares"] - 2 * usual["mean"] * sums["total"] + usual["mean"] ** 2 * sums["weight"]
        return list((squares / usual["variance"]).sort_values(ascending=False, kind="stable").index[:count])

    def by_value(self, name: str) -> ByValue:
        """It has no values for a feature that the model never uses."""
        with self.project.database.read() as connection:
            records = history.slice_series(connection, self.record.id, self.features.index(name))
        series = pd.DataFrame(records, columns=["day", "label", "rows", "shap_loss"]).astype({"shap_loss": float})
        series["total"] = series["shap_loss"] * series["rows"]
        # A category may be spelled like a special slice, such as "(missing)"; then they are shown as one.
        sums = series.groupby(["day", "label"])[["rows", "total"]].sum(min_count=1)
        rows, total = (
            sums[column].astype(float).unstack().reindex(index=self.days.index, columns=series["label"].unique())
            for column in ("rows", "total")
        )
        return ByValue(total / rows, rows.fillna(0))

    def concerned(self, incident: Reported, name: str) -> list[str]:
        """The values of a feature in which an incident shows."""
        with self.project.database.read() as connection:
            labels = history.slice_labels(connection, self.record.id, self.features.index(name), incident.slices)
        return labels or incident.values

    def drift_day(self, first: date, last: date) -> date | None:
        """The newest day of the range with drift scores, which are those of the week up to it."""
        with self.project.database.read() as connection:
            tested = history.drift_tested_days(connection, self.record.id)
        earliest = min(first + timedelta(days=3), last)
        return max((day for day in tested if earliest <= day <= last), default=None)
