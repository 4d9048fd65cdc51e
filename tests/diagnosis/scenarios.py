"""A fault for each diagnosis of the registry, and for each repair. It begins on ONSET, and is later mended."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tests.support.life import ONSET, at_random, shop_life
from tests.support.rides import rides_life


@dataclass
class Scenario:
    """`spoil` gives the rows of the fault's days from the healthy ones."""

    kind: str
    features: set[str]
    spoil: Callable
    life: Callable = shop_life
    severity: str = "page"
    days: int = 6
    opens_within: int = 0
    closes_within: int = 7
    origin: str = "input"

    @property
    def end(self):
        """The first healthy day."""
        return ONSET + self.days

    @cached_property
    def rows(self):
        return tampered(self.life().frame(), self.spoil, ONSET, self.end)

    @cached_property
    def history(self):
        return self.life().history(self.rows, self.end + self.closes_within)

    @cached_property
    def replayed(self):
        return self.history.replay(ONSET)


def tampered(healthy, spoil, first, end):
    during = healthy.day.between(first, end - 1)
    return pd.concat([healthy[~during], spoil(healthy[during])]).sort_index()


def changed(**columns):
    return lambda rows: rows.assign(**columns)


def shuffled(column):
    return lambda rows: rows.assign(**{column: np.random.default_rng(0).permutation(rows[column])})


def older_customers(rows):
    """Their labels follow their ages, as the model expects."""
    age = rows.age.mask(at_random(rows, 0.6) & (rows.age < 54), rows.age + 36)
    return rows.assign(age=age, label=rows.label + (age - rows.age) / 3)


SCENARIOS = {
    "missing": Scenario("missing", {"age"}, changed(age=lambda rows: rows.age.mask(at_random(rows, 0.4)))),
    "stuck": Scenario("stuck", {"age"}, changed(age=53.0)),
    "exchanged": Scenario(
        "swap", {"distance", "quote"}, lambda rows: rows.assign(distance=rows.quote, quote=rows.distance), rides_life
    ),
    "units": Scenario("units", {"unit_price"}, changed(unit_price=lambda rows: rows.unit_price * 100)),
    "new_category": Scenario("new_category", {"region"}, changed(region=lambda rows: rows.region.replace("NA", "na"))),
    "swap": Scenario(
        "swap", {"region"}, changed(region=lambda rows: rows.region.replace({"NA": "EU", "EU": "NA"})), opens_within=1
    ),
    "worse_version": Scenario(
        "worse_version", {"distance"}, changed(version="hasty"), rides_life, days=9, origin="model"
    ),
    "scrambled": Scenario("scrambled", {"distance"}, shuffled("distance"), rides_life),
    "remapped": Scenario("changed", {"unit_price"}, changed(unit_price=lambda rows: np.sqrt(rows.unit_price))),
    "noisy": Scenario(
        "changed", {"age"}, changed(age=lambda rows: rows.age + np.random.default_rng(0).normal(0, 20, len(rows)))
    ),
    "joined_labels": Scenario("scrambled", set(), shuffled("label"), origin="label"),
    "label_units": Scenario("units", set(), changed(label=lambda rows: rows.label * 60), origin="label"),
    "default_labels": Scenario(
        "stuck", set(), changed(label=lambda rows: rows.label.mask(at_random(rows, 0.3), 0)), origin="label"
    ),
    "shift": Scenario(
        "shift",
        {"till"},
        changed(label=lambda rows: rows.label + 4 * (rows.till == "20")),
        opens_within=4,
        origin="world",
    ),
    "model_wide": Scenario(
        "model_wide", set(), changed(label=lambda rows: rows.label + 3), opens_within=4, origin="world"
    ),
    "input_shift": Scenario(
        "input_shift",
        {"age"},
        older_customers,
        severity="notice",
        days=14,
        opens_within=7,
        closes_within=15,
    ),
    "volume": Scenario(
        "volume",
        set(),
        lambda rows: rows[at_random(rows, 0.4)],
        severity="notice",
        days=12,
        opens_within=7,
        origin="world",
    ),
    "prediction_mismatch": Scenario("prediction_mismatch", set(), changed(served=1.0), rides_life, origin="serving"),
    "performance": Scenario(
        "performance",
        set(),
        changed(label=lambda rows: rows.label + np.where(at_random(rows, 0.5), 3.5, -3.5)),
        severity="notice",
        days=30,
        opens_within=21,
        closes_within=28,
        origin="world",
    ),
}
