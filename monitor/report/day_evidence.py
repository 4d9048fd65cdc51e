"""Evidence from the stored days, which cover every row."""

from collections.abc import Sequence
from datetime import date, timedelta

import numpy as np
import pandas as pd

from monitor.explain.credit import steps
from monitor.explain.plots.bars import before_and_after
from monitor.explain.plots.waterfall import waterfall
from monitor.explain.words import percent, value_words
from monitor.report.by_value import on_calendar
from monitor.report.exhibit import Exhibit
from monitor.report.figures.heatmap import REACH, heatmap
from monitor.report.figures.timeline import FeatureTrack, Spell, timeline
from monitor.report.history import History
from monitor.report.incident import Reported
from monitor.report.verdict import day_words, listed, span_words
from monitor.store.results.drift import scores_of

TRACKS = 6
TRACKS_AN_INCIDENT = 3
HEAT_ROWS = 12
VALUES = 6
DRIFT_ROWS = 8
RENAMED = "(renamed)"
_SUBJECTS = {"input": "input", "prediction": "prediction", "shap_loss": "SHAP loss"}
_METHODS = {"wasserstein": "Wasserstein", "jensenshannon": "Jensen–Shannon", "missing_share": "missing share"}


def shown_days(history: History, incidents: Sequence[Reported], to_the_end: bool) -> pd.DatetimeIndex:
    """Enough days around the incidents to see what is usual, and not so many that a short one vanishes."""
    newest = history.days.index[-1]
    first = min([incident.started_on - timedelta(days=150) for incident in incidents] or [newest])
    last = max([(incident.ended_on or newest) + timedelta(days=45) for incident in incidents] or [newest])
    return (
        history.calendar(min(first, newest - timedelta(days=365)), newest)
        if to_the_end
        else history.calendar(first, last)
    )


def monitoring_figure(history: History, incidents: Sequence[Reported], calendar: pd.DatetimeIndex) -> Exhibit:
    names = list(dict.fromkeys(name for each in incidents for name in each.blamed[:TRACKS_AN_INCIDENT]))[:TRACKS]
    in_time = sorted(incidents, key=lambda incident: incident.started_on)
    tracks = []
    for name in dict.fromkeys(name for incident in in_time for name in incident.blamed if name in names):
        own = [incident for incident in in_time if name in incident.blamed]
        if (split := history.by_value(name)).values:
            concerned = [value for incident in own for value in history.concerned(incident, name)]
            repairs = [each.repair for each in own if each.repair and each.blamed[0] == name]
            if old_names := [old for repair in repairs for old in repair.old_names.values()]:
                # One line through the change of name; else "others" would jump as these rows leave it.
                split, concerned = split.merged([*old_names, "(unseen)"], RENAMED), [*concerned, RENAMED]
            tracks.append(FeatureTrack(name, split.on(calendar), _spells(own), concerned))
    total = on_calendar(history.days, calendar)
    whole = _spells([incident for incident in in_time if not incident.blamed])
    caption = "Dots are days, far-out ones drawn at the edge; lines are weekly means, shaded from the reference's."
    if tracks:
        caption += " Each blamed feature is split by its value. Below zero, it lowers the loss; a rise is harm."
    if history.judged_through and history.judged_through < calendar[-1].date():
        caption += f" Days after {day_words(history.judged_through)} still wait for labels, and may change."
    return Exhibit.wide(
        "Loss over time", caption, lambda width: timeline(total, history.reference, tracks, whole, width)
    )


def _spells(incidents: Sequence[Reported]) -> list[Spell]:
    return [Spell(each.started_on, each.ended_on, "recovery" if each.recovered_on else "closed") for each in incidents]


