"""A sample of the rows around an incident, with the scores of what was served. Charts are drawn from it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np
import pandas as pd

from monitor.attribution.explainer import LossExplainer
from monitor.diagnosis.label_errors import decided
from monitor.errors import InputError
from monitor.incidents.selection import Selection
from monitor.report import samples
from monitor.report.history import BEFORE_DAYS, DailyHistory
from monitor.report.incident import ReportedIncident
from monitor.report.subject import ServedVersion
from monitor.traffic.rows import Rows

CHARTED_DAYS = 60  # at each end of an incident
AFTER_DAYS = 14


@dataclass(frozen=True)
class ScoredRows:
    """`table` has the rows of `parts` in their order: some of the log's columns, and those of `served_scores`.

    Its `group` is the place in `incident.groups`, or −1, and its `period` is "before", "during" or "after".
    """

    table: pd.DataFrame
    parts: list[Rows]
    explainer: LossExplainer  # of a version that served during the incident

    @classmethod
    def around(cls, history: DailyHistory, incident: ReportedIncident) -> Self:
        days = history.days.index
        own = [day for day in days if incident.spans(day)]
        periods = {
            "before": [day for day in days if day < incident.started_on][-BEFORE_DAYS:],
            "during": sorted({*own[:CHARTED_DAYS], *own[-CHARTED_DAYS:]}),
            "after": [day for day in days if day >= (incident.ended_on or date.max) and day not in own][:AFTER_DAYS],
        }
        found = [(period, *each) for period, own in periods.items() for each in _sampled(history, history.tame(own))]
        if not (during := [version for period, version, _ in found if period == "during"]):
            raise InputError("The rows of those days are no longer kept, or the days are excluded.")
        threshold = history.subject.settings.threshold
        tables = [_table(incident, version, rows, threshold).assign(period=period) for period, version, rows in found]
        return cls(pd.concat(tables, ignore_index=True), [rows for *_, rows in found], during[-1].explainer())

    @property
    def share_concerned(self) -> float:
        return float((self.table["group"][self.table["period"] == "during"] >= 0).mean())

    def numbers(self) -> pd.DataFrame:
        """The inputs that are numbers, row for row with `table`."""
        return pd.concat([rows.features.select_dtypes("number") for rows in self.parts], ignore_index=True)


def served_scores(version: ServedVersion, rows: Rows, threshold: float) -> pd.DataFrame:
    """`miss` is the absolute error, or 1 for a wrong class. Of many classes, `prediction` is the likeliest's chance."""
    explainer, labels = version.explainer(), rows.log["label"]
    own = version.score(rows)
    served, target = version.served_scores(rows, own, threshold), explainer.targets(labels, len(rows))
    prediction, actual = served.prediction.max(axis=1), target[:, 0]
    decision, miss = decided(served.prediction, threshold), np.abs(prediction - actual)
    if explainer.classes:
        miss = np.where(np.isnan(actual), np.nan, decision != decided(target, 0.5))
        actual = actual if target.shape[1] == 1 else actual * np.nan
    columns = {"prediction": prediction, "actual": actual, "decision": decision, "miss": miss, "loss": served.loss}
    return pd.DataFrame(columns | {"error": prediction - actual, "differs": (served.margin != own.margin).any(axis=1)})


def _sampled(history: DailyHistory, days: Sequence[date]) -> Iterator[tuple[ServedVersion, Rows]]:
    """The same share of each version's rows of those days."""
    chosen = samples.readable(history, days)
    share = samples.scored_size(history.newest_version) / max(history.days["rows"].loc[chosen].sum(), 1)
    for version, by_day in history.served:
        own = by_day["rows"][by_day.index.isin(chosen)]
        if len(own) and (rows := samples.drawn(history, version, list(own.index), math.ceil(share * own.sum()))):
            yield version, rows


def _table(incident: ReportedIncident, version: ServedVersion, rows: Rows, threshold: float) -> pd.DataFrame:
    samples.require_columns(incident, rows)
    scores, is_concerned = served_scores(version, rows, threshold), np.ones(len(rows), dtype=bool)
    if incident.origin == "serving":
        is_concerned = scores["differs"].to_numpy()
    elif incident.versions:
        is_concerned &= version.name == incident.versions[0]
    masks = [group.mask(rows.features) & is_concerned for group in incident.groups]
    columns = [column for name in incident.blamed[:1] for column in version.explainer().columns.get(name, ())]
    is_number = len(columns) == 1 and rows.features[columns[0]].dtype == float
    return pd.concat([rows.log[["day", "weight"]], scores], axis=1).assign(
        group=np.select(masks, range(len(masks)), -1),
        in_segment=Selection(within=incident.rows.within).mask(rows.features),
        unlogged=rows.log["prediction"].isna().astype(float),
        value=rows.features[columns[0]] if is_number else np.nan,
    )
