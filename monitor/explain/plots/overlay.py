"""An image beside the weights of its parts."""

import numpy as np
from matplotlib.figure import Figure

from monitor.arrays import Floats
from monitor.explain.plots.style import SIGNED, SMALL, figure, text


def overlay(image: Floats, weights: Floats, unit: str, title: str) -> Figure:
    canvas = figure(2.9, title)
    plain, tinted = canvas.subplots(1, 2)
    scaled = (image - image.min()) / (np.ptp(image) or 1.0)
    reach = float(np.abs(weights).max()) or 1.0
    plain.imshow(scaled, cmap="gray")
    tinted.imshow(scaled if scaled.ndim == 2 else scaled.mean(axis=2), cmap="gray")
    drawn = tinted.imshow(weights, cmap=SIGNED, vmin=-reach, vmax=reach, alpha=0.75)
    legend = canvas.colorbar(drawn, ax=[plain, tinted], location="bottom", aspect=35)
    legend.set_label(text(f"adds to the {unit}", 50), fontsize=SMALL)
    legend.ax.tick_params(labelsize=SMALL)
    plain.set_axis_off()
    tinted.set_axis_off()
    return canvas
