"""SP-LIME (Ribeiro, Singh and Guestrin 2016): the few rows whose explanations together cover many."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.console import Group, RenderableType

from monitor.arrays import Floats
from monitor.errors import InputError
from monitor.explain.case import Case
from monitor.explain.lime import LimeFit, lime_fits
from monitor.explain.terminal import Printable, line
from monitor.wording import percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Pick(Printable):
    """The picked rows' explanations by their label in the frame's index, in the order of picking."""

    fits: dict[str, LimeFit]
    coverage: float  # the share of all conditions' importance that the picked rows show

    def to_dict(self) -> dict[str, Any]:
        return {"coverage": self.coverage, "rows": {row: fit.to_dict() for row, fit in self.fits.items()}}

    def plot(self) -> "Figure":
        from monitor.explain.plots.bars import weights_by_row

        return weights_by_row({f"{row} (R² {fit.r2:.2f})": fit._steps() for row, fit in self.fits.items()})

    def __rich__(self) -> RenderableType:
        parts: list[RenderableType] = [line(f"These rows cover {percent(self.coverage)} of what matters.", "bold")]
        for row, fit in self.fits.items():
            parts += [line(""), line(f"Row {row}"), fit]
        return Group(*parts)


def sp_lime(case: Case, count: int = 3, *, features: int = 5, samples: int = 2000, seed: int = 0) -> Pick:
    """Explains every row of the case with LIME, and picks at most `count` of them."""
    if count < 1:
        raise InputError(f"Pick at least one row, not {count}.")
    fits = lime_fits(case, features, samples, seed)
    # The columns are conditions, not features: "room = 6" and "room = 13" are two things to be shown.
    places: dict[str, int] = {}
    weights = np.zeros((len(fits), len(fits) * features))
    for row, fit in enumerate(fits):
        for name in fit._largest():
            weights[row, places.setdefault(fit._captions[name], len(places))] = fit.values[name]
    rows, coverage = submodular_pick(weights, count)
    return Pick({str(case.index[row]): fits[row] for row in rows}, coverage)


def submodular_pick(weights: Floats, count: int) -> tuple[list[int], float]:
    """Greedily takes the row that shows the most importance not yet shown."""
    unshown = np.sqrt(np.abs(weights).sum(axis=0))
    total = unshown.sum()
    picked: list[int] = []
    while len(picked) < count and (unshown.any() or not picked):
        picked.append(int(np.argmax((weights != 0) @ unshown)))
        unshown[weights[picked[-1]] != 0] = 0
    return picked, float(1 - unshown.sum() / total) if total else 1.0
