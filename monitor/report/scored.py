"""The rows around an incident, each with the scores of what was served, and as put right."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from monitor.arrays import Floats
from monitor.attribution.explainer import LossExplainer
from monitor.attribution.results import Scores
from monitor.errors import InputError
from monitor.incidents.selection import Selection
from monitor.report import samples
from monitor.report.history import BEFORE_DAYS, DailyHistory
from monitor.report.incident import ReportedIncident
from monitor.report.subject import ServedVersion
from monitor.traffic.rows import Rows

CHARTED_DAYS = 60  # at each end of an incident
AFTER_DAYS = 14
_VALUES_LOST = ("stuck", "missing", "new_category", "scrambled")  # a logged value says nothing of the true one
FIXED = "fixed_"  # leads the columns of rows as put right: repaired, scored by the version before, or the model's own


@dataclass(frozen=True)
class ScoredRows:
    """A sample of the rows around an incident, with their scores.

    `table` has the log's columns, those of `_columns`, and `group`: the place in `incident.groups`, or −1. Its `period`
    is "before" and "during" on the days that figures are measured on, and empty on others. `part` and `place` say
    where a row is in `parts`.
    """

    incident: ReportedIncident
    table: pd.DataFrame
    parts: list[tuple[ServedVersion, Rows]]
    is_sample: bool  # of the measured days' rows
    threshold: float

    @classmethod
    def around(cls, history: DailyHistory, incident: ReportedIncident) -> Self:
        during, before = history.days_of(incident), history.days_before(incident)
        own = [day for day in history.days.index if incident.spans(day)]
        own = own[:CHARTED_DAYS] + own[-CHARTED_DAYS:]
        after = [day for day in history.days.index if day >= (incident.ended_on or date.max)][:AFTER_DAYS]
        lead = [day for day in history.days.index if day < incident.started_on][-BEFORE_DAYS:]
        others = history.tame(sorted({*lead, *own, *after} - {*before, *during} - history.wild_days))
        periods = {"before": before, "during": during, "": others if incident.kind != "performance" else []}
        threshold, tables, is_sample = history.subject.settings.threshold, [], False
        parts: list[tuple[ServedVersion, Rows]] = []
        for period, days in periods.items():
            for version, rows, is_whole in _sampled(history, days):
                is_sample |= bool(period) and not is_whole
                table = _table(history, incident, version, rows, threshold)
                tables.append(table.assign(period=period, part=len(parts), place=np.arange(len(rows))))
                parts.append((version, rows))
        if not any(table["period"].iloc[0] == "during" for table in tables):
            raise InputError("The rows of those days are no longer kept, or the days are excluded.")
        return cls(incident, pd.concat(tables, ignore_index=True), parts, is_sample, threshold)

    @cached_property
    def during(self) -> pd.DataFrame:
        return self.table[self.table["period"] == "during"]

    @cached_property
    def before(self) -> pd.DataFrame:
        return self.table[self.table["period"] == "before"]

    @cached_property
    def concerned(self) -> pd.DataFrame:
        return self.during[self.during["group"] >= 0]

    @property
    def share_concerned(self) -> float:
        return len(self.concerned) / len(self.during)

    @property
    def explainer(self) -> LossExplainer:
        return self.parts[int(self.during["part"].iloc[-1])][0].explainer()

    @cached_property
    def has_fix(self) -> bool:
        return bool(self.concerned[FIXED + "prediction"].notna().all())

    def rows_of(self, chosen: pd.DataFrame) -> list[tuple[ServedVersion, Rows, pd.Index]]:
        """Some rows of the table as they were read, by version, each with their index in the table."""
        return [
            (self.parts[part][0], self.parts[part][1].take(own["place"].to_numpy()), own.index)
            for part, own in chosen.groupby("part")
        ]

    def changes(self) -> pd.DataFrame | None:
        """How the fault moves predictions, without labels: `prediction`, `moved` and `flipped`, by row.

        Where the true values are lost, the broken ones are planted in rows of the days before.
        """
        if self.has_fix:
            return _change(self.concerned, fixed(self.concerned))
        healthy = self.before[self.before["in_segment"]]
        columns = [column for name in self.incident.blamed for column in self.explainer.columns.get(name, ())]
        if self.incident.kind not in _VALUES_LOST or healthy.empty or self.concerned.empty or not columns:
            return None
        broken = Rows.concat([rows for _, rows, _ in self.rows_of(self.concerned)]).features[columns]
        rng, planted = np.random.default_rng(0), []
        for version, rows, index in self.rows_of(healthy):
            features = rows.features.copy()
            features[columns] = broken.iloc[rng.integers(len(broken), size=len(rows))].reset_index(drop=True)
            planted.append(_scores(version.explainer(), features, None, self.threshold).set_axis(index))
        return _change(pd.concat(planted).join(healthy[["day", "weight"]]), healthy)


def fixed(table: pd.DataFrame) -> pd.DataFrame:
    """The same rows with the scores that they have when put right."""
    return table.assign(**{name.removeprefix(FIXED): table[name] for name in table if name.startswith(FIXED)})


def mean(table: pd.DataFrame, column: str) -> float:
    """Weighted, over the rows that have a value."""
    weight = table["weight"][table[column].notna()].sum()
    return float((table[column] * table["weight"]).sum() / weight) if weight else math.nan


def standard_error(table: pd.DataFrame, column: str) -> float:
    weight = table["weight"][table[column].notna()].sum()
    spread = (table["weight"] * (table[column] - mean(table, column))) ** 2
    return math.sqrt(spread.sum()) / weight if weight else math.nan


def _change(broken: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    moved = broken["prediction"] - right["prediction"]
    flipped = broken["decision"].ne(right["decision"]).astype(float)
    return broken.assign(moved=moved, distance=moved.abs(), flipped=flipped)


def _sampled(history: DailyHistory, days: Sequence[date]) -> list[tuple[ServedVersion, Rows, bool]]:
    """The same share of each version's rows of those days, and whether it is all of them."""
    chosen = samples.readable(history, days)
    share = samples.scored_size(history.newest_version) / max(history.days["rows"].loc[chosen].sum(), 1)
    found = []
    for version, by_day in history.served:
        own = by_day["rows"][by_day.index.isin(chosen)]
        if len(own) and (rows := samples.drawn(version, list(own.index), math.ceil(share * own.sum()))):
            found.append((version, rows, share >= 1 and len(chosen) == len(days)))
    return found


