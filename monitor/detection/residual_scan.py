"""The sequential test on the residual series: a generalised likelihood ratio over onsets, for steps and for ramps.

Each onset is tested against the level that was forecast on the day before it (Willsky and Jones 1976).
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.detection import dating
from monitor.detection.alarm import Alarm, Signal
from monitor.detection.budget import page_limits
from monitor.detection.common_factors import CommonFactors
from monitor.detection.local_level import block_surprises, filter_step, wander
from monitor.detection.null_model import fit_null_model
from monitor.detection.parameters import Parameters
from monitor.detection.readings import Readings
from monitor.detection.residual_series import ResidualSeries
from monitor.stats.calibration import Calibration
from monitor.stats.means import ratio
from monitor.stats.slice_index import Slicing
from monitor.stats.sums import Sums

_STEPS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 18, 22, 27, 33, 40, 50, 64, 80, 100, 120)
_RAMPS = (14, 20, 28, 38, 50, 66, 88, 120)
_EPOCH = 14  # days between two fits of the wandering
DAYS = 154  # held: the longest shape, an epoch, and some days to find the level before it
_UNKNOWN = 1e3  # a level's variance after a fault began or ended, in units of a row's
_MEDIAN_Z = 0.6745
_LEAST_PEERS = 12  # series, for their typical |z| to say anything
_MOST_ALARMS = 24
_FRESH_DAYS = 7
_JUMP_DAYS = 5
_SUSPECT_RISE = 0.2  # of a row's residual; a feature whose excess rose less has made no record loss


@dataclass(frozen=True)
class Interventions:
    """Days on which the levels moved for a known reason, and must be learned again."""

    faults: frozenset[int] = frozenset()  # their onsets and ends
    versions: frozenset[int] = frozenset()  # the first days of new ones


class ResidualScan:
    """Holds the last DAYS days as (days, series), oldest first. A day without a reading has precision 0.

    For sparse traffic, a day here is `pace` days long.
    """

    def __init__(
        self, slicing: Slicing, calibration: Calibration, reference: Mapping[int, Sums], parameters: Parameters
    ) -> None:
        self._pace, self._parameters = parameters.pace, (parameters := parameters.paced(1))
        reference = {day // self._pace: sums for day, sums in reference.items()}
        days, self._dates = np.array(sorted(reference)), dict[int, int]()
        self.series = series = ResidualSeries(slicing, [reference[day] for day in days], np.array(calibration.skews))
        self.reference = readings = Readings.stack([series.read(reference[day]) for day in days])
        self._null = fit_null_model(readings, days, series.units, series.signal, series.feature)
        self._factors = CommonFactors(readings, days, self._null, series.feature, series.feature >= 0)
        if self._factors.spread.any():
            readings = self._factors.reference
            self._null = fit_null_model(readings, days, series.units, series.signal, series.feature)
        self._limits = page_limits(series, parameters.false_pages_per_year)
        self._reference_end = self.today = int(days[-1])
        self._block_inflation = self._null.inflation(np.array([float(parameters.wander_block)]))[0]
        calendar = np.zeros((2, days[-1] - days[0] + 1, len(series.units)))
        calendar[:, days - days[0]] = self._null.deviations(readings, days % 7)
        self._reference_blocks = block_surprises(
            calendar[0], calendar[1], self._block_inflation, parameters.wander_block
        )
        self._groups = [(series.feature < 0).astype(int), series.feature + 1]
        self._arrays = np.zeros((7, DAYS, len(series.units)))
        self._deviation, self._precision, self._jump, self._skew, self._level, self._variance, self._moves = (
            self._arrays
        )
        self._losses = np.zeros((2, DAYS, len(series.units)))  # the capped loss of each series' rows, and their weight
        self._reference_losses = series.losses(sum((reference[day] for day in days[1:]), reference[days[0]]))
        self._wander: Floats = np.zeros(len(series.units))
        self._fitted: tuple[int, Interventions] | None = None
        self._filtered = 0  # the last day that the level has been through
        self._shapes = self._shapes_of(np.array(_STEPS + _RAMPS), np.arange(len(_STEPS + _RAMPS)) >= len(_STEPS))
        self.statistics = np.zeros(slicing.explained)

    def take(self, day: int, sums: Sums) -> None:
        """Add a day whose labels count."""
        self._dates = {tick: own for tick, own in self._dates.items() if tick > self.today - DAYS}
        self._dates.setdefault(day // self._pace, day)
        gap = min((day := day // self._pace) - self.today, DAYS)
        for arrays in (self._arrays, self._losses) if gap > 0 else ():
            arrays[:, :-gap], arrays[:, -gap:] = arrays[:, gap:], 0
        self.today, self._losses[:, -1] = day, self.series.losses(sums)
        readings = self._factors.removed_from(self.series.read(sums), day)
        self._deviation[-1], self._precision[-1] = self._null.deviations(readings, np.array(day % 7))
        known = self._precision[-1] > 0
        self._jump[-1] = np.where(known, readings.jump, 0)
        sampling_share = np.where(known, readings.variance, 0) * readings.overdispersion * self._precision[-1]
        self._skew[-1] = self._precision[-1] ** 2 * sampling_share * self._jump[-1]

    def alarms(self, interventions: Interventions) -> list[Alarm]:
        """What is worth a look today. Also sets `statistics`: each feature's strongest evidence, 1 at its limit."""
        ticks = (frozenset(day // self._pace for day in days) for days in vars(interventions).values())
        self._follow(Interventions(*ticks))
        found, strength = self._scan(self._shapes, self._moves, None)
        self.statistics = np.zeros(len(self.statistics))
        own = (self.series.feature >= 0) & (self.series.feature < len(self.statistics))
        np.maximum.at(self.statistics, self.series.feature[own], strength[own])
        return found + self._suspects_of_a_jump()

    def alarms_since(self, onset: int) -> list[Alarm]:
        """The same for a step on one day, as if nothing were known to have happened since. Call `alarms` first."""
        if not 0 <= self.today - (onset := onset // self._pace) < self._parameters.scan_days:
            return []
        shapes = self._shapes_of(np.array([self.today - onset + 1]), np.array([False]))
        return self._scan(shapes, np.zeros_like(self._moves), onset)[0]

    def _shapes_of(self, lengths: Ints, is_ramp: Flags) -> tuple[Ints, Flags, Floats, Floats]:
        """Ways in which a series may have changed: lengths, which are ramps, profiles that end at 1, and inflation."""
        rising = np.maximum(1 - np.arange(DAYS)[::-1] / lengths[:, None], 0)
        inflation = np.where(self.series.is_sparse, 1, self._null.inflation(lengths * 1.0))
        return lengths, is_ramp, np.where(is_ramp[:, None], rising, rising > 0), inflation

    def _follow(self, interventions: Interventions) -> None:
        """Bring the level up to today. It depends only on the epoch's window, so a night equals a replay."""
        epoch, first = self.today // _EPOCH * _EPOCH, self.today - DAYS + 1
        start = max(epoch + _EPOCH - DAYS, self._reference_end)
        units, changed = self.series.units, self._fitted is None or self._fitted[0] != epoch
        if self._fitted and not changed:
            old = self._fitted[1]
            differing = (old.faults ^ interventions.faults) | (old.versions ^ interventions.versions)
            changed = min(differing, default=self.today) <= self._filtered
        if changed or self._filtered < first:
            self._wander = self._learn_wander(start + 1 - first, epoch - 2 * _EPOCH - first, interventions)
            self._filtered = start
            prior = np.minimum(self._null.mean_variance, _UNKNOWN * units) + self._wander * (
                start - self._reference_end
            )
            earlier = any(self._reference_end < day <= start for day in interventions.faults | interventions.versions)
            self._arrays[4:] = 0
            self._variance[: start - first + 1] = prior + earlier * _UNKNOWN * units
        self._fitted = epoch, interventions
        for at in range(self._filtered - first + 1, DAYS):
            level, variance = self._level[at - 1], self._variance[at - 1]
            if first + at in interventions.faults:
                self._moves[at] = _UNKNOWN * units
            elif first + at in interventions.versions:  # a new version has learned some of the bias, or none
                self._moves[at] = level**2 + self._parameters.retraining_variance * units
            variance = variance + self._wander + self._moves[at]
            precision = self._precision[at] / self._block_inflation
            self._level[at], self._variance[at] = filter_step(level, variance, self._deviation[at], precision)
        self._filtered = self.today

    def _learn_wander(self, first: int, stop: int, interventions: Interventions) -> Floats:
        """From days that are some weeks old, so that a fault cannot pass for wandering before it is found."""
        block, stop = self._parameters.wander_block, max(stop, first)
        days = self._deviation[first:stop], self._precision[first:stop]
        surprises, variances = block_surprises(*days, self._block_inflation, block)
        ends = self.today - DAYS + 1 + stop - block * np.arange(len(surprises))[::-1]
        for day in interventions.faults:
            surprises[(ends - 2 * block < day) & (day < ends)] = np.nan
        pooled = (np.vstack(pair) for pair in zip(self._reference_blocks, (surprises, variances), strict=True))
        return wander(next(pooled), next(pooled), self._groups, self._parameters)

    def _scan(
        self, shapes: tuple[Ints, Flags, Floats, Floats], moves: Floats, onset: int | None
    ) -> tuple[list[Alarm], Floats]:
        lengths, is_ramp, profiles, inflation = shapes
        parameters, eve = self._parameters, DAYS - 1 - lengths
        centre, mass = self._level[eve], profiles @ self._precision
        information = profiles**2 @ self._precision
        drift = self._variance[eve] + self._wander * (lengths * np.where(is_ramp, 8 / 15, 1 / 3))[:, None]
        if len(moved := np.flatnonzero(moves[:, 0])):
            later = np.cumsum(profiles[:, ::-1], axis=1)[:, ::-1] / profiles.sum(axis=1, keepdims=True)
            drift = drift + (later**2 * (profiles > 0))[:, moved] @ moves[moved]
        spread = np.sqrt(information * inflation + mass**2 * drift) + 1e-100
        score = profiles @ (self._precision * self._deviation) - centre * mass
        spread *= self._crowding(np.abs(score) / spread, mass > 0)
        strength = np.abs(score / spread).max(axis=0) / self._limits
        looked_at = np.flatnonzero(strength >= parameters.suspicion)
        if not len(looked_at):
            return [], strength

        # Bounding each day costs more, so only these series get it.
        deviation, precision, jump, skew = (each[:, looked_at] for each in self._arrays[:4])
        reach = parameters.day_bound / np.sqrt(precision + 1e-100)
        apart = deviation - centre[:, None, looked_at]
        bounded = np.minimum(np.maximum(apart, np.minimum(jump, 0) - reach), np.maximum(jump, 0) + reach)
        own_spread = spread[:, looked_at]
        z = np.einsum("kd,kds->ks", profiles, bounded * precision) / own_spread
        z = np.abs(_allow_for_skew(z, profiles**3 @ skew / own_spread**3)) / self._limits[looked_at]
        strength[looked_at] = z.max(axis=0)
        found = []
        for k in np.argsort(-strength[looked_at], kind="stable")[:_MOST_ALARMS].tolist():
            series = int(looked_at[k])
            if strength[series] < parameters.suspicion:
                break
            # z is bounded day by day, so a large change would always choose the longest shape.
            passing = z[:, k] >= min(strength[series], 1)
            shape = int(np.where(passing, np.abs(score[:, series]) / spread[:, series], -1).argmax())
            effect = float(score[shape, series] / information[shape, series])
            if onset is None and not self._is_due(precision[-lengths[shape] :, k], strength[series]):
                continue
            start, gradual = onset, False
            if start is None:
                held = min(2 * int(lengths[shape]) + 2, parameters.scan_days)
                after = (np.flatnonzero(moves[:, 0] >= _UNKNOWN * self.series.units[0])[-1:] + 1).tolist()
                days = np.arange(max([DAYS - held, *after]), DAYS)
                course = apart[shape, days, k] / effect, precision[days, k] * effect**2
                start, gradual = dating.onset(dating.EffectSeries(days + self.today - DAYS + 1, *course))
            if self._loss_is_up(series, start):
                found.append(self._alarm(series, start, float(strength[series]), effect, gradual))
        return found, strength

    def _suspects_of_a_jump(self) -> list[Alarm]:
        """After a few days of a loss higher than on any two before, the features whose excess rose most."""
        days = np.flatnonzero(self._losses[1, :, -1])[-self._parameters.compared_days - _JUMP_DAYS :]
        days = days[days >= self._newest_fault(DAYS)]
        daily = self._losses[0, days, -1] / self._losses[1, days, -1]
        lengths = [
            n for n in range(2, min(_JUMP_DAYS, len(days) - _FRESH_DAYS) + 1) if daily[-n:].min() > _record(daily[:-n])
        ]
        if not lengths:
            return []
        first, own = days[-lengths[-1]], np.flatnonzero(self.series.signal == Signal.EXCESS)
        rise = (self._deviation[first:, own] - self._level[first - 1, own]).mean(axis=0) * self.series.importance
        onset, strength = self.today - DAYS + 1 + int(first), self._parameters.suspicion
        return [
            self._alarm(int(own[k]), onset, strength, float(rise[k]), False)
            for k in np.argsort(-rise)[:2]
            if rise[k] > _SUSPECT_RISE * np.sqrt(self.series.row_variance)
        ]

    def _newest_fault(self, stop: int) -> int:
        """Where a fault last began or ended before a place in the window. Earlier days are not comparable."""
        return int(np.flatnonzero(self._moves[:stop, 0] >= _UNKNOWN * self.series.units[0]).max(initial=0))

    def _is_due(self, precision: Floats, strength: float) -> bool:
        """An alarm that its rows have not borne out for a week is looked at less often, as each look costs."""
        if not precision[-1]:
            return False
        return int(np.count_nonzero(precision)) <= _FRESH_DAYS or self.today % (2 if strength >= 1 else 7) == 0

    def _loss_is_up(self, series: int, onset: int) -> bool:
        """For its own rows or for all, over both the four weeks before and the reference."""
        at, days = onset - self.today + DAYS - 1, self._parameters.compared_days
        losses = self._losses[:, :, [series, -1]]
        first = max(at - days, self._newest_fault(at))
        after, before = losses[:, max(at, DAYS - days) :].sum(axis=1), losses[:, first:at].sum(axis=1)
        now, *usual = (ratio(*each) for each in (after, before, self._reference_losses[:, [series, -1]]))
        return bool(np.any(now > np.fmax(*usual) * [1, 1 + self._parameters.loss_rise]))

    def _crowding(self, z: Floats, informed: Flags) -> Floats:
        """How much wider than normal the z of all slices lie, as when a season turns (Devlin and Roeder 1999)."""
        slices = self.series.signal == Signal.RESIDUAL
        counts = informed[:, slices].sum(axis=1)
        ordered = np.sort(np.where(informed[:, slices], z[:, slices], np.inf), axis=1)
        median = ordered[np.arange(len(z)), counts // 2] if slices.any() else np.zeros(len(z))
        wider = np.where(counts >= _LEAST_PEERS, median / _MEDIAN_Z / (1 + 1.2 / np.sqrt(np.maximum(counts, 1))), 1)
        return np.where(slices, np.maximum(wider, 1)[:, None], 1)

    def _alarm(self, index: int, onset: int, strength: float, effect: float, gradual: bool) -> Alarm:
        series, feature = self.series, self.series.feature[index]
        columns = series.slicing.features[feature].columns if feature >= 0 else ()
        rows, output = series.rows_of(index), int(series.output[index])
        first = min(day for tick, day in self._dates.items() if tick >= onset)
        return Alarm(Signal(series.signal[index]), columns, first, strength, effect, gradual, rows, output)


def _record(daily: Floats) -> float:
    return float(np.minimum(daily[1:], daily[:-1]).max())


def _allow_for_skew(z: Floats, skew: Floats) -> Floats:
    """A few rare events make a long tail; there, take the signed root of a Poisson deviance instead."""
    lean = z * skew
    tail = lean > 1e-3
    u = lean[tail]
    z[tail] *= np.sqrt(2 * ((1 + u) * np.log1p(u) - u)) / u
    return z
