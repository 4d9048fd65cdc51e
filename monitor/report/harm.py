"""An incident's one figure of harm, in the label's own terms, and the table behind it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

import pandas as pd

from monitor.explain.words import loss_words
from monitor.report.scored import ScoredRows, fixed, mean, standard_error
from monitor.wording import day_words, listed, number, percent

LEAST_ROWS = 5  # labelled ones, for a mean to be told
NEARLY_ALL = 0.95
SIGMAS = 2

Measure = Literal["error", "miss", "loss", "prediction"]  # a column of the scored rows


@dataclass(frozen=True)
class HarmInWords:
    """An incident's harm in words. `headline` holds the figure, and `basis` says on what it was measured."""

    headline: str
    basis: str
    measure: Measure
    table: Sequence[Sequence[str]] = ()


def span_words(days: Sequence[date]) -> str:
    if len(days) == 1:
        return day_words(days[0])
    some = "of the " * (len(days) <= (days[-1] - days[0]).days)
    return f"{len(days):,} {some}days from {day_words(days[0])} to {day_words(days[-1])}"


def precise(value: float) -> str:
    """Four digits, since a prediction and its label often share the first three."""
    return number(value) if abs(value) >= 1000 else f"{value:.4g}".replace("-", "−")


def label_words(column: str) -> str:
    """The label's column, where its name says anything."""
    return "the label" if column.lower() in ("label", "target", "y") else f"“{listed([column])}”"


def days_in(table: pd.DataFrame) -> list[date]:
    return sorted(day.date() for day in table["day"].unique())


def fix_words(scored: ScoredRows) -> str:
    incident = scored.incident
    if incident.versions:
        return f"with version {listed(incident.versions[1:])}"
    return "with the model's own" if incident.origin == "serving" else "once repaired"


def place_words(scored: ScoredRows) -> str:
    """Such as " where site is south"; empty for all rows."""
    if scored.incident.versions:
        return f" in version {listed(scored.incident.versions[:1])}"
    if scored.incident.origin == "serving" and scored.share_concerned < 1:
        return " where " + " and ".join(filter(None, [str(scored.incident.rows), "the logged prediction differs"]))
    return "" if scored.share_concerned == 1 or not str(scored.incident.rows) else f" where {scored.incident.rows}"


def harm_of(scored: ScoredRows, label: str) -> HarmInWords | None:
    """Measured with labels if they have confirmed or refuted the incident, and estimated if they have not come."""
    incident, now = scored.incident, scored.concerned.dropna(subset="loss")
    if not (incident.is_page or incident.confirmed or incident.kind == "performance"):
        return None
    # Broken labels measure nothing, and a prediction that was never served has no error.
    if incident.origin == "label" or (incident.origin == "serving" and not incident.has_added_loss):
        return None
    if (incident.confirmed or not incident.is_open or incident.kind == "performance") and len(now) >= LEAST_ROWS:
        return _measured(scored, now, label_words(label))
    if incident.origin in ("input", "serving") and incident.kind != "input_shift" and not incident.is_withdrawn:
        return _estimated(scored, label_words(label))
    return None


def _usual(scored: ScoredRows, group: int | None = None) -> tuple[pd.DataFrame, bool]:
    """The labelled rows of the days before that compare with the incident's, and whether they are of the same kind."""
    before = scored.before.dropna(subset="loss")
    alike = before[before["group"] >= 0 if group is None else before["group"] == group]
    if not scored.incident.is_break and len(alike) >= LEAST_ROWS:
        return alike, True
    is_whole = not scored.incident.rows.any_of and scored.incident.origin != "serving"
    return before[before["in_segment"]], is_whole or scored.share_concerned > NEARLY_ALL


