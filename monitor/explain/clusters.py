"""Supervised clustering (Lundberg et al. 2019): rows are alike if the same features add to their loss."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from rich.console import RenderableType

from monitor.arrays import Flags, Floats, Ints
from monitor.errors import InputError
from monitor.explain.case import Case
from monitor.explain.comparison import BeforeAndAfter
from monitor.explain.rules import Describer, conditions_on
from monitor.explain.terminal import Printable, table
from monitor.models.cells import as_pandas
from monitor.wording import percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DIMENSIONS = 10
CENTRES = 12
SHOWN = 4
LEAST_ROWS = 10
CLEAREST = 6
LEAST_SIGMAS = 2.5
STANDING_OUT = 1.5  # times the added loss of any other row


@dataclass(frozen=True)
class Cluster:
    """The rows that a description is true of, and their part in the rise of the loss."""

    description: str
    rows: Ints = field(repr=False)  # places among the case's rows
    share_of_rows: float
    added_loss: float  # its part of the rise in mean loss; all clusters' parts add up to the rise
    share_of_added_loss: float  # of what the clusters that got worse add together

    def __str__(self) -> str:
        shares = f"{percent(self.share_of_rows)} of rows, {percent(self.share_of_added_loss)} of the added loss"
        return f"{self.description}: {shares}"


@dataclass(frozen=True)
class Clusters(Printable):
    """The clusters that add most loss, worst first, then one of all other rows."""

    clusters: list[Cluster]
    _vectors: Floats = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        keys = ("description", "share_of_rows", "added_loss", "share_of_added_loss")
        return {"clusters": [{key: getattr(cluster, key) for key in keys} for cluster in self.clusters]}

    def components(self) -> tuple[Floats, Floats]:
        """The rows in the plane of the first two principal components, and the share of the variance in each."""
        centred = np.pad(self._vectors - self._vectors.mean(axis=0), [(0, 0), (0, 1)])
        variances, directions = np.linalg.eigh(centred.T @ centred)
        return centred @ directions[:, :-3:-1], np.maximum(variances[:-3:-1], 0) / (variances.sum() or 1.0)

    def plot(self) -> "Figure":
        from monitor.explain.plots.clusters import cluster_map

        members, names = zip(*((cluster.rows, cluster.description) for cluster in self.clusters), strict=True)
        return cluster_map(*self.components(), members, names)

    def __rich__(self) -> RenderableType:
        rows = [(c.description, percent(c.share_of_rows), percent(c.share_of_added_loss)) for c in self.clusters]
        return table(["cluster", "rows", "added loss"], rows, right=[1, 2])


def cluster_rows(case: Case, reference: pd.DataFrame, reference_labels: Any, *, seed: int = 0) -> Clusters:
    """Clusters the case's rows by their SHAP loss values, and finds what each cluster adds to the reference's loss."""
    if case.labels is None:
        raise InputError("Clustering by SHAP loss needs labels; give them to the Case.")
    frames = [as_pandas(reference), case.rows]
    labels = [pd.Series(np.ravel(side), dtype=object) for side in (reference_labels, case.labels)]
    return clusters_of(
        BeforeAndAfter.of(case.explainer, frames, labels, [np.ones(len(side)) for side in frames]), seed=seed
    )


def clusters_of(
    rows: BeforeAndAfter,
    blamed: Sequence[str] = (),
    ignored: Sequence[str] = (),
    seed: int = 0,
    gains: Floats | None = None,
) -> Clusters:
    """`ignored` are features whose harm is already put down to something else.

    `gains` is the added loss of each later row, where a repair has measured it.
    """
    from sklearn.cluster import KMeans  # slow to import, and most reports need none of it
    from sklearn.exceptions import ConvergenceWarning

    if len(rows.frame) - rows.split < LEAST_ROWS:
        raise InputError(f"Clustering needs at least {LEAST_ROWS} labelled rows.")
    names = rows.telling(DIMENSIONS, blamed, ignored)
    vectors = _scaled(rows, names, blamed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct rows than centres
        centres = min(CENTRES, (len(vectors) - rows.split) // LEAST_ROWS + 1)
        nearest = KMeans(centres, n_init=2, random_state=seed).fit(vectors[rows.after]).predict(vectors)
    is_after = np.arange(len(vectors)) >= rows.split
    loudest = np.array(list(rows.columns))[np.argsort(-np.abs(rows.shap_loss).mean(axis=0))[:DIMENSIONS]]
    describer = Describer(
        rows.frame, {n: rows.columns[n] for n in [*names, *loudest] if n not in ignored or n in names}
    )
    # A cluster becomes the rows that its words are true of, so that anyone can check its figures.
    candidates: dict[str, Flags] = {}
    for centre in np.unique(nearest[is_after]):
        candidates |= describer.describe(nearest == centre, is_after)
    if gains is None:
        # Reference rows that fall in a cluster count against it: some rows are always far off, and that is no news.
        added = rows.contrast * (rows.loss - rows.shares[rows.before] @ rows.loss[rows.before])
    else:
        added = rows.shares * np.concatenate([np.zeros(rows.split), gains])
        for name in blamed:
            candidates |= dict(conditions_on(rows.frame, name, rows.columns[name]))
    return Clusters(_worst(rows, candidates, is_after, added), vectors[rows.after])


def _worst(rows: BeforeAndAfter, candidates: dict[str, Flags], is_after: Flags, added: Floats) -> list[Cluster]:
    """Takes the candidates that add most loss for their size. A row belongs to the first that it fits."""
    taken: dict[str, Flags] = {}
    free = np.ones_like(is_after)
    while len(taken) < SHOWN:
        clear = {}
        for words, members in candidates.items():
            inside, outside = members & free, ~members & free
            share, other_share = (rows.shares[part & is_after].sum() for part in (inside, outside))
            gain = added[inside].sum()
            # Of many candidates, one will beat the other rows by luck; so it must do so by more than the noise of both.
            lead = gain * other_share - STANDING_OUT * added[outside].sum() * share
            noise, other_noise = (np.linalg.norm(added[part]) for part in (inside, outside))
            stands_out = lead > LEAST_SIGMAS * np.hypot(noise * other_share, STANDING_OUT * other_noise * share)
            if share and stands_out and gain > LEAST_SIGMAS * noise:
                clear[words] = gain / np.sqrt(share)
        if not clear:
            break
        words = max(clear, key=clear.__getitem__)
        taken[words], free = free & candidates[words], free & ~candidates[words]
    ranked = sorted(taken.items(), key=lambda cluster: -added[cluster[1]].sum())
    harm = added[~free].sum() + max(added[free].sum(), 0) or 1.0
    return [
        Cluster(
            words,
            np.flatnonzero(members[is_after]),
            float(rows.shares[members & is_after].sum()),
            float(added[members].sum()),
            float(added[members].sum() / harm),
        )
        for words, members in [*ranked, ("all other rows" if ranked else "all rows", free)]
    ]


def _scaled(rows: BeforeAndAfter, names: list[str], blamed: Sequence[str]) -> Floats:
    """Features count by how clearly they moved, not by how loud they always are, and far-out rows are drawn in."""
    values = np.column_stack([rows.of_feature(name) for name in names])
    spread = np.abs(values).mean(axis=0)
    weights = [CLEAREST if name in blamed else np.clip(rows.rises["sigmas"][name] - 2, 0.5, CLEAREST) for name in names]
    scaled: Floats = np.arcsinh(values / np.where(spread > 0, spread, 1)) * weights
    return scaled
