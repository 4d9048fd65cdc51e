"""Bar charts."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from monitor.explain.plots.layouts import DOWN, MUTED, UP
from monitor.explain.plots.style import figure, heading, name_rows, tidy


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
