"""Evidence for those who know SHAP, mostly from the stored days, which cover every row."""

import shlex
from collections.abc import Sequence
from datetime import date, timedelta

from monitor.explain.credit import steps
from monitor.explain.seats import apportion
from monitor.report import dots, votes
from monitor.report.bars import waterfall
from monitor.report.exhibit import Exhibit
from monitor.report.history import DailyHistory
from monitor.report.incident import ReportedIncident
from monitor.report.subject import Subject
from monitor.wording import day_words, days_words

SEATS = 100
DRIFT_ROWS = 8
_SUBJECTS = {"input": "input", "prediction": "prediction", "shap_loss": "SHAP loss"}
_METHODS = {"wasserstein": "Wasserstein", "jensenshannon": "Jensen–Shannon", "missing_share": "missing share"}


def loss_bridge(
    history: DailyHistory, before: Sequence[date], days: Sequence[date], blamed: Sequence[str], ends: tuple[str, str]
) -> list[Exhibit]:
    start, finish = history.loss(before), history.loss(days)
    if start is None or finish is None:
        return []
    named = steps(history.clear_changes(before, days, blamed), 6)
    named.append(("everything else", finish - start - sum(change for _, change in named)))
    serving = " the logged predictions that are not the model's," * history.has_mismatches([*before, *days])
    caption = (
        f"Change in mean SHAP loss of all rows, from {days_words(before[0], before[-1])} (“{ends[0]}”) "
        f"to {days_words(days[0], days[-1])} (“{ends[1]}”). “Everything else” "
        f"is the features that stayed within their noise,{serving} and the labels themselves."
    )
    return [Exhibit("What each feature added", caption, bars=[waterfall(start, named, ends)])]


def seats_by_importance(history: DailyHistory, days: Sequence[date]) -> list[Exhibit]:
    version = history.main_version(days)
    days = history.served_by(version, days)
    before, later = (apportion(side, SEATS).seats for side in votes.by_shap(history, version, days))
    caption = (
        f"{SEATS} seats shared by D'Hondt's method, with mean |SHAP| as the votes. Seats show what the model leans "
        "on, not whether it is right."
    )
    chart = dots.parliaments({"Reference": before, days_words(days[0], days[-1]): later})
    return [Exhibit("Seats by importance", caption, [chart])]


def seats_by_loss(history: DailyHistory, incident: ReportedIncident) -> list[Exhibit]:
    added = votes.by_added_loss(history, incident)
    if not any(added.values()):
        return []
    parliament = apportion(added, SEATS)
    caption = f"{SEATS} seats shared by D'Hondt's method, with each feature's clear rise in SHAP loss as its votes."
    return [Exhibit("Seats by added loss", caption, [dots.parliaments({"": parliament.seats})])]


def drift_scores(subject: Subject, days: Sequence[date], blamed: Sequence[str]) -> list[Exhibit]:
    title = "Evidently's drift scores"
    # A day's scores are those of the week up to it, most of which should lie in the range.
    scores = subject.drift(min(days[0] + timedelta(days=3), days[-1]), days[-1])
    if not scores:
        command = f"monitor drift {shlex.quote(subject.name)} --day {days[-1]}"
        return [
            Exhibit(title, "These days were not tested. To add the scores, run", command=command)
        ] * subject.has_project
    tested = [each for each in scores if each["version"] == scores[0]["version"] and each["score"] is not None]
    rows = [
        [
            each["name"],
            f"{_SUBJECTS[each['subject']]}, {_METHODS[each['method']]}",
            f"{each['score']:.2f} {'drifted' if each['drifted'] else 'steady'}",
        ]
        for each in sorted(tested, key=lambda each: each["name"] not in blamed)[:DRIFT_ROWS]
    ]
    caption = (
        f"The week to {day_words(scores[0]['day'])} against the reference: {sum(each['drifted'] for each in tested):,} "
        f"of {len(tested):,} columns drifted. These tests say nothing of harm, and never page."
    )
    return [Exhibit(title, caption, table=[["Column", "Test", "Score"], *rows])]
