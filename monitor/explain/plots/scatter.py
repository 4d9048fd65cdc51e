"""One dot a row: the summary (beeswarm) plot and the dependence plot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType
from scipy.stats import rankdata

from monitor.arrays import Floats
from monitor.explain.bins import bin_values, is_continuous, is_number
from monitor.explain.plots.style import COLOURS, GREY, INK, LOW_TO_HIGH, MUTED, SMALL, figure, name_rows, text, tidy
from monitor.wording import number

MAX_LEVELS = 7
CATEGORY_COLOURS = COLOURS[2:5]  # not those of low and high


@dataclass(frozen=True)
class Shades:
    """A colour for each row, and what the colours mean."""

    colours: Floats
    key: dict[str, ColorType]


def shades(frame: pd.DataFrame, columns: Sequence[str], named: Sequence[str] | None = None) -> Shades:
    """A number goes from low to high. Of a category, the `named` values get a colour, by default the commonest."""
    if is_number(frame, columns):
        values = frame[columns[0]].to_numpy(float, na_value=np.nan)
        known = ~np.isnan(values)
        colours = np.tile(to_rgba("black"), (len(values), 1))
        if known.any():
            ranks = rankdata(values[known])
            colours[known] = LOW_TO_HIGH(np.round(4 * (ranks - ranks.min()) / (np.ptp(ranks) or 1.0)) / 4)
        key: dict[str, ColorType] = {"low": LOW_TO_HIGH(0.0), "high": LOW_TO_HIGH(1.0)}
        return Shades(colours, key | ({} if known.all() else {"missing": "black"}))
    colours, binned = np.tile(to_rgba(GREY), (len(frame), 1)), bin_values(frame, columns)
    common = [binned.labels[code] for code in np.argsort(-np.bincount(binned.codes), kind="stable")]
    key = dict(zip([label for label in common if named is None or label in named], CATEGORY_COLOURS, strict=False))
    for label, colour in key.items():
        colours[binned.codes == binned.labels.index(label)] = to_rgba(colour)
    return Shades(colours, key | ({"other": GREY} if len(common) > len(key) else {}))


def beeswarm(values: Mapping[str, Floats], shading: Mapping[str, Shades], rows: slice, title: str) -> Figure:
    """SHAP loss values by feature, of some of the rows but on the scale of all.

    The axis is even where the first feature's values lie and logarithmic beyond, since others may be far louder.
    """
    canvas = figure(1.1 + 0.33 * len(values), title)
    axes = tidy(canvas.subplots(), "x")
    limits = np.array(
        [min(0, *(own.min() for own in values.values())), max(0, *(own.max() for own in values.values()))]
    )
    reach = np.abs(limits).max() or 1.0
    near = 10 ** np.round(np.log10(max(np.quantile(np.abs(next(iter(values.values()))), 0.99) / 2, reach / 1000)))
    axes.set_xscale("symlog", linthresh=near, linscale=1.2)
    ticks = [tick for tick in near * np.array([-1000, -100, -10, -1, 0, 1, 10, 100]) if limits[0] <= tick <= limits[1]]
    axes.set_xticks(ticks, [_compact(tick) for tick in ticks])
    axes.minorticks_off()
    rng = np.random.default_rng(0)
    scale = axes.xaxis.get_transform()
    low, high = scale.transform(limits)
    edges = np.linspace(low, high, 80)
    for row, name in enumerate(values):
        own = values[name][rows]
        places = np.searchsorted(edges, scale.transform(own))
        crowd = np.sqrt(np.bincount(places)[places])
        spread = rng.uniform(-0.4, 0.4, len(own)) * crowd / crowd.max()
        _dots(axes, own, row + spread, shading[name].colours[rows], 2.3)
    axes.axvline(0, color=MUTED, linewidth=0.8)
    name_rows(axes, list(values), 20)
    axes.set_xlabel("SHAP loss (right of zero adds loss)")
    axes.update_datalim([(limits[0], 0), (limits[1], 0)])
    _legend(canvas, {label: colour for each in shading.values() for label, colour in each.key.items()}, None)
    return canvas


def _compact(value: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return number(value / size) + letter
    return number(value)


def dependence(
    frame: pd.DataFrame,
    name: str,
    columns: Sequence[str],
    values: Floats,
    split: int,
    partner: tuple[str, Shades] | None,
    named: Sequence[str] = (),
) -> Figure:
    """A feature's SHAP loss against its value, in the first `split` rows and in the others."""
    canvas = figure(3.0, name)
    panels = canvas.subplots(1, 2, sharex=True, sharey=True)
    places, ticks = _places(frame, columns, values, split, named)
    spread = np.random.default_rng(0).uniform(-0.3, 0.3, len(places)) if ticks else 0
    colours = partner[1].colours if partner else np.tile(to_rgba(COLOURS[1]), (len(frame), 1))
    for axes, rows, title in zip(panels, (slice(split), slice(split, None)), ("Reference", "Incident"), strict=True):
        tidy(axes, "y" if ticks else "xy").axhline(0, color=MUTED, linewidth=0.8)
        _dots(axes, (places + spread)[rows], values[rows], colours[rows], 2.8)
        axes.set_title(title, fontsize=SMALL, color=INK)
        if ticks:
            slant = {"rotation": 90} if len(ticks) * max(map(len, ticks)) > 21 else {}
            axes.set_xticks(range(len(ticks)), [text(tick, 14) for tick in ticks], **slant)
            means = pd.Series(values[rows]).groupby(places[rows]).mean()
            axes.hlines(means, means.index - 0.4, means.index + 0.4, color=INK, linewidth=1.5, zorder=3)
    # A handful of wild rows must not flatten the rest.
    low, high = np.quantile(values, [0.001, 0.999])
    if 0 < 3 * (high - low) < np.ptp(values):
        panels[0].set_ylim(low - 0.3 * (high - low), high + 0.3 * (high - low))
    panels[0].set_ylabel("SHAP loss")
    if partner:
        _legend(canvas, partner[1].key, f"Colour: {partner[0]}")
    return canvas


