"""One version of a model with a baseline: all that is needed to measure its rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.arrays import Flags, Floats, Ints
from monitor.attribution.explainer import LossExplainer
from monitor.attribution.results import Attribution, Scores
from monitor.baseline.frozen import Baseline
from monitor.baseline.served import ServedPredictions
from monitor.errors import InputError
from monitor.models.inputs import Input
from monitor.performance.meter import PerformanceMeter
from monitor.scoring.deployment import Deployment
from monitor.scoring.same_model import require_same_predictions
from monitor.scoring.unscorable import RowScreen
from monitor.stats import hash_sampling
from monitor.stats.accumulate import add_attribution, add_scores
from monitor.stats.slice_index import Slicing
from monitor.stats.sums import Sums
from monitor.traffic.rows import BadRows, Rows, Traffic
from monitor.traffic.sampling import draw
from monitor.traffic.to_frame import FramedBatch, bad_rows_by_day

BATCH_CELLS = 2_000_000  # rows × features × outputs explained at once
_VERSIONS_KEPT = 8  # each holds the kernel's tables
_VERSIONS_SHARED = 2
_OWN_BASELINE = "move `reference` to days that it served, or list it under `versions` with a reference of its own"


@dataclass
class Explainers:
    """What the scorers of one baseline share, so that the steps of a run build a version's tables once."""

    built: dict[str, LossExplainer] = field(default_factory=dict)  # by version, the newest last
    scored_before: set[str] = field(default_factory=set)  # versions that have passed their library's check