def _measured(scored: ScoredRows, now: pd.DataFrame, label: str) -> HarmInWords:
    incident, classes = scored.incident, scored.explainer.classes
    usual, alike = _usual(scored)
    earlier = "on the reference" if incident.kind == "performance" else "before"
    then, when = usual, earlier if alike else f"for all rows {earlier}"
    fix_helps = scored.has_fix and mean(fixed(now), "loss") < mean(now, "loss")
    if fix_helps:
        then, when = fixed(now), fix_words(scored)
    are, place = incident.tense("are", "were"), place_words(scored)
    source = "service" if incident.origin == "serving" else "model"
    groups = [(place, now, then)]
    if len(incident.groups) > 1:
        own = [now[now["group"] == k] for k in range(len(incident.groups))]
        groups = [
            (f" where {group}", rows, fixed(rows) if fix_helps else _usual(scored, k)[0])
            for k, (group, rows) in enumerate(zip(incident.groups, own, strict=True))
        ]
    biased = [(where, rows) for where, rows, other in groups if _is_biased(rows, other, bool(classes))]

    def against(words: str) -> str:
        return f", against {words} {when}" if len(then) else ""

    measure: Measure
    if biased and classes:
        # "1" and "True" say nothing without the label's name.
        event = (
            f"{label} = {listed(classes[1:])}" if classes[1].lower() in ("1", "true", "yes") else listed(classes[1:])
        )
        sentence = ";".join(
            f"{where}{',' * bool(where)} the {source} {incident.tense('gives', 'gave')} {event} a chance of "
            f"{percent(mean(rows, 'prediction'))}, but it {incident.tense('comes', 'came')} true in "
            f"{percent(mean(rows, 'actual'))} of rows"
            for where, rows in biased
        )
        measure, headline = "error", sentence[1].upper() + sentence[2:]
    elif biased:
        sizes = ", and ".join(_too(mean(rows, "error")) + where for where, rows in biased)
        measure, headline = "error", f"Predictions of {label} {are} {sizes}"
    elif classes and _has_risen(now, then, "miss"):
        measure, headline = "miss", f"{percent(mean(now, 'miss'))} of predictions of {label} {are} wrong{place}"
        headline += against(percent(mean(then, "miss")))
    elif classes:
        # The geometric mean, which unlike the plain one moves with the log loss.
        chance, other = (percent(math.exp(-mean(side, "loss"))) if len(side) else "" for side in (now, then))
        gives = incident.tense("gives", "gave")
        measure, headline = (
            "loss",
            f"The {source} {gives} the true value of {label} a typical chance of {chance}{place}",
        )
        headline += against(other)
    elif mean(now, "miss") <= mean(then, "miss") and mean(now, "loss") > mean(then, "loss"):
        measure, headline = "loss", f"The {loss_words(scored.explainer.loss_name)} in {label} "
        headline += f"{incident.tense('is', 'was')} {number(mean(now, 'loss'))}{place}"
        headline += against(number(mean(then, "loss")))
    else:
        measure, headline = "miss", f"Predictions of {label} {are} off by {number(mean(now, 'miss'))}{place}"
        headline += against(number(mean(then, "miss")))
    told = pd.concat([rows for _, rows in biased]) if biased else now
    basis = f"On average, over {_count(scored, told)} labelled rows of {span_words(days_in(told))}."
    if len(now) < 0.9 * len(scored.concerned):
        basis += f" Only {percent(len(now) / len(scored.concerned))} of these rows have a label so far."
    if len(usual):
        basis += f" “{_earlier(scored)}” is {span_words(days_in(usual))}."
    if incident.is_page and not incident.is_withdrawn and mean(now, "loss") <= mean(then, "loss"):
        basis += f" On these days their loss is no higher than {when}, so check this page before you act."
    return HarmInWords(headline, basis, measure, _table(scored))


def _earlier(scored: ScoredRows) -> str:
    return "Reference" if scored.incident.kind == "performance" else "Before"


def _count(scored: ScoredRows, rows: pd.DataFrame) -> str:
    return f"{'a sample of ' * scored.is_sample}{len(rows):,}"


def _too(error: float) -> str:
    return f"{number(abs(error))} too {'high' if error > 0 else 'low'}"


def _is_biased(now: pd.DataFrame, then: pd.DataFrame, classifies: bool) -> bool:
    """Whether errors in one direction are new, and the larger part of what is wrong."""
    bias, usual = mean(now, "error"), mean(then, "error") if len(then) else 0.0
    if len(now) < LEAST_ROWS or math.isnan(bias):
        return False
    rates = [min(rate, 1 - rate) for rate in (mean(now, "prediction"), mean(now, "actual"))]
    large = 0.25 * max(rates) if classifies else 0.5 * mean(now, "miss")
    is_new = abs(bias - usual) > max(SIGMAS * standard_error(now, "error"), 0.5 * abs(bias))
    return abs(bias) > max(large, abs(usual)) and is_new