def _table(
    history: DailyHistory, incident: ReportedIncident, version: ServedVersion, rows: Rows, threshold: float
) -> pd.DataFrame:
    samples.require_columns(incident, rows)
    explainer, labels = version.explainer(), rows.log["label"]
    own = explainer.score(rows.features, labels)
    served = version.served_scores(rows, own, threshold)
    scores, is_concerned = _columns(explainer, served, labels, threshold), np.ones(len(rows), dtype=bool)
    better = scores * np.nan
    if (mended := samples.repaired_features(version, incident, rows)) is not None:
        better = _scores(explainer, mended, labels, threshold)
    elif incident.origin == "serving":
        better, is_concerned = _columns(explainer, own, labels, threshold), (served.margin != own.margin).any(axis=1)
    elif incident.versions:
        is_concerned &= version.name == incident.versions[0]
        for old in [each for each in history.subject.versions if each.name == incident.versions[1]][-1:]:
            if is_concerned.any() and {each.name for each in old.baseline.inputs} <= set(rows.features):
                better = _scores(old.explainer(), rows.features, labels, threshold)
    masks = [group.mask(rows.features) & is_concerned for group in incident.groups]
    segment = Selection(within=incident.rows.within).mask(rows.features)
    columns = [column for name in incident.blamed[:1] for column in explainer.columns.get(name, ())]
    is_number = len(columns) == 1 and rows.features[columns[0]].dtype == float
    return pd.concat([rows.log[["id", "day", "label", "weight"]], scores, better.add_prefix(FIXED)], axis=1).assign(
        group=np.select(masks, range(len(masks)), -1),
        in_segment=segment,
        unlogged=rows.log["prediction"].isna().astype(float),
        value=rows.features[columns[0]] if is_number else np.nan,
    )


def _scores(
    explainer: LossExplainer, features: pd.DataFrame, labels: pd.Series | None, threshold: float
) -> pd.DataFrame:
    return _columns(explainer, explainer.score(features, labels), labels, threshold)


def _columns(explainer: LossExplainer, scores: Scores, labels: pd.Series | None, threshold: float) -> pd.DataFrame:
    """`miss` is the absolute error, or 1 for a wrong class. Of many classes, `prediction` is the likeliest's chance."""
    predicted, target = scores.prediction, explainer.targets(labels, len(scores.loss))
    prediction, actual = predicted[:, 0], target[:, 0]
    decision: Floats = np.zeros(len(predicted))
    miss = np.abs(prediction - actual)
    if predicted.shape[1] > 1:
        prediction, decision = predicted.max(axis=1), predicted.argmax(axis=1).astype(float)
        miss, actual = np.where(np.isnan(actual), np.nan, decision != target.argmax(axis=1)), actual * np.nan
    elif explainer.classes:
        decision = (prediction >= threshold).astype(float)
        miss = np.abs(decision - actual)
    columns = {"prediction": prediction, "actual": actual, "decision": decision, "miss": miss, "loss": scores.loss}
    return pd.DataFrame(columns | {"error": prediction - actual})
