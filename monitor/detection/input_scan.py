"""Finds abrupt changes of the inputs: days that surprise more than any in the series' own past.

A day is compared with the same weekday of the three weeks before it, as in Shankar et al. (2023), "Moving Fast With
Broken Data". Seasons and trends then make small, everyday surprises, which set the limit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.detection.alarm import Alarm, Signal
from monitor.detection.input_series import SIGNALS, InputSeries
from monitor.detection.parameters import Parameters
from monitor.detection.sample import Sample

_LAGS = 21
_TESTED = 14  # the newest days; after that a change is part of what is expected
_QUANTILE, _QUANTILE_Z = 0.75, 1.15  # of the surprises' sizes, and what it is for a standard normal
_LEAST_RUNS, _RUN_SPREAD = 4, 0.2


@dataclass(frozen=True)
class Spell:
    """The days of a known fault in some columns. `end` is the first healthy day, or None while it lasts."""

    columns: tuple[str, ...]
    start: int
    end: int | None


class InputScan:
    """Holds the last `row_days` days' readings, oldest first. The last two series are the volume's rise and fall."""

    def __init__(self, series: InputSeries, reference: Sample, sizes: dict[int, int], parameters: Parameters) -> None:
        self.series, self._parameters, self.today = series, parameters, 0
        self._noise, self._step = np.append(series.noise, [1.0, 1.0]), np.append(series.step, [0.0, 0.0])
        self._readings = np.full((parameters.row_days, len(self._noise)), np.nan)
        self._rows = np.zeros(parameters.row_days)
        self._single: Floats = np.full((parameters.row_days, len(series.codebook.columns)), np.nan)
        days = reference.by_day()
        first, span = min(days), max(days) - min(days) + 1
        readings, rows = np.full((span, len(self._noise)), np.nan), np.zeros(span)
        self._reference_single = np.full((span, self._single.shape[1]), np.nan)
        for day, sample in days.items():
            self.take(day, sample, sizes.get(day, len(sample)))
            readings[day - first], rows[day - first] = self._readings[-1], len(sample)
            self._reference_single[day - first] = self._single[-1]
        self._reference_end = self.today
        self._usual = _mean(readings)
        self._reference_scale = self._scale(self._surprises(readings, rows), rows)

    def take(self, day: int, sample: Sample, rows: int) -> None:
        """Add a day of `rows` rows, some of which are the sample."""
        if day <= self.today:
            return
        gap = min(day - self.today, len(self._rows))
        for array, blank in ((self._readings, np.nan), (self._rows, 0), (self._single, np.nan)):
            array[:-gap], array[-gap:] = array[gap:], blank
        self.today = day
        if len(sample):
            readings, self._single[-1] = self.series.read(sample)
            self._readings[-1], self._rows[-1] = np.append(readings, [np.log(rows), -np.log(rows)]), len(sample)

    def alarms(self, spells: Sequence[Spell]) -> list[Alarm]:
        """What is worth a look today. Known faults set no limits, and those that have ended no expectations."""
        parameters, names, days = self._parameters, self.series.codebook.columns, self._days
        readings, unusual = self._readings, np.zeros(self._readings.shape, bool)
        for spell in spells:
            own = (
                np.arange(SIGNALS)[:, None] * len(names)
                + np.array([names.index(name) for name in spell.columns], dtype=int)
            ).ravel()
            unusual[np.ix_((days >= spell.start) & (days < (spell.end or spell.start + _LAGS)), own)] = True
            if spell.end:
                readings = readings.copy()
                readings[np.ix_((days >= spell.start) & (days < spell.end), own)] = np.nan
        surprises = self._surprises(readings, self._rows)[_LAGS:]
        past = np.where(unusual[_LAGS:], np.nan, surprises)[:-_TESTED]
        scale = np.maximum(self._scale(past, self._rows), self._reference_scale)
        newest = surprises[: -_TESTED - 1 : -1] / scale
        known = newest == newest
        scores, counts = np.where(known, newest, 0.0), np.cumsum(known, axis=0)
        root = np.sqrt(np.maximum(counts, 2))
        bound = parameters.input_day_bound
        strength = (np.cumsum(np.clip(scores, -bound, bound), axis=0) / root).max(axis=0) / parameters.input_z
        found = []
        for series in np.flatnonzero((strength >= parameters.suspicion) & (scores[0] > 1)).tolist():
            sums = np.cumsum(scores[:, series])
            length = int((sums / root[:, series]).argmax())
            signal, column = divmod(series, len(names))
            effect = float(sums[length] / max(counts[length, series], 1) * scale[series])
            where: tuple[Signal, tuple[str, ...]] = (Signal(signal), (names[column],))
            if series >= SIGNALS * len(names):
                where, effect = (Signal.VOLUME, ()), effect * (1 if series == len(scale) - 2 else -1)
            found.append(Alarm(*where, self.today - length, float(strength[series]), effect))
        return found + self._long_runs()

    @property
    def _days(self) -> Ints:
        return np.arange(self.today - len(self._rows) + 1, self.today + 1)

    def _surprises(self, readings: Floats, rows: Floats) -> Floats:
        """Each day's reading less the median of its weekday's last three. A small day's counts for less."""
        padded = np.vstack([np.full((_LAGS, readings.shape[1]), np.nan), readings])
        a, b, c = (padded[_LAGS - lag : -lag] for lag in (7, 14, 21))
        expected = np.fmax(np.fmin(a, b), np.fmin(np.fmax(a, b), c))
        expected = np.where(expected == expected, expected, self._usual)
        surprises: Floats = readings - expected
        surprises[:, :-2] *= np.sqrt(np.minimum(rows / _typical(rows), 1))[:, None]
        return surprises

    def _scale(self, surprises: Floats, rows: Floats) -> Floats:
        """The size of an everyday surprise, raised where two days in a row have surprised by far more."""
        sizes = np.sort(np.abs(surprises), axis=0)
        everyday = sizes[((sizes == sizes).sum(axis=0) * _QUANTILE).astype(int), np.arange(sizes.shape[1])]
        record = np.fmax.reduce(np.minimum(surprises[1:], surprises[:-1]), axis=0, initial=0)
        chance = np.fmax(self._noise / np.sqrt(_typical(rows)), self._step / _typical(rows))
        least = np.fmax(chance, record / self._parameters.record_z)
        scale: Floats = np.fmax(everyday / _QUANTILE_Z, least)
        return scale

    def _long_runs(self) -> list[Alarm]:
        """Columns that are the same all day, such as a weekend flag, and have now been so for far longer than ever."""
        found, single = [], self._single[self._rows > 0]
        days = self._days[self._rows > 0]
        unchanged: Flags = (single[-4:] == single[-1:]).all(axis=0) & self.series.is_daily
        for column in np.flatnonzero(unchanged).tolist():
            later = single[days > self._reference_end, column]
            values = np.concatenate([self._reference_single[:, column], later])
            starts = np.flatnonzero(values[1:] != values[:-1]) + 1
            lengths = np.log(np.diff(starts)[values[starts[:-1]] == values[-1]])
            alternates = np.nanmin(values) < np.nanmax(values)  # a rare flag is only ever set in a few of a day's rows
            if alternates and len(lengths) >= _LEAST_RUNS:
                length = min(len(values) - int(starts[-1]), len(days))
                z = (np.log(length) - lengths.mean()) / max(lengths.std(), _RUN_SPREAD)
                onset = int(days[min(int(np.exp(lengths.mean()) + 0.5) - length, -1)]) if z > 0 else self.today
                name = self.series.codebook.columns[column]
                found.append(Alarm(Signal.RUN, (name,), onset, z / self._parameters.input_z, float(values[-1])))
        return [alarm for alarm in found if alarm.strength >= self._parameters.suspicion]


def _typical(rows: Floats) -> float:
    """The size of the day in which the average row lies."""
    return max(float(rows @ rows) / max(float(rows.sum()), 1), 1)


def _mean(readings: Floats) -> Floats:
    counts = (readings == readings).sum(axis=0)
    mean: Floats = np.nansum(readings, axis=0) / np.where(counts > 0, counts, np.nan)
    return mean
