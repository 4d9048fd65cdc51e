"""What goes wrong in the hospital and when, and the traffic that its model scores meanwhile."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

from monitor.demo.hospital import FIBRILLATION_MINUTES, SWAPPED_ROOMS, book_cases, operate

_TRAINING_DAYS = 365
_FIBRILLATION_MINUTES_AFTER_DRIFT = -5.0


@dataclass(frozen=True)
class Story:
    """Days are numbered from 0. Each fault is the range of days that it lasts; an empty range leaves it out."""

    days: int = 270
    end: date = date(2022, 9, 30)
    reference_days: int = 90
    swap: range = range(120, 225)  # the codes of rooms 6 and 13 are exchanged upstream
    outage: range = range(161, 169)  # a broken link leaves general anesthesia blank
    drift: range = range(185, 270)  # a new technique slowly makes atrial fibrillation quick; it stays so
    cases_per_weekday: int = 220
    trees: int = 200
    seed: int = 0

    def date_of(self, day: int) -> date:
        return self.end - timedelta(days=self.days - 1 - day)


def train_model(story: Story) -> HistGradientBoostingRegressor:
    """A model of duration, fitted on the year before the story begins."""
    rng = np.random.default_rng([story.seed, 0])
    cases = book_cases([story.date_of(day) for day in range(-_TRAINING_DAYS, 0)], 160, rng)
    model = HistGradientBoostingRegressor(
        max_iter=story.trees,
        learning_rate=min(0.5, 24 / story.trees),
        max_depth=4,
        min_samples_leaf=60,
        categorical_features="from_dtype",
        early_stopping=False,
        random_state=story.seed,
    )
    return model.fit(cases.drop(columns="scored_at"), operate(cases, rng))


def score_traffic(story: Story, model: HistGradientBoostingRegressor) -> pd.DataFrame:
    """The serving log: case_id, scored_at, the features as the model got them, predicted and minutes."""
    rng = np.random.default_rng([story.seed, 1])
    cases = book_cases([story.date_of(day) for day in range(story.days)], story.cases_per_weekday, rng)
    day = (cases["scored_at"] - pd.Timestamp(story.date_of(0))).dt.days
    drifted = ((day - story.drift.start + 1) / len(story.drift)).clip(0, 1).to_numpy() if story.drift else 0.0
    minutes = operate(cases, rng, FIBRILLATION_MINUTES * (1 - drifted) + _FIBRILLATION_MINUTES_AFTER_DRIFT * drifted)

    # These two faults spoil the record of an operation, not the operation.
    swapped, rooms = day.isin(story.swap), list(SWAPPED_ROOMS)
    cases.loc[swapped, rooms] = cases.loc[swapped, rooms[::-1]].to_numpy()
    cases.loc[day.isin(story.outage), "general_anesthesia"] = np.nan

    predicted = model.predict(cases.drop(columns="scored_at"))
    cases.insert(0, "case_id", np.arange(1, len(cases) + 1))
    return cases.assign(predicted=predicted, minutes=minutes)