class Scorer:
    """Reads, scores, explains and adds up the rows of one version. Its model is loaded on first use."""

    def __init__(
        self, deployment: Deployment, version: str, baseline: Baseline, shared: Explainers | None = None
    ) -> None:
        self.deployment, self.version, self.baseline = deployment, version, baseline
        self._shared = shared or Explainers()
        self.name, self.settings = deployment.name, deployment.settings
        self._others: dict[str, Scorer] = {}

    @cached_property
    def explainer(self) -> LossExplainer:
        baseline, built = self.baseline, self._shared.built
        require_inputs(self.deployment.model(self.version).inputs, self.version, baseline.inputs)
        # A baseline without first predictions may be of a release that read models otherwise.
        verified = bool(baseline.first_predictions) and self.version in self._shared.scored_before
        explainer = built.pop(self.version, None) or self.deployment.explainer(
            self.version, baseline.sample, baseline.background_rows, verified
        )
        require_fit(explainer, self.version, baseline.slicing, baseline.objective)
        if not self.deployment.surrogates:
            require_same_predictions(explainer, self.version, baseline)
        built[self.version] = explainer
        if len(built) > _VERSIONS_SHARED:
            del built[next(iter(built))]
        return explainer

    @cached_property
    def served_predictions(self) -> ServedPredictions:
        return ServedPredictions(self.explainer, self.baseline, self.settings.threshold)

    @cached_property
    def meter(self) -> PerformanceMeter:
        return PerformanceMeter(self.explainer, self.baseline, self.settings, self.score)

    @property
    def traffic(self) -> Traffic:
        return self.deployment.traffic

    def for_version(self, version: str) -> "Scorer":
        """Another version on the same baseline."""
        if version == self.version:
            return self
        known = self._others.pop(version, None)
        self._others[version] = known or Scorer(self.deployment, version, self.baseline, self._shared)
        if len(self._others) > _VERSIONS_KEPT:
            del self._others[next(iter(self._others))]
        return self._others[version]

    def read(self, first: date, last: date, shard: int = 0, shards: int = 1) -> Iterator[Rows]:
        """The days' rows. Where a column or the surrogates tell the version, only this one's."""
        chosen = self.version if self.settings.versions.by_column else None
        batches = self.traffic.read(self.baseline.inputs, first, last, shard, shards, chosen)
        if self.deployment.surrogates and chosen is None:
            batches = (batch.take(self.served(batch)) for batch in batches)
        return self._scorable(batches)

    def read_family(self, first: date, last: date, shard: int = 0, shards: int = 1) -> Iterator[Rows]:
        """The days' rows, of this version and of those that inherit its baseline."""
        return self._scorable(self.deployment.read(self.version, self.baseline.inputs, first, last, shard, shards))

    def read_all(self, first: date, last: date, shard: int = 0, shards: int = 1) -> Iterator[Rows]:
        """The days' rows, of all versions together."""
        return self._scorable(self.traffic.read(self.baseline.inputs, first, last, shard, shards))

    def unscorable_rows(self, first: date, last: date) -> dict[date, BadRows]:
        """The rows that `read_family` leaves out although their cells can be read."""
        batches = self.deployment.read(self.version, self.baseline.inputs, first, last)
        return bad_rows_by_day(map(self._screen.screened, batches))

    def screened(self, rows: Rows) -> FramedBatch:
        """Rows from elsewhere, without those that cannot be scored."""
        return self._screen.screened(rows)

    def _scorable(self, batches: Iterable[Rows]) -> Iterator[Rows]:
        return filter(len, (self._screen.screened(batch).rows for batch in batches))

    @cached_property
    def _screen(self) -> RowScreen:
        return RowScreen(self.deployment, self.version, self.baseline, lambda name: self.for_version(name).explainer)

    def sample(self, first: date, last: date, size: int) -> Rows:
        """A seeded sample of what `read` gives."""
        return draw(self.read(first, last), size) or self.baseline.sample.take(np.arange(0))

    def versions_of(self, rows: Rows) -> NDArray[np.object_]:
        return self.deployment.versions_of(rows)

    def served(self, rows: Rows) -> Flags:
        """Which rows this version served. It only borrows the others, for its reference."""
        served: Flags = self.versions_of(rows) == self.version
        return served

    def score(self, rows: Rows) -> Scores:
        """The model's own scores of rows as they were logged."""
        scores = self.explainer.score(rows.features, rows.log["label"])
        return self.deployment.anchored(self.version, self.explainer, rows, scores)

    def logged(self, rows: Rows) -> Floats:
        """The predictions that this version logged; NaN where there is none."""
        logged = rows.log["prediction"].to_numpy(dtype=float)
        return np.where(np.isnan(logged).all() or self.served(rows), logged, np.nan)

    def differing(self, logged: Floats, own_prediction: Floats) -> Flags:
        """Which logged predictions (NaN: none) are not the model's own."""
        return self.served_predictions.differing(logged, own_prediction)

    def served_margin(self, logged: Floats, own_margin: Floats) -> Floats:
        """The margin that stands for what was served: (rows, outputs). It is the model's own unless the log differs."""
        return self.served_predictions.margin(logged, own_margin)

    def served_scores(self, rows: Rows) -> Scores:
        """As `score`, but of the predictions that this version logged, where there are any."""
        return self.served_predictions.scores(rows, self.score(rows), self.logged(rows))

    def zeros(self) -> Sums:
        return Sums.zeros(len(self.baseline.slicing), self.baseline.slicing.explained, self.baseline.outputs)

    def sums(self, batches: Iterable[Rows], rows_that_day: int) -> Sums:
        """Score, explain and add up some or all of one day's rows."""
        sums = self.zeros()
        for batch in batches:
            for part in self.parts(batch):
                self.add(part, [(sums, slice(0, len(part)))], [rows_that_day])
        return sums

    def parts(self, rows: Rows) -> Iterator[Rows]:
        """The rows in pieces whose SHAP values fit in memory."""
        step = max(1, BATCH_CELLS // (len(self.baseline.inputs) * self.baseline.outputs))
        for start in range(0, len(rows), step):
            yield rows if len(rows) <= step else rows.take(np.arange(start, min(start + step, len(rows))))

    def add(self, rows: Rows, days: Sequence[tuple[Sums, slice]], sizes: Sequence[int]) -> tuple[Ints, Scores, Scores]:
        """Add each day's range of `rows` to its sums, and return the rows' slices, own scores and served scores.

        `sizes` are those of the whole days, of which a costly model explains only a sample.
        """
        baseline, labels = self.baseline, rows.log["label"]
        codes, weights = baseline.slicing.codes(rows.features), rows.log["weight"].to_numpy()
        if not self.explainer.costly:
            attribution = self._attribute(rows.features, labels)
            scores = self.deployment.anchored(self.version, self.explainer, rows, attribution.scores)
            add_attribution(days, codes, replace(attribution, scores=scores), weights, baseline.calibration)
        else:
            chances = self._chances(codes, [own for _, own in days], sizes)
            drawn = np.flatnonzero(hash_sampling.uniform_hash(rows.log["id"]) < chances)
            if len(drawn):
                attribution = self._attribute(rows.features.iloc[drawn], labels.iloc[drawn])
                among_drawn = [(sums, slice(*drawn.searchsorted([own.start, own.stop]))) for sums, own in days]
                add_attribution(
                    among_drawn, codes[drawn], attribution, (weights / chances)[drawn], baseline.calibration
                )
            scores = self.score(rows)
        logged = self.logged(rows)
        differing = self.differing(logged, scores.prediction)
        served = self.served_predictions.scores(rows, scores, logged)
        add_scores(days, codes, scores, served.loss, weights, differing, baseline.calibration)
        return codes, scores, served

    def _attribute(self, features: pd.DataFrame, labels: pd.Series) -> Attribution:
        """SHAP values in the baseline's order of features. One that this version does not read gets 0."""
        found, slicing = self.explainer.attribute(features, labels), self.baseline.slicing
        if self.explainer.features == slicing.names[: slicing.explained]:
            return found
        places = pd.Index(slicing.names).get_indexer(self.explainer.features)

        def placed(values: Floats) -> Floats:
            full = np.zeros((len(values), slicing.explained, *values.shape[2:]))
            full[:, places] = values
            return full

        return replace(
            found, shap=placed(found.shap), shap_loss=placed(found.shap_loss), expected=placed(found.expected)
        )

    def _chances(self, codes: Ints, days: Sequence[slice], sizes: Sequence[int]) -> Floats:
        rarities, budget = hash_sampling.rarity(codes, self.baseline.slice_shares), self.settings.explained_rows_per_day
        return np.concatenate(
            [
                hash_sampling.chances(rarities[own], self._mean_rarity, budget, size)
                for own, size in zip(days, sizes, strict=True)
            ]
        )

    @cached_property
    def _mean_rarity(self) -> float:
        return float(hash_sampling.rarity(self.baseline.sample_codes, self.baseline.slice_shares).mean())


def objective_of(explainer: LossExplainer) -> str:
    classes = f" over the classes {', '.join(explainer.classes)}" if explainer.classes else ""
    parameter = "" if explainer.objective.parameter is None else f" ({explainer.objective.parameter:g})"
    return f"{explainer.loss_name}{parameter}{classes}"


def require_columns(wanted: Iterable[str], version: str, known: Iterable[str]) -> None:
    if new := sorted(set(wanted).difference(known)):
        raise InputError(f"Version {version!r} reads {new[0]!r}, which its baseline does not have; {_OWN_BASELINE}.")


def require_inputs(wanted: Sequence[Input], version: str, known: Sequence[Input]) -> None:
    """Refuse a version that needs a column, or a spelling, which the baseline's rows do not keep."""
    require_columns((each.name for each in wanted), version, (each.name for each in known))
    if merged := sorted(
        {each.name for each in wanted if each.verbatim} - {each.name for each in known if each.verbatim}
    ):
        raise InputError(
            f"Version {version!r} tells apart values of {merged[0]!r} such as '2' and '2.0', which its baseline takes "
            f"for one; {_OWN_BASELINE}."
        )


def require_fit(explainer: LossExplainer, version: str, slicing: Slicing, objective: str | None) -> None:
    """Refuse a version with other features or another loss than its baseline, as its sums would not add up."""
    require_columns(explainer.features, version, slicing.names[: slicing.explained])
    if objective not in (None, objective_of(explainer)):
        raise InputError(
            f"Version {version!r} has {objective_of(explainer)}, and its baseline {objective}; {_OWN_BASELINE}."
        )
