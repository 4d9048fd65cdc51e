"""Charts with one dot for each row or seat, as data for the page's script."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from monitor.arrays import Floats, Ints
from monitor.explain.bins import bin_values, is_continuous, is_number
from monitor.explain.clusters import Clusters
from monitor.explain.plots.layouts import COLOURS, DOWN, GREY, UP, seat_blocks, seat_places
from monitor.report.exhibit import Chart
from monitor.report.packing import packed
from monitor.wording import number, percent, printable

MAX_LEVELS = 7
_STEPS = 500  # across a panel; dots that fall on one step are drawn once
_LOW_TO_HIGH = (DOWN, "#5a96ba", "#b4b9c2", "#c48c61", UP)
_CATEGORY_COLOURS = COLOURS[2:5]  # not those of low and high
_SIDES = ("Reference", "Incident")


@dataclass(frozen=True)
class Shades:
    """A colour for each row, and what the colours mean."""

    colours: np.ndarray
    key: dict[str, str]


@dataclass(frozen=True)
class Axis:
    """Without `ticks`, the script chooses round ones."""

    low: float
    high: float
    title: str = ""
    ticks: Sequence[tuple[float, str]] | None = None

    @classmethod
    def around(cls, values: Floats, title: str = "", ticks: Sequence[tuple[float, str]] | None = None) -> "Axis":
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        room = 0.04 * (high - low) or 1.0
        return cls(low - room, high + room, printable(title, 40), ticks)

    def steps(self, values: Floats) -> Floats:
        return np.round(_STEPS * (values - self.low) / (self.high - self.low))


def _panel(title: str, x: Axis, y: Axis, across: Floats, up: Floats, colours: np.ndarray) -> dict[str, Any]:
    """Rare colours go on top, or the common ones would bury them."""
    places = np.column_stack([x.steps(across), y.steps(up)])
    shown = ((places >= 0) & (places <= _STEPS)).all(axis=1)
    kinds, counts = np.unique(colours[shown], return_counts=True)
    groups = [
        {"colour": str(colour), "places": packed(np.unique(places[shown & (colours == colour)], axis=0).T)}
        for colour in kinds[np.argsort(-counts, kind="stable")]
    ]
    return {"title": printable(title, 40), "groups": groups}


def _chart(x: Axis, y: Axis, panels: list[dict[str, Any]], key: Mapping[str, str], **look: Any) -> Chart:
    legend = [(printable(name, 60), colour) for name, colour in key.items()]
    return {"kind": "dots", "steps": _STEPS, "x": vars(x), "y": vars(y), "panels": panels, "legend": legend, **look}


def shades(frame: pd.DataFrame, columns: Sequence[str], named: Sequence[str] | None = None) -> Shades:
    """A number goes from low to high. Of a category, the `named` values get a colour, by default the commonest."""
    if is_number(frame, columns):
        ranks = frame[columns[0]].astype(float).rank()
        levels = (4 * (ranks - ranks.min()) / (ranks.max() - ranks.min() or 1.0)).round().fillna(-1).to_numpy(int)
        key = {"low": DOWN, "high": UP} | ({"missing": "#000000"} if (levels < 0).any() else {})
        return Shades(np.array([*_LOW_TO_HIGH, "#000000"])[levels], key)
    binned = bin_values(frame, columns)
    common = [binned.labels[code] for code in np.argsort(-np.bincount(binned.codes), kind="stable")]
    key = dict(zip([label for label in common if named is None or label in named], _CATEGORY_COLOURS, strict=False))
    colours = np.array([key.get(label, GREY) for label in binned.labels])[binned.codes]
    return Shades(colours, key | ({"other": GREY} if len(common) > len(key) else {}))


def beeswarms(values: Mapping[str, Floats], shading: Mapping[str, Shades], split: int) -> list[Chart]:
    """SHAP loss values by feature, of the first `split` rows and of the others, on one scale.

    The axis is even where the first feature's values lie and logarithmic beyond, since others may be far louder.
    """
    sizes = np.abs(list(values.values()))
    near = 10 ** np.round(np.log10(max(np.quantile(sizes[0], 0.99) / 2, (sizes.max() or 1.0) / 1000)))
    across = np.arcsinh(2 * np.array(list(values.values())) / near)
    marks = [-1000, -100, -10, -1, 0, 1, 10, 100, 1000]
    ticks = [(float(np.arcsinh(2 * mark)), _compact(near * mark)) for mark in marks]
    x = Axis.around(np.append(across, 0), "SHAP loss (right of zero adds loss)", ticks)
    y = Axis(0.5 - len(values), 0.5, ticks=[(-row, printable(name, 18)) for row, name in enumerate(values)])
    colours, rng = np.array([shading[name].colours for name in values]), np.random.default_rng(0)
    key = {label: colour for each in shading.values() for label, colour in each.key.items()}
    charts = []
    for title, rows in zip(_SIDES, (slice(split), slice(split, None)), strict=True):
        bins = (x.steps(across[:, rows]) // 6).astype(int)
        crowd = np.sqrt([np.bincount(own)[own] for own in bins])
        up = rng.uniform(-0.4, 0.4, crowd.shape) * crowd / crowd.max(axis=1, keepdims=True)
        up = np.round(up * 20) / 20 - np.arange(len(values))[:, None]
        panel = _panel(title, x, y, across[:, rows].ravel(), up.ravel(), colours[:, rows].ravel())
        charts.append(_chart(x, y, [panel], key, height=70 + 34 * len(values)))
    return charts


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
) -> Chart:
    """A feature's SHAP loss against its value, in the first `split` rows and in the others."""
    places, labels = _places(frame, columns, values, split, named)
    across = places + (np.random.default_rng(0).uniform(-0.3, 0.3, len(places)) if labels else 0)
    ticks = [(k, printable(label, 14)) for k, label in enumerate(labels)]
    x = Axis.around(np.array([-0.5, len(ticks) - 0.5]) if ticks else across, name, ticks or None)
    # A handful of wild rows must not flatten the rest.
    low, high = np.quantile(values, [0.001, 0.999])
    y = Axis.around(np.array([low, high, 0]) * 1.3 if 0 < 3 * (high - low) < np.ptp(values) else np.append(values, 0))
    colours = partner[1].colours if partner else np.full(len(frame), DOWN)
    panels = []
    for title, rows in zip(_SIDES, (slice(split), slice(split, None)), strict=True):
        means = pd.Series(values[rows]).groupby(places[rows]).mean() if labels else pd.Series()
        bars = {"means": [(float(place), float(mean)) for place, mean in means.items()]}
        panels.append(_panel(title, x, y, across[rows], values[rows], colours[rows]) | bars)
    key = {f"{printable(partner[0], 24)}: {label}": own for label, own in partner[1].key.items()} if partner else {}
    return _chart(x, y, panels, key, height=260)


