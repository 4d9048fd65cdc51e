"""Bar charts."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from monitor.arrays import Floats
from monitor.explain.plots.style import DOWN, GREY, INK, MUTED, SMALL, UP, figure, heading, name_rows, text, tidy
from monitor.wording import number


def weights_by_row(rows: Mapping[str, Sequence[tuple[str, float]]]) -> Figure:
    heights = [len(steps) + 1 for steps in rows.values()]
    canvas = figure(0.3 + 0.27 * sum(heights) + 0.2 * len(rows))
    panels = canvas.subplots(len(rows), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, steps) in zip(panels, rows.items(), strict=True):
        sizes = [size for _, size in steps]
        tidy(axes, "x").barh(range(len(steps)), sizes, height=0.66, color=[UP if size > 0 else DOWN for size in sizes])
        axes.axvline(0, color=MUTED, linewidth=0.8)
        name_rows(axes, [name for name, _ in steps])
        heading(axes, title, 32)
    return canvas


def before_and_after(
    names: Sequence[str], before: Floats, after: Floats, unit: str, notes: Sequence[str] = ()
) -> Figure:
    """Two bars a name. NaN draws none."""
    canvas = figure(0.85 + 0.42 * len(names))
    axes = tidy(canvas.subplots(), "x")
    rows = np.arange(len(names))
    for offset, values, colour, label in ((-0.19, before, GREY, "Reference"), (0.19, after, UP, "Incident")):
        bars = axes.barh(rows + offset, np.nan_to_num(values), height=0.36, color=colour, label=label)
        figures = ["no data" if np.isnan(value) else number(value) for value in values]
        axes.bar_label(bars, figures, padding=3, fontsize=SMALL - 0.5, color=INK)
    axes.axvline(0, color=MUTED, linewidth=0.8)
    name_rows(axes, list(names))
    if notes:
        axes.set_yticks(rows, [f"{text(name)}\n{text(note)}" for name, note in zip(names, notes, strict=True)])
    low, high = np.nanmin([*before, *after, 0]), np.nanmax([*before, *after, 0])
    room = 0.3 * (high - low) or 1.0
    axes.set_xlim(low - room * (low < 0), high + room)
    axes.set_xlabel(text(unit, 44))
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, fontsize=SMALL, borderaxespad=0)
    return canvas
