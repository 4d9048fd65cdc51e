"""One fault put into the history from some day on, and what the detector makes of it."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cache

import numpy as np
import pandas as pd

from monitor.backtest.faults import Fault
from monitor.backtest.history import Found, ReplayedHistory
from monitor.diagnosis.history import MeasuredDay, sample_size
from monitor.errors import InputError
from monitor.incidents.records import columns_of
from monitor.scoring.deployment import grouped
from monitor.traffic.rows import Rows


@dataclass(frozen=True)
class Trial:
    """The day of the onset is day 1. A trial ends with the first page that blames the spoiled feature."""

    onset: date
    added_loss: float | None = None  # the true one, as a share of what the same rows' loss was
    days_to_page: int | None = None
    days_to_notice: int | None = None
    diagnosis: str | None = None
    wrong_pages: tuple[str, ...] = ()  # what they blamed instead
    refusal: str | None = None  # why the model could not score the spoiled rows


class Stretch:
    """The days from an onset on, whose rows are read once for all faults."""

    def __init__(self, history: ReplayedHistory, onset: date, days: int) -> None:
        self._history, self._scorer, self._onset, self._length = history, history.scored.scorer, onset, days
        self._days = [day for day in history.sums if onset <= day < onset + timedelta(days=days)]
        self._true_rows = cache(history.scored.rows)
        self._earlier_rows = cache(lambda day: history.true_rows(day, before=onset))
        self._rows = Rows.concat([self._true_rows(day) for day in self._days])
        self._true_loss = self._loss(self._rows)

    def try_fault(self, fault: Fault) -> Trial:
        """Where labels come late, a page comes without them, or as many days late as they do."""
        try:
            added_loss = self._loss(self._spoiled(self._rows, fault)) / max(self._true_loss, 1e-300) - 1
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
            return rows if labelled else Rows(rows.features, rows.log.assign(label=None))

        def read(day: date) -> Rows:
            if day < self._onset:
                return self._earlier_rows(day)
            return spoiled(day).take(np.arange(min(len(spoiled(day)), size)))

        reference = history.reference(read)
        at_fault = set(reference.players_of(fault.columns))
        detector = history.detector_before(self._onset, reference, self._onset - history.label_delay * (not labelled))
        noticed: int | None = None
        wrong: dict[str, bool] = {}
        for day in self._days:
            detector.step(day, [MeasuredDay(reference, history.scored.sums_of(day, spoiled(day)).sums, labelled)])
            elapsed = (day - self._onset).days + 1 + delay
            for found in filter(self._is_news, map(columns_of, detector.tracker.incidents)):
                is_right = bool(at_fault & {*found["details"]["at_fault"]})
                noticed = noticed or (elapsed if is_right else None)
                if found["severity"] == "page" and is_right:
                    return Trial(self._onset, None, elapsed, noticed, found["kind"], tuple(wrong))
                if found["severity"] == "page":
                    wrong[found["feature"] or "the whole model"] = True
        return Trial(self._onset, None, None, noticed, None, tuple(wrong))

    def _is_news(self, found: Found) -> bool:
        """False for what the history raised around then without any fault put in."""
        return found["opened_on"] >= self._onset and not any(
            (known["feature"], known["severity"], known["kind"]) == (found["feature"], found["severity"], found["kind"])
            and known["noticed_on"] <= self._days[-1]
            and (known["resolved_on"] or date.max) >= self._onset
            for known in self._history.incidents
        )

    def _spoiled(self, rows: Rows, fault: Fault) -> Rows:
        """The predictions would be the model's own on the spoiled rows, so none is logged."""
        progress = ((rows.log["day"] - pd.Timestamp(self._onset)).dt.days.to_numpy() + 1) / self._length
        spoiled = fault.apply(rows, progress)
        return Rows(spoiled.features, spoiled.log.assign(prediction=np.nan))

    def _loss(self, rows: Rows) -> float:
        parts = [(version, rows.take(own)) for version, own in grouped(self._scorer.versions_of(rows))]
        losses = (self._scorer.for_version(version).score(own).loss * own.log["weight"] for version, own in parts)
        return float(sum(map(np.nansum, losses)))
