"""The logged rows that evidence and explanations are made of."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta

import numpy as np
import pandas as pd

from monitor.arrays import Ints
from monitor.attribution.explainer import LossExplainer
from monitor.errors import InputError
from monitor.explain.causal.graph import names_in
from monitor.explain.comparison import BeforeAndAfter
from monitor.models.inputs import Input
from monitor.report.history import DailyHistory
from monitor.report.incident import ReportedIncident
from monitor.report.subject import ServedVersion, Subject
from monitor.traffic.rows import Rows
from monitor.traffic.sampling import draw

EXPLAINED_ROWS = 4000
SCORED_ROWS = 30_000
SAMPLE_CELLS = 3_000_000
READ_CELLS = 30_000_000
HELD_CELLS = 10_000_000
_LOG_CELLS = 20  # what a row's id, label and version weigh
LEAST_DAYS = 3
FITTING_ROWS = 4000


def explained_size(subject: Subject, version: ServedVersion) -> int:
    """As many rows as can be explained in a second or two."""
    explainer = version.explainer()
    if explainer.costly:
        return subject.settings.explained_rows_per_day
    return min(EXPLAINED_ROWS // (4 if explainer.background_matters else 1), scored_size(version))


def scored_size(version: ServedVersion) -> int:
    return min(SCORED_ROWS, SAMPLE_CELLS // len(version.baseline.inputs))


def reference_rows(history: DailyHistory, version: ServedVersion, labelled: bool) -> Rows:
    history.reference_days(version)  # notes its wild days
    log = version.baseline.sample.log
    usable = ~log["day"].isin(pd.DatetimeIndex(history.wild_days)) & (log["label"].notna() | (not labelled))
    return version.baseline.sample.take(np.flatnonzero(usable)[: explained_size(history.subject, version)])


def readable(history: DailyHistory, days: Sequence[date]) -> list[date]:
    """The days, or of very big ones only a few, evenly spread and with the newest."""
    cells = int(history.days["rows"].loc[list(days)].sum()) * len(history.newest_version.baseline.inputs)
    return sorted(days[:: -max(1, min(1 + cells // READ_CELLS, len(days) // LEAST_DAYS))])


def is_small(history: DailyHistory) -> bool:
    """Whether all its rows can be held at once."""
    return bool(history.days["rows"].sum() * (len(history.newest_version.baseline.inputs) + _LOG_CELLS) <= HELD_CELLS)


def batches(history: DailyHistory, version: ServedVersion, days: Sequence[date]) -> Iterator[Rows]:
    """A version's rows of those days. Those of a small history are read once, since many parts of a report ask."""
    if not is_small(history):
        for first, last in _runs(days):
            yield from version.read(first, last)
        return
    place, served = next((k, own.index) for k, (each, own) in enumerate(history.served) if each is version)
    if place not in history.rows_read:
        found = list(version.read(served[0], served[-1]))
        history.rows_read[place] = Rows.concat(found) if found else None
    if (rows := history.rows_read[place]) and (own := rows.log["day"].isin(pd.DatetimeIndex(days)).to_numpy()).any():
        yield rows.take(own)


def drawn(
    history: DailyHistory, version: ServedVersion, days: Sequence[date], size: int, labelled: bool = False
) -> Rows | None:
    """A seeded sample of a version's rows of those days."""
    found = batches(history, version, days)
    return draw((each.take(each.log["label"].notna().to_numpy()) if labelled else each for each in found), size)


def rows_on(history: DailyHistory, version: ServedVersion, days: Sequence[date], labelled: bool) -> Rows:
    """As many of the version's rows of those days as can be explained."""
    own = readable(history, history.served_by(version, days))
    rows = drawn(history, version, own, explained_size(history.subject, version), labelled)
    if rows is None:
        raise InputError(f"Those days have no {'labelled ' * labelled}rows, or they are no longer kept.")
    return rows


def _runs(days: Sequence[date]) -> list[tuple[date, date]]:
    known, step = set(days), timedelta(days=1)
    firsts, lasts = ([day for day in days if day + side * step not in known] for side in (-1, 1))
    return list(zip(firsts, lasts, strict=True))


def compared(explainer: LossExplainer, before: Rows, after: Rows) -> BeforeAndAfter:
    sides = (before, after)
    return BeforeAndAfter.of(
        explainer,
        [side.features for side in sides],
        [side.log["label"] for side in sides],
        [side.log["weight"].to_numpy() for side in sides],
    )


def require_columns(incident: ReportedIncident, rows: Rows) -> None:
    if gone := [each.column for each in incident.rows.conditions if each.column not in rows.features]:
        raise InputError(f"This incident concerns {gone[0]!r}, which is no longer read; its rows cannot be found.")


def worst_first(incident: ReportedIncident, during: Rows, rows: BeforeAndAfter) -> Ints:
    """The incident's own rows before any others, each by what it loses through the blamed features, or else in all."""
    blamed = [name for name in incident.blamed if name in rows.columns]
    harm = np.sum([rows.of_feature(name) for name in blamed], axis=0) if blamed else rows.loss
    return np.lexsort((-harm[rows.after], ~incident.rows.mask(during.features)))


def with_upstream(subject: Subject, version: ServedVersion, rows: Rows) -> pd.DataFrame:
    """The rows' features, and the columns of the causal graph that the model does not read."""
    known = {*version.explainer().features, *rows.features.columns}
    upstream = [Input(name, "unknown") for name in names_in(subject.settings.causes) if name not in known]
    if not upstream:
        return rows.features
    if subject.traffic is None:
        raise InputError(f"The model does not read {upstream[0].name!r}, so that column is not at hand.")
    found = subject.traffic().find(upstream, rows.log["id"].tolist())
    by_id = found.features.set_axis(found.log["id"])[~found.log["id"].duplicated().to_numpy()]
    if not rows.log["id"].isin(by_id.index).all():
        raise InputError(f"The traffic no longer has the reference's rows, so {upstream[0].name!r} cannot be read.")
    return pd.concat([rows.features, by_id.loc[rows.log["id"]].reset_index(drop=True)], axis=1)


def fitting_rows(subject: Subject, version: ServedVersion) -> pd.DataFrame:
    """The reference rows on which causal mechanisms are fitted. The background is the first of them."""
    sample = version.baseline.sample
    size = max(FITTING_ROWS, version.baseline.background_rows)
    return with_upstream(subject, version, sample.take(np.arange(min(len(sample), size))))
