"""One fault put into the history from some day on, and what the detector makes of it."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cache

import numpy as np
import pandas as pd

from monitor.arrays import Floats
from monitor.backtest.fault import Fault
from monitor.backtest.history import ReplayedHistory
from monitor.backtest.predicting import logged_anew
from monitor.diagnosis.history import sample_size
from monitor.errors import InputError
from monitor.incidents.public import Record
from monitor.incidents.records import record_of
from monitor.scoring.deployment import grouped
from monitor.stats.sums import Sums
from monitor.traffic.rows import Rows
from monitor.watching.driver import Driver
from monitor.watching.in_memory import DaysInMemory

_BLAMED = {"label": "the labels", "serving": "the service", "model": "the version"}


@dataclass(frozen=True)
class Trial:
    """The day of the onset is day 1. A trial ends with the first page that places the fault rightly."""

    onset: date
    added_loss: float | None = None  # the true one, as a share of what the same rows' loss was, if there is one
    days_to_page: int | None = None
    days_to_notice: int | None = None
    diagnosis: str | None = None
    wrong_pages: tuple[str, ...] = ()  # what they blamed instead
    refusal: str | None = None  # why the model could not score the spoiled rows
    origin: str | None = None  # as the page named it


class Stretch:
    """The days from an onset on, whose rows are read once for all faults."""

    def __init__(self, history: ReplayedHistory, onset: date, days: int) -> None:
        self._history, self._scorer, self._onset, self._length = history, history.scored.scorer, onset, days
        self._days = [day for day in history.sums if onset <= day < onset + timedelta(days=days)]
        self._true_rows = cache(history.scored.rows)
        self._earlier_rows = cache(lambda day: history.true_rows(day, before=onset))
        self._rows = Rows.concat([self._true_rows(day) for day in self._days])
        self._true_loss = cache(lambda days: self._loss(self._first(days)))

    def try_fault(self, fault: Fault) -> Trial:
        """Where labels come late, a page comes without them, or as many days late as they do."""
        try:
            added_loss = self._added_loss(fault)
        except InputError as error:
            return Trial(self._onset, refusal=str(error))
        delay = self._history.label_delay.days
        trials = [self._replayed(fault, labelled=False, delay=0)] if delay else []
        if not trials or not trials[0].days_to_page or trials[0].days_to_page > delay + 2:
            trials.append(self._replayed(fault, labelled=True, delay=delay))
        noticed = min(filter(None, (each.days_to_notice for each in trials)), default=None)
        wrong = tuple(dict.fromkeys(name for each in trials for name in each.wrong_pages))
        first = min(trials, key=lambda each: each.days_to_page or np.inf)
        return replace(first, added_loss=added_loss, days_to_notice=noticed, wrong_pages=wrong)

    def _replayed(self, fault: Fault, labelled: bool, delay: int) -> Trial:
        history, size = self._history, sample_size(len(self._scorer.baseline.inputs))

        @cache
        def spoiled(day: date) -> Rows:
            rows = self._spoiled(self._true_rows(day), fault)
            if fault.origin == "input":
                rows = Rows(rows.features, rows.log.assign(prediction=logged_anew(self._scorer, rows)))
            return rows if labelled else Rows(rows.features, rows.log.assign(label=None))

        def read(day: date) -> Rows:
            if day < self._onset:
                return self._earlier_rows(day)
            return spoiled(day).take(np.arange(min(len(spoiled(day)), size)))

        def sums_of(day: date) -> dict[str, Sums]:
            return history.sums_of(day) if day < self._onset else history.scored.sums_of(day, spoiled(day)).sums

        labels_before = date.max if labelled else self._onset - history.label_delay
        days = DaysInMemory(
            self._scorer, history.reference(read), list(history.sums), sums_of, lambda day: day < labels_before
        )
        driver = Driver([days], self._onset, history.state_before(self._onset))
        noticed: int | None = None
        wrong: dict[str, bool] = {}
        for day, _ in driver.days(last=self._days[-1]):
            elapsed = (day - self._onset).days + 1 + delay
            for found in filter(self._is_news, map(record_of, driver.detector.tracker.incidents)):
                is_right = self._places(found, fault)
                noticed = noticed or (elapsed if is_right else None)
                if found["severity"] == "page" and is_right:
                    return Trial(
                        self._onset, None, elapsed, noticed, found["kind"], tuple(wrong), origin=found["origin"]
                    )
                if found["severity"] == "page":
                    wrong[_BLAMED.get(found["origin"]) or found["feature"] or "the whole model"] = True
        return Trial(self._onset, None, None, noticed, None, tuple(wrong))

    def _places(self, found: Record, fault: Fault) -> bool:
        """Whether an incident has the fault's origin, or else blames one of the features that it has spoiled."""
        if fault.origin in _BLAMED or found["origin"] in _BLAMED:
            return bool(found["origin"] == fault.origin)
        columns = self._scorer.explainer.columns
        return any({*columns.get(name, ())} & {*fault.columns} for name in found["features"])

    def _is_news(self, found: Record) -> bool:
        """False for what the history raised around then without any fault put in."""
        return found["opened_on"] >= self._onset and not any(
            all(known[key] == found[key] for key in ("feature", "severity", "origin", "kind"))
            and known["noticed_on"] <= self._days[-1]
            and (known["resolved_on"] or date.max) >= self._onset
            for known in self._history.incidents
        )

    def _first(self, days: int | None) -> Rows:
        return self._rows.take(self._elapsed(self._rows) <= days) if days else self._rows

    def _elapsed(self, rows: Rows) -> Floats:
        elapsed: Floats = (rows.log["day"] - pd.Timestamp(self._onset)).dt.days.to_numpy() + 1.0
        return elapsed

    def _spoiled(self, rows: Rows, fault: Fault) -> Rows:
        return fault.apply(rows, self._elapsed(rows) / (fault.days or self._length))

    def _added_loss(self, fault: Fault) -> float | None:
        """On the days that the fault lasts. Predictions that were never served have no loss."""
        rows, is_served = self._spoiled(self._first(fault.days), fault), fault.origin == "serving"
        if is_served and rows.log["prediction"].isna().all():
            return None
        return self._loss(rows, is_served) / max(self._true_loss(fault.days), 1e-300) - 1

    def _loss(self, rows: Rows, as_logged: bool = False) -> float:
        total = 0.0
        for version, places in grouped(self._scorer.versions_of(rows)):
            scorer, own = self._scorer.for_version(version), rows.take(places)
            scores = scorer.served_scores(own) if as_logged else scorer.score(own)
            total += float(np.nansum(scores.loss * own.log["weight"]))
        return total
