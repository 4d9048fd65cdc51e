"""The monitoring figure: the total loss and, under it, each blamed feature's SHAP loss by the feature's value."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from monitor.arrays import Floats
from monitor.config.settings import Span
from monitor.explain.plots.style import COLOURS, GREY, INK, MARKERS, MUTED, PANEL, SMALL, figure, heading, text, tidy
from monitor.explain.words import value_words
from monitor.report.by_value import ByValue

MAX_VALUES = 3
FLAG_VALUES = ("1", "0", "(missing)", "(unseen)")
WEEK = 7


@dataclass(frozen=True)
class Spell:
    onset: date
    recovery: date | None
    ending: str  # the word for its end


@dataclass(frozen=True)
class FeatureTrack:
    name: str
    split: ByValue
    spells: Sequence[Spell]
    concerned: Sequence[str]  # the values that the incidents name


def _smoothed(means: pd.Series, weights: pd.Series) -> pd.Series:
    """The mean of the week around each day."""
    week = {"window": WEEK, "center": True, "min_periods": 1}
    return (means * weights).rolling(**week).sum() / weights.where(means.notna()).rolling(**week).sum()


def timeline(
    total: pd.DataFrame, reference: Span, tracks: Sequence[FeatureTrack], spells: Sequence[Spell], width: float
) -> Figure:
    """`total` has a row for every day, with its `loss` and `weight`. `spells` are those that blame no feature."""
    canvas = figure(1.75 + 1.32 * len(tracks) + 0.15 * len(tracks) * (width <= PANEL), width=width)
    panels = canvas.subplots(1 + len(tracks), sharex=True, squeeze=False)[:, 0]
    days = date2num(total.index)
    _draw_total(panels[0], total, reference)
    _mark(panels[0], spells, days, width)
    for axes, track in zip(panels[1:], tracks, strict=True):
        _draw_track(axes, track, reference, width)
        _mark(axes, track.spells, days, width)
    for axes in panels:
        axes.axvspan(*(date2num([reference.start, reference.end]) + np.array([-0.5, 0.5])), color="#f1f3f6", zorder=0)
    panels[0].set_xlim(days[0] - 1, days[-1] + 1)
    date_axis(panels[-1], width)
    return canvas


def date_axis(axes: Axes, width: float) -> None:
    locator = AutoDateLocator(minticks=2, maxticks=int(1.4 * width))
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))


def _draw_total(axes: Axes, total: pd.DataFrame, reference: Span) -> None:
    heading(tidy(axes, "y"), "Total loss")
    _draw_series(axes, [("", total["loss"], total["weight"], INK, "o")], reference, room=1.0)
    axes.set_ylim(bottom=0)
    start = max(pd.Timestamp(reference.start), total.index[0])
    if start <= pd.Timestamp(reference.end):
        place = (date2num(start + pd.Timedelta(days=1)), 0.97)
        axes.text(*place, "reference", transform=axes.get_xaxis_transform(), va="top", size=SMALL, color=MUTED)


def _draw_track(axes: Axes, track: FeatureTrack, reference: Span, width: float) -> None:
    tidy(axes, "y").axhline(0, color=MUTED, linewidth=0.7)
    groups = _telling_values(track)
    series = [
        (label, *track.split.pooled(values), COLOURS[place], MARKERS[place])
        for place, (label, values) in enumerate(groups.items())
    ]
    if rest := [value for value in track.split.values if not any(value in values for values in groups.values())]:
        series.append((rest[0] if len(rest) == 1 else "others", *track.split.pooled(rest), GREY, "o"))
    _draw_series(axes, series, reference, room=0.12)
    narrow = width <= PANEL
    title = text(f"SHAP loss of {track.name}", 40)
    axes.set_title(title, loc="left", fontsize=9.5, fontweight="bold", color=INK, pad=19 if narrow else 6)
    axes.legend(
        axes.collections[: len(series)],
        [text(value_words(entry[0]), 6 + 28 // len(series) if narrow else 18) for entry in series],
        loc="lower left" if narrow else "lower right",
        bbox_to_anchor=(0 if narrow else 1, 1),
        ncols=len(series),
        frameon=False,
        fontsize=SMALL - narrow,
        markerscale=2,
        handletextpad=0,
        columnspacing=0.5,
        borderaxespad=0,
        borderpad=0.2,
    ).set_in_layout(False)


def _telling_values(track: FeatureTrack) -> dict[str, list[str]]:
    """What gets a colour: the values that the incidents name, or else those whose SHAP loss moved most in a spell."""
    split = track.split
    if set(split.values) <= set(FLAG_VALUES):  # a flag that is on has the same colour in every panel
        return {value: [value] for value in FLAG_VALUES if value in split.values}
    named = [value for value in split.values if value in track.concerned]
    if len(named) > MAX_VALUES:
        return {f"{len(named)} values concerned": named}
    if not named:
        days, during = split.rows.index, np.zeros(len(split.rows), dtype=bool)
        for spell in track.spells:
            during |= (days >= pd.Timestamp(spell.onset)) & (days < pd.Timestamp(spell.recovery or date.max))
        change = split.mean_over(days[during]) - split.mean_over(days[~during]).fillna(0)
        named = list((change * split.shares(days[during])).fillna(0).abs().nlargest(MAX_VALUES).index)
    return {value: [value] for value in named}


def _draw_series(
    axes: Axes, series: Sequence[tuple[str, pd.Series, pd.Series, str, str]], reference: Span, room: float
) -> None:
    """Days as dots and weeks as a line, shaded down to the reference's mean. Far-out days are drawn at the edge."""
    known = [means.dropna() for _, means, *_ in series if means.notna().any()]
    if not known:
        axes.text(0.5, 0.5, "no labels yet", transform=axes.transAxes, ha="center", color=MUTED)
        return
    # Medians, so that a short spell sets the scale and one absurd day does not.
    steady = pd.concat([means.rolling(min(5, len(means)), center=True).median() for means in known])
    margin = room * (steady.max() - steady.min()) or abs(steady.max()) or 1.0
    low, high = steady.min() - margin, steady.max() + margin
    days = date2num(series[0][1].index)
    for _, means, _, colour, marker in series:
        axes.scatter(days, means.clip(low, high), s=7, c=colour, marker=marker, alpha=0.4, lw=0, rasterized=True)
    for _, means, weights, colour, _ in series:
        # The line bridges a weekend without rows, but not a longer gap.
        near = {"window": 3, "center": True, "min_periods": 1}
        weekly = _smoothed(means, weights).where(means.notna().rolling(**near).max().rolling(**near).min() > 0)
        weekly = weekly.clip(low, high)
        axes.plot(days, weekly, color=colour, linewidth=1.5)
        usual = weekly[pd.Timestamp(reference.start) : pd.Timestamp(reference.end)].mean()
        axes.fill_between(days, usual, weekly, color=colour, alpha=0.25, lw=0)
    axes.set_ylim(low - 0.04 * (high - low), high + 0.2 * (high - low))