def _places(
    frame: pd.DataFrame, columns: Sequence[str], values: Floats, split: int, named: Sequence[str]
) -> tuple[Floats, list[str]]:
    """A number stands at its value. With gaps it is binned, so that the missing rows have a place too."""
    is_range = is_continuous(frame, columns, MAX_LEVELS)
    if is_range and (known := np.isfinite(numbers := frame[columns[0]].to_numpy(float))).mean() > 0.99:
        return np.where(known, numbers, np.nan), []
    binned = bin_values(frame, columns, fitted_rows=split, parts=4 if is_range else MAX_LEVELS)
    sign = np.where(np.arange(len(frame)) < split, -1 / split, 1 / (len(frame) - split))
    moved = np.abs(np.bincount(binned.codes, sign * values))
    moved[[code for code in range(len(moved)) if binned.labels[code] in named]] = np.inf
    present = np.unique(binned.codes)
    shown = np.sort(present[np.argsort(-moved[present], kind="stable")[: MAX_LEVELS - 1]])
    place_of = np.full(len(binned.labels), float(len(shown)))
    place_of[shown] = np.arange(len(shown))
    return place_of[binned.codes], [binned.labels[code] for code in shown] + ["others"] * (len(present) > len(shown))


def cluster_map(found: Clusters) -> Chart:
    """Rows in the plane of the first two principal components. The last cluster is the rest, and is grey."""
    points, variance = found.components()
    palette = [*COLOURS[: len(found.clusters) - 1], GREY]
    member: Ints = np.zeros(len(points), int)
    for place, cluster in enumerate(found.clusters):
        member[cluster.rows] = place
    x = Axis.around(points[:, 0], f"First component ({percent(variance[0])} of the variance)", ())
    y = Axis.around(points[:, 1], ticks=())
    key = {cluster.description: colour for cluster, colour in zip(found.clusters, palette, strict=True)}
    return _chart(x, y, [_panel("", x, y, points[:, 0], points[:, 1], np.array(palette)[member])], key, height=240)


def parliaments(houses: Mapping[str, Mapping[str, int]]) -> Chart:
    """One half circle of seats for each house, side by side. A party has the same colour in all."""
    blocks, x, y, panels = seat_blocks(houses), Axis(-1.12, 1.12, ticks=()), Axis(-0.12, 1.12, ticks=()), []
    for house, (title, seats) in enumerate(houses.items()):
        places, gap = seat_places(sum(seats.values()))
        colours = np.repeat([colour for _, _, colour in blocks], [counts[house] for _, counts, _ in blocks])
        panels.append(_panel(title, x, y, places[:, 0], places[:, 1], colours))
    key = {f"{printable(party, 30)}: {' → '.join(map(str, counts))}": colour for party, counts, colour in blocks}
    return _chart(x, y, panels, key, dot=0.85 * gap)
