"""The detection benchmark's simulated worlds, and what happens in them."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from monitor.demo import hospital

FIRST_DAY = date(2024, 1, 1)
REFERENCE_DAYS = 84
ONSET = 112
DAYS = 196
HARMLESS = ("none", "mix")
FAULTS = ("swap", "missing", "units", "creep")


@dataclass(frozen=True)
class World:
    """`draw(days, rng)` gives inputs with `scored_at`; `label(rows, crept, rng)` gives their outcomes.

    `crept` runs from 0 to 1 as the effect of the feature `creeping` turns round. `favoured` marks the rows that
    become three times as common, relative to the others, in the harmless change of mix.
    """

    task: str
    draw: Callable
    label: Callable
    favoured: Callable
    swapped: tuple  # two one-hot columns, or a column and two of its categories
    lost: str
    rescaled: tuple[str, float]
    creeping: str


def _times(days, rows_per_day, rng):
    counts = rng.poisson([rows_per_day * (0.6 if day.weekday() >= 5 else 1.1) for day in days])
    return pd.DatetimeIndex(np.repeat(np.array(days, "datetime64[s]"), counts)) + pd.Timedelta(hours=12)


def _mood(rows, spread, rng):
    """What the rows of one day share and the model cannot see; it lasts some days."""
    day, days = pd.factorize(rows["scored_at"].dt.normalize())
    return lfilter([spread * np.sqrt(1 - 0.6**2)], [1, -0.6], rng.normal(size=len(days)))[day]


_CHANNELS = {"branch": -0.6, "broker": 0.6, "web": 0.1, "app": 0.0, "phone": 0.3}
_PURPOSES = {"car": -0.3, "home": -0.2, "debt": 0.4, "holiday": 0.2, "business": 0.6, "medical": 0.3}


def _draw_loans(days, rng):
    times = _times(days, 500, rng)
    size = len(times)
    means = rng.normal(size=size)
    income = np.exp(10.7 + 0.35 * means + rng.normal(0, 0.3, size))
    return pd.DataFrame(
        {
            "scored_at": times,
            "channel": pd.Categorical(rng.choice(list(_CHANNELS), size, p=[0.22, 0.22, 0.3, 0.2, 0.06])),
            "purpose": pd.Categorical(rng.choice(list(_PURPOSES), size, p=[0.3, 0.25, 0.25, 0.1, 0.07, 0.03])),
            "income": income.round(-2),
            "amount": (income * rng.lognormal(-1.4, 0.5, size)).round(-2),
            "credit_score": (680 + 35 * means + rng.normal(0, 40, size)).round(),
            "years_employed": rng.gamma(2, 3.5, size).round(),
            "late_payments": rng.poisson(np.exp(-0.8 - 0.4 * means)).astype(float),
            "homeowner": (rng.random(size) < expit(means - 0.3)).astype(float),
            "age": rng.uniform(20, 70, size).round(),
        }
    )


def _label_loans(rows, crept, rng):
    risk = (
        -1.6
        + rows["channel"].map(_CHANNELS).astype(float)
        + rows["purpose"].map(_PURPOSES).astype(float)
        - 0.014 * (rows["credit_score"] - 680)
        + 0.9 * (np.log(rows["amount"] / rows["income"]) + 1.4)
        - 0.04 * (rows["years_employed"] - 7)
        + 0.25 * rows["late_payments"]
        - 0.7 * (1 - 2 * crept) * (rows["homeowner"] - 0.44)
    )
    return (rng.random(len(rows)) < expit(risk + _mood(rows, 0.08, rng))).astype(int)


_DISTRICTS = {"harbour": 1.25, "mill": 0.85, "old town": 1.4, "north": 1.0, "fields": 0.75, "hill": 1.7}


def _draw_homes(days, rng):
    times = _times(days, 40, rng)
    size = len(times)
    area = rng.lognormal(4.4, 0.35, size).round()
    return pd.DataFrame(
        {
            "scored_at": times,
            "district": pd.Categorical(rng.choice(list(_DISTRICTS), size, p=[0.24, 0.24, 0.15, 0.2, 0.15, 0.02])),
            "area": area,
            "rooms": (area / 28 + rng.normal(0, 0.6, size)).round().clip(1),
            "built": rng.integers(1900, 2024, size).astype(float),
            "renovated": (rng.random(size) < 0.3).astype(float),
            "km_to_station": rng.exponential(1.2, size).round(1),
            "floor": rng.integers(0, 8, size).astype(float),
        }
    )


def _label_homes(rows, crept, rng):
    worth = (
        4.0
        * rows["area"]
        * rows["district"].map(_DISTRICTS).astype(float)
        * (1 + 0.002 * (rows["built"] - 1960))
        * (1 + 0.15 * (1 - 2 * crept) * (rows["renovated"] - 0.3))
        * np.exp(-0.07 * rows["km_to_station"])
    )
    return (worth * np.exp(_mood(rows, 0.02, rng) + 0.13 * rng.standard_t(5, len(rows)))).round()


WORLDS = {
    "hospital": World(
        task="regression",
        draw=lambda days, rng: hospital.book_cases(days, 220, rng),
        label=lambda rows, crept, rng: hospital.operate(rows, rng, hospital.FIBRILLATION_MINUTES * (1 - crept)),
        favoured=lambda rows: rows["age"] > 65,
        swapped=hospital.SWAPPED_ROOMS,
        lost="general_anesthesia",
        rescaled=("bmi", 10),
        creeping="atrial_fibrillation",
    ),
    "loans": World(
        task="binary",
        draw=_draw_loans,
        label=_label_loans,
        favoured=lambda rows: rows["credit_score"] < 660,
        swapped=("channel", "branch", "broker"),
        lost="credit_score",
        rescaled=("income", 1 / 12),
        creeping="homeowner",
    ),
    "homes": World(
        task="regression",
        draw=_draw_homes,
        label=_label_homes,
        favoured=lambda rows: rows["area"] > 95,
        swapped=("district", "harbour", "mill"),
        lost="built",
        rescaled=("km_to_station", 1000),
        creeping="renovated",
    ),
}


def date_of(day):
    return FIRST_DAY + timedelta(days=day)


def train(world, seed):
    rng = np.random.default_rng([seed, 0])
    rows = world.draw([date_of(day) for day in range(-240, 0)], rng)
    kind = HistGradientBoostingClassifier if world.task == "binary" else HistGradientBoostingRegressor
    model = kind(max_iter=120, learning_rate=0.15, max_depth=4, min_samples_leaf=40, early_stopping=False)
    return model.fit(rows.drop(columns="scored_at"), world.label(rows, 0.0, rng))


def play(world, scenario, seed):
    """The logged rows (with `id`, `day` and `label`), and the features at fault from day `ONSET` on.

    All scenarios of one seed begin from the same rows.
    """
    rng = np.random.default_rng([seed, 1])
    rows = world.draw([date_of(day) for day in range(DAYS)], rng)
    day = (rows["scored_at"] - pd.Timestamp(FIRST_DAY)).dt.days
    late = day >= ONSET
    crept = ((day - ONSET + 1) / (DAYS - ONSET)).clip(0, 1).to_numpy() * (scenario == "creep")
    rows = rows.assign(label=world.label(rows, crept, rng), day=day, id=np.arange(len(rows)))
    guilty = ()
    if scenario == "mix":
        rows = rows[~late | world.favoured(rows) | (rng.random(len(rows)) < 1 / 3)]
    elif scenario == "swap" and len(world.swapped) == 2:
        guilty = world.swapped
        rows.loc[late, list(guilty)] = rows.loc[late, list(guilty[::-1])].to_numpy()
    elif scenario == "swap":
        column, one, other = world.swapped
        rows.loc[late, column] = rows.loc[late, column].astype(str).replace({one: other, other: one})
        guilty = (column,)
    elif scenario == "missing":
        rows.loc[late, world.lost] = np.nan
        guilty = (world.lost,)
    elif scenario == "units":
        column, factor = world.rescaled
        rows.loc[late, column] *= factor
        guilty = (column,)
    elif scenario == "creep":
        guilty = (world.creeping,)
    return rows.reset_index(drop=True), guilty
