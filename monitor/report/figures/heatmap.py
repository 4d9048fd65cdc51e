"""Feature by day: how far each feature's SHAP loss is from its reference."""

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.dates import date2num
from matplotlib.figure import Figure

from monitor.explain.plots.style import GREY, MUTED, PANEL, SIGNED, SMALL, figure, name_rows, tidy
from monitor.report.figures.timeline import date_axis

REACH = 6
# Pale up to two standard deviations, so that everyday noise does not catch the eye.
_COLOURS = ListedColormap(SIGNED(0.5 + 0.5 * np.interp(np.linspace(-6, 6, 121), [-6, -2, 2, 6], [-1, -0.08, 0.08, 1])))


def heatmap(deviations: pd.DataFrame, width: float) -> Figure:
    """`deviations` has a row for every day and a column for each feature, in standard deviations."""
    canvas = figure(1.05 + 0.19 * deviations.shape[1], width=width)
    axes = tidy(canvas.subplots(), "")
    first, last = date2num(deviations.index[[0, -1]])
    image = axes.imshow(
        deviations.to_numpy(float).T,
        cmap=_COLOURS.with_extremes(bad=GREY),
        vmin=-REACH,
        vmax=REACH,
        aspect="auto",
        interpolation="nearest",
        extent=(first - 0.5, last + 0.5, deviations.shape[1] - 0.5, -0.5),
    )
    name_rows(axes, list(deviations.columns), 18 if width <= PANEL else 30)
    date_axis(axes, width)
    scale = canvas.colorbar(image, location="bottom", shrink=2.4 / width, aspect=28, pad=0.02)
    scale.set_ticks([-REACH, 0, REACH], labels=[f"less loss (−{REACH}σ)", "usual", f"more loss (+{REACH}σ)"])
    scale.ax.tick_params(length=0, labelsize=SMALL, labelcolor=MUTED)
    scale.ax.spines[:].set_visible(False)
    return canvas
