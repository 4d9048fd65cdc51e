"""Labelled rows from before and after a change, with their SHAP loss values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from monitor.arrays import Floats
from monitor.attribution.explainer import LossExplainer
from monitor.errors import InputError
from monitor.explain.case import checked, joined

CLEAR_SIGMAS = 3


@dataclass(frozen=True)
class BeforeAndAfter:
    """Explained rows of two periods. The first `split` are from before, and the others from after."""

    columns: dict[str, tuple[str, ...]]
    frame: pd.DataFrame
    labels: pd.Series
    split: int
    shares: Floats  # each row's share of its own side's weight
    loss: Floats
    shap_loss: Floats

    @classmethod
    def of(
        cls, explainer: LossExplainer, frames: list[pd.DataFrame], labels: list[pd.Series], weights: list[Floats]
    ) -> Self:
        if not all(side.sum() > 0 for side in weights):
            raise InputError("A comparison needs labelled rows from both the reference and the time in question.")
        frame = joined([checked(explainer, explainer.cells(side)) for side in frames])
        all_labels = pd.concat(labels, ignore_index=True)
        explained = explainer.explain(frame, all_labels)
        loss = explained.values.sum(axis=1) + explained.base_values
        shares = np.concatenate([side / side.sum() for side in weights])
        return cls(explainer.columns, frame, all_labels, len(frames[0]), shares, loss, explained.values)

    def first(self, most: int) -> Self:
        """With only the first rows of each side."""
        sides = np.arange(self.split)[:most], np.arange(self.split, len(self.frame))[:most]
        kept, shares = (
            np.concatenate(sides),
            np.concatenate([self.shares[own] / self.shares[own].sum() for own in sides]),
        )
        frame, labels = (each.iloc[kept].reset_index(drop=True) for each in (self.frame, self.labels))
        return type(self)(self.columns, frame, labels, len(sides[0]), shares, self.loss[kept], self.shap_loss[kept])

    @property
    def before(self) -> slice:
        return slice(self.split)

    @property
    def after(self) -> slice:
        return slice(self.split, None)

    @property
    def contrast(self) -> Floats:
        """Weights that turn any values of the rows into their mean after less their mean before."""
        return np.concatenate([-self.shares[self.before], self.shares[self.after]])

    @cached_property
    def rises(self) -> pd.DataFrame:
        """By feature: the `rise` of its mean SHAP loss, the samples' `noise` in that, and their ratio, `sigmas`."""
        rise = self.contrast @ self.shap_loss
        noise = np.sqrt(self.shares**2 @ (self.shap_loss - self.shap_loss.mean(axis=0)) ** 2)
        sigmas = rise / np.where(noise > 0, noise, 1)
        return pd.DataFrame({"rise": rise, "noise": noise, "sigmas": sigmas}, index=list(self.columns))

    def telling(self, count: int, first: Sequence[str] = (), ignored: Sequence[str] = ()) -> list[str]:
        """The features of `first`, then those whose SHAP loss rose clearly, then the loudest."""
        rises = self.rises.assign(clear=self.rises["rise"].where(self.rises["sigmas"] > CLEAR_SIGMAS, 0))
        ranked = rises.sort_values(["clear", "noise"], ascending=False).index
        return list(dict.fromkeys([*first, *sorted(ranked, key=lambda name: name in ignored)]))[:count]

    def of_feature(self, name: str) -> Floats:
        return self.shap_loss[:, list(self.columns).index(name)]