def _has_risen(now: pd.DataFrame, then: pd.DataFrame, column: str) -> bool:
    return then.empty or mean(now, column) - mean(then, column) > SIGMAS * standard_error(now, column)


def _table(scored: ScoredRows) -> list[list[str]]:
    """Means that anyone can check with a GROUP BY."""
    incident, classes = scored.incident, scored.explainer.classes
    shown = percent if classes else precise
    columns = {"miss": "Wrong" if classes else "Off by"}
    if not classes or len(classes) == 2:
        columns = {"prediction": "Prediction", "actual": "Label"} | columns
    during, before = (side.dropna(subset="loss") for side in (scored.during, scored.before))
    sides: list[tuple[str, str, pd.DataFrame]] = []
    for k, group in enumerate(incident.groups):
        name = str(group) if len(incident.groups) > 1 else place_words(scored).split(" ", 2)[-1] or "all rows"
        (usual, alike), own = _usual(scored, k), during[during["group"] == k]
        sides += [(name if alike else str(incident.rows.within or "all rows"), _earlier(scored), usual)]
        sides += [(name, "Incident", own)]
        sides += [(name, fix_words(scored).capitalize(), fixed(own))] if scored.has_fix else []
    if scored.share_concerned < 1:
        others = before[~before["in_segment"] if incident.is_break else before["group"] < 0]
        sides += [("other rows", _earlier(scored), others), ("other rows", "Incident", during[during["group"] < 0])]
    lines = [
        [name, when, f"{len(rows):,}", *(shown(mean(rows, key)) for key in columns), number(mean(rows, "loss"))]
        for name, when, rows in sides
        if len(rows)
    ]
    return [["Rows", "When", "Count", *columns.values(), "Loss"], *lines]


def _estimated(scored: ScoredRows, label: str) -> HarmInWords | None:
    incident, classes = scored.incident, scored.explainer.classes
    # Unknown rows of the chosen ones are broken, so planting values would also shuffle the healthy ones.
    changes = None if incident.is_partial and not scored.has_fix else scored.changes()
    if changes is None or changes.empty:
        return None
    are, place = incident.tense("are", "were"), place_words(scored)
    groups = [(place, changes)]
    if scored.has_fix and len(incident.groups) > 1:
        groups = [(f" where {group}", changes[changes["group"] == k]) for k, group in enumerate(incident.groups)]

    def size(value: float) -> str:
        return f"{number(100 * abs(value))} points" if classes else number(abs(value))

    moved = [(where, mean(rows, "moved")) for where, rows in groups if _is_one_way(rows)]
    subject = f"Chances that {label} is {listed(classes[1:])}" if classes else f"Predictions of {label}"
    if classes and len(classes) > 2:
        headline = f"An estimated {percent(mean(changes, 'flipped'))} of predictions of {label}{place} "
        headline += f"{incident.tense('name', 'named')} another class than they should"
    elif moved:
        sizes = (f"{size(shift)} too {'high' if shift > 0 else 'low'}{where}" for where, shift in moved)
        headline = f"{subject} {are} an estimated {', and '.join(sizes)}"
    else:
        headline = f"{subject} {are} moved by an estimated {size(mean(changes, 'distance'))}, up or down"
        headline += place and f",{place}"
    rows = f"{_count(scored, changes)} rows of {span_words(days_in(changes))}"
    how = f"as logged and {fix_words(scored)}" if scored.has_fix else "as they were, and with the broken values put in"
    basis = f"No labels have confirmed this. It is the average difference when {rows} are scored {how}."
    if scored.concerned["loss"].count() < LEAST_ROWS:
        return HarmInWords(headline, basis, "prediction")
    basis += " The table has the labels so far, which may be no fair sample."
    return HarmInWords(headline, basis, "prediction", _table(scored))


def _is_one_way(changes: pd.DataFrame) -> bool:
    return abs(mean(changes, "moved")) > 0.7 * mean(changes, "distance")