def heat_map(history: History, incidents: Sequence[Reported], calendar: pd.DatetimeIndex) -> Exhibit:
    blamed = [name for incident in incidents for name in incident.blamed[:TRACKS_AN_INCIDENT]]
    names = list(dict.fromkeys([*blamed, *history.loudest(list(calendar.date), HEAT_ROWS)]))[:HEAT_ROWS]
    daily = on_calendar(history.deviations(names), calendar).clip(-REACH, REACH)
    near = daily.rolling(5, center=True, min_periods=1)
    deviations = (near.sum() / np.sqrt(near.count())).where(daily.notna())
    caption = "SHAP loss of the five days around each day, in standard deviations from the reference. Grey: no labels."
    if len(names) < len(history.features):
        caption += f" Of {len(history.features):,} features, these {len(names)} were blamed or strayed most."
    return Exhibit.wide("Feature by day", caption, lambda width: heatmap(deviations, width))


def loss_bridge(history: History, days: Sequence[date], blamed: Sequence[str], end: str) -> list[Exhibit]:
    before, after = history.loss(history.reference_days), history.loss(days)
    if before is None or after is None:
        return []
    named = steps(history.clear_changes(days, blamed), 6)
    named.append(("everything else", after - before - sum(change for _, change in named)))
    caption = (
        f"Change in mean SHAP loss over {span_words(days)}. “Everything else” is the features that stayed within "
        "their noise, and the labels themselves."
    )
    figure = waterfall(before, named, "mean loss", ends=("Reference", end))
    return [
        Exhibit.of(f"From the reference's loss to {'today' if end == 'Now' else 'the incident'}'s", caption, figure)
    ]


def by_value(history: History, incident: Reported, name: str, days: Sequence[date]) -> list[Exhibit]:
    split = history.by_value(name)
    if not split.values or not days:
        return []
    before, after = split.mean_over(history.reference_days), split.mean_over(days)
    share_before, share_after = split.shares(history.reference_days), split.shares(days)
    moved = (after.fillna(0) * share_after - before.fillna(0) * share_before).abs()
    moved += moved.max() * moved.index.isin(history.concerned(incident, name))
    moved = moved[share_before + share_after > 0]
    shown = moved.index[moved.index.isin(moved.nlargest(VALUES).index)]
    shares = [dict.fromkeys(map(percent, (share_before[value], share_after[value]))) for value in shown]
    notes = [f"{' → '.join(share)} of rows" for share in shares]
    caption = "Mean SHAP loss of the rows with each value."
    if len(shown) < len(moved):
        caption += f" Of {len(moved)} values, these {len(shown)} are concerned or moved most."
    figure = before_and_after(
        [value_words(value) for value in shown],
        before[shown].to_numpy(),
        after[shown].to_numpy(),
        "SHAP loss",
        notes=notes,
    )
    return [Exhibit.of(f"{listed([name])} by value", caption, figure)]


def drift_scores(history: History, days: Sequence[date], blamed: Sequence[str], command: str) -> list[Exhibit]:
    title = "Evidently's drift scores"
    if not days:
        return []
    day = history.drift_day(days[0], days[-1])
    if day is None:
        return [
            Exhibit(title, "These days were not tested. To add the scores, run", command=f"{command} --day {days[-1]}")
        ]
    with history.project.database.read() as connection:
        scores = scores_of(connection, history.record.model, day, day)
    tested = [each for each in scores if each["version"] == history.record.version and each["score"] is not None]
    shown = sorted(tested, key=lambda each: each["name"] not in blamed)[:DRIFT_ROWS]
    rows = [
        [
            each["name"],
            f"{_SUBJECTS[each['subject']]}, {_METHODS[each['method']]}",
            f"{each['score']:.2f} {'drifted' if each['drifted'] else 'steady'}",
        ]
        for each in shown
    ]
    caption = (
        f"The week to {day_words(day)} against the reference: {sum(each['drifted'] for each in tested):,} of "
        f"{len(tested):,} columns drifted. These tests compare distributions and say nothing of harm; they never page."
    )
    return [Exhibit(title, caption, table=[["Column", "Test", "Score"], *rows])]
