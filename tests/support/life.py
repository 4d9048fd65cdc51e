"""A model's life in memory: healthy days, and what the detector makes of them once a test has tampered with them."""

import json
from dataclasses import replace
from functools import cache

import lightgbm
import numpy as np
import pandas as pd

from monitor.analysis.keywords import settings_from
from monitor.analysis.table_traffic import MemoryTable, TableTraffic
from monitor.config.versions import VERSION_FIELD
from monitor.detection.reference_checks import reference_warnings
from monitor.incidents.records import from_state, record_of, to_state
from monitor.models.loading import load_model
from monitor.scoring.daily_sums import sum_days
from monitor.scoring.deployment import Deployment
from monitor.scoring.fitting import fit_baseline
from monitor.scoring.label_rule import rule_for
from monitor.scoring.scorer import Scorer
from monitor.traffic.files.validation import Expected
from monitor.watching.driver import Driver
from monitor.watching.in_memory import DaysInMemory
from tests.support import shop
from tests.support.shop import START, day

REFERENCE_DAYS, DAYS, ROWS = 42, 130, 300
ONSET = 60
_EVER = 10**4


def at_random(rows, share, seed=5):
    return np.random.default_rng(seed).random(len(rows)) < share


def ordinal(number):
    return day(number).toordinal()


def pages_of(incidents):
    return [each for each in incidents if each["severity"] == "page"]


class Life:
    """`healthy` has the columns id, day (counted from 0), version and label. `models` are boosters by version."""

    def __init__(self, healthy, models, task="regression", reference_days=REFERENCE_DAYS, **keywords):
        self._healthy, self.models, self.reference_days = healthy, models, reference_days
        roles = {"id": "id", "timestamp": "scored_at", "label": "label", "version": "version"}
        keys = {"task": task, "reference": (START, day(reference_days - 1)), "background_rows": 20}
        self.settings = settings_from(VERSION_FIELD, roles | keys | keywords)
        self._model = cache(lambda version: load_model(models[version]))
        self._first = next(iter(models))
        self._baseline = fit_baseline(self._deployment(healthy), self._first, self.settings.reference)
        self._sums = {}  # by a day's content, so that a healthy day is explained once for all tests

    def frame(self):
        return self._healthy.copy()

    def history(self, rows, last=None):
        rows = rows if last is None else rows[rows.day <= last]
        scorer = Scorer(self._deployment(rows), self._first, self._baseline)
        keys = pd.util.hash_pandas_object(rows, index=False).groupby(rows.day.to_numpy()).sum().to_dict()
        sizes = rows.groupby("day").size()
        if new := {day(number): size for number, size in sizes.items() if keys[number] not in self._sums}:
            for each, found in sum_days(scorer, new, scorer.read_family(min(new), max(new))).items():
                self._sums[keys[(each - START).days]] = found.sums
        return SimulatedHistory(scorer, {number: self._sums[key] for number, key in keys.items()}, self.reference_days)

    def incidents(self, rows, last=None, **options):
        return self.history(rows, last).replay(**options).incidents

    def pages(self, rows, last=None, **options):
        return pages_of(self.incidents(rows, last, **options))

    def predictions(self, rows, version=None):
        """Straight from the booster."""
        booster = self.models[version or self._first]
        features = rows[booster.feature_name()]
        for name, known in zip(features.select_dtypes(exclude="number"), booster.pandas_categorical, strict=True):
            codes = features[name].map({str(value): code for code, value in enumerate(known)})
            features = features.assign(**{name: codes})
        return booster.predict(features.to_numpy(dtype=float))

    def _deployment(self, rows):
        table = MemoryTable(rows.assign(scored_at=pd.Timestamp(START) + pd.to_timedelta(rows.day, "D")))
        model = self._model(self._first)
        traffic = TableTraffic(table, Expected(self.settings, [model.inputs], rule_for(self.settings, [model])))
        return Deployment("model", self.settings, lambda: traffic, self._model)


class SimulatedHistory:
    """Measured days, by their numbers."""

    def __init__(self, scorer, sums, reference_days):
        self._scorer, self._sums = scorer, sums
        self._totals = {number: sum(own.values(), scorer.zeros()) for number, own in sums.items()}
        self.tested = [number for number in sums if number >= reference_days]
        self._reference_sums = {day(n): own for n, own in self._totals.items() if n < reference_days}

    def warnings(self):
        baseline, later = self._scorer.baseline, {day(number): self._totals[number] for number in self.tested}
        return reference_warnings(baseline.slicing, baseline.calibration, self._reference_sums, later)

    def replay(self, first=0, last=_EVER, labelled_through=_EVER, state=None, pages=(), **settings):
        """Days before `first` are recalled but not tested. `state` is that of the day before it, as JSON."""
        held = from_state(json.loads(state)) if state else []
        driver = Driver([self._days(labelled_through, **settings)], day(first), held, pages)
        tracker = driver.detector.tracker
        return Replayed({(each - START).days: list(tracker.incidents) for each, _ in driver.days(day(last))})

    def evidence(self, labelled_through=_EVER):
        """What a diagnosis sees on the last day, with no fault known."""
        days = self._days(labelled_through)
        [(last, measured)] = days.measured(days.tested[-1:])
        detector = Driver([days], last).recalled()
        [recent] = detector.recall(last, [measured])
        return detector.evidence(recent)

    def _days(self, labelled_through, **settings):
        scorer = self._scorer
        if settings:
            deployment = replace(scorer.deployment, settings=scorer.settings.model_copy(update=settings))
            scorer = Scorer(deployment, scorer.version, scorer.baseline)
        days = DaysInMemory.of(scorer, scorer.settings.reference, {day(n): own for n, own in self._sums.items()})
        return replace(days, is_final=lambda each: each <= day(labelled_through))


class Replayed:
    """The detector's incidents after each tested day."""

    def __init__(self, by_day):
        self.by_day = by_day
        self.incidents = self.on(max(by_day))

    def on(self, number):
        """As records."""
        return [record_of(each) for each in self.by_day[number]]

    def state(self, number):
        return json.dumps(to_state(self.by_day[number]), allow_nan=False)


def shop_rows(kind="regression", days=DAYS, rows=ROWS):
    """The shop's inputs are independent of each other. `site` is logged, but the model does not read it."""
    frame = shop.traffic(days, rows)
    return (
        frame[shop.FEATURES]
        .astype({"age": float, "urgent": float, "till": str})
        .assign(
            site=np.random.default_rng(1).choice(["north", "south", "west"], len(frame)),
            id=frame.case_id,
            day=np.arange(len(frame)) // rows,
            version="1",
            label=frame[shop.LABELS[kind]].astype(str if kind == "text" else float),
        )
    )


def shop_model(kind="regression"):
    return lightgbm.Booster(model_str=shop.model_text(kind))


@cache
def shop_life(kind="regression"):
    task = {"task": "multiclass", "classes": ["bad", "NA", "good"]} if kind == "text" else {"task": kind}
    return Life(shop_rows(kind), {"1": shop_model(kind)}, segments=["site"], **task)