def _places(
    frame: pd.DataFrame, columns: Sequence[str], values: Floats, split: int, named: Sequence[str]
) -> tuple[Floats, list[str]]:
    """A number stands at its value. With gaps it is binned, so that the missing rows have a place too."""
    if is_continuous(frame, columns, MAX_LEVELS) and np.isfinite(frame[columns[0]].to_numpy(float)).mean() > 0.99:
        return frame[columns[0]].to_numpy(float), []
    binned = bin_values(
        frame, columns, fitted_rows=split, parts=4 if is_continuous(frame, columns, MAX_LEVELS) else MAX_LEVELS
    )
    sign = np.where(np.arange(len(frame)) < split, -1 / split, 1 / (len(frame) - split))
    moved = np.abs(np.bincount(binned.codes, sign * values))
    moved[[code for code in range(len(moved)) if binned.labels[code] in named]] = np.inf
    present = np.unique(binned.codes)
    shown = np.sort(present[np.argsort(-moved[present], kind="stable")[: MAX_LEVELS - 1]])
    place_of = np.full(len(binned.labels), float(len(shown)))
    place_of[shown] = np.arange(len(shown))
    return place_of[binned.codes], [binned.labels[code] for code in shown] + ["others"] * (len(present) > len(shown))


def _dots(axes: Axes, x: Floats, y: Floats, colours: Floats, size: float) -> None:
    # Rare colours go on top, or the common ones would bury them. A line's markers draw far faster than a scatter's.
    _, first, kinds, counts = np.unique(
        colours @ [1, 2, 4, 8], return_index=True, return_inverse=True, return_counts=True
    )
    for kind in np.argsort(-counts, kind="stable"):
        own, colour = kinds == kind, colours[first[kind]]
        axes.plot(x[own], y[own], "o", color=colour, markersize=size, markeredgewidth=0, alpha=0.7, rasterized=True)


def _legend(canvas: Figure, key: Mapping[str, ColorType], title: str | None) -> None:
    canvas.legend(
        [Line2D([], [], linestyle="", marker="o", markersize=5, color=colour) for colour in key.values()],
        [text(label, 14) for label in key],
        title=title and text(title, 40),
        title_fontsize=SMALL,
        loc="outside lower center",
        ncols=4,
        frameon=False,
        fontsize=SMALL,
        handletextpad=0,
        columnspacing=0.8,
    )
