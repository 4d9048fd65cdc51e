"""The logged rows that explanations are made of."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta

import numpy as np
import pandas as pd

from monitor.arrays import Floats, Ints
from monitor.errors import InputError
from monitor.explain.causal.graph import names_in
from monitor.explain.comparison import Comparison
from monitor.incidents.repairs import repaired
from monitor.models.inputs import Input
from monitor.project.monitored import Monitored, load_monitored
from monitor.project.project import Project
from monitor.project.sources import open_traffic
from monitor.report.history import History
from monitor.report.incident import Reported
from monitor.traffic.rows import Rows
from monitor.traffic.sampling import draw

SAMPLE_ROWS = 6000
SAMPLE_CELLS = 3_000_000
READ_CELLS = 30_000_000
FITTING_ROWS = 4000


def logged_row(project: Project, name: str, row_id: str) -> tuple[Monitored, Rows]:
    """A row, with the version and baseline that answer for it."""
    found = open_traffic(project, name).find([], [row_id])
    if not len(found):
        raise InputError(f"Model {name!r} has no row with the id {row_id!r}; give a value of its id column.")
    if len(found) > 1:
        raise InputError(f"Model {name!r} has {len(found)} rows with the id {row_id!r}; make the ids unique.")
    settings, day, version = project.settings.model_named(name), found.log["day"][0].date(), found.log["version"][0]
    version = project.version(name, version).name if settings.columns.version else settings.version_on(day)
    monitored = load_monitored(project, name, day=day, version=version)
    return monitored, monitored.traffic.find(monitored.baseline.inputs, [row_id])


def monitored_of(history: History) -> Monitored:
    record = history.record
    monitored = None if record.superseded else load_monitored(history.project, record.model, baseline_id=record.id)
    if monitored is None or list(monitored.explainer.features) != history.features:
        raise InputError("The config has changed since this baseline was made, so its rows can no longer be explained.")
    return monitored


def sample_size(monitored: Monitored) -> int:
    """As many rows as can be explained in a second or two."""
    explainer = monitored.explainer
    if not explainer.exact:
        return monitored.settings.explained_rows_per_day
    return min(
        SAMPLE_ROWS // (4 if explainer.background_matters else 1),
        SAMPLE_CELLS // len(monitored.baseline.inputs),
    )


def reference_rows(monitored: Monitored, history: History, labelled: bool) -> Rows:
    log = monitored.baseline.sample.log
    usable = log["day"].isin(pd.DatetimeIndex(history.reference_days)) & (log["label"].notna() | (not labelled))
    return monitored.baseline.sample.take(np.flatnonzero(usable)[: sample_size(monitored)])


def rows_on(monitored: Monitored, history: History, days: Sequence[date], labelled: bool) -> Rows:
    """A seeded sample of the days' rows. Of very big days, only a few are read."""
    cells = int(history.days["rows"].loc[list(days)].sum()) * len(monitored.baseline.inputs)
    chosen = sorted(days[:: -(1 + cells // READ_CELLS)])

    def batches() -> Iterator[Rows]:
        for first, last in _runs(chosen):
            for batch in monitored.read(first, last):
                yield batch.take(batch.log["label"].notna().to_numpy()) if labelled else batch

    rows = draw(batches(), sample_size(monitored))
    if rows is None:
        raise InputError(f"Those days have no {'labelled ' * labelled}rows, or they are no longer kept.")
    return rows


def _runs(days: Sequence[date]) -> list[tuple[date, date]]:
    known, step = set(days), timedelta(days=1)
    firsts, lasts = ([day for day in days if day + side * step not in known] for side in (-1, 1))
    return list(zip(firsts, lasts, strict=True))


def compared(monitored: Monitored, before: Rows, after: Rows) -> Comparison:
    sides = (before, after)
    return Comparison.of(
        monitored.explainer,
        [side.features for side in sides],
        [side.log["label"] for side in sides],
        [side.log["weight"].to_numpy() for side in sides],
    )


def repair_gains(monitored: Monitored, incident: Reported, during: Rows) -> Floats | None:
    """What each row's loss falls by when it is repaired, if the incident has a repair that undoes most of it."""
    if not incident.repair or (incident.loss_removed or 0) <= 0.5:
        return None
    logged, mended = (
        monitored.explainer.score(features, during.log["label"]).loss
        for features in (during.features, repaired(during.features, incident.repair))
    )
    return logged - mended


def worst_first(monitored: Monitored, incident: Reported, during: Rows, rows: Comparison) -> Ints:
    """The incident's own rows before any others, each by what it loses through the blamed features, or else in all."""
    harm = np.sum([rows.of_feature(name) for name in incident.blamed], axis=0) if incident.blamed else rows.loss
    concerned = np.isin(monitored.baseline.slicing.codes(during.features), incident.slices).any(axis=1)
    return np.lexsort((-harm[rows.after], ~concerned))


def with_upstream(monitored: Monitored, rows: Rows) -> pd.DataFrame:
    """The rows' features, and the columns of the causal graph that the model does not read."""
    known = {*monitored.explainer.features, *rows.features.columns}
    upstream = [Input(name, "unknown") for name in names_in(monitored.settings.causes) if name not in known]
    if not upstream:
        return rows.features
    found = monitored.traffic.find(upstream, rows.log["id"].tolist())
    by_id = found.features.set_axis(found.log["id"])[~found.log["id"].duplicated().to_numpy()]
    if not rows.log["id"].isin(by_id.index).all():
        raise InputError(f"The traffic no longer has the reference's rows, so {upstream[0].name!r} cannot be read.")
    return pd.concat([rows.features, by_id.loc[rows.log["id"]].reset_index(drop=True)], axis=1)


def fitting_rows(monitored: Monitored) -> pd.DataFrame:
    """The reference rows on which causal mechanisms are fitted. The background is the first of them."""
    sample = monitored.baseline.sample
    size = max(FITTING_ROWS, monitored.baseline.background_rows)
    return with_upstream(monitored, sample.take(np.arange(min(len(sample), size))))
