"""How the model is doing: its newest metrics and the reference's, over time and by segment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np

from monitor.errors import InputError, MonitorError
from monitor.explain.background import caveat_of
from monitor.explain.words import loss_words
from monitor.incidents.label_errors import of_label
from monitor.performance.metrics import TITLES
from monitor.performance.periods import Every, PeriodPerformance
from monitor.report import day_evidence
from monitor.report.exhibit import Exhibit, attempted
from monitor.report.history import RECENT_DAYS, DailyHistory
from monitor.report.packing import packed
from monitor.report.subject import PerformanceReader
from monitor.report.versions import versions_of
from monitor.wording import apart, day_words, days_words, listed, percent, printable, rough, to_scale

DAILY_ENTRIES = 20_000  # days × values of all segments; beyond it they come by week only
_BY_SEGMENT = ("mae", "bias", "loss", "roc_auc", "accuracy")


@dataclass
class Overview:
    """The part of the report that does not depend on one incident."""

    loss: str = ""  # its name
    caveat: str = ""  # on its SHAP values
    sentences: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # days on which the figures mislead
    series: dict[str, Any] | None = None  # for the page's script
    tables: list[Exhibit] = field(default_factory=list)
    details: list[Exhibit] = field(default_factory=list)


@dataclass(frozen=True)
class ShownPeriod:
    """Days whose metrics are shown as one."""

    first: date
    last: date
    is_estimate: bool = False
    is_reference: bool = False

    @property
    def name(self) -> str:
        """Its days. A report is read later than it is written, and labels come late, so nothing is called "now"."""
        return "Reference" if self.is_reference else str(self) + ", estimated" * self.is_estimate

    def numbers(self, entry: PeriodPerformance) -> dict[str, float | None]:
        return entry.estimated if self.is_estimate else entry.metrics

    def cell(self, entry: PeriodPerformance, name: str, with_interval: bool = False) -> str:
        """With as many digits as its interval bears out."""
        value, interval = self.numbers(entry)[name], None if self.is_estimate else entry.intervals[name]
        if value is None or not interval:
            return "–" if value is None else "+" * (name == "bias" and value > 0) + rough(value)
        middle, *ends = (to_scale(each, (interval[1] - interval[0]) / 3, name == "bias") for each in (value, *interval))
        return f"{middle} ({' to '.join(ends)})" if with_interval else middle

    def __str__(self) -> str:
        return days_words(self.first, self.last)


def overview_of(history: DailyHistory, in_depth: bool) -> Overview:
    overview, subject, newest = Overview(), history.subject, _newest_days(history)
    try:
        explainer = history.newest_version.explainer()
        overview.loss, overview.caveat = loss_words(explainer.loss_name), caveat_of(explainer)
    except (InputError, MonitorError) as error:
        overview.tables.append(Exhibit.missing("The model itself", error))
    if subject.performance:
        periods = _periods(history, newest)
        whole = {
            each: found[0] for each in periods if (found := subject.performance(None, None, each.first, each.last))
        }
        whole = {
            each: entry for each, entry in whole.items() if any(x is not None for x in each.numbers(entry).values())
        }
        overview.sentences = _sentences(history, whole)
        if whole:
            overview.series = _series(history, subject.performance)
            overview.tables.append(_all_rows(whole))
            overview.tables += [
                _by_segment(subject.performance, name, list(whole)) for name in subject.settings.segments
            ]
    overview.sentences = overview.sentences or [_loss_sentence(history, newest)]
    overview.doubts = list(_doubts(history))
    overview.tables += versions_of(history)
    if in_depth and newest:
        blamed = [
            name for each in history.incidents if each.is_open and each.origin != "serving" for name in each.blamed
        ]
        reference = history.reference_days(history.newest_version)
        overview.details += day_evidence.loss_bridge(history, reference, newest, blamed, ("Reference", "Later"))
        overview.details += attempted("Seats by importance", lambda: day_evidence.seats_by_importance(history, newest))
        overview.details += day_evidence.drift_scores(subject, [newest[0], history.days.index[-1]], blamed)
    return overview


def _doubts(history: DailyHistory) -> Iterator[str]:
    for each in (each for each in history.incidents if each.is_page and not each.is_withdrawn):
        during = f"On the days of incident {each.id}, from {day_words(each.started_on)},"
        if each.origin == "label":
            yield f"{during} these figures rest on labels that look broken."
        elif each.origin == "serving" and not each.has_added_loss:
            yield f"{during} rows without a logged prediction count with the model's own, which nobody may have got."


def _onset(history: DailyHistory) -> date:
    """Of the newest page that is going on. Earlier days would dilute what it does."""
    return max((each.started_on for each in history.incidents if each.is_page and not each.ended_on), default=date.min)


def _newest_days(history: DailyHistory) -> list[date]:
    recent = history.recent_days()
    return [day for day in recent if day >= _onset(history)] or recent


def _periods(history: DailyHistory, newest: Sequence[date]) -> list[ShownPeriod]:
    reference, days = history.newest_version.reference, history.days
    found = [ShownPeriod(reference.start, reference.end, is_reference=True)]
    labelled = [day for day in newest if days.at[day, "labelled"]]
    if labelled:
        found.append(ShownPeriod(labelled[0], labelled[-1]))
    waiting = [day for day in days.index[-RECENT_DAYS:] if day > found[-1].last and day >= _onset(history)]
    return found + ([ShownPeriod(waiting[0], waiting[-1], is_estimate=True)] if waiting else [])


def _sentences(history: DailyHistory, whole: dict[ShownPeriod, PeriodPerformance]) -> list[str]:
    settings = history.subject.settings
    key = {"regression": "mae", "binary": "roc_auc"}.get(settings.task, "accuracy")
    words = {
        "mae": "predictions{label} were off by {value} on average",
        "roc_auc": "the model ranked a positive row above a negative one in {value} of pairs (ROC AUC)",
        "accuracy": "{value} of predictions{label} were right",
    }[key]
    known = {each: value for each, entry in whole.items() if (value := each.numbers(entry)[key]) is not None}
    usual, sentences = next((value for each, value in known.items() if each.is_reference), None), []
    for each in (each for each in known if not each.is_reference):
        size, other = (
            apart(known[each], usual or 0.0) if key == "mae" else (percent(known[each]), percent(usual or 0.0))
        )
        sentences.append(
            f"{'From' if each.last > each.first else 'On'} {each}, "
            + words.format(
                label=of_label(settings.columns.label or ""), value="an estimated " * each.is_estimate + size
            )
            + f", against {other} on the reference" * (usual is not None)
            + (". Those days still wait for labels." if each.is_estimate else ".")
        )
    return sentences


def _loss_sentence(history: DailyHistory, newest: Sequence[date]) -> str:
    """What can be said where the other metrics are unknown."""
    loss, usual = history.loss(newest), history.loss(history.reference_days(history.newest_version))
    if not history.subject.settings.columns.label:
        return "The model has no labels, so its errors are not known."
    if loss is None or usual is None:
        return "No day after the reference has been measured with labels yet."
    later, earlier = apart(loss, usual)
    return f"Over {days_words(newest[0], newest[-1])}, the mean loss was {later}, against {earlier} on the reference."


def _all_rows(whole: dict[ShownPeriod, PeriodPerformance]) -> Exhibit:
    names = next(iter(whole.values())).metrics
    table = [["Metric", *(each.name for each in whole)], ["Rows", *(f"{entry.rows:,}" for entry in whole.values())]]
    table += [[TITLES[name], *(each.cell(whole[each], name, True) for each in whole)] for name in names]
    caption = (
        "".join(f"The reference is {each}. " for each in whole if each.is_reference) + "In brackets, 95% intervals."
    )
    if any(each.is_estimate and entry.includes_harm for each, entry in whole.items()):
        caption += " The estimate includes the harm of the broken input."
    return Exhibit("All rows", caption, table=table, wide=True)


def _by_segment(read: PerformanceReader, segment: str, periods: list[ShownPeriod]) -> Exhibit:
    title = f"By {listed([segment])}"
    entries = {
        each: {
            entry.segment: entry for entry in read(segment, None, each.first, each.last) if entry.segment is not None
        }
        for each in periods
    }
    newest = periods[-1]
    if not entries[newest]:
        return Exhibit(title, "These days were not measured by this segment.")
    names = [name for name in _BY_SEGMENT if name in next(iter(entries[newest].values())).metrics]
    values = sorted(entries[newest], key=lambda value: -(newest.numbers(entries[newest][value])["loss"] or 0))
    table = [
        [value, each.name, f"{own[value].rows:,}", *(each.cell(own[value], name) for name in names)]
        for value in values
        for each, own in entries.items()
        if value in own
    ]
    heading = [listed([segment]), "When", "Rows", *(TITLES[name] for name in names)]
    return Exhibit(title, "Highest loss first.", table=[heading, *table], wide=True)


def _series(history: DailyHistory, read: PerformanceReader) -> dict[str, Any] | None:
    """For each value and metric four series: the metric, the ends of its interval, and its estimate."""
    first, last = history.days.index[[0, -1]]
    tables, names, room = [], [], DAILY_ENTRIES
    for place, by in enumerate([None, *history.subject.settings.segments]):
        weekly = read(by, "week", first, last)
        room -= 7 * len(weekly) * bool(by)
        every: Every
        for every in ("day", "week") if room >= 0 or not by else ("week",):
            entries = weekly if every == "week" else read(by, every, first, last)
            if not entries:
                return None
            # The metric that needs no explaining comes first.
            names = sorted(entries[0].metrics, key=lambda name: name == "loss")
            tables.append({"by": place, "every": every} | _series_table(entries, names, by))
    return {"metrics": [TITLES[name] for name in names], "tables": tables}


def _series_table(entries: Sequence[PeriodPerformance], names: list[str], by: str | None) -> dict[str, Any]:
    starts = {start: k for k, start in enumerate(sorted({entry.start for entry in entries}))}
    known = [entry for entry in entries if by is None or entry.segment is not None]
    sizes: dict[str | None, int] = {}
    for entry in known:
        sizes[entry.segment] = sizes.get(entry.segment, 0) + entry.rows
    values = {value: k for k, value in enumerate(sorted(sizes, key=lambda value: -sizes[value]))}
    series = np.full((len(values), len(names), 4, len(starts)), np.nan)
    for entry in known:
        series[values[entry.segment], :, :, starts[entry.start]] = [
            [entry.metrics[name], *(entry.intervals[name] or (None, None)), entry.estimated[name]] for name in names
        ]
    return {
        "starts": [start.isoformat() for start in starts],
        "values": ["all rows" if value is None else printable(value) for value in values],
        "series": packed(series),
    }