def _mark(axes: Axes, spells: Sequence[Spell], days: Floats, width: float) -> None:
    for spell in spells:
        onset, end = date2num([spell.onset, spell.recovery or spell.onset]) - 0.5
        end = end if spell.recovery else days[-1] + 1
        axes.axvspan(onset, end, color="#fdf4e9", zorder=0.1)
        marks = [(onset, f"onset {spell.onset.day} {spell.onset:%b}", -1)]
        if spell.recovery:
            marks.append((end, f"{spell.ending} {spell.recovery.day} {spell.recovery:%b}", 1))
        for day, words, outwards in marks:
            if not days[0] - 1 <= day <= days[-1] + 1:
                continue
            axes.axvline(day, color=INK, linewidth=0.9, linestyle=(0, (3, 2)))
            free_inches = (days[-1] - day if outwards > 0 else day - days[0]) / len(days) * (width - 0.7)
            # Without room on the outer side, the words go to the inner one, and below the other mark's.
            side, height = (outwards, 1) if free_inches > 0.075 * len(words) else (-outwards, 0)
            axes.annotate(
                words,
                (day, height),
                (4 * side, -1 if height else 2),
                xycoords=axes.get_xaxis_transform(),
                textcoords="offset points",
                ha="left" if side > 0 else "right",
                va="top" if height else "bottom",
                size=SMALL,
                color=INK,
            ).set_in_layout(False)
