"""A model as it is served: its settings, its traffic, and the model of each version."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.arrays import Ints
from monitor.attribution.explainer import LossExplainer
from monitor.attribution.results import Scores
from monitor.config.settings import ModelSettings
from monitor.models.inputs import Input
from monitor.models.model import Model
from monitor.models.naming import fitted_to, in_logged_types
from monitor.models.oracle import COMPARED_ROWS, require_library_reading
from monitor.traffic.rows import Rows, Traffic

if TYPE_CHECKING:
    from monitor.surrogate.surrogates import Surrogates


def as_logged(rows: Rows) -> pd.DataFrame:
    """The features that had a type in the log, in that type."""
    return in_logged_types(rows.features, rows.logged_types)


@dataclass(frozen=True)
class Deployment:
    """A model's settings, traffic and versions. `model` raises `InputError` for a version that cannot be loaded."""

    name: str
    settings: ModelSettings
    open_traffic: Callable[[], Traffic]
    model: Callable[[str], Model]
    as_given: Callable[[Rows], pd.DataFrame] = as_logged  # some rows' features, as the user gave them
    surrogates: "Surrogates | None" = None  # which then are what `model` gives

    @cached_property
    def traffic(self) -> Traffic:
        return self.open_traffic()

    def explainer(self, version: str, sample: Rows, background_rows: int, verified: bool = False) -> LossExplainer:
        """Refuses a model whose own library reads the sample otherwise, unless an earlier run has `verified` that."""
        settings, model = self.settings, fitted_to(self.model(version), sample.features, sample.logged_types)
        explainer = LossExplainer(
            replace(model, verified=verified),
            sample.features.head(background_rows),
            groups=settings.groups,
            task=settings.task,
            loss=settings.loss,
            loss_parameter=settings.loss_parameter,
            classes=settings.classes,
        )
        compared = sample.take(np.arange(min(len(sample), COMPARED_ROWS)))
        require_library_reading(explainer.model, compared.features, self.as_given(compared))
        return explainer

    def anchored(self, version: str, explainer: LossExplainer, rows: Rows, scores: Scores) -> Scores:
        """The model's own scores for logged rows, from the explainer's. They differ only if that is a surrogate's."""
        if self.surrogates is None:
            return scores
        margin = scores.margin + self.surrogates.anchors(rows, version, scores.margin[:, 0])[:, :1]
        return explainer.scores_at(margin, explainer.targets(rows.log["label"], len(rows)))

    def versions_of(self, rows: Rows) -> NDArray[np.object_]:
        return self.surrogates.versions_of(rows.log) if self.surrogates else self.settings.versions.of_rows(rows.log)

    def scoring_versions(self, owner: str, rows: Rows) -> NDArray[np.object_]:
        """The version that scores each row under the baseline of `owner`.

        That is the one that served it. Where dates choose, a reference may borrow days that a version with another
        baseline served, and `owner` scores those.
        """
        served, versions = self.versions_of(rows), self.settings.versions
        if versions.by_column or len(versions.references) == 1:
            return served
        return np.where(np.isin(served, versions.listed_in(owner)), served, owner)

    def read(
        self, owner: str, inputs: Sequence[Input], first: date, last: date, shard: int = 0, shards: int = 1
    ) -> Iterator[Rows]:
        """The rows that are measured against the baseline of `owner`."""
        # One at a time, as the rows of a version with another baseline may lack these inputs.
        for version in self.settings.versions.picked_for(owner) or (None,):
            yield from self.traffic.read(inputs, first, last, shard, shards, version)


def grouped(keys: NDArray[Any]) -> list[tuple[Any, Ints]]:
    """Each distinct key, in order of appearance, with the positions that have it."""
    if len(keys) and (keys == keys[:1]).all():  # as in most batches, and several times quicker
        return [(keys[:1].tolist()[0], np.arange(len(keys)))]
    codes, distinct = pd.factorize(keys)
    order = np.argsort(codes, kind="stable")
    return list(zip(distinct.tolist(), np.split(order, np.cumsum(np.bincount(codes))[:-1]), strict=False))
