"""Fits the base to the reference, and then follows the days in order: each is tested before it is learned from.

Broken inputs do not change what a model gives for sound ones, so their rows teach nothing false. A model that was
retrained on them is a new version, and the old one stays as it was. A day on which the service was at fault is not
learned from, until a person accepts it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from typing import Self

import numpy as np
import pandas as pd

from monitor.arrays import Flags, Floats
from monitor.config.settings import ModelSettings
from monitor.errors import InputError
from monitor.models.ensemble import Ensemble
from monitor.stats.hash_sampling import uniform_hash
from monitor.surrogate.boosting import BASE, CORRECTION, PROBE, boost, ensemble_of, explained_share
from monitor.surrogate.coding import Coding
from monitor.surrogate.fidelity import KEPT_DAYS, HeldOutDay
from monitor.surrogate.memory import Memory
from monitor.surrogate.outline import margins_of, objective_of, predictions_of
from monitor.surrogate.state import BASE_PART, MEMORY_PART, Fit, Parts, State
from monitor.surrogate.straying import LEAST_ROWS, Departure
from monitor.traffic.rows import Rows

LEAST_REFERENCE_ROWS = 100
_HELD_OUT_SHARE = 4  # one in so many of the reference's days, the newest
_STALE, _ABRUPT, _FELT = (
    2,
    4,
    0.005,
)  # errors: times the base's or the worst, times the usual, and of the predictions' variance
_LONGEST_WAIT = 16  # days between the fits of one version
_SETTLED_DAYS = 7
_SOONEST = 3  # days from one unnamed version to the next, as the first fits of each are rough
_WIDEST = 5  # standard deviations of the predictions; no row pulls harder on a correction
_TOLD_APART = 0.5
_EPOCH = date(1970, 1, 1).toordinal()


def ordinals(rows: Rows) -> np.ndarray:
    return np.asarray(rows.log["day"].to_numpy("datetime64[D]").astype(np.int64) + _EPOCH)


def found(sample: Rows, settings: ModelSettings, key: str, parts: Parts) -> State:
    """The state after the reference, from a sample of its rows."""
    sample = _with_predictions(sample, settings)
    margins, days = margins_of(sample.log["prediction"].to_numpy(), objective_of(settings).link), ordinals(sample)
    coding = Coding.fit(sample.features, margins)
    encoded, distinct = coding.of_frame(sample.features), np.unique(days)
    tested = distinct[-min(max(len(distinct) // _HELD_OUT_SHARE, 1), KEPT_DAYS) :]
    earlier = days < tested[0]
    given = ensemble_of([boost(encoded[:, earlier], margins[earlier], BASE)], len(encoded)).margin(encoded)[:, 0]
    held_out = [HeldOutDay.of(margins[days == day], given[days == day]) for day in tested]
    errors = [each.error for each in held_out]

    parts[BASE_PART] = boost(encoded, margins, BASE)
    residual = margins - ensemble_of([parts[BASE_PART]], len(encoded)).margin(encoded)[:, 0]
    served, end = settings.versions.of_rows(sample.log), settings.reference.end.toordinal()
    versions = list(dict.fromkeys(served[np.argsort(days, kind="stable")]))
    fits = {version: Fit(k, None, end, errors=list(errors)) for k, version in enumerate(versions)}
    numbers = pd.Index(versions).get_indexer(served)
    memory = Memory.of(days.astype(float), uniform_hash(sample.log["id"]), numbers, margins, residual, encoded)
    parts[MEMORY_PART] = memory.through(0).joined(memory).table
    return State(key, coding, end, float(margins.var()), float(np.median(errors)), held_out, fits)


def _with_predictions(sample: Rows, settings: ModelSettings) -> Rows:
    """The rows that have one. Refuses predictions that no surrogate can be fitted to."""
    sample = sample.take(np.isfinite(sample.log["prediction"].to_numpy()))
    logged, column = sample.log["prediction"], settings.columns.prediction
    where = f"The reference from {settings.reference.start} to {settings.reference.end}"
    if len(sample) < LEAST_REFERENCE_ROWS or sample.log["day"].nunique() < 2:
        raise InputError(
            f"{where} has {len(sample)} rows with a number in {column!r}, on {sample.log['day'].nunique()} days, and a "
            f"surrogate needs {LEAST_REFERENCE_ROWS} on 2; log the predictions as numbers, or choose a longer one."
        )
    if logged.nunique() == 1:
        raise InputError(f"{where} has one and the same prediction in every row; name another column than {column!r}.")
    if settings.task == "binary" and logged.isin([0, 1]).all():
        raise InputError(
            f"{where} has decisions in {column!r}, which have no log loss; name the column of probabilities, or set "
            "`task: regression`, whose loss is then the share of wrong decisions."
        )
    if settings.task == "binary" and not logged.between(0, 1).all():
        raise InputError(f"{where} has numbers outside 0 to 1 in {column!r}; name the column of probabilities.")
    return sample


@dataclass(frozen=True)
class _Served:
    """One version's rows of one day."""

    encoded: Floats
    logged: Floats  # margins
    label: Floats
    draw: Floats
    moment: Floats  # seconds

    def take(self, kept: Flags) -> Self:
        return type(self)(
            self.encoded[:, kept], self.logged[kept], self.label[kept], self.draw[kept], self.moment[kept]
        )


