"""What happens in each case of the detection benchmark: the fault, the models that served, and the true harm."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor

FAULT_DAYS = 21
RETRAINING_DAYS = 14
LEAST_HARM = 0.05  # of the reference's mean loss
_SHIFT = 2.0  # times the reference's root mean squared error
_TURNED = 0.25  # of a classifier's labels become positive in a shift


@dataclass(frozen=True)
class Scenario:
    """`healthy_days` lie between the reference and the onset. They differ, so that onsets fall on every weekday."""

    kind: str | None = None
    healthy_days: int = 0
    in_segment: bool = False
    share: float = 1.0
    labelled: bool = True
    retrained: bool = False


SCENARIOS = {
    "untouched": Scenario(),
    "swap": Scenario("swap", 37),
    "stuck": Scenario("stuck", 23),
    "units": Scenario("units", 25),
    "missing": Scenario("missing", 27),
    "scrambled": Scenario("scrambled", 35),
    "shift": Scenario("shift", 33),
    "units, one segment": Scenario("units", 29, in_segment=True),
    "units, a tenth": Scenario("units", 31, share=0.1),
    "stuck, no labels": Scenario("stuck", 21, labelled=False),
    "units, no labels": Scenario("units", 39, labelled=False),
    "retrained": Scenario(retrained=True),
    "retrained, units": Scenario("units", 34, retrained=True),
}


@dataclass(frozen=True)
class Case:
    """The logged rows from the reference on, with `version`, `prediction` and `loss`, and the model of each version.

    `harm` is what the fault adds to the mean loss from its onset on, as a share of the reference's mean loss.
    """

    scenario: Scenario
    rows: pd.DataFrame
    models: dict
    onset: int | None = None
    feature: str | None = None
    harm: float | None = None


def cases_of(world):
    """By name. Faults that add less than LEAST_HARM are among them."""
    first = {"0": first_model(world)}
    untouched = {retrained: _served(world, world.rows, first, retrained) for retrained in (False, True)}
    steady = untouched[False][0]
    usual_loss = steady["loss"][steady["day"] < world.first_watched].mean()
    cases = {}
    for name, scenario in SCENARIOS.items():
        healthy, models = untouched[scenario.retrained]
        if scenario.kind is None:
            cases[name] = Case(scenario, healthy, models)
            continue
        onset = world.first_watched + scenario.healthy_days
        rows, feature = _broken(world, scenario, onset, usual_loss)
        rows, models = _served(world, rows, first, scenario.retrained)
        harm = (rows["loss"] - healthy["loss"][rows.index])[rows["day"] >= onset].mean() / usual_loss
        if not scenario.labelled:
            rows.loc[rows["day"] >= world.first_watched, ["label", "loss"]] = np.nan
        cases[name] = Case(scenario, rows, models, onset, feature, float(harm))
    return cases


def _broken(world, scenario, onset, usual_loss):
    """The rows up to the end of the case, and the feature at fault."""
    rng = np.random.default_rng(0)
    rows = world.rows[world.rows["day"] < onset + FAULT_DAYS].copy()
    struck = (rows["day"] >= onset) & (rng.random(len(rows)) < scenario.share)
    if scenario.in_segment:
        struck &= rows[world.segment[0]] == world.segment[1]
    match scenario.kind:
        case "swap":
            column, one, other = world.codes
            ones, others = struck & (rows[column] == one), struck & (rows[column] == other)
            rows.loc[ones, column], rows.loc[others, column] = other, one
        case "stuck":
            column, value = world.stuck
            rows.loc[struck, column] = value
        case "units":
            column, factor = world.units
            rows.loc[struck, column] *= factor
        case "missing":
            column = world.lost
            rows.loc[struck, column] = np.nan
        case "scrambled":
            column = world.lost
            shuffled = rows[struck].sample(frac=1, random_state=rng).sort_values("day", kind="stable")
            rows.loc[struck, column] = shuffled[column].to_numpy()
        case "shift":
            column, value, _ = world.codes
            struck &= rows[column] == value
            if world.task == "binary":
                rows.loc[struck & (rng.random(len(rows)) < _TURNED), "label"] = 1
            else:
                rows.loc[struck, "label"] += _SHIFT * np.sqrt(usual_loss)
    return rows, column


def _served(world, rows, first, retrained):
    """Scores the rows after the training days. Retraining learns from the rows as they were logged, faults and all."""
    served, models = rows[rows["day"] >= world.training_days].copy(), dict(first)
    number = ((served["day"] - world.first_watched) // RETRAINING_DAYS + 1).clip(lower=0) * retrained
    served["version"] = number.astype(str)
    for version, own in served.groupby("version", sort=False):
        if version not in models:
            models[version] = _trained(world, rows, own["day"].min())
        served.loc[own.index, "prediction"] = predictions(world, models[version], own)
    return served.assign(loss=losses(world, served)), models


def predictions(world, model, rows):
    features = rows[world.features]
    return model.predict_proba(features)[:, 1] if world.task == "binary" else model.predict(features)


def losses(world, rows):
    error = (rows["label"] - rows["prediction"]).abs()
    return -np.log1p(-error) if world.task == "binary" else error**2


def first_model(world):
    return _trained(world, world.rows, world.training_days)


def _trained(world, rows, today):
    known = rows[rows["day"].between(today - world.training_days, today - 1)]
    kind = LGBMClassifier if world.task == "binary" else LGBMRegressor
    model = kind(n_estimators=60, num_leaves=15, min_child_samples=40, n_jobs=1, random_state=0, verbose=-1)
    return model.fit(known[world.features], known["label"].astype(int if world.task == "binary" else float))
