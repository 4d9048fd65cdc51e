"""Which days a drift test looks at, and the bounded samples that it takes of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import pandas as pd

from monitor.drift.columns import DriftColumn, Subject
from monitor.project.monitored import Monitored
from monitor.project.periods import digest
from monitor.store.results.days import DayRecord
from monitor.traffic.rows import Rows
from monitor.traffic.sampling import draw

WEEK = 7  # holds each weekday once
MOST_ROWS = 5000
MOST_CELLS = 2_000_000


@dataclass(frozen=True)
class Week:
    """The days with traffic among the seven up to one."""

    first: date
    last: date
    rows: int
    fingerprints: tuple[str, ...]


@dataclass(frozen=True)
class DriftWindow:
    """The weeks of one day's drift tests: up to that day for inputs, and as far as labels go for SHAP loss."""

    inputs: Week
    losses: Week | None

    @property
    def day(self) -> date:
        return self.inputs.last

    @property
    def fingerprint(self) -> str:
        return digest([self.inputs.fingerprints, self.losses and self.losses.fingerprints])


def window_on(day: date, served: Mapping[date, DayRecord], judged_through: date | None) -> DriftWindow:
    """The window that ends on `day`. `served` holds the baseline's days after its reference, `day` among them."""
    judged = [each for each in served if judged_through and each <= min(day, judged_through)]
    return DriftWindow(_week(day, served), _week(max(judged), served) if judged else None)


def _week(last: date, served: Mapping[date, DayRecord]) -> Week:
    days = [day for back in reversed(range(WEEK)) if (day := last - timedelta(days=back)) in served]
    return Week(days[0], last, sum(served[day].rows for day in days), tuple(served[day].fingerprint for day in days))


class WindowSampler:
    """Takes one baseline's samples. The reference's side is worked out once."""

    def __init__(self, monitored: Monitored) -> None:
        self._monitored = monitored
        baseline = monitored.baseline
        self._size = min(MOST_ROWS, max(500, MOST_CELLS // (len(baseline.inputs) * baseline.outputs)))
        self._reference = baseline.sample.take(np.arange(min(self._size, len(baseline.sample))))

    def columns(self, window: DriftWindow) -> list[DriftColumn]:
        """Each tested column's two samples; none if the window's rows are no longer kept."""
        rows = self._sample(window.inputs)
        if rows is None:
            return []
        labelled = rows if window.losses == window.inputs else self._sample(window.losses)
        now = self._frames(rows, labelled)
        return [
            DriftColumn(subject, name, reference, now[subject][name])
            for subject, frame in self._reference_frames.items()
            for name, reference in frame.items()
        ]

    @cached_property
    def _reference_frames(self) -> dict[Subject, pd.DataFrame]:
        return self._frames(self._reference, self._reference)

    def _frames(self, rows: Rows, labelled: Rows | None) -> dict[Subject, pd.DataFrame]:
        inputs = rows.features[[each.name for each in self._monitored.explainer.model.inputs]]
        return {"input": inputs, "prediction": self._predictions(rows), "shap_loss": self._shap_loss(labelled)}

    def _sample(self, week: Week | None) -> Rows | None:
        return draw(self._monitored.read_family(week.first, week.last), self._size) if week else None

    def _predictions(self, rows: Rows) -> pd.DataFrame:
        explainer, predictions = self._monitored.explainer, self._monitored.served_scores(rows).prediction
        return pd.DataFrame(predictions, columns=explainer.classes if predictions.shape[1] > 1 else ["prediction"])

    def _shap_loss(self, rows: Rows | None) -> pd.DataFrame:
        explainer = self._monitored.explainer
        if rows is None or rows.log["label"].isna().all():
            return pd.DataFrame(columns=explainer.features, dtype=float)
        budget = self._monitored.settings.explained_rows_per_day if explainer.costly else self._size
        rows = rows.take(np.flatnonzero(rows.log["label"].notna())[:budget])
        return pd.DataFrame(explainer.attribute(rows.features, rows.log["label"]).shap_loss, columns=explainer.features)
