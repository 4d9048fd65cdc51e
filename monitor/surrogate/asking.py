"""Traffic without logged predictions, to which a slow model adds its own: one call for each distinct row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from monitor.attribution.explainer import LossExplainer
from monitor.config.settings import ModelSettings
from monitor.models.inputs import Input
from monitor.models.model import Model
from monitor.models.naming import fitted_to
from monitor.traffic.rows import Rows, Traffic

_MOST_ANSWERS = 2_000_000  # that are kept


class AskedTraffic:
    """A `Traffic` whose rows have the predictions of `model`, wherever all its features are read."""

    def __init__(self, traffic: Traffic, settings: ModelSettings, model: Callable[[], Model]) -> None:
        self._traffic, self._settings, self._model = traffic, settings, model
        self.span, self.stamps = traffic.span, traffic.stamps
        self.bad_rows, self.other_numbers = traffic.bad_rows, traffic.other_numbers
        self._answers: dict[int, float] = {}
        self._explainer: LossExplainer | None = None

    def read(
        self,
        inputs: Sequence[Input],
        first: date,
        last: date,
        shard: int = 0,
        shards: int = 1,
        version: str | None = None,
    ) -> Iterator[Rows]:
        return map(self._answered, self._traffic.read(inputs, first, last, shard, shards, version))

    def find(self, inputs: Sequence[Input], ids: Sequence[str]) -> Rows:
        return self._answered(self._traffic.find(inputs, ids))

    def _answered(self, rows: Rows) -> Rows:
        settings, names = self._settings, list(self._settings.features or ())
        if not len(rows) or not set(names) <= set(rows.features.columns):
            return rows
        features = rows.features[names]
        if self._explainer is None:
            model = fitted_to(self._model(), features, rows.logged_types)
            about = {"task": settings.task, "loss": settings.loss, "loss_parameter": settings.loss_parameter}
            self._explainer = LossExplainer(model, features.head(1), **about)  # type: ignore[arg-type]
        if len(self._answers) > _MOST_ANSWERS:
            self._answers = {}
        keys = pd.util.hash_pandas_object(features, index=False).tolist()
        if new := {key: row for row, key in enumerate(keys) if key not in self._answers}:
            found = self._explainer.score(features.iloc[list(new.values())]).prediction[:, -1]
            self._answers.update(zip(new, found.tolist(), strict=True))
        return replace(rows, log=rows.log.assign(prediction=np.array([self._answers[key] for key in keys])))
