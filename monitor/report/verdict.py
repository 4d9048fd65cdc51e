"""The verdict in words: whether it is real, what broke and whom to call."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
from scipy.stats import binom

from monitor.explain.words import percent, printable
from monitor.report.history import History
from monitor.report.incident import Reported

_SOURCE = "The owner of the data behind {features}."
# By kind: what broke, and whom to call.
_DIAGNOSES = {
    "swap": (
        "Two codes or columns look exchanged before they reach the model: {concerned}.",
        _SOURCE + " Ask what changed on {day} in a mapping, a join or an export.",
    ),
    "stuck": (
        "One value has crowded out the others: {concerned}.",
        _SOURCE + " Ask whether a feed stopped on {day}, or a default replaced real values.",
    ),
    "missing": (
        "The model no longer gets {features} where it used to.",
        _SOURCE + " Ask whether a link broke or a field was renamed on {day}.",
    ),
    "units": (
        "The model gets {features} on another scale than in the reference.",
        _SOURCE + " Ask whether its unit changed on {day}.",
    ),
    "new_category": (
        "Values are arriving that the reference does not have: {concerned}.",
        _SOURCE + " Ask whether a value was added or respelled on {day}; a new one needs retraining.",
    ),
    "shift": (
        "From one day to the next, {concerned} stopped meaning what the model learned.",
        _SOURCE + " Ask about a release or a change of practice on {day}; if the data is right, retrain.",
    ),
    "drift": (
        "Little by little, {concerned} has stopped meaning what the model learned. The data may well be right.",
        "The model's owner. It probably needs retraining on recent days.",
    ),
    "model_wide": (
        "The model is off on all kinds of rows, and no feature explains it.",
        "The owner of the labels: a new unit or definition on {day} looks just like this. Then the model's owner.",
    ),
    "input_shift": (
        "The mix of values in {features} has moved.",
        "Nobody yet. If the move is a surprise, ask the owner of the data behind {features}.",
    ),
    "volume": ("The number of rows has changed.", "The owner of the service that logs the rows, if it is a surprise."),
    "prediction_mismatch": (
        "The logged predictions are not those of the model in the config.",
        "Whoever deploys the model. Ask what went live on {day}, and list it under the model's versions.",
    ),
}
_STATES = {
    "failed": "The monitor's last run failed",
    "no_traffic": "No traffic",
    "waiting_for_labels": "Waiting for labels",
    "warming_up": "Warming up",
    "never_run": "Never run",
    "stale": "The monitor has stopped running",
}


@dataclass(frozen=True)
class Answers:
    real: str
    broke: str
    call: str
    repair: str


def day_words(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


def span_words(days: Sequence[date]) -> str:
    if len(days) == 1:
        return day_words(days[0])
    return f"{len(days):,} days from {day_words(days[0])} to {day_words(days[-1])}"


def listed(names: Sequence[str]) -> str:
    short = [printable(name, 60) for name in names]
    short = short if len(short) <= 4 else [*short[:3], f"{len(short) - 3} more"]
    return f"{', '.join(short[:-1])} and {short[-1]}" if len(short) > 1 else "".join(short)


def headline(incidents: Sequence[Reported], state: str) -> str:
    """Never reads as healthy unless the newest days were judged."""
    pages = [incident for incident in incidents if incident.is_page and incident.is_open]
    blamed = list(dict.fromkeys(name for page in pages for name in page.blamed))
    if blamed:
        return f"The model is being harmed through {listed(blamed)}"
    if pages:
        return "The whole model is off"
    if state != "ok":
        return f"{_STATES.get(state, state)}: the model's health is not known"
    if any(incident.is_open for incident in incidents):
        return "Something has moved, but no harm is shown"
    return "No harm is showing now" if incidents else "No harm found"


def answers(incident: Reported, history: History, days: Sequence[date]) -> Answers:
    features = listed(incident.blamed)
    concerned = f"{listed(incident.blamed[:1])} = {listed(incident.values)}" if incident.values else features
    facts = {"features": features, "concerned": concerned, "day": day_words(incident.started_on)}
    broke, call = (words.format(**facts) for words in _DIAGNOSES[incident.kind])
    if incident.echoes:
        broke += f" {listed(incident.echoes)} moved too, but only as an echo."
    if not incident.is_open:
        call = f"Nobody now: it is closed. For the cause: {call[0].lower()}{call[1:]}"
    return Answers(_evidence(incident, history, days), broke, call, _repair(incident))


def _evidence(incident: Reported, history: History, days: Sequence[date]) -> str:
    """The detector's finding, beside a count that anyone can check in the figure."""
    finding = "It passed the test for a page." if incident.is_page else "It has not been shown to do harm that matters."
    before, after = history.loss(history.reference_days), history.loss(days)
    if after is None or not before:
        return f"{finding} There are no labels to measure its loss by."
    subject, daily = _daily_rise(incident, history, before)
    daily = daily.loc[list(days)].dropna()
    above = int((daily > 0).sum())
    if incident.is_page and binom.sf(above - 1, len(daily), 0.5) < 0.01:
        finding = "Very likely."
    elif incident.is_page and 2 * above <= len(daily):
        finding = "It passed the test for a page, but check it."
    return (
        f"{finding} {subject} was above its reference mean on {above} of {len(daily)} days. "
        f"The total loss moved by {percent(after / before - 1, signed=True)}."
    )


def _daily_rise(incident: Reported, history: History, usual_loss: float) -> tuple[str, pd.Series]:
    """The series in which the incident should show most plainly, less its reference mean."""
    if not incident.blamed:
        return "The loss", history.days["loss"] - usual_loss
    name = incident.blamed[0]
    subject, concerned = f"The SHAP loss of {listed([name])}", history.concerned(incident, name)
    means, rows = history.by_value(name).pooled(concerned)
    known = means.loc[history.reference_days].dropna()
    # When a column breaks, its values no longer stand for the rows that they did.
    if incident.kind in ("swap", "shift", "drift") and len(known):
        return f"{subject}, in the rows concerned,", means - np.average(known, weights=rows.loc[known.index])
    return subject, history.deviations([name])[name]


def _repair(incident: Reported) -> str:
    repair = incident.repair
    if repair is None:
        return "No swap, renaming or rescaling of the logged values was found that undoes this."
    columns, values = listed(repair.columns), repair.values
    change = {
        "swap_columns": f"{columns} swapped back",
        "swap_values": f"the values {listed(values)} of {columns} swapped back",
        "rename": f"{listed(values[::2])} in {columns} renamed to {listed(values[1::2])}",
        "rescale": f"{columns} converted back",
    }[repair.action]
    if incident.loss_removed is None:
        return f"Once there are labels, the rows will be scored again with {change}."
    return f"Scoring the rows again with {change} removes {percent(incident.loss_removed)} of the added loss."
