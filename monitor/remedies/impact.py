"""Counts an incident's `Impact` on the rows that `affected` lists, day by day."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date
from typing import Any

import numpy as np
import pandas as pd

from monitor.arrays import Flags, Floats
from monitor.config.settings import Costs
from monitor.incidents.impact import Impact
from monitor.incidents.incident import Hypothesis
from monitor.scoring.deployment import grouped
from monitor.scoring.scorer import Scorer
from monitor.watching.affected import AffectedRows, StruckRows

_ERRORS = 64  # equally likely errors of the right prediction, which stand in for a label
_REFERENCE_ROWS = 4000


def has_impact(row: Mapping[str, Any]) -> bool:
    """Whether a row of `incidents` is worth counting: a page that stands."""
    return bool(row["severity"] == "page" and not row["withdrawn"])


def impact_by_day(affected: AffectedRows, days: Collection[date]) -> dict[date, Impact]:
    """Of some of the incident's days. One whose rows are gone is left out."""
    parts, pricing = defaultdict[date, list[Impact]](list), _Pricing(affected.others)
    for struck in affected.pieces(days):
        log, costs = struck.rows.log, struck.scorer.settings.costs
        flipped, cost, has_label = pricing.of(struck) if affected.has_right_predictions else (None, None, None)
        for day, own in grouped(log["day"].to_numpy("datetime64[D]").astype(object)):
            first, last = (_time(log.iloc[own[k]]) for k in np.argsort(log["at"].to_numpy()[own])[[0, -1]])
            found = Impact(len(own), None if flipped is None else int(flipped[own].sum()), None, None, False, True)
            if costs and cost is not None and has_label is not None:
                found = replace(found, cost=float(cost[own].sum()), unit=costs.unit, estimated=not has_label[own].all())
            parts[day].append(replace(found, first_at=first, last_at=last))
    nothing = [Impact(0, complete=True)]
    return {
        day: replace(Impact.total(parts.get(day, nothing)), complete=day not in affected.unscored_days)
        for day in days
        if day not in affected.gone_days
    }


def _time(row: pd.Series) -> str:
    return str((row["at"].tz_localize(UTC) if row["zoned"] else row["at"]).isoformat(timespec="seconds"))


class _Pricing:
    """Labels do not count on the days of a fault of the labels, which is among `faults`."""

    def __init__(self, faults: Sequence[Hypothesis]) -> None:
        self._label_faults = [each for each in faults if each.origin == "label"]
        self._errors: dict[Scorer, Floats] = {}

    def of(self, struck: StruckRows) -> tuple[Flags | None, Floats | None, Flags]:
        """Each row's: whether its decision flipped, what it cost, and whether a label says so."""
        rows, costs = struck.sample, struck.scorer.settings.costs
        spoiled = [day for day in np.unique(rows.day).tolist() if any(each.covers(day) for each in self._label_faults)]
        has_label, is_regression = (
            rows.labelled & ~np.isin(rows.day, spoiled),
            struck.scorer.settings.task == "regression",
        )
        if is_regression and not costs:
            return None, None, has_label
        scorer, served, right = struck.scorer.for_version(rows.version[0]), struck.served, struck.right
        target = scorer.explainer.targets(rows.label, len(rows))
        if costs and is_regression:
            labels = np.where(has_label[:, None], target, right + self._errors_of(scorer))
            added = (_cost_of_errors(served - labels, costs) - _cost_of_errors(right - labels, costs)).mean(axis=1)
            return None, added * rows.weight, has_label
        was, should = map(scorer.served_predictions.decided, (served, right))
        if not costs:
            return was != should, None, has_label
        by_class = _cost_of_decisions(np.where(has_label[:, None], target, right), costs)
        each = np.arange(len(rows))
        return was != should, (by_class[each, was] - by_class[each, should]) * rows.weight, has_label

    def _errors_of(self, scorer: Scorer) -> Floats:
        """Labels less predictions, as the reference had them. If it had no labels, the prediction stands for one."""
        if scorer not in self._errors:
            sample = scorer.baseline.sample
            rows = sample.take(np.flatnonzero(sample.log["label"].notna())[:_REFERENCE_ROWS])
            if not len(rows):
                return np.zeros(1)
            errors = scorer.explainer.targets(rows.log["label"], len(rows)) - scorer.score(rows).prediction
            self._errors[scorer] = np.quantile(errors, (np.arange(_ERRORS) + 0.5) / _ERRORS)
        return self._errors[scorer]


def _cost_of_errors(error: Floats, costs: Costs) -> Floats:
    return np.where(error > 0, costs.too_high * error, -costs.too_low * error)


def _cost_of_decisions(chance: Floats, costs: Costs) -> Floats:
    """(rows, classes): the expected cost of deciding for each class.

    Among many classes, a wrong one is both a false positive and a false negative.
    """
    if chance.shape[1] > 1:
        return (costs.too_high + costs.too_low) * (1 - chance)
    return np.hstack([costs.too_low * chance, costs.too_high * (1 - chance)])
