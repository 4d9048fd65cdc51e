"""A hospital's operations and how long they take, after figure 5 of Lundberg et al. 2019 (arXiv 1905.04610)."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd
from scipy.special import expit

from monitor.arrays import Floats

ROOMS = tuple(f"room_{number}" for number in range(1, 25))
SWAPPED_ROOMS = ("room_6", "room_13")
FIBRILLATION_MINUTES = 40.0

_PROCEDURES = pd.DataFrame.from_dict(
    {
        "cataract": (0.14, 42, 72, 0.05),
        "endoscopy": (0.13, 48, 58, 0.20),
        "hernia repair": (0.12, 78, 54, 0.70),
        "gallbladder": (0.11, 95, 49, 0.95),
        "cesarean": (0.08, 70, 32, 0.12),
        "knee replacement": (0.11, 125, 67, 0.50),
        "hip replacement": (0.09, 135, 70, 0.55),
        "heart catheter": (0.10, 110, 68, 0.45),
        "bowel resection": (0.07, 190, 63, 0.98),
        "spinal fusion": (0.05, 230, 58, 0.98),
    },
    orient="index",
    columns=["share", "minutes", "age", "general_anesthesia"],
)

# Room 6 is where residents are taught, and room 13 has the fast-track team. The other rooms differ little.
_ROOM_MINUTES = np.array([2, -3, 0, 4, -1, 15, 1, -4, 3, 0, -2, 5, -14, 2, -5, 0, 3, -1, 1, -3, 4, 0, -2, 2], float)
_WEEKDAY_VOLUME = (1.0, 1.05, 1.05, 1.0, 0.9, 0.35, 0.3)


def book_cases(days: Sequence[date], cases_per_weekday: int, rng: np.random.Generator) -> pd.DataFrame:
    """What is known before each operation: `scored_at` and the model's features, in order of time."""
    counts = rng.poisson([cases_per_weekday * _WEEKDAY_VOLUME[day.weekday()] for day in days])
    midnight = pd.DatetimeIndex(np.repeat(np.array(days, "datetime64[s]"), counts))
    size = len(midnight)
    procedure = _PROCEDURES.iloc[rng.choice(len(_PROCEDURES), size, p=_PROCEDURES["share"])]
    emergency = rng.random(size) < np.where(midnight.dayofweek >= 5, 0.45, 0.08)
    hour = np.where(emergency, rng.uniform(0, 24, size), rng.triangular(7, 8, 18, size))
    age = rng.normal(procedure["age"], np.where(procedure.index == "cesarean", 5, 12)).clip(18, 98).round()
    bmi = rng.lognormal(np.log(27), 0.18, size).round(1)
    diabetes = rng.random(size) < expit(-2.0 + 0.11 * (bmi - 27) + 0.02 * (age - 60))
    fibrillation = rng.random(size) < expit(-2.9 + 0.05 * (age - 60) + 1.6 * (procedure.index == "heart catheter"))
    frailty = 1.9 + 0.02 * (age - 60) + 0.5 * diabetes + 0.5 * fibrillation + 0.4 * emergency
    room = rng.integers(len(ROOMS), size=size)
    cases = pd.DataFrame(
        {
            "scored_at": midnight + pd.to_timedelta((hour * 3600).astype(int), unit="s"),
            "procedure": pd.Categorical(procedure.index, categories=sorted(_PROCEDURES.index)),
            "age": age,
            "bmi": bmi,
            "asa_class": rng.normal(frailty, 0.6).round().clip(1, 4),
            "diabetes": diabetes.astype(int),
            "atrial_fibrillation": fibrillation.astype(int),
            "emergency": emergency.astype(int),
            "general_anesthesia": (rng.random(size) < procedure["general_anesthesia"].to_numpy()).astype(float),
            "surgeon_years": rng.gamma(3, 4, size).round().clip(1, 40),
            "start_hour": np.floor(hour),
            **{name: (room == index).astype(int) for index, name in enumerate(ROOMS)},
        }
    )
    return cases.sort_values("scored_at", kind="stable", ignore_index=True)


def operate(
    cases: pd.DataFrame, rng: np.random.Generator, fibrillation_minutes: float | Floats = FIBRILLATION_MINUTES
) -> Floats:
    """The minutes that each operation really takes."""
    usual = _PROCEDURES["minutes"].loc[cases["procedure"].astype(str)].to_numpy(float)
    pace = (
        1
        + 0.008 * (cases["bmi"] - 27).clip(lower=0)
        + 0.05 * (cases["asa_class"] - 2)
        + 0.25 * np.exp(-cases["surgeon_years"] / 5)
        + 0.10 * cases["emergency"]
    )
    expected = (
        usual * pace
        + 32 * cases["general_anesthesia"]
        + fibrillation_minutes * cases["atrial_fibrillation"]
        + 4 * cases["diabetes"]
        + 6 * (cases["start_hour"] == 7)
        + cases[list(ROOMS)].to_numpy() @ _ROOM_MINUTES
    ).to_numpy()
    # Staffing makes whole days slow or erratic, and long operations overrun by more.
    day, days = pd.factorize(cases["scored_at"].dt.normalize())
    slowness, unrest = rng.normal(0, 2.5, len(days)), rng.lognormal(0, 0.08, len(days))
    overrun = (rng.gamma(6, size=len(cases)) - 6) / np.sqrt(6)
    minutes: Floats = (expected + slowness[day] + unrest[day] * (12 + 0.12 * usual) * overrun).clip(5).round()
    return minutes
