"""One fault put into the history from some day on, and what the detector makes of it."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache

import numpy as np
import pandas as pd

from monitor.backtest.faults import Fault
from monitor.backtest.history import Found, History, incidents_of
from monitor.checks.rehearsal import Rehearsal
from monitor.errors import InputError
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

    def __init__(self, rehearsal: Rehearsal, history: History, onset: date, days: int) -> None:
        self._rehearsal, self._history, self._onset, self._length = rehearsal, history, onset, days
        self._days = [day for day in history.sums if onset <= day < onset + timedelta(days=days)]
        self._true_rows = cache(rehearsal.rows)
        self._rows = Rows.concat([self._true_rows(day) for day in self._days])
        self._true_loss = self._loss(self._rows)

    def try_fault(self, fault: Fault) -> Trial:
        try:
            added_loss = self._loss(self._spoiled(self._rows, fault)) / max(self._true_loss, 1e-300) - 1
        except InputError as error:
            return Trial(self._onset, refusal=str(error))

        def rows_of(day: date) -> Rows:
            return self._spoiled(self._true_rows(day), fault) if day >= self._onset else self._true_rows(day)

        players = self._rehearsal.monitored.explainer.columns
        spoiled = {player for player, columns in players.items() if {*columns} & {*fault.columns}}
        watch = self._rehearsal.watch(rows_of, self._history.state_before(self._onset))
        self._history.recall_before(self._onset, watch)
        noticed: int | None = None
        wrong: dict[str, bool] = {}
        for day in self._days:
            watch.step(day, self._rehearsal.sums(rows_of(day)), final=True)
            elapsed = (day - self._onset).days + 1
            for found in filter(self._is_news, incidents_of(watch)):
                is_right = bool(spoiled & {*found["details"]["at_fault"]})
                noticed = noticed or (elapsed if is_right else None)
                if found["severity"] == "page" and is_right:
                    return Trial(self._onset, added_loss, elapsed, noticed, found["kind"], tuple(wrong))
                if found["severity"] == "page":
                    wrong[found["feature"] or "the whole model"] = True
        return Trial(self._onset, added_loss, None, noticed, None, tuple(wrong))

    def _is_news(self, found: Found) -> bool:
        """False for what the history raised around then without any fault put in."""
        return found["opened_on"] >= self._onset and not any(
            (known["feature"], known["severity"], known["kind"]) == (found["feature"], found["severity"], found["kind"])
            and known["opened_on"] <= self._days[-1]
            and (known["resolved_on"] or date.max) >= self._onset
            for known in self._history.incidents
        )

    def _spoiled(self, rows: Rows, fault: Fault) -> Rows:
        """The labels stay true. The predictions would be the model's own on the spoiled rows, so none is logged."""
        progress = ((rows.log["day"] - pd.Timestamp(self._onset)).dt.days.to_numpy() + 1) / self._length
        return Rows(fault.apply(rows.features, progress), rows.log.assign(prediction=np.nan))

    def _loss(self, rows: Rows) -> float:
        scores = self._rehearsal.monitored.explainer.score(rows.features, rows.log["label"])
        return float(np.nansum(scores.loss * rows.log["weight"].to_numpy()))
