"""A simulated courier service on a real calendar: its inputs go together, and some follow the weather and the date."""

from functools import cache

import lightgbm
import numpy as np
import pandas as pd

from tests.support.life import Life
from tests.support.shop import START

FEATURES = ["distance", "quote", "vehicle", "temperature", "month", "day_of_year", "weekend"]
VEHICLES = ["bike", "car", "van"]


def ride_rows(days, rows=150, seed=0):
    rng, number = np.random.default_rng(seed), np.arange(days * rows) // rows
    dates = pd.DatetimeIndex(pd.Timestamp(START) + pd.to_timedelta(number, "D"))
    size = rng.normal(size=len(number))
    weather = pd.Series(rng.normal(0, 6, days)).ewm(alpha=0.35).mean().to_numpy()[number]
    warmth = 11 - 10 * np.cos(2 * np.pi * (dates.dayofyear.to_numpy() - 20) / 365) + weather
    frame = pd.DataFrame(
        {
            "distance": np.exp(1.5 + 0.5 * size).round(2),
            "quote": np.exp(3 + 0.4 * size + rng.normal(0, 0.2, len(number))).round(2),
            "vehicle": np.take(VEHICLES, np.digitize(size + rng.normal(0, 0.6, len(number)), [-0.5, 0.5])),
            "temperature": (warmth + rng.normal(0, 1.5, len(number))).round(1),
            "month": dates.month.astype(float),
            "day_of_year": dates.dayofyear.astype(float),
            "weekend": (dates.dayofweek >= 5).astype(float),
        }
    )
    minutes = 20 + 3 * frame.distance + 6 * (frame.vehicle == "bike") - 0.3 * frame.temperature - 3 * frame.weekend
    label = (minutes + rng.normal(0, 3, len(number))).round(1)
    return frame.assign(id=np.arange(len(frame)), day=number, version="1", served=np.nan, label=label)


def trained(rows, trees=30):
    features = rows[FEATURES].astype({"vehicle": pd.CategoricalDtype(VEHICLES)})
    options = {"objective": "l2", "num_leaves": 6, "learning_rate": 0.3, "num_threads": 1, "verbose": -1}
    return lightgbm.train(options, lightgbm.Dataset(features, rows.label), trees)


def swapped(vehicles):
    return vehicles.replace({"bike": "car", "car": "bike"})


@cache
def rides_life():
    """Version 2 is an ordinary retraining; most others stopped too soon, or learned from bad labels or inputs."""
    past, later = (ride_rows(days=1460, rows=5, seed=seed) for seed in (98, 99))
    far = pd.concat([later, later.head(300).assign(distance=60.0, label=later.label + 180 - 3 * later.distance)])
    models = {
        "1": trained(past),
        "2": trained(later),
        "hasty": trained(later, trees=3),
        "wider": trained(far),  # has also seen very long rides
        "hasty_wider": trained(far, trees=6),
        "skewed": trained(later.assign(label=later.label * 1.2)),
        "misled": trained(later.assign(vehicle=swapped(later.vehicle))),
    }
    return Life(ride_rows(days=180), models, prediction="served")
