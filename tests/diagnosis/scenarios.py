"""One fault for each diagnosis of the registry. It begins on ONSET, and is later mended."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from monitor.incidents.records import from_row
from tests.support.life import ONSET, at_random, shop_life
from tests.support.rides import rides_life
from tests.support.shop import day


@dataclass
class Scenario:
    """`spoil` gives the rows of the fault's days from the healthy ones."""

    kind: str
    features: set[str]
    spoil: Callable
    life: Callable = shop_life
    severity: str = "page"
    days: int = 6
    opens_within: int = 2
    closes_within: int = 7
    pages: tuple = ()  # that were stored before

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
        return self.history.replay(ONSET, pages=self.pages)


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


def old_page():
    """As release 0.1.0 stored a shift of all rare values together."""
    row = {
        "id": 7, "version": "1", "severity": "page", "kind": "shift", "feature": "till", "category_values": ["(other)"],
        "started_on": day(ONSET), "noticed_on": day(ONSET + 1), "opened_on": day(ONSET + 1), "added_loss": 0.5,
        "summary": "Labels were above the predictions where till is (other) since 11 March 2022: +50% loss",
        "details": {"at_fault": ["till"], "repair": None, "recovered_on": None, "open_through": "9999-12-31"},
    }  # fmt: skip
    return from_row(row, {})


SCENARIOS = {
    "missing": Scenario("missing", {"age"}, changed(age=lambda rows: rows.age.mask(at_random(rows, 0.4)))),
    "stuck": Scenario("stuck", {"age"}, changed(age=53.0)),
    "exchanged": Scenario(
        "swap", {"distance", "quote"}, lambda rows: rows.assign(distance=rows.quote, quote=rows.distance), rides_life
    ),
    "units": Scenario("units", {"unit_price"}, changed(unit_price=lambda rows: rows.unit_price * 100)),
    "new_category": Scenario("new_category", {"region"}, changed(region=lambda rows: rows.region.replace("NA", "na"))),
    "swap": Scenario("swap", {"region"}, changed(region=lambda rows: rows.region.replace({"NA": "EU", "EU": "NA"}))),
    "worse_version": Scenario("worse_version", set(), changed(version="hasty"), rides_life, days=9, opens_within=5),
    "scrambled": Scenario("scrambled", {"distance"}, shuffled("distance"), rides_life),
    "detached": Scenario("model_wide", set(), shuffled("label"), opens_within=4),
    "shift": Scenario(
        "shift", {"till"}, changed(label=lambda rows: rows.label + 4 * (rows.till == "20")), opens_within=4
    ),
    "model_wide": Scenario("model_wide", set(), changed(label=lambda rows: rows.label + 3), opens_within=4),
    "unnamed": Scenario(
        "shift",
        {"till"},
        changed(label=lambda rows: rows.label + np.where(at_random(rows, 0.5), 3, -3)),
        pages=(old_page(),),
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
        "volume", set(), lambda rows: rows[at_random(rows, 0.4)], severity="notice", days=12, opens_within=7
    ),
    "prediction_mismatch": Scenario("prediction_mismatch", set(), changed(served=1.0), rides_life, severity="notice"),
    "performance": Scenario(
        "performance",
        set(),
        changed(label=lambda rows: rows.label + np.where(at_random(rows, 0.5), 3.5, -3.5)),
        severity="notice",
        days=30,
        opens_within=21,
        closes_within=28,
    ),
}
