"""Tabular LIME (Ribeiro, Singh and Guestrin 2016): a sparse linear fit to the model around one row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Group, RenderableType

from monitor.arrays import Flags, Floats
from monitor.errors import InputError
from monitor.explain.bins import bin_values
from monitor.explain.case import Case, joined
from monitor.explain.credit import Credit
from monitor.explain.terminal import line
from monitor.wording import number

POOR_FIT = 0.5
# A value that the background rarely or never has, as after a fault, must still turn up often enough to be fitted.
LEAST_SHARE_OF_OWN_BIN = 0.05


@dataclass(frozen=True, kw_only=True)
class LimeFit(Credit):
    """A local linear fit. `base` plus all `values` is its guess at `output`; `r2` says how well it fits nearby."""

    r2: float

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"r2": self.r2}

    def __rich__(self) -> RenderableType:
        warning = "The line follows the model poorly here: do not trust these weights."
        return Group(super().__rich__(), *([line(warning, "bold")] if self.r2 < POOR_FIT else []))

    def _title(self) -> str:
        fit = f"R² {self.r2:.2f}{', a poor fit' if self.r2 < POOR_FIT else ''}"
        guess = self.base + sum(self.values.values())
        return f"LIME ({fit}): the {self.of} is {number(self.output)}, and the fit gives {number(guess)}"


def tabular_lime(case: Case, *, features: int = 10, samples: int = 5000, seed: int = 0) -> LimeFit:
    """Weights for at most `features` conditions that the row meets, such as being in a number's top quartile."""
    if len(case.rows) != 1:
        raise InputError(f"LIME explains one row, not {len(case.rows)}; sp_lime picks rows from many.")
    return lime_fits(case, features, samples, seed)[0]


def check_sizes(features: int, samples: int) -> None:
    if features < 1 or samples < 100:
        raise InputError(f"LIME needs at least 1 feature and 100 samples, not {features} and {samples}.")


def lime_fits(case: Case, features: int, samples: int, seed: int) -> list[LimeFit]:
    check_sizes(features, samples)
    known = len(case.background)
    pool = joined([case.background, case.rows])
    bins = {name: bin_values(pool, columns, fitted_rows=known) for name, columns in case.columns.items()}
    fits = []
    for row in range(len(case.rows)):
        rng = np.random.default_rng(seed)
        own = known + row
        neighbours: dict[str, Any] = {}
        agrees = []
        for name, binned in bins.items():
            drawn = rng.integers(known, size=samples)
            share = np.mean(binned.codes[:known] == binned.codes[own])
            drawn[rng.random(samples) < LEAST_SHARE_OF_OWN_BIN - share] = own
            drawn[0] = own
            agrees.append(binned.codes[drawn] == binned.codes[own])
            neighbours |= {column: pool[column].array.take(drawn) for column in case.columns[name]}
        outcomes = case.outcome(pd.DataFrame(neighbours), np.full(samples, row))
        design = np.column_stack(agrees)
        closeness = np.exp(-0.5 * (~design).sum(axis=1) / (0.75**2 * design.shape[1]))
        base, weights, r2 = sparse_fit(design, outcomes, closeness, features)
        fits.append(
            LimeFit(
                method="LIME",
                of=case.of,
                base=base,
                output=float(outcomes[0]),
                values=dict(zip(bins, weights.tolist(), strict=True)),
                r2=r2,
                _captions={name: binned.condition(name, binned.codes[own]) for name, binned in bins.items()},
            )
        )
    return fits


def sparse_fit(agrees: Flags, outcomes: Floats, closeness: Floats, features: int) -> tuple[float, Floats, float]:
    """Ridge regression on the conditions that weigh most in a first fit to all of them."""
    from sklearn.linear_model import Ridge

    design = agrees.astype(float)
    # Ranked by weight times spread, or a condition that nearly always holds would win by its noise.
    first = Ridge(alpha=0.01).fit(design, outcomes, sample_weight=closeness).coef_
    kept = np.argsort(-np.abs(first) * design.std(axis=0), kind="stable")[:features]
    fit = Ridge(alpha=1.0).fit(design[:, kept], outcomes, sample_weight=closeness)
    weights = np.zeros(design.shape[1])
    weights[kept] = fit.coef_
    return float(fit.intercept_), weights, float(fit.score(design[:, kept], outcomes, sample_weight=closeness))