class Follower:
    """Takes the days after the reference into a state."""

    def __init__(self, state: State, parts: Parts, settings: ModelSettings) -> None:
        self._state, self._parts, self._settings = state, parts, settings
        self._link = objective_of(settings).link
        self._memory = Memory(parts[MEMORY_PART])
        self._ensembles: dict[str, Ensemble] = {}

    def take(self, day: date, rows: Rows) -> None:
        """`rows` are a sample of the day."""
        self._state.coding.admit(rows.features)
        for version, served in self._by_version(rows):
            self._take(day.toordinal(), version, served)
        self._parts[MEMORY_PART] = self._memory.table

    def accept(self, count: int) -> None:
        """So many faults of the service have been accepted by now. A new one is that of the newest faulty day."""
        state = self._state
        if count > state.accepted:
            newest = max((day for fit in state.fits.values() for day in fit.strayed[-1:]), default=None)
            for fit in state.fits.values():
                fit.is_accepted = newest in fit.strayed
        state.accepted = count

    def at_fault(self, rows: Rows) -> list[Fit]:
        """The versions whose service these rows show to be at fault. Nothing is learned."""
        known = ((self._state.fits.get(version), served) for version, served in self._by_version(rows))
        return [fit for fit, served in known if fit and self._is_fault(fit, self._departure(fit, served))]

    def _by_version(self, rows: Rows) -> Iterator[tuple[str, _Served]]:
        """The rows that have a prediction, and no value far out of range."""
        state, versions = self._state, self._settings.versions
        logged = margins_of(rows.log["prediction"].to_numpy(dtype=float), self._link)
        moments = (rows.log["at"] - rows.log["at"].min()).dt.total_seconds().to_numpy()
        encoded, draw = state.coding.of_frame(rows.features), uniform_hash(rows.log["id"])
        served = _Served(encoded, logged, self._labels(rows), draw, moments)
        usable = np.isfinite(logged) & ~self._memory.is_far(encoded)
        names = versions.of_rows(rows.log) if versions.by_column else np.full(len(rows), next(reversed(state.fits)))
        return ((str(name), served.take(usable & (names == name))) for name in sorted(set(names[usable])))

    def _labels(self, rows: Rows) -> Floats:
        labels, classes = rows.log["label"], self._settings.classes
        if classes:
            return np.where(labels.isna(), np.nan, labels == classes[-1])
        return np.asarray(pd.to_numeric(labels, errors="coerce"), dtype=float)

    def _take(self, day: int, version: str, served: _Served) -> None:
        state, is_named = self._state, self._settings.versions.by_column
        is_new = version not in state.fits
        fit = self._added(version, next(reversed(state.fits.values()))) if is_new else state.fits[version]
        departure, usual = None if is_new else self._departure(fit, served), state.usual_error(fit)
        if self._is_fault(fit, departure):
            fit.strayed.append(day)
            return
        is_new, fit.is_accepted = is_new or fit.is_accepted, False
        unusual = max(_ABRUPT * usual, _STALE * max(fit.errors)) + _FELT * state.variance
        is_abrupt = departure is not None and departure.error > unusual
        today = HeldOutDay.of(served.logged, self._given(fit, served))
        state.held_out = [*state.held_out, today][-KEPT_DAYS:]
        if is_abrupt and not is_named and (not state.starts or day - state.starts[-1][0] >= _SOONEST):
            state.starts.append((day, name := f"of {date.fromordinal(day)}"))
            fit, is_new = self._added(name, fit), True
        # Until days have tested a new version's own fit, half of its difference is taken to be learned.
        fit.errors = [max(today.error / 2, usual)] if is_new else [*fit.errors, today.error][-KEPT_DAYS:]
        self._remember(day, fit, served)
        is_stale = today.error > _STALE * state.base_error + _FELT * state.variance
        if is_stale and (is_new or today.error > unusual or day - fit.fitted_on >= fit.wait):
            self._correct(day, fit)

    def _added(self, version: str, like: Fit) -> Fit:
        fit = replace(like, number=len(self._state.fits), wait=1, errors=like.errors[-1:], strayed=[])
        self._state.fits[version] = fit
        return fit

    def _departure(self, fit: Fit, served: _Served) -> Departure | None:
        """None if too few rows are of a kind that the fit has seen."""
        served = served.take(self._taught_by(fit.fitted_on).knows(served.encoded))
        if len(served.logged) < LEAST_ROWS:
            return None
        given, labelled = self._given(fit, served), np.isfinite(served.label)
        errors = predictions_of(np.array([served.logged, given])[:, labelled], self._link) - served.label[labelled]
        inputs, state = np.vstack([served.encoded, served.moment]), self._state
        return Departure(inputs, served.logged, given, errors**2, state.usual_error(fit), state.variance)

    def _is_fault(self, fit: Fit, departure: Departure | None) -> bool:
        is_settled = self._settings.versions.by_column and len(fit.errors) >= _SETTLED_DAYS
        record = max(fit.errors) if is_settled else None
        return (
            not fit.is_accepted and departure is not None and departure.is_fault(self._memory.commonest_share, record)
        )

    def _given(self, fit: Fit, served: _Served) -> Floats:
        return self._base(served) + self._trees(fit.correction, served)

    def _remember(self, day: int, fit: Fit, served: _Served) -> None:
        widest, ones = _WIDEST * np.sqrt(self._state.variance), np.ones(len(served.logged))
        residual = served.logged - self._base(served)
        middle = np.median(residual)
        residual = np.clip(residual, middle - widest, middle + widest)
        new = Memory.of(day * ones, served.draw, fit.number * ones, served.logged, residual, served.encoded)
        self._memory = self._memory.joined(new)

    def _correct(self, day: int, fit: Fit) -> None:
        state, memory, old = self._state, self._memory, fit.correction
        state.corrections += 1
        fit.correction, fit.fitted_on = f"correction {state.corrections}", day
        fit.wait = min(2 * fit.wait, _LONGEST_WAIT)
        self._parts[fit.correction] = _correction(memory.encoded, memory.residual, memory.is_of(fit.number))
        if old and all(each.correction != old for each in state.fits.values()):
            del self._parts[old]
            self._ensembles.pop(old, None)

    def _taught_by(self, day: int) -> Memory:
        """The remembered rows that a fit of that day has seen; all, once too few of those are left."""
        older = self._memory.through(day)
        return older if older.table.shape[1] >= LEAST_REFERENCE_ROWS else self._memory

    def _base(self, served: _Served) -> Floats:
        return self._trees(BASE_PART, served)

    def _trees(self, part: str | None, served: _Served) -> Floats:
        if part is None:
            return np.zeros(len(served.logged))
        if part not in self._ensembles:
            self._ensembles[part] = ensemble_of([self._parts[part]], len(served.encoded))
        return self._ensembles[part].margin(served.encoded)[:, 0]


def _correction(encoded: Floats, residual: Floats, own: Flags) -> Floats:
    """Trees for the residuals of a version's `own` rows.

    Where the inputs alone tell those rows from the others, as when all have a broken value, the inputs explain what
    they can first. Else the model's answer to that value would pass for the version's, and go to repaired rows too.
    """
    if own.all():
        return boost(encoded, residual, CORRECTION)
    if explained_share(encoded, own - own.mean(), PROBE) < _TOLD_APART:
        return boost(encoded, residual, CORRECTION, own)
    first = boost(encoded, residual, CORRECTION)
    left = residual - ensemble_of([first], len(encoded)).margin(encoded)[:, 0]
    return np.concatenate([first, boost(encoded, left, CORRECTION, own)])
